"""Reading and changing sealed records inside one database transaction."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from sqlalchemy import Connection, Row, bindparam, delete, insert, select, text, update

from voxseal.cpu import Progress
from voxseal.errors import DamagedError, UnknownUserError
from voxseal.recognition.matcher import Census
from voxseal.store import salvage
from voxseal.store.database import RECORDS_PER_PAGE, BrokenTablesError
from voxseal.store.header import State, StoreKeys
from voxseal.store.record import Record
from voxseal.store.salvage import in_pages, readable
from voxseal.store.schema import header, records, removals

KEPT_REMOVALS = 10_000
"""An index that is more revisions behind than this is loaded afresh."""

SealedRow: TypeAlias = Row[int, bytes, bytes]
"""A record's id, its tag and its sealed bytes."""

Opened: TypeAlias = tuple[SealedRow, bytes]
"""A row and its plain bytes."""

_BY_TAG = select(records).where(records.c.tag == bindparam("tag"))
_BY_ID = select(records).where(records.c.id.in_(bindparam("ids", expanding=True)))
_AFTER = select(records).where(records.c.id > bindparam("id")).order_by(records.c.id)
_HIDDEN = text(
    f"SELECT 1 FROM {records.name} AS kept NOT INDEXED "
    f"WHERE kept.id IS NOT (SELECT id FROM {records.name} WHERE tag = kept.tag) LIMIT 1"
)
_RESEAL = update(records).where(records.c.id == bindparam("at"))


