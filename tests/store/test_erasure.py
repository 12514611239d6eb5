"""What a SQLite file still holds of deleted users, found by searching its bytes."""

import random
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from sqlalchemy import select

from tests.people import VectorModel
from voxseal import Key, VoiceStore
from voxseal.recognition.bands import Band
from voxseal.recognition.profiles import Reference
from voxseal.store import attempts, auditlog, schema
from voxseal.store.record import Record

SAMPLE = Path(__file__).parent / "sample"
PIECE = 8


def traces(path, values):
    """The values of which the file, or any file beside it, holds a piece."""
    pieces = {
        int.from_bytes(value[at : at + PIECE], "little"): value
        for value in values
        for at in (*range(0, len(value) - PIECE, 300), len(value) - PIECE)
    }
    wanted, found = np.array(sorted(pieces), np.uint64), set()
    likely = np.zeros(1 << 24, bool)
    likely[wanted >> 40] = True
    data = b"".join(each.read_bytes() for each in path.parent.iterdir())
    for shift in range(PIECE):
        words = np.frombuffer(data, "<u8", (len(data) - shift) // PIECE, shift)
        found.update(np.intersect1d(words[likely[words >> 40]], wanted).tolist())
    return {pieces[each] for each in found}


def sealed_values(transaction):
    tables = (each for each in schema.metadata.sorted_tables if "sealed" in each.c)
    return {value for t in tables for value in transaction.connection.scalars(select(t.c.sealed))}


def made_up(name, rng):
    """Names and models of different sizes make records of different lengths."""
    template = rng.randbytes(rng.choice([256, 256, 256, 512, 2048]))
    return Record(name, 1, {Band.WIDE: Reference((template,), 0.8)})


def count_a_failure(connection, subject, rng):
    attempts.lock(connection, subject)
    count = attempts.Count(rng.choice([1, 2, 1.5]), 1.8e9 + rng.random())
    attempts.save(connection, subject, count, count.failed_at + rng.randrange(10**6))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store" / "voices.db"


@pytest.fixture(params=["new", "migrated"])
def opened(request, path):
    if request.param == "new":
        store = VoiceStore.create(path, key=Key.generate(), model=VectorModel())
    else:
        path.parent.mkdir()
        path.write_bytes((SAMPLE / "format-1.db").read_bytes())
        store = VoiceStore.open(path, key=Key.load(SAMPLE / "public-test.key"))
        store.vault.migrate()
    with store:
        with store.vault.read() as transaction:
            tag = transaction.keys.tag
        yield store, tag


def test_nothing_of_deleted_users_stays_in_the_file(opened, path):
    (store, tag), rng = opened, random.Random(0)
    names, deleted, written = [], [], set()
    for turn in range(4):
        new = [f"{turn} {number} " * rng.choice([1, 1, 1, 60]) for number in range(400)]
        with store.vault.write() as transaction:
            transaction.put(*(made_up(name, rng) for name in new))
            written |= sealed_values(transaction)
            for name in rng.sample(names := names + new, 30):
                transaction.remove(name)
                transaction.put(made_up(name, rng))
            for name in names:
                count_a_failure(transaction.connection, tag(name), rng)
                count_a_failure(transaction.connection, b"c" * rng.randint(1, 400), rng)
            written |= sealed_values(transaction)
        rng.shuffle(names)
        for _ in range(200):
            deleted.append(names.pop())
            store.delete(deleted[-1])
        assert not traces(path, map(tag, deleted))
    with store.vault.read() as transaction:
        kept = sealed_values(transaction)
    assert not traces(path, written - kept)
    # The search does find what is there.
    assert traces(path, present := kept | {*map(tag, names)}) == present


def test_a_pruned_entry_is_gone_once_those_near_it_are(opened, path):
    """The log is not padded, so a copy can stay in a page that neighbouring entries still use."""
    (store, tag), rng = opened, random.Random(0)
    now, tags, times = 1.9e9, [], []
    for _ in range(20):
        with store.vault.database.write() as connection:
            for _ in range(30):
                tags.append(tag(str(len(tags))))
                caller, now = "c" * rng.randint(1, 50), now + rng.random()
                entry = auditlog.Entry("enroll", auditlog.BEGUN, caller, tags[-1], now)
                times.append(now)
                auditlog.append(connection, entry)
                auditlog.conclude(connection, entry, rng.choice(["added", "too_many_attempts"]))
            auditlog.rehearse(connection)
            kept = rng.randint(150, 175)
            auditlog.prune(connection, before=times[-kept:][0], keep=None)
        assert {*tags[-kept:]} <= traces(path, tags) <= {*tags[-kept - 100 :]}


def test_the_cells_of_each_tree_have_one_size_whatever_they_hold(opened, path):
    """At each value where SQLite changes the number of bytes that it writes."""
    store, rng = opened[0], random.Random(0)
    numbers = [2**bits + more for bits in range(1, 50) for more in (-1, 0)]
    lengths = [0, 57, 58, *range(5_015, 5_040), 8_185, 8_186, 13_000, 17_000, 1 << 20, 1 << 21]
    with store.vault.database.write() as connection:
        connection.execute(schema.records.delete())
        connection.execute(schema.search_blocks.delete())
        for at, number in enumerate(numbers):
            row = {"id": number, "sealed": bytes(lengths[at] if at < len(lengths) else 5_000)}
            connection.execute(schema.records.insert(), row | {"tag": rng.randbytes(16)})
            connection.execute(schema.search_blocks.insert(), row)
            attempts.lock(connection, subject := rng.randbytes(1 + at))
            attempts.save(connection, subject, attempts.Count(number, number / 4), number)
    with closing(sqlite3.connect(path)) as connection:
        roots = dict(connection.execute("SELECT name, rootpage FROM sqlite_master"))
    sizes = {
        "voxseal_records": 1016,
        "voxseal_search_blocks": 1016,
        "ix_voxseal_records_tag": 122,
        "voxseal_attempts": 122,
        "ix_voxseal_attempts_expires_at": 122,
    }
    data = path.read_bytes()
    for name, size in sizes.items():
        # Cells are laid from a page's end, so those of one size begin at multiples of it.
        starts = list(leaf_cells(data, roots[name]))
        assert len(starts) > 90
        assert {(4096 - start) % size for start in starts} == {0}, name


def leaf_cells(data, number):
    """Where each cell begins in its page. See https://www.sqlite.org/fileformat.html."""
    page = data[4096 * (number - 1) :][:4096]
    is_leaf, count = page[0] >= 10, int.from_bytes(page[3:5])
    starts = np.frombuffer(page, ">u2", count, 8 if is_leaf else 12).tolist()
    if is_leaf:
        yield from starts
    else:
        for at in (*starts, 8):
            yield from leaf_cells(data, int.from_bytes(page[at : at + 4]))
