import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass

import pytest

from tests.clips import enrolment_clips, probe_clip
from tests.serving import Client, replica, served
from voxseal import Key, VoiceStore
from voxseal.evaluation.corpus import read_corpus
from voxseal.models.catalog import load_model
from voxseal.store.tokens import SCOPES, create_token


@dataclass
class Elsewhere:
    """`gmm` as a model that, like a network, is found by its path and not kept in the store."""

    name: str

    def __post_init__(self):
        gmm = load_model("gmm")
        self.dimension, self.prior, self.fingerprint = gmm.dimension, gmm.prior, gmm.fingerprint
        self.embed, self.file = gmm.embed, gmm.archive


def test_a_replica_that_lacks_the_new_model_serves_who_remains_and_recovers(make_store, tmp_path):
    store, model = make_store(tmp_path / "voices.db"), Elsewhere(str(tmp_path / "new.voxmodel"))
    with (
        VoiceStore.open(tmp_path / "voices.db", key=store.vault.key) as lacking,
        served(lacking) as client,
    ):
        store.upgrade_model(model)
        assert client.act("identify", None, probe_clip("john")).json() == {"user": "john"}
        store.enroll("john", enrolment_clips("john"), add=True)
        assert client.act("verify", "cori", probe_clip("cori")).json() == {"accepted": True}
        for request in [("verify", "john"), ("identify", None), ("enroll", "new")]:
            reply = client.act(*request, probe_clip("john"))
            assert (reply.status_code, reply.json()["error"]) == (503, "model_unavailable")
            assert str(tmp_path) not in reply.text
        (tmp_path / "new.voxmodel").write_bytes(model.file)
        assert client.act("verify", "john", probe_clip("john")).json() == {"accepted": True}


def test_a_store_moves_to_campplus_under_traffic_with_no_failed_request(
    speech_folder, campplus_path, cluster, tmp_path
):
    clips = read_corpus(speech_folder / "read-test").clips
    users = list(dict.fromkeys(clip.speaker for clip in clips))[:4]
    spoken = {u: [c.path for c in clips if c.speaker == u and c.role == "enroll"] for u in users}
    location, key = cluster.new_database(), Key.generate()
    env = {"VOXSEAL_STORE": location, "VOXSEAL_KEY": key.to_text(), "VOXSEAL_NETWORK": "plain"}
    replies, stop = [], threading.Event()

    def verify_in_turn(client):
        for user in itertools.takewhile(lambda _: not stop.is_set(), itertools.cycle(users)):
            reply = client.act("verify", user, spoken[user][0])
            replies.append((client.url, reply.status_code, reply.json()))
            time.sleep(0.1)

    def after_more_traffic():
        start, deadline = len(replies), time.monotonic() + 60
        while len({url for url, *_ in replies[start:]}) < 2:
            assert time.monotonic() < deadline
            time.sleep(0.02)

    def move(moved):
        for client, user in zip(clients, moved, strict=True):
            reply = client.act("enroll", user, *spoken[user][:2], mode="add")
            assert reply.status_code == 200, reply.text
        after_more_traffic()
        for client, user in zip(itertools.cycle(clients[::-1]), users):
            assert client.act("identify", None, spoken[user][1]).json() == {"user": user}

    with ExitStack() as stack:
        store = stack.enter_context(VoiceStore.create(location, key=key, model="gmm"))
        store.enroll_many({user: spoken[user][:3] for user in users})
        token, clients = create_token(store.vault, SCOPES)[1], []
        for _ in range(2):
            process = stack.enter_context(replica("--threads", 1, log=tmp_path / "log", env=env))
            clients.append(stack.enter_context(Client(process.url, token)))
        pool = stack.enter_context(ThreadPoolExecutor())
        stack.callback(stop.set)
        traffic = [pool.submit(verify_in_turn, client) for client in clients]

        after_more_traffic()
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("VOXSEAL_NETWORK", "plain")
            store.upgrade_model(campplus_path)
        move(users[:2])
        assert store.users(remaining=True) == sorted(users[2:])
        move(users[2:])
        assert store.finish_upgrade() == 0
        after_more_traffic()
        stop.set()
        for each in traffic:
            each.result()
    print(f"{len(replies)} verifications")
    assert [reply for _, *reply in replies] == [[200, {"accepted": True}]] * len(replies)
