"""Reading and changing sealed records inside one database transaction."""

import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from sqlalchemy import Connection, Row, bindparam, delete, insert, select, update

from voxseal.cpu import Progress
from voxseal.errors import DamagedError, UnknownUserError
from voxseal.recognition.profiles import StoreStatistics
from voxseal.store import blocks, cells, salvage
from voxseal.store.database import RECORDS_PER_PAGE, BrokenTablesError, require_sound
from voxseal.store.header import State, StoreKeys
from voxseal.store.record import Record, generation_in, without_histograms
from voxseal.store.salvage import in_pages, log, readable
from voxseal.store.schema import FORMAT, header, records, removals, search_blocks, tokens

KEPT_REMOVALS = 10_000
"""An index that is more revisions behind than this is loaded afresh."""

_QUICK_MIGRATION_USERS = 20_000

SealedRow: TypeAlias = Row[int, bytes, bytes]
"""A record's id, its tag and its sealed bytes."""

Opened: TypeAlias = tuple[SealedRow, bytes]
"""A row and its plain bytes."""

_BY_TAG = select(records).where(records.c.tag == bindparam("tag"))
_BY_ID = select(records).where(records.c.id.in_(bindparam("ids", expanding=True)))
_AFTER = select(records).where(records.c.id > bindparam("id")).order_by(records.c.id)
_UP_TO = _AFTER.where(records.c.id <= bindparam("last"))
_RESEAL = update(records).where(records.c.id == bindparam("at"))


