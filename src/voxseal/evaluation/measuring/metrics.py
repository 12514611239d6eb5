"""Error rates from scores, in the terms of ISO/IEC 19795-1.

A score at or above the threshold is a match. In a generalised rate, a refused attempt scores
minus infinity.
Intervals come from drawing speakers, since one speaker's trials are far from independent.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from voxseal.arrays import Doubles, Flags, Floats, Integers
from voxseal.distributions import beta_quantile
from voxseal.errors import SettingError
from voxseal.kernels import kernel

Scores: TypeAlias = Floats | Doubles

TARGET_PRIOR = 0.01
"""Of the detection cost, with equal costs for both errors, as VoxCeleb's results use."""

_FEWEST_ERRORS = 3
DRAWS = 1000
_TAILS = (0.025, 0.975)
_VALUES_PER_BLOCK = 1 << 21


def lowest_rate(trials: int) -> float:
    """The rule of three: these trials cannot tell a lower rate from zero with 95% confidence."""
    return _FEWEST_ERRORS / trials


def _corner_thresholds(genuine: Scores) -> Doubles:
    """The thresholds at which the trade-off turns: at and just above each genuine score."""
    scores = np.unique(genuine[np.isfinite(genuine)]).astype(float)
    ends = np.array([-np.finfo(float).max, np.inf])
    return np.sort(np.concatenate([scores, np.nextafter(scores, np.inf), ends]))


def _score_bins(scores: Scores, thresholds: Doubles) -> Integers:
    """The number of thresholds that each score passes."""
    return np.searchsorted(thresholds, scores, side="right")


@dataclass(frozen=True, eq=False)
class TradeOff:
    """Both error rates at rising thresholds. Shape (thresholds, samples of the trials)."""

    fmr: Doubles
    fnmr: Doubles

    @classmethod
    def from_counts(cls, genuine: Doubles, impostor: Doubles) -> Self:
        """From the trials in each of `_score_bins`. A sample without both kinds gives NaN."""
        rejected, refuted = genuine.cumsum(axis=0), impostor.cumsum(axis=0)
        with np.errstate(invalid="ignore"):
            return cls((refuted[-1] - refuted[:-1]) / refuted[-1], rejected[:-1] / rejected[-1])

    @classmethod
    def from_scores(cls, genuine: ArrayLike, impostor: ArrayLike) -> Self:
        both = [np.ravel(genuine), np.ravel(impostor)]
        if not all(len(scores) and (scores < np.inf).all() for scores in both):
            raise SettingError("Rates need genuine and impostor scores, with no NaN or infinity.")
        thresholds = _corner_thresholds(both[0])
        size = len(thresholds) + 1
        counts = [np.bincount(_score_bins(each, thresholds), minlength=size) for each in both]
        return cls.from_counts(*(each[:, None].astype(float) for each in counts))

    def eer(self) -> Doubles:
        """Where the straight lines between the points cross FMR = FNMR."""
        gap = self.fnmr - self.fmr
        sample = np.arange(gap.shape[1])
        after = (gap >= 0).argmax(axis=0)
        before = np.maximum(after - 1, 0)
        share = gap[after, sample] / np.maximum(gap[after, sample] - gap[before, sample], 1e-300)
        share = np.where(after > 0, share, 0 * gap[0])
        return np.asarray(
            (1 - share) * self.fnmr[after, sample] + share * self.fnmr[before, sample]
        )

    def fnmr_at(self, fmr: float) -> Doubles:
        """The lowest FNMR of any threshold whose FMR is at most `fmr`."""
        return np.asarray((self.fnmr + np.where(self.fmr <= fmr, 0, 1 + self.fmr)).min(axis=0))

    def min_dcf(self, prior: float = TARGET_PRIOR) -> Doubles:
        """The lowest detection cost, over that of always giving the likelier answer."""
        cost = prior * self.fnmr + (1 - prior) * self.fmr
        return np.asarray(cost.min(axis=0) / min(prior, 1 - prior))


def ranked_by_group(
    genuine: Scores, impostor: Scores, genuine_groups: Integers, impostor_groups: Integers
) -> tuple[Doubles, Doubles]:
    """Replace each score by minus the FMR that it has in its own group.

    One threshold on these is a threshold for each group, all at the same FMR. The order within a
    group is kept. A group without impostors is ranked among those of all the others.
    """
    ranked = np.full(len(genuine), -np.inf), np.zeros(len(impostor))
    for group in np.union1d(genuine_groups, impostor_groups):
        own = impostor[impostor_groups == group]
        own = np.sort(own if len(own) else impostor)
        kinds = zip(ranked, (genuine, impostor), (genuine_groups, impostor_groups), strict=True)
        for result, scores, groups in kinds:
            chosen = np.flatnonzero((groups == group) & np.isfinite(scores))
            chosen = chosen[scores[chosen].argsort()]  # A search in order stays in the cache.
            # Ties count half, which keeps a score apart from the nearest impostor's on each side.
            below = own.searchsorted(scores[chosen]) + own.searchsorted(scores[chosen], "right")
            result[chosen] = below / (2 * len(own)) - 1
    return ranked


def equal_error_rate(genuine: ArrayLike, impostor: ArrayLike) -> float:
    return float(TradeOff.from_scores(genuine, impostor).eer()[0])


