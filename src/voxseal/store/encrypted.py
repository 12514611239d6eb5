"""Where the bits are locked away: the header and sealed records of one database."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, Self

from sqlalchemy import Connection, Row, insert, select

from voxseal.errors import DamagedError, StoreError, WrongKeyError
from voxseal.keyholder.address import KeyHolderAddress
from voxseal.models.base import SpeakerModel
from voxseal.models.catalog import require_calibration
from voxseal.protect.keys import Key, retired_key_file
from voxseal.recognition.bands import narrowest_band
from voxseal.store import salvage, schema
from voxseal.store.database import SqlDatabase
from voxseal.store.generations import damaged_header, keep_model, model_rows
from voxseal.store.header import BAND_FILTERS, Generation, State, StoreKeys
from voxseal.store.salvage import log
from voxseal.store.transaction import Transaction

_HEADER = select(schema.header)
_LOCKED_HEADER = _HEADER.with_for_update()


class _Seen(NamedTuple):
    """The latest header that this process has opened, and all the keys that it then held."""

    wrapping: tuple[Any, ...] | None
    keys: StoreKeys
    held: Key


class EncryptedDatabase:
    """Every transaction reads the header first, so it sees other processes' changes at once."""

    def __init__(self, database: SqlDatabase, key: Key) -> None:
        if not isinstance(key, Key):
            raise WrongKeyError("key= takes a Key: use Key.load(path) or Key.from_text(text).")
        self.database = database
        self.key = key
        self.damaged = 0
        """How many users the latest pass over all records had to leave out."""

        self._seen: _Seen | None = None
        self._latest: tuple[bytes, State] | None = None  # Parsing it costs more than a comparison.

    @classmethod
    def create(
        cls,
        database: SqlDatabase,
        key: Key,
        fmr: float,
        model: SpeakerModel,
        *,
        secret: bytes | None = None,
        keyholder: KeyHolderAddress | None = None,
    ) -> Self:
        require_calibration(model)  # Before any folder is made.
        vault, keys = cls(database, key), StoreKeys.generate(key, secret=secret)
        with database.create() as connection:
            wrapping = {"store_id": keys.store_id, "epoch": keys.epoch, "wrapped_keys": keys.wrap()}
            connection.execute(insert(schema.header).values(format=0, sealed_state=b"", **wrapping))
            digest = keep_model(connection, keys, model)
            filters = BAND_FILTERS[narrowest_band(model.prior)]
            first = Generation(
                number=1, model_digest=digest, seed=keys.first_seed, band_filters=filters
            )
            state = State(fmr, {1: first}, keyholder=keyholder)
            Transaction(connection, keys, state, database.name, vault._report).save()
        return vault

    @classmethod
    def open(cls, database: SqlDatabase, key: Key) -> Self:
        database.require_store()
        return cls(database, key)

    def migrate(self) -> StoreKeys:
        """Bring an older format up to date in one transaction, if the store can be written."""
        with self.read() as transaction:
            older = transaction.format < schema.FORMAT
        if older and not self.database.write_protected:
            # A later write tries again, and reports what is wrong.
            with suppress(StoreError, DamagedError), self.write():
                pass
        return transaction.keys

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        seen = self._seen  # Before the snapshot, which another thread's rotation may overtake.
        with self.database.read() as connection:
            yield self._begin(connection, connection.execute(_HEADER).first(), seen)

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        """Writers take turns on the header's row, which keeps revisions in commit order."""
        with self.database.write() as connection:
            row = connection.execute(_LOCKED_HEADER).first()
            transaction = self._begin(connection, row, self._seen)
            if transaction.format < schema.FORMAT:
                transaction.save()
            yield transaction

    @contextmanager
    def rebuild(self) -> Iterator[tuple[Transaction, Connection]]:
        """The store as it is, and empty tables whose content then replaces it."""
        with self.database.rebuild() as (old, new):
            yield self._begin(old, old.execute(_HEADER).first(), self._seen), new

    def adopt(self, key: Key, keys: StoreKeys) -> None:
        """Take note of a rotation that this process has committed."""
        self._remember(_Seen(None, keys, key))

    def _begin(
        self, connection: Connection, row: Row[Any] | None, seen: _Seen | None
    ) -> Transaction:
        name = self.database.name
        if row is None or not salvage.well_formed(schema.header, row._asdict()) or row.format < 1:
            raise damaged_header(name)
        if row.format > schema.FORMAT:
            raise StoreError(
                f"{name} has format {row.format}, which is newer than this voxseal reads "
                f"({schema.FORMAT}). Upgrade voxseal. Nothing was changed."
            )
        keys = self._keys(seen, row.store_id, row.epoch, row.wrapped_keys)
        try:
            plain = keys.data.open(row.sealed_state, keys.context(b"state", since=row.format))
        except DamagedError:
            raise damaged_header(name) from None
        if row.format == 1:
            digest = next(iter(model_rows(connection)), b"")
            state = State.from_format_1(plain, seed=keys.first_seed, model_digest=digest)
        elif (latest := self._latest) and latest[0] == plain:
            state = latest[1]
        else:
            self._latest = plain, (state := State.from_bytes(plain))
        return Transaction(connection, keys, state, name, self._report, row.format)

    def _report(self, damaged: int) -> None:
        self.damaged = damaged
        if damaged:
            log.warning(
                "%d user(s) of %s were left out because their records are damaged or missing. "
                "Restore a backup, or run `voxseal delete --damaged` to repair what can be.",
                damaged,
                self.database.name,
            )

    def _keys(self, seen: _Seen | None, *wrapping: Any) -> StoreKeys:
        if seen and seen.wrapping == wrapping:
            return seen.keys
        name = self.database.name
        if seen and seen.keys.store_id != wrapping[0]:
            raise StoreError(f"{name} is now another store. Open it again.")
        keys, held = self._unwrap(wrapping, reload=seen is not None)
        if seen and (
            keys.epoch < seen.keys.epoch
            or (keys.key != seen.keys.key and seen.held.has_retired(keys.key))
        ):
            raise StoreError(
                f"{name} has gone back to a key that a rotation replaced. If you restored a "
                "backup, open the store again. If not, somebody has altered it."
            )
        if not seen and held.path and held.has_retired(keys.key):
            log.warning(
                "%s is under a retired key in %s, as a backup or a store that shares its key file "
                "would be. Keep that file, or give this store a new key with `voxseal rotate-key`.",
                name,
                retired_key_file(held.path),
            )
        self._remember(_Seen(wrapping, keys, held))
        return keys

    def _remember(self, seen: _Seen) -> None:
        if not self._seen or seen.keys.epoch >= self._seen.keys.epoch:
            self._seen, self.key = seen, seen.held

    def _unwrap(self, wrapping: tuple[Any, ...], *, reload: bool) -> tuple[StoreKeys, Key]:
        held = [self.key]
        if reload and self.key.path and self.key.path.is_file():
            # The store was open before: another process has rotated it, and maybe this file.
            with suppress(WrongKeyError):
                held.insert(0, Key.load(self.key.path))
        for each in held:
            for key in each.split():
                with suppress(DamagedError):
                    return StoreKeys.unwrap(key, *wrapping), each
        raise WrongKeyError(
            f"This key does not open {self.database.name}: it is the wrong key, or one that was "
            "replaced by a rotation, or the store's header was altered. If the store shares a key "
            "file that was rotated, it needs the file KEY-FILE.retired beside it."
        )


def store_id(database: SqlDatabase) -> bytes:
    """The random name that a store shares with its copies. It needs no key."""
    database.require_store()
    with database.read() as connection:
        found = connection.scalar(select(schema.header.c.store_id))
    if not isinstance(found, bytes):
        raise damaged_header(database.name)
    return found
