"""Where the bits are locked away: the header and sealed records of one database."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, Self

from sqlalchemy import Connection, Row, insert, select, update

from voxseal.errors import DamagedError, StoreError, WrongKeyError
from voxseal.models.base import SpeakerModel
from voxseal.models.catalog import ModelRecord, archive_of
from voxseal.protect.keys import Key, retired_key_file
from voxseal.recognition.matcher import Census
from voxseal.store import schema
from voxseal.store.database import Database
from voxseal.store.header import State, StoreKeys
from voxseal.store.salvage import log
from voxseal.store.transaction import Transaction

_HEADER = select(schema.header)
_LOCKED_HEADER = _HEADER.with_for_update()


class _Seen(NamedTuple):
    """The latest header that this process has opened, and all the keys that it then held."""

    wrapping: tuple[Any, ...] | None
    keys: StoreKeys
    held: Key


class Vault:
    """Every transaction reads the header first, so it sees other processes' changes at once."""

    def __init__(self, database: Database, key: Key) -> None:
        if not isinstance(key, Key):
            raise WrongKeyError("key= takes a Key: use Key.load(path) or Key.from_text(text).")
        self.database = database
        self.key = key
        self.damaged = 0
        """How many users the latest pass over all records had to leave out."""

        self._seen: _Seen | None = None

    @classmethod
    def create(
        cls,
        database: Database,
        key: Key,
        fmr: float,
        model: SpeakerModel,
        *,
        secret: bytes | None = None,
    ) -> Self:
        vault = cls(database, key)
        keys = StoreKeys.generate(key, secret=secret)
        record, archive = json.dumps(ModelRecord.of(model).to_dict()).encode(), archive_of(model)
        with database.create() as connection:
            connection.execute(
                insert(schema.header).values(
                    format=schema.FORMAT,
                    store_id=keys.store_id,
                    epoch=keys.epoch,
                    wrapped_keys=keys.wrap(),
                    sealed_state=keys.data.seal(
                        State(Census(fmr)).to_bytes(), keys.context(b"state")
                    ),
                )
            )
            connection.execute(
                insert(schema.model).values(
                    sealed_record=keys.lasting.seal(record, keys.context(b"model")),
                    sealed_archive=archive and keys.lasting.seal(archive, keys.context(b"archive")),
                )
            )
        return vault

    @classmethod
    def open(cls, database: Database, key: Key) -> Self:
        database.require_store()
        with database.read() as connection:
            version = _format(connection, database)
        if version < schema.FORMAT:
            _migrate(database)
        return cls(database, key)

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        seen = self._seen  # Before the snapshot, which another thread's rotation may overtake.
        with self.database.read() as connection:
            yield self._begin(connection, connection.execute(_HEADER).first(), seen)

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        """Writers take turns on the header's row, which keeps revisions in commit order."""
        with self.database.write() as connection:
            yield self._begin(connection, connection.execute(_LOCKED_HEADER).first(), self._seen)

    @contextmanager
    def rebuild(self) -> Iterator[tuple[Transaction, Connection]]:
        """The store as it is, and empty tables whose content then replaces it."""
        with self.database.rebuild() as (old, new):
            yield self._begin(old, old.execute(_HEADER).first(), self._seen), new

    def adopt(self, key: Key, keys: StoreKeys) -> None:
        """Take note of a rotation that this process has committed."""
        self._remember(_Seen(None, keys, key))

    def model_record(self) -> ModelRecord:
        record = self._model_part("sealed_record", b"model")
        if record is None:
            raise _damaged(self.database)
        return ModelRecord.from_dict(json.loads(record))

    def model_archive(self) -> bytes | None:
        return self._model_part("sealed_archive", b"archive")

    def _model_part(self, column: str, kind: bytes) -> bytes | None:
        with self.read() as transaction:
            sealed = transaction.connection.scalar(select(schema.model.c[column]))
        keys = transaction.keys
        try:
            return None if sealed is None else keys.lasting.open(sealed, keys.context(kind))
        except DamagedError:
            raise _damaged(self.database) from None

    def _begin(
        self, connection: Connection, row: Row[Any] | None, seen: _Seen | None
    ) -> Transaction:
        if row is None or not isinstance(row.store_id, bytes) or not isinstance(row.epoch, int):
            raise _damaged(self.database)
        if row.format != schema.FORMAT:
            _format(connection, self.database)
            raise _damaged(self.database)
        keys = self._keys(seen, row.store_id, row.epoch, row.wrapped_keys)
        try:
            state = State.from_bytes(keys.data.open(row.sealed_state, keys.context(b"state")))
        except DamagedError:
            raise _damaged(self.database) from None
        return Transaction(connection, keys, state, self.database.name, self._report)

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


def store_id(database: Database) -> bytes:
    """The random name that a store shares with its copies. It needs no key."""
    database.require_store()
    with database.read() as connection:
        found = connection.scalar(select(schema.header.c.store_id))
    if not isinstance(found, bytes):
        raise _damaged(database)
    return found


def _format(connection: Connection, database: Database, *, lock: bool = False) -> int:
    query = select(schema.header.c.format)
    version = connection.scalar(query.with_for_update() if lock else query)
    if isinstance(version, int) and version > schema.FORMAT:
        raise StoreError(
            f"{database.name} has format {version}, which is newer than this voxseal reads "
            f"({schema.FORMAT}). Upgrade voxseal. Nothing was changed."
        )
    if not isinstance(version, int) or version not in (schema.FORMAT, *schema.MIGRATIONS):
        raise _damaged(database)
    return version


def _migrate(database: Database) -> None:
    with database.write() as connection:
        for version in range(_format(connection, database, lock=True), schema.FORMAT):
            schema.MIGRATIONS[version](connection)
        connection.execute(update(schema.header).values(format=schema.FORMAT))


def _damaged(database: Database) -> DamagedError:
    return DamagedError(
        f"The header of {database.name} was altered or is damaged. Restore it from a backup."
    )
