"""Counting failed attempts in the database, where every replica sees the same count.

A subject is the tag of a name or the id of a token. Nothing here asks whether a name is enrolled,
so the limits cannot tell a caller that. A challenge is a subject too: it allows one attempt, which
leaves a row with no failures.
"""

import hashlib
import secrets
from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, delete, select, text, update

from voxseal.store.cells import SHORT_BYTES
from voxseal.store.salvage import checked
from voxseal.store.schema import attempts

KEPT_SUBJECTS = 1_000_000

_IS_SUBJECT = attempts.c.subject == bindparam("whose")
_READ = select(attempts.c.failures, attempts.c.failed_at).where(_IS_SUBJECT)
_SAVE = update(attempts).where(_IS_SUBJECT)
_CLEAR = delete(attempts).where(_IS_SUBJECT)
# One statement on both databases. Unlike FOR UPDATE, it also locks a row that is not there yet.
_LOCK = text(
    f"INSERT INTO {attempts.name} (subject, failures, failed_at, expires_at) "
    "VALUES (:whose, 0.0, 0.0, 0.0) ON CONFLICT (subject) DO UPDATE SET subject = excluded.subject "
    "RETURNING failures, failed_at"
)
_USE_ONCE = text(
    f"INSERT INTO {attempts.name} (subject, failures, failed_at, expires_at) "
    "VALUES (:whose, 0.0, 0.0, :until) ON CONFLICT (subject) DO NOTHING RETURNING expires_at"
)


@dataclass(frozen=True)
class Count:
    failures: float = 0.0
    """As of `failed_at`. It has a fraction because failures are forgiven gradually."""

    failed_at: float = 0.0


def _whose(subject: bytes) -> dict[str, bytes | float]:
    """A caller's long name would not fit the one size that all rows have."""
    return {"whose": subject if len(subject) <= SHORT_BYTES else hashlib.sha256(subject).digest()}


def read(connection: Connection, subject: bytes) -> Count:
    row = connection.execute(_READ, _whose(subject)).first()
    return Count(*checked(attempts, row)) if row else Count()


def lock(connection: Connection, subject: bytes) -> Count:
    """Like `read`, and others who lock the subject wait until this transaction ends."""
    return Count(*connection.execute(_LOCK, _whose(subject)).one())


def save(connection: Connection, subject: bytes, count: Count, expires_at: float) -> None:
    """Replace a count that this transaction has locked."""
    numbers = vars(count) | {"expires_at": expires_at}
    connection.execute(_SAVE, _whose(subject) | {key: float(each) for key, each in numbers.items()})


def clear(connection: Connection, subject: bytes) -> None:
    connection.execute(_CLEAR, _whose(subject))


def is_used(connection: Connection, subject: bytes) -> bool:
    return connection.execute(_READ, _whose(subject)).first() is not None


def use_once(connection: Connection, subject: bytes, until: float) -> bool:
    """Mark a subject as used until that time. Of parallel callers, one is told True."""
    return (
        connection.execute(_USE_ONCE, {**_whose(subject), "until": float(until)}).first()
        is not None
    )


def rehearse(connection: Connection) -> None:
    """Add a count and remove it, which fails wherever an attempt could not be counted."""
    subject = secrets.token_bytes(16)
    lock(connection, subject)
    clear(connection, subject)


def prune(connection: Connection, *, now: float, keep: int = KEPT_SUBJECTS) -> None:
    """Remove the counts that are forgiven, and beyond `keep`, those nearest to being forgiven.

    So a flood of single failures under made-up names does not push out a name under attack. Nor
    does it free a used challenge.
    """
    expiry, is_count = attempts.c.expires_at, attempts.c.failures > 0
    connection.execute(delete(attempts).where(expiry <= now))
    heaviest_first = select(expiry).where(is_count).order_by(expiry.desc())
    if first_surplus := connection.scalar(heaviest_first.offset(keep).limit(1)):
        connection.execute(delete(attempts).where(is_count, expiry <= first_surplus))
