"""From a target false-match rate to a score, for one model and the users of one store."""

from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from statistics import NormalDist
from typing import Self

import numpy as np

from voxseal.arrays import Doubles, Flags, Integers
from voxseal.errors import SettingError, shown
from voxseal.models.calibration import Calibration

DEFAULT_FMR = 0.001
_LOWEST_FMR, _HIGHEST_FMR = 1e-9, 0.2

SAMPLED_USERS = 256
BINS = 256

# Bin edges in units of the calibration's spread: fine near its threshold, wider far above it,
# where a population that shares one room can lie for a weak model.
_EDGES = 3 + 4 * np.sinh(np.linspace(-1.5, 3.5, BINS + 1))

COUNTS_PER_PAIR = 24
"""Every pair of users adds this many counts, however much either of them spoke."""

_RESOLVING_COUNT = 10
_MOST_ALIASES = 3


def check_fmr(fmr: float) -> float:
    if not isinstance(fmr, Real) or not _LOWEST_FMR <= fmr <= _HIGHEST_FMR:
        raise SettingError(
            f"The false-match rate must be a fraction from {_LOWEST_FMR} to {_HIGHEST_FMR}, "
            f"not {shown(fmr)}. For one in a thousand, write 0.001."
        )
    return float(fmr)


def deviations(rate: float) -> float:
    """How many standard deviations above its mean a normal exceeds with probability `rate`."""
    return -NormalDist().inv_cdf(rate)


def fit_tail(scores: Doubles) -> tuple[float, float]:
    """The mean and deviation of the normal whose upper tail best matches that of `scores`."""
    rates = np.geomspace(min(0.01, max(5 / len(scores), 3e-4)), 0.03, 12)
    spread, centre = np.polyfit(
        [deviations(rate) for rate in rates], np.quantile(scores, 1 - rates), 1
    )
    # A few similar voices can flatten the observed tail; the true one is no lighter than the body.
    widened = max(spread, float(scores.std()))
    return float(centre - (widened - spread) * deviations(rates[0])), float(widened)


@dataclass(frozen=True, eq=False)
class ImpostorScores:
    """A histogram of scores between users. Each user's share can be taken out again exactly."""

    counts: Integers = field(default_factory=lambda: np.zeros(BINS, np.int64), repr=False)
    comparisons: int = 0

    @classmethod
    def of(cls, scores: Doubles, cohesion: float, calibration: Calibration) -> Self:
        """From a new user's `scores` against others. Shape (up to `COUNTS_PER_PAIR`, others)."""
        evenly = scores[np.arange(COUNTS_PER_PAIR) * len(scores) // COUNTS_PER_PAIR]
        above = evenly - calibration.centre
        # Without a clear voice of one's own, "as close as oneself" would describe anybody.
        distinctness = max(cohesion - calibration.centre, 3 * calibration.spread)
        strangers = above[:, ~_aliases(above.mean(axis=0) / distinctness, calibration)]
        bins = np.searchsorted(_EDGES[1:-1], strangers.ravel() / calibration.spread)
        counts = np.bincount(bins, minlength=BINS).astype(np.int64)
        return cls(counts, strangers.shape[1] * len(scores))

    def __add__(self, other: "ImpostorScores") -> "ImpostorScores":
        return ImpostorScores(self.counts + other.counts, self.comparisons + other.comparisons)

    def __mul__(self, times: int) -> "ImpostorScores":
        return ImpostorScores(self.counts * times, self.comparisons * times)

    def quantile(self, rate: float) -> float:
        """The score that the share `rate` of comparisons exceed, in the calibration's spreads."""
        above = np.append(0, self.counts[::-1].cumsum())
        if not above[-1]:
            return float("-inf")
        wanted = rate * above[-1]
        bins = int(np.searchsorted(above, wanted))
        edges = _EDGES[::-1]
        return float(np.interp(wanted, above[bins - 1 : bins + 1], edges[bins - 1 : bins + 1]))


def _aliases(closeness: Doubles, calibration: Calibration) -> Flags:
    """Flag the few users who are this person under another name: close, and far from the rest."""
    ranked = np.append(np.sort(closeness)[::-1], 0.0)
    limit = calibration.surely_alias
    for rank in range(min(_MOST_ALIASES, len(closeness))):
        apart = ranked[rank] - ranked[rank + 1] >= calibration.alias_gap
        if apart and ranked[rank] >= calibration.likely_alias:
            limit = min(limit, ranked[rank])
    return closeness >= limit


@dataclass(frozen=True)
class Threshold:
    """The strictest of the calibration's tail, the users' own impostor scores, and caution."""

    calibration: Calibration
    impostors: ImpostorScores
    users: int

    @cached_property
    def caution(self) -> float:
        """One for a lone user, falling to zero as the population becomes known."""
        # n users make n (n - 1) / 2 pairs. Deletions can leave fewer pairs than that.
        pairs = int(self.impostors.counts.sum()) // COUNTS_PER_PAIR
        known = min(self.users, round(0.5 + (0.25 + 2 * pairs) ** 0.5))
        settled = self.calibration.settled_users
        return min(1.0, max(0.0, (settled - known) / (settled - 1)))

    @property
    def resolved_rate(self) -> float:
        """The lowest rate that the comparisons so far can show. Lower ones are extrapolated."""
        return _RESOLVING_COUNT / max(_RESOLVING_COUNT, self.impostors.comparisons)

    def score(self, fmr: float, cohesion: float | None = None) -> float:
        """The lowest score to accept. A small store also asks for a share of `cohesion`."""
        centre, spread = self.calibration.centre, self.calibration.spread
        aim = self.calibration.aim * fmr
        seen = min(0.25, max(aim, self.resolved_rate))
        level = max(
            deviations(fmr), self.impostors.quantile(seen) + deviations(aim) - deviations(seen)
        )
        if cohesion is not None:
            own = self.calibration.caution * (cohesion - centre) / spread
            own += deviations(fmr) - deviations(DEFAULT_FMR)
            level += self.caution * max(0.0, own - level)
        return centre + spread * level
