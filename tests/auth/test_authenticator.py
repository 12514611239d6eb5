"""`Authenticator`, as an application calls it. `tests/server/test_limits.py` has the delays."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from tests.people import OtherModel, VectorModel, by_both_models, by_other_model, probe, voice
from voxseal import Authentication, Authenticator, Identification, Key, Limit, VoiceStore, errors
from voxseal.store import auditlog

KEY = Key.generate()


@pytest.fixture
def store(location):
    with VoiceStore.create(location, key=KEY, model=VectorModel()) as created:
        created.enroll_many({"alice": voice(0), "bob": voice(1)})
        yield created


def logged(store):
    return [f"{e.token_id} {e.action} {e.outcome}" for e in auditlog.latest(store.vault, 99)]


def test_decisions_have_no_score_and_everything_is_logged(store):
    auth = Authenticator(store)
    assert auth.verify("alice", probe(0)) == Authentication(accepted=True)
    assert not auth.verify("alice", probe(1), caller="door")
    assert not any(auth.verify("nobody", probe(person)) for person in (0, 1))
    assert auth.identify(probe(1)) == Identification("bob", None, None)
    with pytest.raises(errors.AudioError):
        auth.verify("alice", b"not audio")
    with pytest.raises(errors.UserExistsError):
        auth.enroll("bob", voice(1))
    with pytest.raises(errors.ModelError):
        auth.enroll("carol", by_other_model(voice(2)))
    auth.delete("bob")
    assert auth.users() == ["alice"]
    assert logged(store) == [
        "library verify accepted",
        "door verify rejected",
        *["library verify rejected"] * 2,
        "library identify found",
        "library verify bad_audio",
        "library enroll user_exists",
        "library enroll failed",
        "library delete deleted",
        "library list listed",
    ]


def test_by_default_the_sixth_guess_waits_even_for_a_new_object_and_process(store, location):
    assert not any(Authenticator(store).verify("alice", probe(9)) for _ in range(5))
    with VoiceStore.open(location, key=KEY) as other:
        auth = Authenticator(other)
        with pytest.raises(errors.TooManyAttemptsError, match="Try again in") as refusal:
            auth.verify("alice", probe(0))
        assert 0 < refusal.value.retry_after <= 30
        assert auth.verify("bob", probe(1))
        assert other.verify("alice", probe(0)), "The bare comparison has no limit"
        auth.enroll("alice", voice(0), replace=True)
        assert auth.verify("alice", probe(0))


def test_parallel_guesses_get_exactly_the_limit(store):
    auth, answered = Authenticator(store), []

    def guess(person):
        with suppress(errors.TooManyAttemptsError):
            answered.append(bool(auth.verify("alice", probe(person))))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(guess, range(10, 34)))
    assert answered == [False] * 5


def test_each_caller_has_its_own_limit_on_identification(store):
    auth = Authenticator(store, per_caller=Limit(2, 60, 60))
    assert [auth.identify(probe(n), caller="door").user for n in (9, 0, 9)] == [None, "alice", None]
    with pytest.raises(errors.TooManyAttemptsError):
        auth.identify(probe(0), caller="door")
    assert auth.identify(probe(0), caller="desk")


def test_unknown_names_cost_what_users_of_either_generation_do(store, monkeypatch):
    store.upgrade_model(OtherModel())
    store.enroll_many({str(person): by_other_model(voice(person)) for person in range(2, 20)})
    store.enroll_many({"alice": by_other_model(voice(0))}, replace=True)
    compared, verify = [], store.verify
    monkeypatch.setattr(
        store, "verify", lambda *given, **_: compared.append(given[0]) or verify(*given)
    )
    auth = Authenticator(store)
    for name in [f"nobody {number}" for number in range(20)] * 2:
        assert not auth.verify(name, by_both_models(probe(0)))
    assert compared[:20] == compared[20:], "Repeating a name would show that it is unknown"
    assert len(set(compared)) > 2


def test_the_log_is_pruned_without_being_asked(store):
    auth = Authenticator(store, audit_days=90, prune_every=1)
    auth.record(auditlog.Entry("verify", "rejected", "old", at=time.time() - 91 * 86_400))
    auth.verify("alice", probe(0))
    assert logged(store) == ["library verify accepted"]


@pytest.mark.parametrize("location", ["sqlite"], indirect=True)
def test_bad_settings_are_refused_before_anything_is_done(store):
    for options in ({"audit_days": 0}, {"audit_entries": 0}, {"prune_every": -1}):
        with pytest.raises(errors.SettingError):
            Authenticator(store, **options)
    auth = Authenticator(store)
    for caller in (None, "", "a\0b", "\ud800"):
        for call, argument in ((auth.identify, probe(0)), (auth.delete, "alice")):
            with pytest.raises(errors.SettingError, match="caller"):
                call(argument, caller=caller)
    assert (store.users(), logged(store)) == (["alice", "bob"], [])


@pytest.mark.parametrize("location", ["postgresql"], indirect=True)
def test_a_decision_that_cannot_be_counted_is_withheld(store, location):
    url = f"{location}?options=-cdefault_transaction_read_only%3Don"
    with VoiceStore.open(url, key=KEY) as reader, pytest.raises(errors.StoreError):
        Authenticator(reader).verify("alice", probe(0))
