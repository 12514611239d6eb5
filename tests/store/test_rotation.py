import itertools
import multiprocessing
import os
import shutil
import signal
import stat
from pathlib import Path

import pytest
from sqlalchemy import Engine, event, select, update

from tests.people import probe, voice
from voxseal import Key, VoiceStore, errors
from voxseal.store import schema
from voxseal.store.header import StoreKeys

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
sqlite_only = pytest.mark.parametrize("location", ["sqlite"], indirect=True)
FORK = multiprocessing.get_context("fork")


def keys_in(path):
    """Those in the file itself, without the retired ones."""
    return Key.from_text(path.read_text()).split()


def epoch(location, path):
    with VoiceStore.open(location, key=Key.load(path)) as store:
        assert (store.users(), bool(store.verify("bob", probe(1)))) == (["alice", "bob"], True)
        return store.info().key_epoch


def test_the_old_key_opens_nothing_afterwards_but_is_kept_for_backups(
    store, location, key, tmp_path
):
    before = store.verify("alice", probe(0))
    store.copy_to(tmp_path / "backup.db")
    retired = store.rotate_key()
    assert store.verify("alice", probe(0)) == before
    assert (Key.load(retired), store.info().key_epoch) == (key, 2)
    [new] = keys_in(key.path)
    for place, right, wrong in [(location, new, key), (tmp_path / "backup.db", key, new)]:
        with VoiceStore.open(place, key=right) as opened:
            assert opened.verify("alice", probe(0)) == before
        with pytest.raises(errors.WrongKeyError):
            VoiceStore.open(place, key=wrong)
    store.rotate_key()
    assert set(Key.load(retired).split()) == {key, new}


@sqlite_only
def test_a_copy_opens_with_the_same_key_file_until_the_retired_key_is_destroyed(
    store, location, key, tmp_path, caplog
):
    backup, other = (shutil.copy(location, tmp_path / name) for name in ("backup.db", "other.db"))
    retired = store.rotate_key()
    with VoiceStore.open(other, key=Key.load(key.path)) as second:
        assert f"under a retired key in {retired}" in caplog.text
        second.rotate_key()
    store.rotate_key()
    assert [epoch(each, key.path) for each in (location, other, backup)] == [3, 2, 1]
    retired.unlink()
    assert [epoch(each, key.path) for each in (location, other)] == [3, 2]
    with pytest.raises(errors.WrongKeyError, match="retired"):
        epoch(backup, key.path)


@sqlite_only
def test_200_racing_rotations_on_a_shared_key_file_lose_nothing(store, location, key, tmp_path):
    def rotate(place, path, opened):
        with VoiceStore.open(place, key=Key.load(path)) as mine:
            opened.wait(60)
            for _ in range(25):
                mine.rotate_key()

    (link := tmp_path / "link.key").symlink_to(key.path)
    idle, *places = (shutil.copy(location, tmp_path / f"{number}.db") for number in range(5))
    opened = FORK.Barrier(8)
    processes = [
        FORK.Process(target=rotate, args=(place, path, opened))
        for place in places
        for path in (key.path, link)
    ]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * 8
    for path in (key.path, link):
        assert [epoch(each, path) for each in (idle, *places)] == [1, 51, 51, 51, 51]
    assert (len(keys_in(key.path)), len(Key.load(link).split())) == (4, 201)
    assert link.is_symlink()


@sqlite_only
def test_a_thousand_earlier_rotations_change_nothing(store, location, key):
    def many():
        return "".join(f"{Key.generate().to_text()}\n" for _ in range(1_000))

    Path(f"{key.path}.retired").write_text(many() + key.to_text())
    key.path.write_text(many())
    with VoiceStore.open(location, key=Key.load(key.path)) as late:
        late.rotate_key()
    assert (epoch(location, key.path), len(Key.load(key.path).split())) == (2, 2_002)


@sqlite_only
@pytest.mark.parametrize(("mode", "newline"), [(0o640, b"\r\n"), (0o400, b"\n"), (0o600, b"\r")])
def test_owner_mode_and_comments_are_kept(store, key, mode, newline):
    def text(first, comment):
        lines = b"\xef\xbb\xbf# caf\xe9", b"", first + comment + b"# ours", other + b" # theirs"
        return newline.join(lines) + newline

    other = Key.generate().to_text().encode()
    key.path.write_bytes(text(key.to_text().upper().encode(), b" "))
    owner = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(key.path, *owner)
    key.path.chmod(mode)
    retired = store.rotate_key()
    new = Key.load(key.path).split()[0]
    assert key.path.read_bytes() == text(new.to_text().encode(), newline)
    for found in (key.path.stat(), retired.stat()):
        assert (found.st_uid, found.st_gid, stat.S_IMODE(found.st_mode)) == (*owner, mode)


