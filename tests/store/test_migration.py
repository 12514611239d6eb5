"""Files that the first release wrote, with `tools/make_sample_store.py`."""

import itertools
import json
import multiprocessing
import os
import shutil
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from sqlalchemy import Engine, event, insert, inspect, select, update

from tests.clips import enrolment_clips, probe_clip
from voxseal import Authenticator, Key, Limit, VoiceStore, errors
from voxseal.audio.channels import read_speech
from voxseal.binary.template import stacked
from voxseal.models.catalog import load_model
from voxseal.recognition.bands import Band
from voxseal.store import attempts, auditlog, schema, tokens
from voxseal.store.database import SqlDatabase
from voxseal.store.encrypted import EncryptedDatabase

SAMPLE = Path(__file__).parent / "sample"
EXPECTED = json.loads((SAMPLE / "expected.json").read_text())
KEY = Key.load(SAMPLE / "public-test.key")
USERS = ["John", "Zoë 🎤"]
FORK = multiprocessing.get_context("fork")


def tables(location):
    with closing(SqlDatabase(location)) as database, database.read() as connection:
        return {
            table: sorted((row._asdict() for row in connection.execute(select(table))), key=repr)
            for table in schema.metadata.sorted_tables
            if inspect(connection).has_table(table.name)
        }


def format_of(location):
    return tables(location)[schema.header][0]["format"]


@pytest.fixture
def old(location):
    """The sample itself, or its rows on PostgreSQL."""
    if "://" not in location:
        Path(location).parent.mkdir()
        return str(shutil.copyfile(SAMPLE / "format-1.db", location))
    with closing(SqlDatabase(location)) as database, database.create() as connection:
        for table, rows in tables(SAMPLE / "format-1.db").items():
            connection.execute(insert(table), rows)
        schema.search_blocks.drop(connection)
    return location


@pytest.fixture(scope="module")
def john(tmp_path_factory):
    path = shutil.copyfile(SAMPLE / "format-1.db", tmp_path_factory.mktemp("probe") / "store.db")
    with VoiceStore.open(path, key=KEY) as store:
        return store.probe(probe_clip("john"))


def assert_whole(store, john):
    scores = {user: store.verify(user, john).score for user in store.users()}
    assert scores == pytest.approx(EXPECTED["scores"], abs=0.005)
    assert [each.user for each in store.closest(john)] == USERS
    info = store.info()
    assert (info.fmr, info.code, info.key_epoch >= 2) == (0.01, "mba", True)
    assert info.threshold == pytest.approx(EXPECTED["threshold"], abs=0.005)
    assert tokens.check_token(store.vault, EXPECTED["valid token"]).scopes == ("verify", "list")
    assert tokens.check_token(store.vault, EXPECTED["revoked token"]) is None
    log = [[e.action, e.outcome, e.token_id] for e in auditlog.latest(store.vault, 99)]
    assert log == EXPECTED["log"]
    with store.vault.read() as transaction:
        count = attempts.read(transaction.connection, transaction.keys.tag(USERS[1]))
    assert count.failures == pytest.approx(2, abs=0.01)


def change(location):
    with VoiceStore.open(location, key=KEY) as store:
        store.set_fmr(0.01)


def test_reading_leaves_a_store_to_the_first_release(old, john, tmp_path):
    before = tables(old)
    with VoiceStore.open(old, key=KEY) as store:
        assert_whole(store, john)
        assert store.identify(john).score == pytest.approx(EXPECTED["scores"]["John"], abs=0.005)
        assert store.copy_to(tmp_path / "copy.db") == 2
    assert (tables(old), format_of(old), format_of(tmp_path / "copy.db")) == (before, 1, 2)


def test_a_store_migrates_whole_and_goes_on(old, john):
    with VoiceStore.open(old, key=KEY) as store:
        Authenticator(store)
        assert (format_of(old), store.info().generation) == (2, 1)
        assert_whole(store, john)
        with store.vault.read() as transaction:
            _, masks = stacked(transaction.get("John").profile[Band.WIDE].templates, 9_984)
        assert np.bitwise_count(masks).sum(axis=1).tolist() == [4_992] * 2
        store.rotate_key(Key.generate())
        assert_whole(store, john)
        store.upgrade_model("paper")
        store.enroll("new", enrolment_clips("ljspeech"))
        store.enroll("John", enrolment_clips("john"), add=True)
        assert store.users(remaining=True) == USERS[1:]
        assert [store.closest(probe_clip(voice))[0].user for voice in ("john", "cori")] == USERS


def plain_records(location):
    with closing(SqlDatabase(location)) as database, EncryptedDatabase(database, KEY).read() as t:
        return [plain for page in t.every_page() for _, plain in page]


def test_migration_erases_what_records_said_of_other_users(old):
    before = plain_records(old)
    change(old)
    after = plain_records(old)
    # By format 1's layout: for each band a cohesion and 516 bytes of counts, then the name.
    counts = [slice(-256 - 524 * band + 8, -256 - 524 * (band - 1)) for band in (1, 2)]
    assert any(any(plain[part]) for plain in before for part in counts)
    for was, now in zip(map(bytearray, before), after, strict=True):
        for part in counts:
            was[part] = bytes(516)
        assert now == was


