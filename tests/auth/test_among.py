"""A search among a few names is a guess at each of them, and is limited as one."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import pytest

from tests.auth.guessing import fading, failures_in_a_day
from tests.people import VectorModel, probe, voice
from voxseal import Authenticator, Identification, Key, Limit, VoiceStore, errors
from voxseal.auth.authenticator import FEW_NAMES, PER_CALLER, PER_USER
from voxseal.store import auditlog


@pytest.fixture
def auth(location):
    with VoiceStore.create(location, key=Key.generate(), model=VectorModel()) as store:
        store.enroll_many({"alice": voice(0), "bob": voice(1)})
        yield Authenticator(store, per_user=Limit(3, 1000, 1000))


def answered(auth, among, tries=12):
    """How many strangers get an answer, though each comes from a caller of their own."""
    for number in range(tries):
        try:
            assert not auth.identify(probe(50 + number), among=among, caller=str(number))
        except errors.TooManyAttemptsError:
            return number
    return tries


def test_only_those_among_are_found_and_unknown_names_match_nobody(auth):
    assert auth.identify(probe(0), among=["alice", "nobody"]) == Identification("alice", None, None)
    assert not auth.identify(probe(0), among=["bob"])
    assert not any(auth.identify(probe(person), among=["nobody"]) for person in (0, 1))


def test_the_rate_can_be_chosen(auth):
    own, other = probe(0), probe(7)
    faint = replace(own, vectors=0.5 * own.vectors + other.vectors)
    auth.store.enroll_many({str(person): voice(person) for person in range(10, 40)})
    found = [auth.identify(faint, among=["alice"], fmr=fmr).user for fmr in (0.2, 1e-9)]
    assert found == ["alice", None]
    with pytest.raises(errors.SettingError, match="fraction"):
        auth.identify(probe(0), fmr=0)


@pytest.mark.parametrize("name", ["alice", "nobody"])
def test_one_name_has_the_tries_of_verify_and_shares_them(auth, name):
    assert not auth.verify(name, probe(9))
    assert answered(auth, [name, name]) == 2
    for blocked in (
        lambda: auth.verify(name, probe(0)),
        lambda: auth.identify(probe(0), among=[name, "bob"]),
    ):
        with pytest.raises(errors.TooManyAttemptsError):
            blocked()
    assert auth.verify("bob", probe(1))


def test_padding_with_other_names_buys_no_more_chances(auth):
    """Each of four names has a quarter of the rate, and bears a quarter of a failure."""
    assert answered(auth, ["alice", "x", "y", "z"]) == 9
    with pytest.raises(errors.TooManyAttemptsError):
        auth.verify("alice", probe(0))


@pytest.mark.parametrize(
    ("fmr", "names"), [(None, FEW_NAMES), (0.001, FEW_NAMES), (0.02, 1)], ids=str
)
def test_searching_all_of_a_small_store_buys_no_more_chances_unless_asked(fmr, names):
    assert failures_in_a_day(PER_CALLER) / FEW_NAMES <= failures_in_a_day(PER_USER)
    with VoiceStore.for_experiment(VectorModel(), seed=0) as store:
        store.enroll("alice", voice(0))
        auth, verdicts = Authenticator(store), set()
        alike = store.naming(["alice", *map(str, range(names - 1))], fmr)
        for number, faint in enumerate(fading(0)):
            verdicts.add(found := auth.identify(faint, fmr=fmr, caller=str(number)).user)
            assert found == alike.identify(faint).user
    assert verdicts == {None, "alice"}


def test_a_long_list_is_limited_by_its_caller_alone(auth):
    assert PER_USER.max_delay / PER_CALLER.max_delay <= FEW_NAMES
    names = ["alice", *map(str, range(FEW_NAMES))]
    assert answered(auth, ["alice"]) == 3
    assert auth.identify(probe(0), among=names).user == "alice"


def test_a_match_clears_that_user_and_nobody_else(auth):
    assert (answered(auth, ["alice"], 2), answered(auth, ["bob"], 2)) == (2, 2)
    assert auth.identify(probe(0), among=["alice", "bob"]).user == "alice"
    assert (answered(auth, ["alice"]), answered(auth, ["bob"])) == (3, 1)


def test_parallel_searches_in_any_order_get_exactly_the_limit(auth):
    answers = []

    def guess(person):
        with suppress(errors.TooManyAttemptsError):
            among = ["alice", "bob"][:: 1 if person % 2 else -1]
            answers.append(auth.identify(probe(person), among=among, caller=str(person)).user)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(guess, range(10, 30)))
    assert answers == [None] * 5


def test_other_names_are_logged_when_they_are_told(auth):
    assert auth.enroll("al", voice(0, take=2)).also_enrolled_as == ("alice",)
    assert auth.enroll("bobby", voice(1, take=2), other_names=False).also_enrolled_as == ()
    told = auditlog.latest(auth.store.vault, 9, user="alice")
    assert [(each.action, each.outcome) for each in told] == [("identify", "found")]
    assert not auditlog.latest(auth.store.vault, 9, user="bob")
