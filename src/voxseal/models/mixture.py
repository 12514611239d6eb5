"""Gaussian mixtures with diagonal covariances: EM, MAP adaptation and the likelihood ratio."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from voxseal.arrays import Doubles, Floats
from voxseal.errors import SettingError

_FRAMES_PER_BLOCK = 600  # Large enough for fast products, small enough for the cache.
_LEAST_LOG_SHARE = -40  # Smaller shares end as denormal numbers, which are slow.
_VARIANCE_FLOOR = 1e-3
_SPLIT_DEVIATIONS = 0.5


@dataclass(frozen=True, eq=False)
class Statistics:
    """All that EM and MAP need to know of some frames. Those of separate frames add up."""

    counts: Doubles = field(repr=False)
    """The frames that each component explains. Shape (components,)."""

    sums: Doubles = field(repr=False)
    squares: Doubles = field(repr=False)
    """Of those frames' values. Shape (components, features)."""

    log_likelihood: float
    """Summed over the frames."""

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.counts + other.counts,
            self.sums + other.sums,
            self.squares + other.squares,
            self.log_likelihood + other.log_likelihood,
        )


@dataclass(frozen=True, eq=False)
class Mixture:
    """`weights` has shape (components,); `means` and `variances` have (components, features)."""

    weights: Floats = field(repr=False)
    means: Floats = field(repr=False)
    variances: Floats = field(repr=False)

    def __post_init__(self) -> None:
        if not (
            self.means.ndim == 2
            and self.means.size
            and self.means.shape == self.variances.shape
            and self.weights.shape == self.means.shape[:1]
            and (self.weights > 0).all()
            and (self.variances > 0).all()
        ):
            raise SettingError(
                "A mixture needs, for each component, a positive weight, a row of means and a row "
                f"of positive variances; got shapes {self.weights.shape}, {self.means.shape} and "
                f"{self.variances.shape}."
            )

    @classmethod
    def standard(cls, features: int) -> Self:
        """One standard normal component, from which training starts."""
        ones = np.ones((1, features), dtype=np.float32)
        return cls(ones[:, 0], 0 * ones, ones)

    def statistics(self, features: Floats) -> Statistics:
        """The E-step (Eq. 2) for `features` of shape (frames, features)."""
        total = np.zeros(self._coefficients.shape)
        log_likelihood = 0.0
        for powers, shares, scale, frame_scores in self._blocks(features):
            powers *= 1 / scale
            total += shares @ powers.T
            log_likelihood += float(frame_scores.sum(dtype=float))
        sums, squares = np.hsplit(total[:, 1 : 1 + 2 * self.means.shape[1]], 2)
        return Statistics(total[:, 0], sums, squares, log_likelihood)

    def log_likelihood(self, features: Floats) -> Floats:
        """Of each frame. Shape (frames,)."""
        return np.concatenate([frame_scores for *_, frame_scores in self._blocks(features)])

    @cached_property
    def _coefficients(self) -> Floats:
        """A component's weighted log density is its row of these times (1, x, x²)."""
        means, precisions = self.means.astype(float), 1 / self.variances.astype(float)
        constant = (np.log(precisions / (2 * np.pi)) - means**2 * precisions).sum(axis=1) / 2
        columns = [constant + np.log(self.weights), means * precisions, -precisions / 2]
        matrix = np.column_stack(columns).astype(np.float32)
        return np.pad(matrix, ((0, 0), (0, -matrix.shape[1] % 4)))  # BLAS takes four at a time.

    def _blocks(self, features: Floats) -> Iterator[tuple[Floats, Floats, Floats, Floats]]:
        """Yield (1, x, x²), unscaled posteriors, their sum, and the log-likelihood, by column.

        The next block overwrites the first two, since fresh memory is slow.
        """
        size = self.means.shape[1]
        if features.ndim != 2 or features.shape[1] != size or not len(features):
            raise SettingError(f"Expected frames of {size} features, not shape {features.shape}.")
        most = min(len(features), _FRAMES_PER_BLOCK)
        shares, powers = (np.zeros((rows, most), np.float32) for rows in self._coefficients.shape)
        for start in range(0, len(features), most):
            block = features[start : start + most]
            shares, powers = shares[:, : len(block)], powers[:, : len(block)]
            powers[0] = 1
            powers[1 : 1 + size] = block.T
            np.square(powers[1 : 1 + size], out=powers[1 + size : 1 + 2 * size])
            np.matmul(self._coefficients, powers, out=shares)
            peak = shares.max(axis=0)
            shares -= peak
            # NumPy's maximum is twice as fast against a row as against one number.
            np.maximum(shares, np.full_like(peak, _LEAST_LOG_SHARE), out=shares)
            scale = np.exp(shares, out=shares).sum(axis=0)
            yield powers, shares, scale, peak + np.log(scale)