@dataclass(frozen=True)
class Estimate:
    """A figure and its 95% interval. A rate also has the number of `trials` behind it."""

    value: float
    low: float
    high: float
    trials: int | None = None
    samples: Doubles = field(default_factory=lambda: np.zeros(0), repr=False, compare=False)
    """The figure itself, then its value in each draw. One evaluation uses the same draws."""

    @classmethod
    def of(cls, samples: Doubles, trials: int | None = None) -> Self:
        value = float(samples[0])
        low, high = np.quantile(samples[~np.isnan(samples)], _TAILS, method="inverted_cdf")
        if trials:
            # Draws of few speakers, or of no errors, agree too well. Independent trials would
            # give Clopper and Pearson's interval, and ours cannot be narrower.
            errors, rest = value * trials, (1 - value) * trials
            low = min(low, beta_quantile(errors, rest + 1, _TAILS[0]) if errors > 0 else 0)
            high = max(high, beta_quantile(errors + 1, rest, _TAILS[1]) if rest > 0 else 1)
        return cls(value, float(min(low, value)), float(max(high, value)), trials, samples)

    def __sub__(self, other: Self) -> Self:
        """The paired difference: both figures are taken on each draw of speakers."""
        return self.of(self.samples - other.samples)

    def complement(self) -> Self:
        """The rate of successes, from that of errors."""
        return type(self)(
            1 - self.value, 1 - self.high, 1 - self.low, self.trials, 1 - self.samples
        )

    @property
    def resolved(self) -> bool:
        """False within one trial of 0 or 1, where only the interval's far end can be quoted."""
        return self.trials is None or min(self.value, 1 - self.value) * self.trials >= 1 - 1e-9

    def to_dict(self) -> dict[str, float | bool | None]:
        """An end that is unbounded is None."""
        ends = {"value": self.value, "low": self.low, "high": self.high}
        fields = {name: end if np.isfinite(end) else None for name, end in ends.items()}
        return fields | ({"trials": self.trials, "resolved": self.resolved} if self.trials else {})


def speaker_draws(speakers: int) -> Doubles:
    """How often each speaker is in each sample; the first is the corpus. (speakers, 1 + DRAWS)."""
    draws = np.random.default_rng(0).multinomial(speakers, np.full(speakers, 1 / speakers), DRAWS)
    return np.column_stack([np.ones(speakers), draws.T])


class Resampler:
    """Counts a set of trials in each sample. A trial counts once per draw of each speaker in it."""

    def __init__(self, draws: Doubles, speakers: Integers, others: Integers | None = None) -> None:
        self.trials = len(speakers)
        # Trials of one speaker are paired with a last row that is always drawn once.
        self._draws = np.vstack([draws, np.ones(draws.shape[1])])
        size = len(self._draws)
        keys = speakers.astype(np.int64) * size + (size - 1 if others is None else others)
        pairs = np.unique(keys)
        self._pair_of_trial = np.searchsorted(pairs, keys).astype(np.int32)
        self._first, self._second = np.divmod(pairs, size)

    def share(self, flags: Flags) -> Estimate | None:
        """Like `rate`, but None without trials."""
        return self.rate(flags) if self.trials else None

    def rate(self, flags: Flags) -> Estimate:
        """The share of the trials that is flagged."""
        counts = np.hstack(list(self._counts(flags.astype(np.int64), 2, len(self._first))))
        with np.errstate(invalid="ignore"):
            return Estimate.of(counts[1] / counts.sum(axis=0), self.trials)

    def against(
        self,
        impostors: Self,
        genuine: Scores,
        impostor: Scores,
        figures: Callable[[TradeOff], list[Doubles]],
    ) -> Doubles:
        """`figures` of these genuine trials and the impostors'. Shape (figures, samples)."""
        thresholds = _corner_thresholds(genuine)
        bins = len(thresholds) + 1
        height = max(bins, len(self._first), len(impostors._first))
        blocks = zip(
            self._counts(_score_bins(genuine, thresholds), bins, height),
            impostors._counts(_score_bins(impostor, thresholds), bins, height),
            strict=True,
        )
        return np.hstack([figures(TradeOff.from_counts(*block)) for block in blocks])

    def _counts(self, bin_of_trial: Integers, bins: int, height: int) -> Iterator[Doubles]:
        """Yield the trials per bin, for as many samples at a time as `height` rows allow."""
        pairs = len(self._first)
        cells, trials = np.unique(bin_of_trial * pairs + self._pair_of_trial, return_counts=True)
        bin_of_cell, pair_of_cell = np.divmod(cells, max(pairs, 1))
        first, second = self._first[pair_of_cell], self._second[pair_of_cell]
        step = max(1, _VALUES_PER_BLOCK // height)
        for start in range(0, self._draws.shape[1], step):
            draws = np.ascontiguousarray(self._draws[:, start : start + step])
            counts = np.zeros((bins, draws.shape[1]))
            _add_drawn(counts, bin_of_cell, trials, first, second, draws)
            yield counts


@kernel()
def _add_drawn(
    counts: Doubles,
    bins: Integers,
    trials: Integers,
    first: Integers,
    second: Integers,
    draws: Doubles,
) -> None:
    """Add each pair of speakers' trials to their bin, as often as each sample has that pair."""
    for cell in range(len(bins)):
        row, number = counts[bins[cell]], float(trials[cell])
        one, other = draws[first[cell]], draws[second[cell]]
        for sample in range(len(row)):
            row[sample] += number * one[sample] * other[sample]