@dataclass
class Transaction:
    connection: Connection
    keys: StoreKeys
    state: State
    location: str
    on_count: Callable[[int], None]
    """Is told how many users are lost to damage, after each pass over all records."""

    format: int = FORMAT
    """As stored. An older one is read as it is, and the first `save` brings it up to date."""

    def has(self, name: str) -> bool:
        return self._row(name) is not None

    def get(self, name: str) -> Record:
        return Record.from_bytes(self.open(self.require(name), name))

    def by_ids(self, ids: Sequence[int]) -> Iterator[Record]:
        """Those of the records that `get` would give too."""
        return (Record.from_bytes(plain) for _, plain in self.usable(self.rows_by_ids(ids)))

    def rows_by_ids(self, ids: Sequence[int]) -> Iterator[SealedRow]:
        for page in in_pages(ids):
            rows = readable(self.connection, _BY_ID, ids=page)
            if rows is None:  # One by one, so that damage hides no more than it must.
                each = (readable(self.connection, _BY_ID, ids=[one]) or () for one in page)
                rows = [row for found in each for row in found]
            yield from rows

    def pages(self, *, after: int = 0) -> Iterator[Sequence[SealedRow]]:
        """The rows written after a revision, in order and in bounded memory."""
        yield from in_pages(scan := salvage.Scan(self.connection, _AFTER, id=after))
        if not scan.whole:
            raise DamagedError(f"The records of {self.location} are damaged.")

    def opened(self, rows: Iterable[SealedRow]) -> list[Opened]:
        """The rows that open."""
        opened = []
        for row in rows:
            with suppress(DamagedError):
                opened.append((row, self.open(row)))
        return opened

    def usable(self, rows: Iterable[SealedRow]) -> list[Opened]:
        """The rows that open and that are found by their user's name."""
        opened = self.opened(rows)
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

    def latest(self, count: int) -> list[Record]:
        return [Record.from_bytes(plain) for _, plain in self.usable(self.latest_rows(count))]

    def latest_rows(self, count: int) -> Iterable[SealedRow]:
        query = select(records).order_by(records.c.id.desc()).limit(count)
        return salvage.Scan(self.connection, query)

    def stand_in(self, name: str) -> Record | None:
        """The next user by tag, whether or not `name` is enrolled.

        So each name gets the same one every time, and unknown names spread over generations and
        bands, which differ in cost, as users do.
        """
        start = self.keys.tag(name)
        rows: list[SealedRow] = []
        for side in (records.c.tag > start, records.c.tag < start):  # The same steps for any name.
            query = select(records).where(side).order_by(records.c.tag).limit(1 - len(rows))
            rows += readable(self.connection, query) or ()
        return next((Record.from_bytes(plain) for _, plain in self.usable(rows)), None)

    def named_or_stand_in(self, names: Sequence[str]) -> tuple[list[Record], bool]:
        """The records to compare, and whether they are really those of `names`.

        If none is enrolled, another user is compared in vain, so that the time tells nothing.
        """
        if named := [self.get(name) for name in names if self.has(name)]:
            return named, True
        stand_in = self.stand_in(names[0])
        return [stand_in] if stand_in else [], False

    def after_tag(self, tag: bytes, count: int) -> list[SealedRow]:
        """The next rows in order of their tags."""
        query = select(records).where(records.c.tag > tag).order_by(records.c.tag).limit(count)
        rows = readable(self.connection, query)
        # Out of order, they could send a reader of pages round in a circle.
        if rows is None or not all(isinstance(row.tag, bytes) and row.tag > tag for row in rows):
            raise DamagedError(
                f"The records of {self.location} are damaged, so they cannot be read in pages. "
                "List them all, or run `voxseal delete --damaged`."
            )
        return rows

    def removed_since(self, revision: int) -> list[int]:
        query = select(removals.c.record_id).where(removals.c.revision > revision)
        rows = readable(self.connection, query)
        if rows is None:
            raise DamagedError(f"The log of removals in {self.location} is damaged.")
        return [salvage.checked(removals, row).record_id for row in rows]

    def open(self, row: Sequence[Any], name: str | None = None) -> bytes:
        record_id, tag, sealed = row
        try:
            plain = self.keys.data.open(sealed, self.keys.record_context(record_id, tag))
            self.state.generations[generation_in(plain)]  # It may have been written back.
            return plain
        except (DamagedError, KeyError, TypeError):
            whose = "A record" if name is None else f"The record of {name!r}"
            raise DamagedError(
                f"{whose} in {self.location} was altered, swapped or damaged. Restore the store "
                "from a backup, or run `voxseal delete --damaged` and enrol that user again."
            ) from None

    def put(self, *new: Record) -> None:
        """Seal and insert records whose names are not in the store."""
        rows = []
        for revision, record in enumerate(new, self.state.revision + 1):
            tag = self.keys.tag(record.name)
            sealed = self.keys.data.seal(record.to_bytes(), self.keys.record_context(revision, tag))
            rows.append({"id": revision, "tag": tag, "sealed": sealed})
            self._count(record)
        self.connection.execute(insert(records), rows)
        self._repack(range(self.state.revision + 1, self.state.revision + 1 + len(new)))
        self.save(revision=self.state.revision + len(new))

    def remove(self, name: str) -> None:
        row = self.require(name)
        try:
            record = Record.from_bytes(self.open(row))
        except DamagedError:  # It can still be deleted, though its share of the totals stays.
            record = None
        before = self._neighbours(row.id)
        self.connection.execute(delete(records).where(records.c.id == row.id))
        if self._neighbours(row.id) != before:
            raise BrokenTablesError.of(self.location)
        self._repack([row.id])
        if record is None:
            # If there is none, it was written back after its generation ended, and is not counted.
            if begun := [each for each in self.state.generations.values() if each.begun < row.id]:
                its = begun[-1]
                fewer = replace(its.statistics, users=max(0, its.statistics.users - 1))
                self.state = self.state.with_statistics(its.number, fewer)
            self.outdate_indexes()
            return
        revision = self.state.revision + 1
        self.connection.execute(insert(removals).values(revision=revision, record_id=row.id))
        expired = removals.c.revision <= revision - KEPT_REMOVALS
        self.connection.execute(delete(removals).where(expired))
        self._count(record, -1)
        self.save(revision=revision)

    def remove_damaged(self) -> int:
        """Remove the records that do not open, recount the rest, and return how many are lost."""
        expected, damaged = self.state.users, []
        for number in self.state.generations:
            self.state = self.state.with_statistics(number, StoreStatistics())
        for row in salvage.record_rows(self.connection):
            try:
                self._count(Record.from_bytes(self.open(row)))
            except DamagedError:
                damaged.append(row.id)
        self.discard(damaged)
        self.repack_all()  # A record that is missing is still in its block.
        return max(0, expected - self.state.users)

    def discard(self, ids: Sequence[int]) -> None:
        """Delete rows that the state does not count, or is about to stop counting."""
        for page in in_pages(ids):
            self.connection.execute(delete(records).where(records.c.id.in_(page)))
        self._repack(ids)
        self.outdate_indexes()

    def repack_all(self) -> None:
        """Make all search blocks afresh. The file must be sound."""
        self.connection.execute(delete(search_blocks))
        self._repack(record_id for record_id, _ in salvage.index_entries(self.connection))

    def outdate_indexes(self) -> None:
        """Make every process load its index afresh, by a jump in revision."""
        self.connection.execute(delete(removals))
        self.save(revision=self.state.revision + KEPT_REMOVALS + 1)

    def reseal(
        self,
        keys: StoreKeys,
        progress: Progress | None = None,
        change: Callable[[bytes], bytes] = bytes,
    ) -> None:
        """Put the header, the tokens and every record that opens, after `change`, under `keys`."""
        for page in self.every_page(progress):
            self._rewrite([(row, change(plain)) for row, plain in page], keys)
        self._seal_tokens(keys)
        self.repack_all()
        self.connection.execute(update(header).values(epoch=keys.epoch, wrapped_keys=keys.wrap()))
        self.save()

    def save(self, **changes: Any) -> None:
        """Change fields of the state, and write it in the present format."""
        if self.format < FORMAT:
            self._migrate()
        if "revision" in changes:
            changes["nonce"] = secrets.token_hex(8)
        self.state = replace(self.state, **changes)
        context = self.keys.context(b"state", since=FORMAT)
        sealed = self.keys.data.seal(self.state.to_bytes(), context)
        self.connection.execute(update(header), {"format": FORMAT, "sealed_state": sealed})

    def seal_digest(self, token_id: str, digest: bytes) -> bytes:
        """A token's digest as it is kept: under the data key, which a rotation replaces."""
        return self.keys.data.seal(digest, self._token_context(token_id))

    def open_digest(self, token_id: str, kept: bytes | None) -> bytes | None:
        """None for a token that is revoked, damaged or forged."""
        if not isinstance(kept, bytes):
            return None
        if self.format == 1:
            return kept
        with suppress(DamagedError):
            return self.keys.data.open(kept, self._token_context(token_id))
        return None

    def _rewrite(self, page: Sequence[Opened], keys: StoreKeys) -> None:
        resealed = [
            {"at": row.id, "sealed": keys.data.seal(plain, keys.record_context(*row[:2]))}
            for row, plain in page
        ]
        if resealed:
            self.connection.execute(_RESEAL, resealed)

    def _repack(self, ids: Iterable[int]) -> None:
        """Bring the search blocks of these ids in step with the records. A split store has none."""
        if self.state.keyholder:
            return
        size = blocks.IDS_PER_BLOCK
        for block in sorted({each // size for each in ids}):
            if not blocks.is_whole(self.connection, self.keys, block):
                # Following its pointers to erase it could erase a record.
                require_sound(self.connection, self.location)
            last = size * (block + 1) - 1
            opened = self.opened(readable(self.connection, _UP_TO, id=last - size, last=last) or ())
            blocks.write(self.connection, self.keys, block, [(r[0], plain) for r, plain in opened])

    def _migrate(self) -> None:
        if self.state.users > _QUICK_MIGRATION_USERS:
            log.warning("Migrating %s, once. A million users take minutes.", self.location)
        require_sound(self.connection, self.location)
        cells.update_tables(self.connection)
        # Each record of format 1 counts its user's scores against others, deleted ones too.
        for rows in in_pages(salvage.record_rows(self.connection)):
            page = [(row, without_histograms(plain)) for row, plain in self.opened(rows)]
            self._rewrite(page, self.keys)
        self._seal_tokens(self.keys)
        self.repack_all()

    def _seal_tokens(self, keys: StoreKeys) -> None:
        """Move the tokens to `keys` and the present format, and this transaction with them."""
        rows = salvage.table_rows(self.connection, tokens)
        digests = {row["id"]: self.open_digest(row["id"], row["digest"]) for row in rows}
        self.keys, self.format = keys, FORMAT
        for token_id, digest in digests.items():
            sealed = digest and self.seal_digest(token_id, digest)
            self.connection.execute(
                update(tokens).where(tokens.c.id == token_id).values(digest=sealed)
            )

    def _token_context(self, token_id: str) -> bytes:
        return self.keys.context(b"token", since=2) + token_id.encode()

    def _count(self, record: Record, times: int = 1) -> None:
        before = self.state.generations[record.generation].statistics
        self.state = self.state.with_statistics(
            record.generation, before.counting(record.profile, times)
        )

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

    def require(self, name: str) -> SealedRow:
        row = self._row(name)
        if row is None:
            raise UnknownUserError(f"Unknown user {name!r}: nobody is enrolled under that name.")
        return row