@dataclass
class Transaction:
    connection: Connection
    keys: StoreKeys
    state: State
    location: str
    on_count: Callable[[int], None]
    """Is told how many users are lost to damage, after each pass over all records."""

    def has(self, name: str) -> bool:
        return self._row(name) is not None

    def get(self, name: str) -> Record:
        return Record.from_bytes(self.open(self._require_row(name), name))

    def by_ids(self, ids: Sequence[int]) -> Iterator[Record]:
        """Those of the records that `get` would give too."""
        for page in in_pages(ids):
            rows = readable(self.connection, _BY_ID, ids=page)
            if rows is None:  # One by one, so that damage hides no more than it must.
                each = (readable(self.connection, _BY_ID, ids=[one]) or () for one in page)
                rows = [row for found in each for row in found]
            yield from (Record.from_bytes(plain) for _, plain in self.usable(rows))

    def pages(self, *, after: int = 0) -> Iterator[Sequence[SealedRow]]:
        """The rows written after a revision, in order and in bounded memory."""
        yield from in_pages(scan := salvage.Scan(self.connection, _AFTER, id=after))
        if not scan.whole:
            raise DamagedError(f"The records of {self.location} are damaged.")

    def usable(self, rows: Iterable[SealedRow]) -> list[Opened]:
        """The rows that open and that are found by their user's name."""
        opened = []
        for row in rows:
            with suppress(DamagedError):
                opened.append((row, self.open(row)))
        return [each for each in opened if salvage.is_found(self.connection, *each[0][:2])]

    def every_page(self, progress: Progress | None = None) -> Iterator[list[Opened]]:
        """All usable records, in pages. The others are counted, and reported at the end."""
        seen: set[int] = set()
        failed: set[int] = set()
        for page in in_pages(salvage.record_rows(self.connection)):
            fresh = {row[0]: (row, plain) for row, plain in self.usable(page) if row[0] not in seen}
            seen.update(fresh)
            failed.update(row[0] for row in page if row[0] not in seen)
            yield list(fresh.values())
            if progress:
                progress(len(seen), self.state.users)
        self.account_for(len(seen), len(failed))

    def account_for(self, usable: int, failed: int) -> None:
        """Check what a pass over all records found against the authenticated count."""
        if usable > self.state.users:  # No accident does this, and a deleted user may be back.
            raise DamagedError(
                f"{self.location} should hold {self.state.users} records but holds {usable}: it "
                "was altered. Restore it from a backup, or run `voxseal delete --damaged` and "
                "check the list of users."
            )
        self.on_count(max(failed, self.state.users - usable))

    def sample(self, count: int, *, without: str) -> list[Record]:
        """Up to `count` other users at random. Tags are uniform, so any run of them is a sample."""
        start = self.keys.tag(without)
        rows: list[SealedRow] = []
        for side in (records.c.tag > start, records.c.tag < start):
            query = select(records).where(side).order_by(records.c.tag).limit(count - len(rows))
            rows += readable(self.connection, query) or ()
        # One user's damage must not stop another's enrolment.
        found = []
        for row in rows:
            with suppress(DamagedError):
                found.append(Record.from_bytes(self.open(row)))
        return found

    def removed_since(self, revision: int) -> list[int]:
        query = select(removals.c.record_id).where(removals.c.revision > revision)
        rows = readable(self.connection, query)
        if rows is None:
            raise DamagedError(f"The log of removals in {self.location} is damaged.")
        return [salvage.checked(removals, row).record_id for row in rows]

    def open(self, row: Sequence[Any], name: str | None = None) -> bytes:
        record_id, tag, sealed = row
        try:
            return self.keys.data.open(sealed, self.keys.record_context(record_id, tag))
        except (DamagedError, TypeError):
            whose = "A record" if name is None else f"The record of {name!r}"
            raise DamagedError(
                f"{whose} in {self.location} was altered, swapped or damaged. Restore the store "
                "from a backup, or run `voxseal delete --damaged` and enrol that user again."
            ) from None

    def put(self, *new: Record) -> None:
        """Seal and insert records whose names are not in the store."""
        rows = []
        census = self.state.census
        for revision, record in enumerate(new, self.state.revision + 1):
            tag = self.keys.tag(record.name)
            sealed = self.keys.data.seal(record.to_bytes(), self.keys.record_context(revision, tag))
            rows.append({"id": revision, "tag": tag, "sealed": sealed})
            census = census.counting(record.profile)
        self.connection.execute(insert(records), rows)
        self.save(revision=self.state.revision + len(new), census=census)

    def remove(self, name: str) -> None:
        row = self._require_row(name)
        try:
            profile = Record.from_bytes(self.open(row)).profile
        except DamagedError:  # It can still be deleted, though its share of the totals stays.
            profile = None
        before = self._neighbours(row.id)
        self.connection.execute(delete(records).where(records.c.id == row.id))
        if self._neighbours(row.id) != before:
            raise BrokenTablesError.of(self.location)
        if profile is None:
            self.save(census=replace(self.state.census, users=max(0, self.state.users - 1)))
            self.outdate_indexes()
            return
        revision = self.state.revision + 1
        self.connection.execute(insert(removals).values(revision=revision, record_id=row.id))
        expired = removals.c.revision <= revision - KEPT_REMOVALS
        self.connection.execute(delete(removals).where(expired))
        self.save(revision=revision, census=self.state.census.counting(profile, -1))

    def hides_records(self) -> bool:
        """Whether damage keeps SQLite's index from finding some row. It reads the whole table."""
        return self.connection.dialect.name == "sqlite" and bool(self.connection.scalar(_HIDDEN))

    def remove_damaged(self) -> int:
        """Remove the records that do not open, recount the rest, and return how many are lost."""
        expected, census, damaged = self.state.users, Census(self.state.census.fmr), []
        for row in salvage.record_rows(self.connection):
            try:
                census = census.counting(Record.from_bytes(self.open(row)).profile)
            except DamagedError:
                damaged.append(row.id)
        for page in in_pages(damaged):
            self.connection.execute(delete(records).where(records.c.id.in_(page)))
        self.save(census=census)
        self.outdate_indexes()
        return max(0, expected - census.users)

    def outdate_indexes(self) -> None:
        """Make every process load its index afresh, by a jump in revision."""
        self.connection.execute(delete(removals))
        self.save(revision=self.state.revision + KEPT_REMOVALS + 1)

    def reseal(self, keys: StoreKeys, progress: Progress | None = None) -> None:
        """Put the header and every record that opens under `keys`."""
        for page in filter(None, self.every_page(progress)):
            resealed = [
                {"at": row.id, "sealed": keys.data.seal(plain, keys.record_context(*row[:2]))}
                for row, plain in page
            ]
            self.connection.execute(_RESEAL, resealed)
        self.keys = keys
        self.connection.execute(update(header).values(epoch=keys.epoch, wrapped_keys=keys.wrap()))
        self.save()

    def save(self, **changes: Any) -> None:
        """Change fields of the state."""
        self.state = replace(self.state, **changes)
        sealed = self.keys.data.seal(self.state.to_bytes(), self.keys.context(b"state"))
        self.connection.execute(update(header), {"sealed_state": sealed})

    def _neighbours(self, record_id: int) -> list[SealedRow]:
        """The rows that SQLite may move after a removal, and destroy if their page is damaged."""
        if self.connection.dialect.name != "sqlite":
            return []
        ids, nearest = records.c.id, select(records).limit(3 * RECORDS_PER_PAGE)
        return [
            *self.connection.execute(nearest.where(ids < record_id).order_by(ids.desc())),
            *self.connection.execute(nearest.where(ids > record_id).order_by(ids)),
        ]

    def _row(self, name: str) -> SealedRow | None:
        return self.connection.execute(_BY_TAG, {"tag": self.keys.tag(name)}).first()

    def _require_row(self, name: str) -> SealedRow:
        row = self._row(name)
        if row is None:
            raise UnknownUserError(f"Unknown user {name!r}: nobody is enrolled under that name.")
        return row
