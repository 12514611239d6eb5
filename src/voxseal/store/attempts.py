"""Counting failed attempts in the database, where every replica sees the same count.

A subject is the tag of a name or the id of a token. Nothing here asks whether a name is enrolled,
so the limits cannot tell a caller that.
"""

import math
import secrets
from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, delete, select, text, update

from voxseal.errors import SettingError
from voxseal.store.salvage import checked
from voxseal.store.schema import attempts

KEPT_SUBJECTS = 1_000_000
_LONGEST_DELAY = 366 * 86_400

_IS_SUBJECT = attempts.c.subject == bindparam("whose")
_READ = select(attempts.c.failures, attempts.c.failed_at).where(_IS_SUBJECT)
_SAVE = update(attempts).where(_IS_SUBJECT)
_CLEAR = delete(attempts).where(_IS_SUBJECT)
# One statement on both databases. Unlike FOR UPDATE, it also locks a row that is not there yet.
_LOCK = text(
    f"INSERT INTO {attempts.name} (subject, failures, failed_at, expires_at) "
    "VALUES (:whose, 0, 0, 0) ON CONFLICT (subject) DO UPDATE SET subject = excluded.subject "
    "RETURNING failures, failed_at"
)


@dataclass(frozen=True)
class Count:
    failures: float = 0.0
    """As of `failed_at`. It has a fraction because failures are forgiven gradually."""

    failed_at: float = 0.0


@dataclass(frozen=True)
class Limit:
    """After `tries` failures comes a wait of `delay` seconds, which doubles up to `max_delay`.

    One failure is forgiven per `max_delay`, so that is the pace of guessing in the long run.
    """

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

    def after_failure(self, count: Count, now: float) -> Count:
        # Another replica's clock may be ahead of this one's.
        forgiven = max(0.0, now - count.failed_at) / self.max_delay
        return Count(max(0.0, count.failures - forgiven) + 1, now)

    def expiry(self, count: Count) -> float:
        """When all of `count` is forgiven."""
        return count.failed_at + count.failures * self.max_delay


def read(connection: Connection, subject: bytes) -> Count:
    row = connection.execute(_READ, {"whose": subject}).first()
    return Count(*checked(attempts, row)) if row else Count()


def lock(connection: Connection, subject: bytes) -> Count:
    """Like `read`, and others who lock the subject wait until this transaction ends."""
    return Count(*connection.execute(_LOCK, {"whose": subject}).one())


def save(connection: Connection, subject: bytes, count: Count, limit: Limit) -> None:
    """Replace a count that this transaction has locked."""
    connection.execute(_SAVE, {"whose": subject, "expires_at": limit.expiry(count), **vars(count)})


def clear(connection: Connection, subject: bytes) -> None:
    connection.execute(_CLEAR, {"whose": subject})


def rehearse(connection: Connection) -> None:
    """Add a count and remove it, which fails wherever an attempt could not be counted."""
    subject = secrets.token_bytes(16)
    lock(connection, subject)
    clear(connection, subject)


def prune(connection: Connection, *, now: float, keep: int = KEPT_SUBJECTS) -> None:
    """Remove the counts that are forgiven, and beyond `keep`, those nearest to being forgiven.

    So a flood of single failures under made-up names does not push out a name under attack.
    """
    heaviest_first = select(attempts.c.expires_at).order_by(attempts.c.expires_at.desc())
    first_surplus = connection.scalar(heaviest_first.offset(keep).limit(1))
    connection.execute(
        delete(attempts).where(attempts.c.expires_at <= max(now, first_surplus or 0))
    )
