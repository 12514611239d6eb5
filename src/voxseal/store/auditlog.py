"""What was done with which token, under the user's keyed hash. It holds no names."""

import math
import secrets
import time
from bisect import bisect_right
from dataclasses import dataclass, field

from sqlalchemy import Connection, case, delete, func, insert, select, update

from voxseal.store.encrypted import EncryptedDatabase
from voxseal.store.record import normal_name
from voxseal.store.salvage import checked, in_pages
from voxseal.store.schema import audit_log

BEGUN = "begun"
"""The outcome of a change until it is known. It stays if the process or the database fails."""

_APPEND = insert(audit_log)
_COUNT = select(func.count()).select_from(audit_log)
_REHEARSAL_BYTES = 32_768
_ROWS_AT_ONCE = 5_000


@dataclass(frozen=True)
class Entry:
    action: str
    outcome: str
    token_id: str
    tag: bytes | None = None
    at: float = field(default_factory=time.time)


def append(connection: Connection, entry: Entry) -> None:
    connection.execute(_APPEND, vars(entry))


def conclude(connection: Connection, begun: Entry, outcome: str) -> None:
    same = (audit_log.c[name] == value for name, value in vars(begun).items())
    connection.execute(update(audit_log).where(*same).values(outcome=outcome))


def rehearse(connection: Connection) -> None:
    """Add an entry and remove it, which fails wherever a decision could not be recorded."""
    # Larger than all that a request writes, so that it cannot fit where a request would not.
    entry = Entry("health", " " * _REHEARSAL_BYTES, secrets.token_hex(6))
    append(connection, entry)
    same = audit_log.c.at == entry.at, audit_log.c.token_id == entry.token_id
    connection.execute(delete(audit_log).where(*same))


def latest(
    vault: EncryptedDatabase, count: int, *, user: str | None = None, token_id: str | None = None
) -> list[Entry]:
    """The last `count` entries, oldest first. A user's are found after their deletion too."""
    query = select(audit_log).order_by(audit_log.c.at.desc()).limit(count)
    with vault.read() as transaction:
        if user is not None:
            query = query.where(audit_log.c.tag == transaction.keys.tag(normal_name(user)))
        if token_id is not None:
            query = query.where(audit_log.c.token_id == token_id)
        rows = transaction.connection.execute(query).all()
    return [Entry(**checked(audit_log, row)._asdict()) for row in reversed(rows)]


def prune(connection: Connection, *, before: float | None, keep: int | None) -> None:
    """Remove the entries older than `before`, and then all but `keep`. None sets no bound.

    The surplus is the oldest entries of the busiest callers, so a flood pushes out only its own.
    """
    if before is not None:
        connection.execute(delete(audit_log).where(audit_log.c.at < before))
    if keep is None or connection.execute(_COUNT).scalar_one() <= keep:
        return
    callers = select(audit_log.c.token_id, func.count()).group_by(audit_log.c.token_id)
    counts = dict(connection.execute(callers).all())
    share = _fair_share(list(counts.values()), keep)
    surplus = {caller: count - share for caller, count in counts.items() if count > share}
    at, caller = audit_log.c.at, audit_log.c.token_id
    for page in map(dict, in_pages(_oldest_kept(connection, surplus).items())):
        indexed = at < max(page.values())
        connection.execute(delete(audit_log).where(indexed, at < case(page, value=caller)))


def _oldest_kept(connection: Connection, surplus: dict[str, int]) -> dict[str, float]:
    """The time of each caller's first entry after their surplus, from one pass for all."""
    left, found = dict(surplus), {}
    undamaged = audit_log.c.at.between(0, math.inf)
    entries = select(audit_log.c.token_id, audit_log.c.at).where(undamaged).order_by(audit_log.c.at)
    with connection.execute(entries.execution_options(yield_per=_ROWS_AT_ONCE)) as rows:
        for caller, at in rows:
            if not left:
                break
            if left.get(caller):
                left[caller] -= 1
            elif left.pop(caller, None) == 0:
                found[caller] = at
    return found


def _fair_share(counts: list[int], total: int) -> int:
    """The most that each may keep, and at least one, for all of them to fit in `total`."""
    too_many = bisect_right(range(total + 1), total, key=lambda n: sum(min(n, c) for c in counts))
    return max(too_many - 1, 1)