def maximise(statistics: Statistics) -> Mixture:
    """The M-step. Variances keep a small share of the data's, so that no component collapses."""
    counts = np.maximum(statistics.counts, 1e-20)[:, None]
    means = statistics.sums / counts
    frames = counts.sum()
    overall = statistics.squares.sum(axis=0) / frames - (statistics.sums.sum(axis=0) / frames) ** 2
    floor = np.maximum(_VARIANCE_FLOOR * overall, 1e-10)
    variances = np.maximum(statistics.squares / counts - means**2, floor)
    return Mixture(*(part.astype(np.float32) for part in (counts[:, 0] / frames, means, variances)))


def split(mixture: Mixture, components: int) -> Mixture:
    """Grow towards `components` by halving the heaviest, each along its relatively widest axis."""
    weights, means, variances = mixture.weights.copy(), mixture.means.copy(), mixture.variances
    chosen = np.argsort(-weights, kind="stable")[: components - len(weights)]
    overall = weights @ (variances + (means - weights @ means) ** 2)
    # Rounded, so that the last digits of a sum cannot choose between axes that are equally wide.
    axes = np.round(variances[chosen] / overall, 3).argmax(axis=1)
    step = np.zeros_like(means[chosen])
    step[np.arange(len(chosen)), axes] = _SPLIT_DEVIATIONS * np.sqrt(variances[chosen, axes])
    weights[chosen] /= 2
    means[chosen] -= step
    return Mixture(
        np.concatenate([weights, weights[chosen]]),
        np.concatenate([means, means[chosen] + 2 * step]),
        np.concatenate([variances, variances[chosen]]),
    )


def soften(mixture: Mixture, power: float) -> Mixture:
    """The mixture whose posteriors are those of `mixture` raised to `power`, and rescaled."""
    log_volumes = np.log(mixture.variances, dtype=float).sum(axis=1) / 2
    log_weights = power * np.log(mixture.weights) + (1 - power) * log_volumes
    weights = np.maximum(np.exp(log_weights - log_weights.max()), 1e-30)
    weights = (weights / weights.sum()).astype(np.float32)
    return Mixture(weights, mixture.means, mixture.variances / np.float32(power))


def check_relevance(relevance: float) -> None:
    if not 0 < relevance <= 1e6:
        raise SettingError(f"The relevance must be above 0 and at most 1,000,000, not {relevance}.")


def adapt(ubm: Mixture, statistics: Statistics, *, relevance: float) -> Mixture:
    """MAP adaptation of the means: a component moves halfway once it has `relevance` frames."""
    check_relevance(relevance)
    means = (statistics.sums + relevance * ubm.means) / (statistics.counts[:, None] + relevance)
    return replace(ubm, means=means.astype(np.float32))


def log_likelihood_ratios(features: Floats, speakers: Sequence[Mixture], ubm: Mixture) -> Doubles:
    """Eq. 4 per frame, for one probe against each speaker's mixture. Shape (speakers,)."""
    background = ubm.log_likelihood(features).mean(dtype=float)
    scores = [speaker.log_likelihood(features).mean(dtype=float) for speaker in speakers]
    return np.asarray(np.array(scores) - background)
