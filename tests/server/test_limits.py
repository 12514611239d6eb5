import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from sqlalchemy import event, func, select

from tests.clips import enrolment_clips, probe_clip
from tests.serving import Client, served
from voxseal import Authenticator, VoiceStore
from voxseal.auth import ledger
from voxseal.server import service
from voxseal.store import auditlog, schema
from voxseal.store.tokens import create_token

CORI, STRANGER = probe_clip("cori"), probe_clip("ljspeech")


@pytest.fixture
def clock(monkeypatch):
    """Stands still until a test adds to `now`."""
    fake = SimpleNamespace(now=float(int(time.time())), time=lambda: fake.now)
    monkeypatch.setattr(ledger, "time", fake)
    return fake


def answer(reply):
    """The decision, or the seconds to wait."""
    if reply.status_code == 429:
        return f"wait {reply.headers['Retry-After']}"
    [decision] = reply.raise_for_status().json().values()
    return decision


def reopened(store, location):
    return VoiceStore.open(location, key=store.vault.key)


def test_50_parallel_wrong_attempts_on_two_replicas_get_five_tries(make_store, location):
    store = make_store(location)
    patient = {"queue_timeout": 60, "verify_delay": 600}
    with (
        reopened(store, location) as other,
        served(store, **patient) as first,
        served(other, **patient) as second,
        ThreadPoolExecutor(50) as pool,
    ):
        replies = pool.map(lambda to: to.act("verify", "cori", STRANGER), [first, second] * 25)
        assert Counter(reply.status_code for reply in replies) == {200: 5, 429: 45}
    logged = Counter(entry.outcome for entry in auditlog.latest(store.vault, 100, user="cori"))
    assert logged == {"rejected": 5, "too_many_attempts": 45}

    with reopened(store, location) as again, served(again, **patient) as restarted:
        assert restarted.act("verify", "cori", CORI).status_code == 429
        assert restarted.act("verify", "john", probe_clip("john")).json()["accepted"]


def test_parallel_genuine_attempts_are_not_limited(make_store, location):
    with served(make_store(location), verify_tries=1) as client, ThreadPoolExecutor(10) as pool:
        replies = pool.map(lambda _: client.act("verify", "cori", CORI), range(10))
        assert [answer(reply) for reply in replies] == [True] * 10


@pytest.mark.parametrize("user", ["cori", "nobody"])
def test_the_delay_grows_alike_for_known_and_unknown_users(store, clock, user):
    seen = []
    with served(store, verify_tries=2) as client:
        for pause in (0, 0, 0, 29, 1, 0, 60, 0):
            clock.now += pause
            seen.append(answer(client.act("verify", user, STRANGER)))
    assert seen == [False, False, "wait 30", "wait 1", False, "wait 60", False, "wait 120"]


def test_an_unknown_user_costs_the_same_steps_and_gets_the_same_reply(client, store, monkeypatch):
    steps, verify = [], store.verify

    def noting(*given, **options):
        result = verify(*given, **options)
        steps.append("compare")
        return result

    monkeypatch.setattr(store, "verify", noting)

    @event.listens_for(store.vault.database._engine, "before_cursor_execute")
    def _(_connection, _cursor, statement, *_):
        steps.append(statement)

    def observe(user, content):
        steps.clear()
        reply = client.raw("verify", user, content)
        return reply.status_code, reply.content, list(reply.headers), list(steps)

    observe("first", b"Lets the pruning at the start finish.")
    for content in (b"not audio", STRANGER.read_bytes()):
        assert observe("nobody", content) == observe("cori", content)
    assert "compare" in steps


def test_an_unknown_user_is_rejected_in_the_voice_of_the_stand_in(client, store):
    store.delete("john")
    assert answer(client.act("verify", "nobody", CORI)) is False
    store.delete("cori")
    assert answer(client.act("verify", "nobody", CORI)) is False


def test_a_deleted_stand_in_is_replaced(client, store, voices, monkeypatch):
    client.act("verify", "nobody", CORI)
    for name in store.users():
        store.delete(name)
    store.enroll("later", voices["john"])
    client.act("verify", "nobody", CORI)
    asked, verify = [], store.verify
    monkeypatch.setattr(
        store, "verify", lambda *given, **_: asked.append(given[0]) or verify(*given)
    )
    client.act("verify", "nobody", CORI)
    assert asked == ["later"]


def test_forms_of_one_name_share_a_count(store):
    with served(store, verify_tries=1) as client:
        client.act("verify", "Zo\u00eb", STRANGER)
        assert client.act("verify", "Zoe\u0308", STRANGER).status_code == 429


def test_acceptance_clears_the_count_and_unusable_audio_adds_none(store, clock):
    with served(store, verify_tries=2) as client:
        for _ in range(3):
            assert client.raw("verify", "cori", b"not audio").status_code == 422
        clips = [STRANGER, CORI, STRANGER, STRANGER, CORI]
        seen = [answer(client.act("verify", "cori", clip)) for clip in clips]
    assert seen == [False, True, False, False, "wait 30"]


def test_enrolling_afresh_clears_the_count(store):
    with served(store, verify_tries=1) as client:
        client.act("verify", "cori", STRANGER)
        client.act("enroll", "cori", *enrolment_clips("cori"), mode="replace")
        assert answer(client.act("verify", "cori", CORI)) is True


def test_deletion_through_the_library_removes_the_count(make_store, location):
    store = make_store(location)

    def counted():
        with store.vault.database.read() as connection:
            return connection.scalar(select(func.count()).select_from(schema.attempts))

    with served(store) as client:
        for user in ("cori", "john"):
            client.act("verify", user, STRANGER)
    assert counted() == 2
    store.delete("cori")
    assert counted() == 1


def test_identify_is_limited_per_token_and_a_match_does_not_reset_it(make_store, location, clock):
    store = make_store(location)
    with served(store, identify_tries=2) as client:
        clips = [CORI, STRANGER, CORI, STRANGER, CORI]
        seen = [answer(client.act("identify", None, clip)) for clip in clips]
        assert seen == ["cori", None, "cori", None, "wait 2"]
        with Client(client.url, create_token(store.vault, ["identify"])[1]) as other:
            assert answer(other.act("identify", None, CORI)) == "cori"


def test_the_service_prunes_counts_and_the_log(store, clock):
    pruner = service.Service(store, service.Settings(audit_days=1))
    with served(store) as client:
        client.act("verify", "nobody", STRANGER)

    def rows():
        pruner.auth.prune()
        with store.vault.database.read() as connection:
            tables = schema.attempts, schema.audit_log
            return [len(connection.execute(select(table)).all()) for table in tables]

    assert rows() == [1, 2]
    clock.now += 3600
    assert rows() == [0, 2]
    clock.now += 100 * 86_400
    Authenticator(store).prune()  # It must not cut short what a service was told to keep.
    assert len(auditlog.latest(store.vault, 9)) == 2
    assert rows() == [0, 0]
