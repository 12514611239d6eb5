import multiprocessing
import os
import resource
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from sqlalchemy import event

from tests.people import probe, voice
from voxseal import Key, VoiceStore, errors
from voxseal.store.transaction import Transaction

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
FORK = multiprocessing.get_context("fork")


def in_children(*jobs):
    processes = [FORK.Process(target=job) for job in jobs]
    for process in processes:
        process.start()
    for process in processes:
        process.join(60)
        process.kill()
    assert [process.exitcode for process in processes] == [0] * len(jobs)


def test_changes_are_seen_at_once_without_reading_every_user(store, location, key, monkeypatch):
    store.enroll_many({str(person): voice(person) for person in range(70, 100)})
    assert store.identify(probe(0)).user == "alice"
    with VoiceStore.open(location, key=key) as other:
        other.delete("alice")
        other.enroll("carol", voice(2))
        other.enroll("bob", voice(3), replace=True)
    opened, real_open = [], Transaction.open
    monkeypatch.setattr(Transaction, "open", lambda *a: opened.append(a) or real_open(*a))
    assert store.verify("carol", probe(2))
    assert len(opened) == 1 + 2  # The user, and the two who are new to the cohort.
    assert [store.identify(probe(person)).user for person in range(4)] == [
        None,
        None,
        "carol",
        "bob",
    ]
    # The two again, the newest record before and after them, then five candidates a search.
    assert len(opened) == 3 + 2 + 2 + 4 * 5


def test_threads_share_a_store_and_one_of_them_wins_a_name(store):
    def work(person):
        store.enroll(str(person), voice(person))
        assert store.identify(probe(person)).user == str(person)
        if person % 2:
            store.delete(str(person))
        with suppress(errors.UserExistsError):
            return store.enroll("contested", voice(person + 100))

    with ThreadPoolExecutor(8) as pool:
        assert sum(map(bool, pool.map(work, range(10, 34)))) == 1
    assert set(store.users()) == {"alice", "bob", "contested", *map(str, range(10, 34, 2))}


def test_a_store_opened_before_fork_works_in_the_children_while_a_thread_uses_it(store):
    def enrol(first):
        for person in range(first, first + 8):
            store.enroll(str(person), voice(person))
            assert store.identify(probe(person)).user == str(person)

    def keep_busy():
        while not done.wait(0.001):
            store.identify(probe(0))

    done = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(keep_busy)
        try:
            in_children(lambda: enrol(10), lambda: enrol(20), lambda: enrol(30), store.rotate_key)
        finally:
            done.set()
        busy.result()
    assert len(store.users()) == 26
    assert store.identify(probe(37)).user == "37"


def test_two_rotations_at_once_leave_a_key_that_opens_the_store(store, location, key):
    in_children(store.rotate_key, store.rotate_key, store.rotate_key)
    with VoiceStore.open(location, key=Key.load(key.path)) as reopened:
        assert (reopened.info().key_epoch, reopened.users()) == (4, ["alice", "bob"])


def test_an_acknowledged_enrolment_survives_a_kill(store):
    receiver, sender = FORK.Pipe(duplex=False)

    def enrol_on(first):
        for person in range(first, first + 100):
            sender.send(store.enroll(str(person), voice(person)).user)

    for turn in range(1, 5):
        process = FORK.Process(target=enrol_on, args=(100 * turn,))
        process.start()
        acknowledged = [receiver.recv() for _ in range(turn) if receiver.poll(60)]
        os.kill(process.pid, signal.SIGKILL)
        process.join()
        while receiver.poll():
            acknowledged.append(receiver.recv())
        assert len(acknowledged) >= turn
        assert set(acknowledged) <= set(store.users())


@pytest.mark.parametrize("location", ["sqlite"], indirect=True)
@pytest.mark.parametrize("limit", ["file size", "pages"])
def test_a_full_disk_gets_a_clear_error_and_loses_nothing(store, location, limit):
    def fill():
        size = Path(location).stat().st_size
        if limit == "file size":
            resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
        else:
            event.listen(
                store.vault.database._engine,
                "connect",
                lambda connection, _: connection.execute("PRAGMA max_page_count = 1"),
            )
        with pytest.raises(errors.StoreError, match="disk is full"):
            store.enroll_many({str(person): voice(person) for person in range(10, 30)})

    in_children(fill)
    assert store.verify("alice", probe(0))
    assert len(store.users()) == store.info().users < 22
    store.enroll("carol", voice(2))
