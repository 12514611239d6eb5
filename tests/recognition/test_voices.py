"""The arithmetic that tells voices apart, on made-up vectors."""

from dataclasses import replace
from functools import reduce
from itertools import combinations, pairwise, product
from operator import add

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from voxseal.arrays import unit_length
from voxseal.recognition.turns import Turn, Watch, label_of, labelled, times_of, turns_of
from voxseal.recognition.voices.clustering import Cells, Clustering, viterbi
from voxseal.recognition.voices.likeness import Likeness, reliability

DIMENSION, OWN = 192, 0.76
LIKENESS = Likeness(OWN, spread=0.15, one_voice=0.58)
SEEDS = st.integers(0, 2**32)


def clips(person, seconds, random, room=0.0):
    """Vectors as the model of `likeness` has them: a direction, and noise that falls with time."""
    identity, shared = (np.random.default_rng([n]).standard_normal(DIMENSION) for n in (person, 99))
    direction = unit_length(identity + room * shared)
    share = np.array([reliability(each, OWN) for each in seconds])[:, None]
    noise = unit_length(random.standard_normal((len(seconds), DIMENSION)))
    return unit_length(share**0.5 * direction + (1 - share) ** 0.5 * noise)


def voice(person, seconds, random, room=0.0):
    return LIKENESS.statistics(clips(person, seconds, random, room), seconds)


@given(SEEDS, st.integers(1, 6), st.integers(1, 3))
def test_viterbi_finds_the_best_of_all_paths(seed, steps, states):
    random = np.random.default_rng(seed)
    gains, costs = random.standard_normal((steps, states)), random.uniform(0, 2, steps)

    def worth(path):
        changes = [costs[at] for at, (a, b) in enumerate(pairwise(path), 1) if a != b]
        return gains[np.arange(steps), list(path)].sum() - sum(changes)

    best = max(map(worth, product(range(states), repeat=steps)))
    assert worth(viterbi(gains, costs)) == pytest.approx(best)


@pytest.mark.parametrize("own", [0.2, 0.5, 0.81])
def test_reliability_gives_back_the_calibration(own):
    assert reliability(3.2, own) * reliability(9.6, own) == pytest.approx(own**2)


@given(SEEDS, st.lists(st.floats(0.5, 5), min_size=2, max_size=6))
def test_statistics_add(seed, seconds):
    random = np.random.default_rng(seed)
    vectors, other = clips(0, seconds, random), voice(1, [3.0, 3.0], random)
    each = [LIKENESS.statistics(v[None], [s]) for v, s in zip(vectors, seconds, strict=True)]
    together = LIKENESS.statistics(vectors, seconds)
    margins = [LIKENESS.margins([one, other])[0, 1] for one in (together, reduce(add, each))]
    assert margins[0] == pytest.approx(margins[1], abs=1e-4)


@given(SEEDS, st.lists(st.integers(0, 4), min_size=1, max_size=9), st.sampled_from([0.0, 0.6]))
def test_groups_of_one_person_are_linked_and_no_others(seed, people, room):
    random = np.random.default_rng(seed)
    groups = [voice(person, random.uniform(2.5, 4, 3).tolist(), random, room) for person in people]
    voices, found = LIKENESS.linked(groups)
    assert len(voices) == len(set(people))
    np.testing.assert_array_equal(np.equal.outer(found, found), np.equal.outer(people, people))


def test_similar_voices_are_two_if_they_take_turns_or_one_is_far_away():
    random = np.random.default_rng(0)
    first, second = (voice(person, [3.2] * 4, random, room=1.3) for person in (0, 1))
    assert len(LIKENESS.linked([first, second])[0]) == 1
    assert len(LIKENESS.linked([first, replace(second, level=-12)])[0]) == 2
    talking = [replace(each, changes=frozenset(range(12))) for each in (first, second)]
    assert len(LIKENESS.linked(talking)[0]) == 2


@given(SEEDS, st.integers(1, 7))
def test_clustering_finds_who_speaks_in_each_cell(seed, speakers):
    random = np.random.default_rng(seed)
    truth = np.repeat(np.arange(4 * speakers) % speakers, random.integers(8, 20, 4 * speakers))
    vectors = np.concatenate([clips(person, [0.6], random) for person in truth])
    steps = np.arange(len(truth))
    cells = Cells(vectors, steps // 16, steps < 0, np.zeros(len(truth)), 0.2, 1, 0.8)
    found = Clustering(cells, reliability(0.6, OWN)).groups()
    assert found.max() + 1 == speakers
    assert np.mean(np.equal.outer(found, found) == np.equal.outer(truth, truth)) > 0.98


@given(SEEDS, st.integers(2, 25), st.integers(1, 5))
def test_linkage_always_merges_the_closest_groups(seed, count, groups):
    vectors = unit_length(np.random.default_rng(seed).standard_normal((count, 6)))
    steps, cosines = np.arange(count), vectors @ vectors.T
    clustering = Clustering(Cells(vectors, steps, steps < 0, 0.0 * steps, 0.2, 0, 0.8), 0.5)

    def closeness(pair):
        between = cosines[np.ix_(*pair)]
        return between.sum() / (between.size + 1)

    naive = [[at] for at in steps]
    while len(naive) > groups:
        kept, gone = max(combinations(naive, 2), key=closeness)
        naive.remove(gone)
        kept += gone
    found = clustering._average_linkage(steps, groups)
    assert {frozenset(steps[found == at]) for at in found} == set(map(frozenset, naive))


def test_turns_break_at_changes_and_long_pauses_and_are_labelled_in_order():
    hops = np.r_[10:110, 160:200, 400:500, 500:650]
    turns, _ = labelled(turns_of(hops, np.repeat([1, 0], [240, 150]), 2))
    assert turns == (Turn(0.1, 2, 2, "A"), Turn(4, 5, 2, "A"), Turn(5, 6.5, 2, "B"))
    assert times_of(turns) == "speaker A at 0.1-2.0 s, 4.0-5.0 s; speaker B at 5.0-6.5 s"
    assert [label_of(n) for n in (0, 25, 26, 701, 702)] == ["A", "Z", "AA", "ZZ", "AAA"]


def test_a_watch_reports_each_change_on_the_users_channel_once():
    watch, heard = Watch("Zoe\u0308"), [(None, 1), ("Zoë", 1), (None, 2), ("Zoë", 1), ("bo", 1)]
    events = [watch.follow(Turn(0, 1, channel, "A", user)) for user, channel in [*heard, (None, 1)]]
    assert events == [None, "confirmed", None, None, "takeover", None]
