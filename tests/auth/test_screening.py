"""A watch list meets strangers all day, so its searches have a rate and no lockout."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from tests.auth.guessing import fading, failures_in_a_day
from tests.people import VectorModel, probe, voice
from voxseal import Authenticator, Key, Limit, Rate, VoiceStore, errors
from voxseal.auth.authenticator import PER_USER, SCREENING
from voxseal.store.attempts import Count

ONE_TRY, FIVE_SEARCHES = Limit(1, 1000, 1000), Rate(per_hour=1, burst=5)


@pytest.fixture
def store(location):
    with VoiceStore.create(location, key=Key.generate(), model=VectorModel()) as made:
        made.enroll_many({"alice": voice(0), "bob": voice(1)})
        yield made


def screened(auth, person, **options):
    with suppress(errors.TooManyAttemptsError):
        return auth.identify(probe(person), screen=True, **options).user
    return "wait"


def test_innocent_callers_lock_nobody_out(store):
    auth = Authenticator(store)
    assert {screened(auth, 50 + caller, among=["alice"]) for caller in range(40)} == {None}
    assert auth.verify("alice", probe(0))
    assert auth.identify(probe(0))


def test_a_lockout_hides_nobody_and_a_match_lifts_none(store):
    auth = Authenticator(store, per_user=ONE_TRY)
    auth.verify("alice", probe(50))
    assert screened(auth, 0, among=["alice"]) == "alice"
    assert auth.user("alice").locked_for > 0


def test_the_rate_holds_exactly_across_replicas_and_counts_matches(store, location):
    with VoiceStore.open(location, key=store.vault.key) as other, ThreadPoolExecutor(20) as pool:
        replicas = [Authenticator(each, screening=FIVE_SEARCHES) for each in (store, other)]
        answers = sorted(pool.map(lambda auth: screened(auth, 0), replicas * 10))
    assert answers == ["alice"] * 5 + ["wait"] * 15
    assert screened(replicas[0], 0, caller="another") == "alice"


def test_a_callers_own_counts_can_be_cleared(store):
    auth = Authenticator(store, per_caller=ONE_TRY, screening=Rate(per_hour=1, burst=1))
    auth.identify(probe(50), caller="kiosk")
    assert [screened(auth, 0, caller="kiosk") for _ in range(2)] == ["alice", "wait"]
    auth.clear_lockout("kiosk")
    with pytest.raises(errors.TooManyAttemptsError):
        auth.identify(probe(0), caller="kiosk")
    auth.clear_caller_lockout("kiosk")
    assert auth.identify(probe(0), caller="kiosk").user == screened(auth, 0, caller="kiosk")


@pytest.mark.parametrize(
    ("rate", "names"),
    [(SCREENING, 20), (Rate(per_hour=600, burst=100), 600), (Rate(per_hour=1, burst=500), 100)],
)
def test_a_days_searches_give_fewer_chances_at_a_user_than_verify_does(rate, names):
    """A list of one is searched as one of `names` is, each of which has 1/`names` of the rate."""
    assert failures_in_a_day(rate) / names <= failures_in_a_day(PER_USER)
    with VoiceStore.for_experiment(VectorModel(), seed=0) as store:
        store.enroll("alice", voice(0))
        auth, longer = Authenticator(store, screening=rate), ["alice", *map(str, range(names - 1))]
        verdicts = set()
        for faint in fading(0):
            found = bool(auth.identify(faint, among=["alice"], screen=True))
            assert found == bool(store.naming(longer).identify(faint))
            verdicts.add((bool(store.verify("alice", faint)), found))
    assert verdicts == {(False, False), (True, False), (True, True)}


def test_the_highest_rate_and_the_longest_delay_still_give_a_threshold(store):
    auth = Authenticator(store, per_user=Limit(1, 1, 3e7), screening=Rate(per_hour=1e9, burst=9))
    assert screened(auth, 50) is None


@pytest.mark.parametrize("skew", [0, 30])
def test_a_day_allows_the_burst_and_the_hourly_rate_whatever_the_clocks(skew):
    rate, count, allowed = Rate(per_hour=600, burst=100), Count(), 0
    for second in range(86_400):
        if not rate.wait(count, now := 1e9 + second + skew * (second % 2)):
            count, allowed = rate.after_failure(count, now), allowed + 1
    assert allowed == pytest.approx(100 + 24 * 600, abs=6)
    assert rate.expiry(count) == pytest.approx(now + 600, abs=40)


@pytest.mark.parametrize("values", [(0, 1), (1, 0), (float("nan"), 1), (1e-9, 100)])
def test_a_rate_that_cannot_work_is_refused(values):
    with pytest.raises(errors.SettingError, match="A rate needs"):
        Rate(*values)
