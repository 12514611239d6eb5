"""One changed bit anywhere in a SQLite store."""

import random
import sqlite3
from contextlib import closing, suppress

import pytest

from tests.people import VectorModel, probe, voice
from voxseal import Key, VoiceStore, errors
from voxseal.store import attempts, auditlog, tokens

KEY = Key([bytes(32)])
PEOPLE = {f"user {person}": person for person in range(6)}
DELETED = "user 2"
ENROLLED = PEOPLE.keys() - {DELETED}
PAGE = 4096


def make_store(path):
    with VoiceStore.create(path, key=KEY, model=VectorModel()) as store:
        for name, person in PEOPLE.items():
            store.enroll(name, voice(person))
        store.delete(DELETED)
        tokens.create_token(store.vault, ["verify"])
        with store.vault.database.write() as connection:
            attempts.lock(connection, b"somebody")
    return path.read_bytes()


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    return make_store(tmp_path_factory.mktemp("flips") / "sound.db")


def structure(data):
    """The offsets of page headers, cell pointers and the start of each cell.

    Nearly all other bytes are ciphertext or unused. See https://www.sqlite.org/fileformat.html.
    """
    offsets = [16, 17, *range(19, 100)]  # Byte 18 can make SQLite take the file as read-only.
    for page in range(0, len(data), PAGE):
        head = page or 100
        offsets += range(head, head + 8)
        if data[head] in (2, 5, 10, 13):
            start = head + (12 if data[head] < 10 else 8)
            for at in range(start, start + 2 * int.from_bytes(data[head + 3 : head + 5]), 2):
                cell = page + int.from_bytes(data[at : at + 2])
                offsets += [at, at + 1, *range(cell, min(cell + 12, page + PAGE))]
    return offsets


def flip(data, offset, bit):
    return data[:offset] + bytes([data[offset] ^ 1 << bit]) + data[offset + 1 :]


def usable_users(store):
    """Those listed, once it is shown that they, and only they, are recognised."""
    listed = set(store.users())
    assert listed <= ENROLLED
    assert store.damaged >= store.info().users - len(listed)
    for name, person in PEOPLE.items():
        assert store.identify(probe(person)).user == (name if name in listed else None)
        if name in listed:
            assert store.verify(name, probe(person))
        with suppress(errors.DamagedError, errors.UnknownUserError):
            assert not store.verify(name, probe(person if name == DELETED else 99))
    return listed


def survive(path, action):
    """Use a damaged store. Return how many users it kept, or None if it does not open."""
    try:
        store = VoiceStore.open(path, key=KEY)
    except errors.VoxsealError:
        return None
    with store:
        listed = usable_users(store)
        for read in (tokens.list_tokens, lambda vault: auditlog.latest(vault, 9)):
            with suppress(errors.DamagedError):
                read(store.vault)
        if action == "copy":
            assert store.copy_to(path.with_suffix(".copy")) >= len(listed)
            with VoiceStore.open(path.with_suffix(".copy"), key=KEY) as copy:
                assert usable_users(copy) >= listed
                return copy.info().users
        if not listed:
            with suppress(errors.DamagedError):
                store.delete_damaged()
            return len(store.users())
        if action == "delete":
            for name in sorted(listed):
                try:
                    store.delete(name)
                except errors.DamagedError:
                    assert store.delete_damaged()
                    store.delete(name)
            store.delete_damaged()
            assert not listed & set(store.users())
            return len(listed) + len(store.users())
        if action == "rotate":
            try:
                store.rotate_key(Key.generate())
            except errors.DamagedError:
                assert store.damaged
            assert usable_users(store) >= listed
        lost = store.delete_damaged()
        kept = usable_users(store)
        assert (kept >= listed, len(kept) + lost, store.damaged) == (True, len(ENROLLED), 0)
        store.enroll("new", voice(50))
        assert store.vault.database.is_sound()
        return len(kept)


@pytest.mark.parametrize("action", ["repair", "delete", "rotate", "copy"])
def test_no_flip_gives_a_crash_a_wrong_answer_or_a_user_who_is_half_there(sound, tmp_path, action):
    rng, offsets, kept = random.Random(action), structure(sound), []
    for number in range(20):
        path = tmp_path / f"{number}.db"
        path.write_bytes(flip(sound, rng.choice(offsets), rng.randrange(8)))
        kept.append(survive(path, action))
    assert kept.count(len(ENROLLED)) >= 5


