import itertools
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest

from tests import postgres
from tests.clips import enrolment_clips, probe_clip
from tests.serving import Client, replica, served
from voxseal import Key, VoiceStore
from voxseal.store import auditlog
from voxseal.store.tokens import SCOPES, create_token, revoke_token

CLIPS, PROBE = enrolment_clips("ljspeech"), probe_clip("ljspeech")


def test_a_change_on_one_replica_shows_in_the_next_request_to_another(make_store, location):
    store = make_store(location)
    with (
        VoiceStore.open(location, key=store.vault.key) as other,
        served(store) as first,
        served(other) as second,
    ):

        def seen():
            verified, found = second.act("verify", "lj", PROBE), second.act("identify", None, PROBE)
            return verified.json() | found.json()

        assert seen() == {"accepted": False, "user": None}
        [index] = other.gallery.indexes.values()
        first.act("enroll", "lj", *CLIPS)
        assert seen() == {"accepted": True, "user": "lj"}
        first.act("delete", "lj")
        assert seen() == {"accepted": False, "user": None}
        assert [*other.gallery.indexes.values()] == [index], "Every user was loaded again"
        revoke_token(store.vault, second.token)
        assert second.get("/v1/users").status_code == 401


def test_a_rotation_stops_only_a_replica_that_lacks_the_key(make_store, cluster, tmp_path):
    location, old, new = cluster.new_database(), Key.generate(), Key.generate()
    store = make_store(location, key=old)
    old.save(tmp_path / "stale.key")
    with (
        VoiceStore.open(location, key=old + new) as ready_store,
        VoiceStore.open(location, key=Key.load(tmp_path / "stale.key")) as stale_store,
        served(ready_store) as ready,
        served(stale_store) as stale,
    ):

        def verify(client):
            return client.act("verify", "cori", probe_clip("cori"))

        during = []
        store.rotate_key(new, progress=lambda *_: during.append(verify(ready).json()))
        assert during == [{"accepted": True}]
        assert verify(ready).json() == {"accepted": True}
        for reply in (verify(stale), stale.get("/health")):
            assert (reply.status_code, reply.json()["error"]) == (503, "key_unavailable")
        new.save(tmp_path / "stale.key", overwrite=True)
        assert verify(stale).json() == {"accepted": True}


def test_a_copy_keeps_tokens_counts_and_the_log(make_store, location, tmp_path):
    store = make_store(location)
    with served(store, verify_tries=1) as client:
        client.act("verify", "cori", PROBE)
    store.copy_to(tmp_path / "copy.db")
    with VoiceStore.open(tmp_path / "copy.db", key=store.vault.key) as copy:
        assert auditlog.latest(copy.vault, 10) == auditlog.latest(store.vault, 10)
        with served(copy, verify_tries=1) as restored, Client(restored.url, client.token) as old:
            assert old.act("verify", "cori", PROBE).status_code == 429


class Load:
    """Enrols, verifies, identifies and deletes on each replica in turn, noting what it is told."""

    def __init__(self, clients):
        self.clients = clients
        self.kept, self.deleted, self.wrong = set(), set(), []
        self.statuses = Counter()
        self.stop = threading.Event()
        self._numbers, self._turns = itertools.count(), itertools.count()

    def run(self):
        deadline = time.monotonic() + 180
        while not self.stop.is_set() and time.monotonic() < deadline:
            number = next(self._numbers)
            name = f"user {number}"
            if not self._ask("enroll", name, *CLIPS):
                continue
            if self._ask("verify", name, PROBE) == {"accepted": False}:
                self.wrong.append(f"{name} is enrolled but was rejected")
            if number % 2:
                self.kept.add(name)
            elif self._ask("delete", name):
                self.deleted.add(name)
                if self._ask("verify", name, PROBE) == {"accepted": True}:
                    self.wrong.append(f"{name} is deleted but was accepted")
                gone = set(self.deleted)
                if (self._ask("identify", None, PROBE) or {}).get("user") in gone:
                    self.wrong.append("A deleted user was identified")

    def until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline, self.statuses
            time.sleep(0.02)

    def until_more_is_done(self):
        kept, deleted = len(self.kept), len(self.deleted)
        self.until(lambda: len(self.kept) >= kept + 3 and len(self.deleted) >= deleted + 3)

    def _ask(self, *request):
        clients = self.clients
        try:
            reply = clients[next(self._turns) % len(clients)].act(*request)
        except httpx.TransportError:
            self.statuses["no answer"] += 1
            return None
        self.statuses[reply.status_code] += 1
        if reply.status_code == 200:
            return reply.json()
        time.sleep(0.05)
        return None


@pytest.mark.skipif(not postgres.programs(), reason="PostgreSQL is not installed")
def test_two_replicas_outlast_a_kill_and_a_database_crash(model, tmp_path):
    with ExitStack() as stack:
        cluster = stack.enter_context(postgres.Cluster())
        location, key = cluster.new_database(), Key.generate()
        with VoiceStore.create(location, key=key, model=model, fmr=0.05) as store:
            _, token = create_token(store.vault, SCOPES)
        env = {"VOXSEAL_STORE": location, "VOXSEAL_KEY": key.to_text()}

        def start():
            options = "--threads", 1, "--identify-tries", 10_000
            process = stack.enter_context(replica(*options, log=tmp_path / "log", env=env))
            return process, stack.enter_context(Client(process.url, token))

        (victim, doomed), (survivor, first) = start(), start()
        load = Load([doomed, first])
        pool = stack.enter_context(ThreadPoolExecutor())
        stack.callback(load.stop.set)
        workers = [pool.submit(load.run) for _ in range(4)]

        load.until_more_is_done()
        victim.kill()
        load.until(lambda: load.statuses["no answer"])
        load.clients = [first]
        replacement, second = start()
        load.clients = [first, second]
        load.until_more_is_done()
        cluster.stop()
        down = [client.get("/health").status_code for client in load.clients]
        load.until(lambda: load.statuses[503] >= 8)
        cluster.start()
        load.until_more_is_done()
        load.stop.set()
        for worker in workers:
            worker.result()

        print(f"{len(load.kept)} kept, {len(load.deleted)} deleted, replies {dict(load.statuses)}")
        assert down == [503, 503]
        assert load.wrong == []
        assert set(load.statuses) == {200, 503, "no answer"}
        assert survivor.poll() is None
        assert replacement.poll() is None
        for client in load.clients:
            listed = set(client.get("/v1/users").json()["users"])
            assert load.kept <= listed
            assert not load.deleted & listed
        for client, name in zip(itertools.cycle(load.clients), load.kept | load.deleted):
            assert client.act("verify", name, PROBE).json()["accepted"] == (name in load.kept)
