"""From a target false-match rate to a score, for this model and these users."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Real

from voxseal.errors import SettingError, shown
from voxseal.models.prior import Prior
from voxseal.recognition.population import Population
from voxseal.recognition.tail import deviations

DEFAULT_FMR = 0.001
_LOWEST_FMR, _HIGHEST_FMR = 1e-9, 0.2

# A few speakers give an uncertain tail. Aiming under the target keeps the mean within it.
_AIM = 0.6
_RESOLVING_COUNT = 10
_SETTLED_USERS = 20
# The share of a user's own cohesion, above the prior's centre, that a lone user must reach.
_CAUTION = 0.71


def check_fmr(fmr: float) -> float:
    if not isinstance(fmr, Real) or not _LOWEST_FMR <= fmr <= _HIGHEST_FMR:
        raise SettingError(
            f"The false-match rate must be a fraction from {_LOWEST_FMR} to {_HIGHEST_FMR}, "
            f"not {shown(fmr)}. For one in a thousand, write 0.001."
        )
    return float(fmr)


@dataclass(frozen=True)
class Threshold:
    prior: Prior
    population: Population
    users: int

    @cached_property
    def caution(self) -> float:
        """One for a lone user, falling to zero as the population becomes known."""
        # Deletions can leave fewer pairs than the number of users suggests.
        known = min(self.users, round(0.5 + (0.25 + 2 * self.population.pairs) ** 0.5))
        return min(1.0, max(0.0, (_SETTLED_USERS - known) / (_SETTLED_USERS - 1)))

    @property
    def resolved_rate(self) -> float:
        """The lowest rate that the comparisons so far can show. Lower ones are extrapolated."""
        return _RESOLVING_COUNT / max(_RESOLVING_COUNT, self.population.comparisons)

    def score(self, fmr: float, cohesion: float | None = None) -> float:
        """The lowest score to accept. A small store also asks for a share of `cohesion`."""
        centre, spread = self.prior.centre, self.prior.spread
        level = max(deviations(fmr), self._population_level(_AIM * fmr))
        if cohesion is not None:
            own = _CAUTION * (cohesion - centre) / spread
            own += deviations(fmr) - deviations(DEFAULT_FMR)
            level += self.caution * max(0.0, own - level)
        return centre + spread * level

    def _population_level(self, rate: float) -> float:
        seen = min(0.25, max(rate, self.resolved_rate))
        return self.population.quantile(seen) + deviations(rate) - deviations(seen)
