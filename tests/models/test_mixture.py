import warnings
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import subspace_angles
from scipy.special import logsumexp, softmax
from scipy.stats import norm
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from voxseal.errors import SettingError
from voxseal.models.ivector import IVectors, centre
from voxseal.models.mixture import Mixture, adapt, log_likelihood_ratios, maximise, soften, split
from voxseal.models.supervector import Supervectors
from voxseal.models.whitening import Whitening, principal_axes, shrinkage_to_narrowest


def random_mixture(components=6, features=4, seed=0):
    random = np.random.default_rng(seed)
    shape = (components, features)
    parts = softmax(random.random(components)), random.normal(0, 1.5, shape), random.random(shape)
    weights, means, variances = (part.astype(np.float32) for part in parts)
    return Mixture(weights, means, variances + 0.5)


def draw(mixture, frames, seed=0, shift=0):
    random = np.random.default_rng(seed)
    chosen = random.choice(
        len(mixture.weights), frames, p=softmax(np.log(mixture.weights, dtype=float))
    )
    means = (mixture.means + shift)[chosen]
    return random.normal(means, np.sqrt(mixture.variances[chosen])).astype(np.float32)


def log_densities(mixture, features):
    each = norm.logpdf(features[:, None], mixture.means, np.sqrt(mixture.variances))
    return each.sum(axis=2) + np.log(mixture.weights)


UBM = random_mixture()
FEATURES = draw(random_mixture(seed=1), 5000)


@given(components=st.integers(1, 9), frames=st.integers(1, 2100))
def test_statistics_follow_equation_2(components, frames):
    mixture, features = random_mixture(components), FEATURES[:frames]
    densities = log_densities(mixture, features)
    posteriors = softmax(densities, axis=1)
    found = mixture.statistics(features)
    for value, expected in [
        (found.counts, posteriors.sum(axis=0)),
        (found.sums, posteriors.T @ features),
        (found.squares, posteriors.T @ features**2),
        (found.log_likelihood, logsumexp(densities, axis=1).sum()),
    ]:
        np.testing.assert_allclose(value, expected, rtol=1e-4, atol=2e-3)


def test_frames_far_from_every_component_still_count():
    assert UBM.statistics(1000 * FEATURES).counts.sum() == pytest.approx(5000)


def test_statistics_add():
    parts, whole = (
        UBM.statistics(FEATURES[:7]) + UBM.statistics(FEATURES[7:]),
        UBM.statistics(FEATURES),
    )
    for name in ("counts", "sums", "squares", "log_likelihood"):
        np.testing.assert_allclose(getattr(parts, name), getattr(whole, name), rtol=1e-4)


