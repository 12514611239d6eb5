"""What was done with which token, under the user's keyed hash. It holds no names."""

import secrets
import time
from dataclasses import dataclass, field

from sqlalchemy import Connection, delete, insert, select, update

from voxseal.store.encrypted import EncryptedDatabase
from voxseal.store.record import normal_name
from voxseal.store.salvage import checked
from voxseal.store.schema import audit_log

BEGUN = "begun"
"""The outcome of a change until it is known. It stays if the process or the database fails."""

_APPEND = insert(audit_log)
_REHEARSAL_BYTES = 32_768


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


def prune(connection: Connection, *, before: float, keep: int) -> None:
    """Remove the entries older than `before`, and all but the newest `keep`."""
    newest_first = select(audit_log.c.at).order_by(audit_log.c.at.desc())
    oldest_kept = connection.scalar(newest_first.offset(keep - 1).limit(1))
    connection.execute(delete(audit_log).where(audit_log.c.at < max(before, oldest_kept or 0)))