def test_a_file_that_a_flip_made_read_only_is_saved_by_a_copy(sound, path, tmp_path):
    path.write_bytes(flip(sound, 18, 2))
    with VoiceStore.open(path, key=KEY) as store:
        with pytest.raises(errors.StoreError, match="voxseal copy"):
            store.delete("user 0")
        store.copy_to(tmp_path / "copy.db")
    assert survive(tmp_path / "copy.db", "delete") == len(ENROLLED)


def root_page(path, name):
    with closing(sqlite3.connect(path)) as connection:
        query = "SELECT rootpage FROM sqlite_master WHERE name = ?"
        return PAGE * (connection.execute(query, [name]).fetchone()[0] - 1)


def test_a_whole_table_that_cannot_be_reached_is_not_overwritten(path):
    with VoiceStore.open(path, key=KEY) as store:
        for person in range(10, 15):
            store.enroll(str(person), voice(person))
        path.write_bytes(broken := flip(path.read_bytes(), root_page(path, "voxseal_records"), 1))
        for call in (
            store.delete_damaged,
            lambda: store.delete("user 0"),
            lambda: store.rotate_key(Key.generate()),
        ):
            with pytest.raises(errors.DamagedError, match="No record"):
                call()
    assert path.read_bytes() == broken


def test_only_a_repair_overwrites_a_record_that_cannot_be_read(path):
    with VoiceStore.open(path, key=KEY) as store:
        index, tag = root_page(path, "ix_voxseal_records_tag"), tag_of(path, "user 3")
        data = path.read_bytes()
        page = data.index(tag, index + PAGE) // PAGE * PAGE
        path.write_bytes(broken := flip(data, page, 4))  # The kind of page.
        with pytest.raises(errors.DamagedError, match="Nothing was changed"):
            store.rotate_key(Key.generate())
        assert path.read_bytes() == broken
        assert 0 < store.delete_damaged() < len(ENROLLED)


def test_a_deletion_does_not_destroy_a_record_on_a_damaged_page_nearby(sound, path):
    index, tag = root_page(path, "ix_voxseal_records_tag"), tag_of(path, "user 3")
    page = sound.index(tag, index + PAGE) // PAGE * PAGE
    path.write_bytes(flip(sound, page + 4, 2))  # The number of cells on the page.
    assert survive(path, "delete") == len(ENROLLED)


def tag_of(path, name):
    with VoiceStore.open(path, key=KEY) as store, store.vault.read() as transaction:
        return transaction.keys.tag(name)


@pytest.fixture
def path(sound, tmp_path):
    (tmp_path / "store.db").write_bytes(sound)
    return tmp_path / "store.db"


@pytest.mark.parametrize("place", ["index page", "tag in the index", "tag in the row", "id"])
def test_a_record_that_is_whole_is_repaired(sound, path, place):
    index, tag = root_page(path, "ix_voxseal_records_tag"), tag_of(path, "user 4")
    in_index = sound.index(tag, index)
    [in_row] = {sound.index(tag), sound.rindex(tag)} - {in_index}
    offset = {"index page": index, "tag in the index": in_index + 15, "tag in the row": in_row}
    # Before a row's tag come its id, and seven bytes that give the types of its values.
    path.write_bytes(flip(sound, offset.get(place, in_row - 8), 2))
    with VoiceStore.open(path, key=KEY) as store, VoiceStore.open(path, key=KEY) as other:
        assert "user 4" not in usable_users(other)
        assert store.delete_damaged() == 0
        assert usable_users(other) == ENROLLED
        assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("enrolled_again", [False, True])
def test_a_repair_does_not_bring_back_a_user_deleted_while_hidden(sound, path, enrolled_again):
    index = root_page(path, "ix_voxseal_records_tag")
    path.write_bytes(flip(sound, sound.index(tag_of(path, "user 4"), index) + 15, 0))
    with VoiceStore.open(path, key=KEY) as store:
        if enrolled_again:
            store.enroll("user 4", voice(4))
        store.delete("user 4")
        store.delete_damaged()
        assert set(store.users()) == ENROLLED - {"user 4"}