def test_a_count_of_failures_still_holds(old, john, monkeypatch):
    [count] = tables(old)[schema.attempts]
    monkeypatch.setattr("time.time", lambda: count["failed_at"] + 1)
    with VoiceStore.open(old, key=KEY) as store, pytest.raises(errors.TooManyAttemptsError):
        Authenticator(store, per_user=Limit(2, 30, 60), prune_every=0).verify(USERS[1], john)


def test_a_refusal_to_open_changes_nothing(old):
    before = tables(old)
    retired = Key.from_text((SAMPLE / "public-test.key.retired").read_text())
    assert KEY.has_retired(retired)
    for key in (Key.generate(), retired):
        with pytest.raises(errors.WrongKeyError):
            VoiceStore.open(old, key=key)
    with pytest.raises(errors.ModelError):
        VoiceStore.open(old, key=KEY, model=SAMPLE / "trained.voxmodel")
    assert tables(old) == before


def test_a_damaged_model_is_not_written_into_the_header(old):
    with closing(SqlDatabase(old)) as database, database.write() as connection:
        connection.execute(update(schema.model).values(sealed_record=b"damaged"))
    with pytest.raises(errors.DamagedError):
        change(old)
    assert format_of(old) == 1


@pytest.mark.parametrize("location", ["sqlite"], indirect=True)
def test_a_damaged_file_is_not_moved_into_new_tables_until_it_is_repaired(old, john):
    """Moving it would lose the index's copy of the tag, with which the record can be saved."""
    data, tag = Path(old).read_bytes(), tables(old)[schema.records][0]["tag"]
    row = data.index(tag + tables(old)[schema.records][0]["sealed"][:16])
    Path(old).write_bytes(damaged := data[:row] + bytes([data[row] ^ 1]) + data[row + 1 :])
    with VoiceStore.open(old, key=KEY) as store:
        with pytest.raises(errors.DamagedError, match="delete --damaged"):
            store.set_fmr(0.1)
        assert (len(store.users()), Path(old).read_bytes()) == (1, damaged)
        assert (store.delete_damaged(), store.info().format) == (0, 2)
        assert_whole(store, john)


def change_until(location, steps, how):
    """Die, or have the database fail, at the given statement or commit."""
    counter = itertools.count()

    def step(*_):
        if next(counter) == steps:
            if how == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            raise sqlite3.OperationalError("disk I/O error")

    event.listen(Engine, "after_cursor_execute", step)
    event.listen(Engine, "commit", step)
    try:
        change(location)
    except errors.StoreError:
        os._exit(3)


@pytest.mark.parametrize("how", ["kill", "failure"])
def test_stopped_at_any_statement_it_is_all_or_nothing(old, john, how):
    before = tables(old)
    for steps in range(300):
        process = FORK.Process(target=change_until, args=(old, steps, how))
        process.start()
        process.join()
        if format_of(old) == 2:
            break
        assert process.exitcode in ([-signal.SIGKILL] if how == "kill" else [0, 3])
        assert tables(old) == before
    assert (process.exitcode, 8 < steps < 299) == (0, True)
    with VoiceStore.open(old, key=KEY) as store:
        assert_whole(store, john)


def open_together(location, barrier):
    read_header = itertools.count()
    write = SqlDatabase.write

    def once_all_have_seen_format_1(database):
        if not next(read_header):
            barrier.wait(60)
        return write(database)

    SqlDatabase.write = once_all_have_seen_format_1
    with VoiceStore.open(location, key=KEY) as store:
        Authenticator(store)
        assert store.info().format == 2


def test_racing_services_migrate_once(old, john):
    barrier = FORK.Barrier(4)
    processes = [FORK.Process(target=open_together, args=(old, barrier)) for _ in range(4)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * 4
    with VoiceStore.open(old, key=KEY) as store:
        assert_whole(store, john)


def test_a_read_only_backup_is_read_and_copied_and_stays_as_it_is(location, tmp_path, john):
    backup = shutil.copyfile(SAMPLE / "format-1.db", tmp_path / "backup.db")
    backup.chmod(0o400)
    with VoiceStore.open(backup, key=KEY) as store:
        assert store.info().format == 1
        assert_whole(store, john)
        assert store.copy_to(location) == 2
    assert backup.read_bytes() == (SAMPLE / "format-1.db").read_bytes()
    assert format_of(location) == 2
    with VoiceStore.open(location, key=KEY) as copy:
        assert_whole(copy, john)


@pytest.mark.parametrize("location", ["postgresql"], indirect=True)
def test_a_reader_follows_a_migration_that_it_could_not_make(old, john):
    before = tables(old)
    with VoiceStore.open(f"{old}?options=-cdefault_transaction_read_only%3Don", key=KEY) as reader:
        assert_whole(reader, john)
        with pytest.raises(errors.StoreError, match="read-only"):
            reader.delete("John")
        assert tables(old) == before
        change(old)
        assert reader.info().format == 2
        assert_whole(reader, john)


def test_a_trained_model_and_its_calibration_are_read(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    own = load_model(SAMPLE / "trained.voxmodel")
    vector = own.embed(read_speech(probe_clip("john")))
    assert vector[:16] == pytest.approx(EXPECTED["vector"], abs=0.01)
    (tmp_path / "voxseal/priors").mkdir(parents=True)
    shutil.copy(SAMPLE / "trained.prior.json", tmp_path / "voxseal/priors")
    calibrated = load_model(SAMPLE / "trained.voxmodel")
    assert own.prior.centre != calibrated.prior.centre == EXPECTED["centre"]
