import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyeer.eer_stats import calculate_roc, get_eer_values
from scipy.optimize import brentq
from scipy.stats import binomtest
from sklearn.metrics import roc_curve

from voxseal.evaluation.measuring.metrics import (
    Estimate,
    Resampler,
    TradeOff,
    equal_error_rate,
    speaker_draws,
)
from voxseal.evaluation.report.figures import rate_text


def overlapping(seed, genuine=200, impostor=3000):
    random = np.random.default_rng(seed)
    return random.normal(2, 1, genuine), random.normal(0, 1, impostor)


def scikit_figures(genuine, impostor, weights=None):
    truth = np.arange(len(genuine) + len(impostor)) < len(genuine)
    scores = np.concatenate([genuine, impostor])
    fmr, hits, _ = roc_curve(truth, scores, sample_weight=weights, drop_intermediate=False)
    eer = brentq(lambda rate: 1 - rate - np.interp(rate, fmr, hits), 0, 1, xtol=1e-12)
    return [eer, (1 - hits)[fmr <= 0.01].min(), (1 - hits + 99 * fmr).min()]


def figures(curve):
    return [curve.eer(), curve.fnmr_at(0.01), curve.min_dcf()]


@given(st.integers(0, 999), st.sampled_from([0, 1, 9]))
def test_rates_agree_with_scikit_learn_with_and_without_ties(seed, decimals):
    genuine, impostor = (scores.round(decimals) for scores in overlapping(seed))
    found = np.ravel(figures(TradeOff.from_scores(genuine, impostor)))
    assert found == pytest.approx(scikit_figures(genuine, impostor), abs=1e-8)


def test_the_eer_agrees_with_pyeer():
    genuine, impostor = overlapping(0, 2000, 5000)
    _, fmr, fnmr = calculate_roc(genuine, impostor)
    expected = get_eer_values(fmr, fnmr)[-1]
    assert equal_error_rate(genuine, impostor) == pytest.approx(expected, abs=5e-4)


@pytest.mark.parametrize(
    ("genuine", "impostor", "eer"),
    [
        ([2, 3], [0, 1], 0),
        ([0, 1], [2, 3], 1),
        ([1, 1], [1, 1], 0.5),
        ([-np.inf, 5, 5, 5], [0, 1], 0.25),
        ([-np.inf], [0, 1], 1),
    ],
)
def test_extremes_and_refusals(genuine, impostor, eer):
    assert equal_error_rate(genuine, impostor) == eer


def test_each_draw_weighs_a_trial_by_its_speakers():
    genuine, impostor = overlapping(1)
    random = np.random.default_rng(2)
    own, first, second = (random.integers(12, size=size) for size in (200, 3000, 3000))
    draws = speaker_draws(12)
    found = Resampler(draws, own).against(
        Resampler(draws, first, second), genuine, impostor, figures
    )
    for sample in (0, 1, 500, 1000):
        drawn = draws[:, sample]
        weights = np.concatenate([drawn[own], drawn[first] * drawn[second]])
        assert found[:, sample] == pytest.approx(scikit_figures(genuine, impostor, weights))


def test_intervals_cover_the_truth_when_errors_cluster_in_speakers():
    random = np.random.default_rng(0)
    speakers = np.repeat(np.arange(40), 30)
    resampler = Resampler(speaker_draws(40), speakers)
    rates = [
        resampler.rate(random.random(1200) < random.beta(1, 4, 40)[speakers]) for _ in range(200)
    ]
    assert 0.88 <= np.mean([rate.low <= 0.2 <= rate.high for rate in rates]) <= 0.99


def test_no_errors_give_a_bound_and_not_a_rate():
    rate = Resampler(speaker_draws(5), np.arange(100) % 5).rate(np.zeros(100, bool))
    assert rate.high == pytest.approx(binomtest(0, 100).proportion_ci().high)
    assert (rate_text(rate), rate_text(rate.complement())) == ("under 3.6%", "over 96.4%")


def test_a_paired_difference_cancels_what_two_systems_share():
    shared = np.random.default_rng(0).uniform(0.1, 0.3, 1001)
    difference = Estimate.of(shared + 0.01) - Estimate.of(shared)
    assert (difference.low, difference.high) == pytest.approx((0.01, 0.01))