def test_em_agrees_with_scikit_learn_and_never_loses_likelihood():
    weights = UBM.weights.astype(float)
    theirs = GaussianMixture(
        6,
        covariance_type="diag",
        max_iter=8,
        tol=0,
        reg_covar=0,
        weights_init=weights / weights.sum(),
        means_init=UBM.means,
        precisions_init=1 / UBM.variances,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        theirs.fit(FEATURES.astype(float))
    ours, likelihoods = UBM, []
    for _ in range(8):
        statistics = ours.statistics(FEATURES)
        ours = maximise(statistics)
        likelihoods.append(statistics.log_likelihood)
    assert all(before < after for before, after in pairwise(likelihoods))
    np.testing.assert_allclose(ours.weights, theirs.weights_, atol=1e-4)
    np.testing.assert_allclose(ours.means, theirs.means_, atol=1e-3)
    np.testing.assert_allclose(ours.variances, theirs.covariances_, atol=1e-3)


def test_em_survives_identical_frames_and_unused_components():
    mixture = UBM
    for _ in range(3):
        mixture = maximise(mixture.statistics(np.zeros((50, 4), dtype=np.float32)))
    assert np.isfinite(mixture.log_likelihood(FEATURES)).all()


def test_splitting_keeps_the_total_weight_and_the_mean():
    grown = split(UBM, 9)
    assert len(grown.weights) == 9
    assert len(split(UBM, 100).weights) == 12
    assert grown.weights.sum() == pytest.approx(1)
    np.testing.assert_allclose(grown.weights @ grown.means, UBM.weights @ UBM.means, atol=1e-6)


def test_softening_raises_posteriors_to_a_power():
    expected = softmax(0.6 * log_densities(UBM, FEATURES), axis=1).sum(axis=0)
    np.testing.assert_allclose(soften(UBM, 0.6).statistics(FEATURES).counts, expected, rtol=1e-4)


@pytest.mark.parametrize("relevance", [0.5, 16])
def test_map_supervector_and_likelihood_ratio_follow_the_paper(relevance):
    enrolment, probe = FEATURES[:100], FEATURES[100:200]
    posteriors = softmax(log_densities(UBM, enrolment), axis=1)
    counts = posteriors.sum(axis=0)[:, None]
    alpha = counts / (counts + relevance)
    means = alpha * (posteriors.T @ enrolment / counts) + (1 - alpha) * UBM.means
    statistics = UBM.statistics(enrolment)
    speaker = adapt(UBM, statistics, relevance=relevance)
    np.testing.assert_allclose(speaker.means, means, atol=1e-4)
    np.testing.assert_allclose(
        Supervectors(UBM, relevance).extract(statistics),
        ((means - UBM.means) / np.sqrt(UBM.variances)).ravel(),
        atol=1e-4,
    )
    levelled = Supervectors(UBM, relevance, levelled=True).extract(statistics).reshape(6, 4)
    np.testing.assert_allclose(np.square(levelled).sum(axis=1), alpha[:, 0], atol=1e-4)
    own, background = (logsumexp(log_densities(each, probe), axis=1) for each in (speaker, UBM))
    np.testing.assert_allclose(
        log_likelihood_ratios(probe, [speaker, UBM], UBM), [(own - background).mean(), 0], atol=1e-4
    )


def test_bad_input_is_refused():
    for relevance in (0, -1, np.nan, np.inf):
        with pytest.raises(SettingError, match="relevance"):
            adapt(UBM, UBM.statistics(FEATURES), relevance=relevance)
    for features in (FEATURES[:, :3], FEATURES[:0], FEATURES[0]):
        with pytest.raises(SettingError, match="frames of 4 features"):
            UBM.statistics(features)
    with pytest.raises(SettingError, match="positive variances"):
        Mixture(UBM.weights, UBM.means, -UBM.variances)


def test_an_ivector_is_the_posterior_mean_of_a_dense_model():
    extractor, statistics = IVectors.random(UBM, 3), UBM.statistics(FEATURES[:300])
    loadings = extractor.loadings.reshape(24, 3) * np.sqrt(UBM.variances).reshape(24, 1)
    offsets = (statistics.sums / statistics.counts[:, None] - UBM.means).ravel()
    noise = np.diag((UBM.variances / statistics.counts[:, None]).ravel())
    expected = loadings.T @ np.linalg.solve(loadings @ loadings.T + noise, offsets)
    np.testing.assert_allclose(extractor.extract(statistics), expected, rtol=1e-3)


def test_ivector_training_finds_the_true_subspace_and_scale():
    random = np.random.default_rng(0)
    ubm = Mixture(UBM.weights, 5 * UBM.means, np.ones_like(UBM.variances))
    true = random.normal(0, 0.3, (6, 4, 2))
    recordings = [
        ubm.statistics(draw(ubm, 200, seed, true @ random.standard_normal(2)))
        for seed in range(300)
    ]
    centred, extractor = centre(ubm, recordings), IVectors.random(ubm, 2)
    for _ in range(8):
        moments = extractor.moments(centred[:100]) + extractor.moments(centred[100:])
        extractor = extractor.maximise(moments)
    assert subspace_angles(extractor.loadings.reshape(24, 2), true.reshape(24, 2)).max() < 0.15
    assert np.linalg.norm(extractor.loadings) == pytest.approx(np.linalg.norm(true), rel=0.1)


def test_whitening_levels_the_widest_directions_and_leaves_the_rest():
    random = np.random.default_rng(0)
    rows = random.normal(0, [9, 6, 3] + [0.3] * 97, (2000, 100)).astype(np.float32)
    squares, directions = principal_axes(lambda b: rows.T @ (rows @ b), dimension=100, count=3)
    _, singular, axes = np.linalg.svd(rows, full_matrices=False)
    np.testing.assert_allclose(squares, singular[:3] ** 2, rtol=1e-3)
    whitening = Whitening(np.zeros(100, np.float32), directions, shrinkage_to_narrowest(squares))
    found = whitening(singular @ axes) @ axes.T
    expected = np.minimum(singular, singular[2])
    np.testing.assert_allclose(found, expected / np.linalg.norm(expected), atol=2e-3)