@sqlite_only
def test_a_key_file_that_cannot_change_leaves_the_store_as_it_was(store, key):
    key.path.unlink()
    os.mkfifo(key.path)
    with pytest.raises(errors.FileError, match="--new-key-file"):
        store.rotate_key()
    assert store.info().key_epoch == 1


@pytest.mark.parametrize("forged_epoch", [1, 9])
def test_an_open_store_refuses_a_header_under_a_replaced_key(store, location, key, forged_epoch):
    with store.vault.read() as transaction:
        keys, header = transaction.keys, transaction.connection.execute(select(schema.header)).one()
    forged = StoreKeys(keys.store_id, forged_epoch, keys.key, keys.secret, keys.data_key)
    with VoiceStore.open(location, key=Key.load(key.path)) as watcher:
        store.rotate_key()
        assert watcher.info().key_epoch == 2
        values = header._asdict() | {"epoch": forged_epoch, "wrapped_keys": forged.wrap()}
        with store.vault.database.write() as connection:
            connection.execute(update(schema.header).values(values))
        for each in (store, watcher):
            with pytest.raises(errors.StoreError, match="gone back to a key"):
                each.users()


def test_open_stores_follow_a_rotation_if_they_hold_the_new_key(store, location, key):
    new, text = Key.generate(), key.path.read_text()
    with (
        VoiceStore.open(location, key=key + new) as prepared,
        VoiceStore.open(location, key=Key.load(key.path)) as unprepared,
    ):
        assert store.rotate_key(new) is None
        assert key.path.read_text() == text
        prepared.enroll("carol", voice(2))
        with pytest.raises(errors.WrongKeyError):
            unprepared.enroll("dan", voice(3))
        new.save(key.path, overwrite=True)
        assert unprepared.users() == store.users() == ["alice", "bob", "carol"]


def test_a_rotation_that_would_lose_or_repeat_the_key_is_refused(store, location, key):
    with pytest.raises(errors.SettingError, match="already sealed"):
        store.rotate_key(key)
    with (
        VoiceStore.open(location, key=Key.from_text(key.to_text())) as keyless,
        pytest.raises(errors.SettingError, match="--new-key-file"),
    ):
        keyless.rotate_key()
    assert store.info().key_epoch == 1


def rotate_until_killed(location, path, steps):
    """Die at the given statement, commit or file sync."""
    store, counter = VoiceStore.open(location, key=Key.load(path)), itertools.count()

    def step(*_):
        if next(counter) == steps:
            os.kill(os.getpid(), signal.SIGKILL)

    event.listen(Engine, "after_cursor_execute", step)
    event.listen(Engine, "commit", step)
    os.fsync = step
    store.rotate_key()


def test_killed_at_any_step_the_key_file_opens_the_whole_store(store, location, key):
    used = {key}
    for steps in itertools.count():
        process = FORK.Process(target=rotate_until_killed, args=(location, key.path, steps))
        process.start()
        process.join()
        with VoiceStore.open(location, key=Key.load(key.path)) as reopened:
            assert reopened.users() == ["alice", "bob"]
            assert reopened.verify("bob", probe(1))
        with VoiceStore.open(location, key=Key.from_text(key.path.read_text())) as reopened:
            used.add(reopened.vault._seen.keys.key)
        if process.exitcode != -signal.SIGKILL:
            break
    assert (process.exitcode, steps > 8) == (0, True)
    assert len(used & set(keys_in(key.path))) == 1, "A kill left a replaced key in the key file"


@sqlite_only
def test_a_progress_callback_that_uses_the_store_cannot_undo_a_rotation(store, location):
    refusals = []

    def look(*_):
        try:
            store.info()
        except errors.StoreError as error:
            refusals.append(str(error))

    store.rotate_key(new := Key.generate(), progress=look)
    assert refusals
    assert all("progress callback" in each for each in refusals)
    with VoiceStore.open(location, key=new) as reopened:
        assert reopened.users() == ["alice", "bob"]
