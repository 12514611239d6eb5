"""How long a caller must wait after failed attempts, or after many searches."""

import math
from dataclasses import dataclass
from typing import ClassVar

from voxseal.errors import SettingError
from voxseal.store.attempts import Count

_LONGEST_DELAY = 366 * 86_400


@dataclass(frozen=True)
class Limit:
    """After `tries` failures comes a wait of `delay` seconds, which doubles up to `max_delay`.

    One failure is forgiven per `max_delay`, so that is the pace of guessing in the long run.
    """

    cause: ClassVar[str] = "Too many attempts have failed."

    tries: int
    delay: float
    max_delay: float

    def __post_init__(self) -> None:
        if not (self.tries >= 1 and 0 < self.delay <= self.max_delay <= _LONGEST_DELAY):
            raise SettingError(
                "A limit needs at least one try, and a first delay above zero and no longer than "
                f"the longest, which is a year at most. This has {self.tries} tries and delays "
                f"from {self.delay:g} s to {self.max_delay:g} s."
            )

    def wait(self, count: Count, now: float) -> float:
        """Seconds until the next attempt is allowed; zero if it is allowed now."""
        doublings = math.ceil(count.failures) - self.tries
        if doublings < 0:
            return 0.0
        delay = min(self.max_delay, math.ldexp(self.delay, min(doublings, 64)))
        return max(0.0, count.failed_at + delay - now)

    def after_failure(self, count: Count, now: float, share: float = 1.0) -> Count:
        # Another replica's clock may be ahead of this one's.
        forgiven = max(0.0, now - count.failed_at) / self.max_delay
        return Count(max(0.0, count.failures - forgiven) + share, now)

    def expiry(self, count: Count) -> float:
        """When all of `count` is forgiven."""
        return count.failed_at + count.failures * self.max_delay


@dataclass(frozen=True)
class Rate:
    """Up to `burst` searches at once, and `per_hour` in the long run: a leaky bucket.

    To its `Count`, every search is a failure.
    """

    cause: ClassVar[str] = "This caller has screened more voices than its rate allows."

    per_hour: float
    burst: int

    def __post_init__(self) -> None:
        if not (self.per_hour > 0 and self.burst >= 1 and self.burst * self._gap <= _LONGEST_DELAY):
            raise SettingError(
                "A rate needs a burst of at least one search, and enough searches an hour to earn "
                f"it back in a year. This has {self.burst} at once and {self.per_hour:g} an hour."
            )

    def wait(self, count: Count, now: float) -> float:
        """Seconds until the next search is allowed; zero if it is allowed now."""
        return max(0.0, self._left(count, now) + 1 - self.burst) * self._gap

    def after_failure(self, count: Count, now: float, share: float = 1.0) -> Count:
        # Time must not go back on a slower clock, or a faster one would count it twice.
        return Count(self._left(count, now) + share, max(now, count.failed_at))

    def expiry(self, count: Count) -> float:
        """When all of `count` has leaked away."""
        return count.failed_at + count.failures * self._gap

    def outpaces(self, limit: Limit) -> int:
        """How many times as many guesses this allows as `limit`, at once or in the long run.

        Screening counts against no name. So each name gets at most the false-match rate divided by
        this, or a watch list of one would be `verify` with no lockout.
        """
        return math.ceil(max(self.burst / limit.tries, self.per_hour * limit.max_delay / 3600))

    @property
    def _gap(self) -> float:
        return 3600 / self.per_hour

    def _left(self, count: Count, now: float) -> float:
        return max(0.0, count.failures - max(0.0, now - count.failed_at) / self._gap)
