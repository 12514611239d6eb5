"""Transactions on SQLite or PostgreSQL, safe across threads and `fork`, with plain errors."""

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from sqlalchemy import Connection, Engine, StaticPool, create_engine, inspect
from sqlalchemy.exc import SQLAlchemyError

from voxseal.cpu import Result
from voxseal.errors import DamagedError, StoreError, VoxsealError
from voxseal.files import PathLike, expand_home, staged_path
from voxseal.store import cells, schema
from voxseal.store.locations import postgres_parameters, sqlite_uri

DRIVER_ERRORS = (SQLAlchemyError, sqlite3.Error, UnicodeDecodeError)
"""The last comes from a message of SQLite's that quotes a damaged schema."""

MEMORY = ":memory:"
RECORDS_PER_PAGE = 8
"""The most that begin on one page of a SQLite file."""

_BUSY_SECONDS = 60
_BUSY_STEP_SECONDS = 0.05
_POSTGRES_CONNECTIONS = 15

# The default rollback journal is kept: a write-ahead log would hold deleted records.
_ERASING_PRAGMAS = ("PRAGMA secure_delete = ON", f"PRAGMA page_size = {cells.PAGE_BYTES}")
_SQLITE_PRAGMAS = (*_ERASING_PRAGMAS, "PRAGMA synchronous = EXTRA", "PRAGMA temp_store = MEMORY")


class BrokenTablesError(DamagedError):
    """SQLite's own structures are damaged, which only rebuilding the file repairs."""

    @classmethod
    def of(cls, name: str) -> Self:
        return cls(
            f"The store {name} is damaged. Restore it from a backup, or keep what can be read: "
            "`voxseal delete --damaged`."
        )


class SqlDatabase:
    """`location` is a SQLite file, a `postgresql://` URL or `:memory:`."""

    def __init__(self, location: PathLike, *, name: str | None = None) -> None:
        text = os.fspath(location).removeprefix("sqlite:///")
        self.is_sqlite = "://" not in text
        self.path = expand_home(text).absolute() if self.is_sqlite and text != MEMORY else None
        if self.is_sqlite:
            self._engine = _sqlite_engine(sqlite_uri(self.path) if self.path else MEMORY)
        else:
            text, parameters = postgres_parameters(text)
            self._engine = _postgres_engine(parameters)
        self.name = name or (str(self.path) if text.startswith("~") else text)
        self._file: os.stat_result | None = None
        self._patience: float = _BUSY_SECONDS
        self._begun: dict[Any, float] = {}  # When each PostgreSQL connection was taken.
        # SQLite has one connection, which threads take in turn and `fork` never finds in use.
        self._turn = threading.RLock()
        self._closed = self._in_use = False
        _open_databases.add(self)

    def read(self) -> AbstractContextManager[Connection]:
        """A transaction that sees one snapshot."""
        return self._transaction(write=False)

    def write(self) -> AbstractContextManager[Connection]:
        """A transaction that is durable once the block ends. On SQLite it excludes all others."""
        return self._transaction(write=True)

    def close(self) -> None:
        with self._turn:
            self._closed = True
            self._engine.dispose()

    @property
    def in_memory(self) -> bool:
        return self.is_sqlite and self.path is None

    @property
    def write_protected(self) -> bool:
        """Whether it is a file that is marked read-only, as a backup is. Root could ignore that."""
        return self.path is not None and not self.path.stat().st_mode & 0o222

    def stop_waiting(self, seconds: float) -> None:
        """Fail the transactions that have waited for `seconds`. Call it until they have ended."""
        self._patience = seconds
        for driver, begun in self._begun.copy().items():
            if time.monotonic() - begun > seconds:
                with suppress(self._engine.dialect.loaded_dbapi.Error):
                    driver.cancel_safe(timeout=seconds)

    def holds_store(self) -> bool:
        if self.path and not self.path.exists():
            return False
        with self.read() as connection:
            return inspect(connection).has_table(schema.header.name)

    def require_store(self) -> None:
        if self.holds_store():
            return
        if self.path and self.path.exists():
            raise StoreError(f"{self.name} is not a voxseal store.")
        raise StoreError(f"There is no store at {self.name}. Create one with `voxseal init`.")

    def require_vacant(self) -> None:
        if self.path.exists() if self.path else self.holds_store():
            raise StoreError(f"{self.name} already exists. Use it, or choose another location.")

    @contextmanager
    def create(self) -> Iterator[Connection]:
        """Make the tables for the block to fill. The store appears whole or not at all."""
        self.require_vacant()
        with ExitStack() as stack:
            target = self
            if self.path:
                # SQLite would replay a journal that a removed store of this name left behind.
                Path(f"{self.path}-journal").unlink(missing_ok=True)
                path = stack.enter_context(staged_path(self.path, private=True))
                target = stack.enter_context(closing(SqlDatabase(path, name=self.name)))
            connection = stack.enter_context(target.write())
            cells.create_tables(connection)
            yield connection

    def is_sound(self) -> bool:
        with suppress(BrokenTablesError), self.read() as connection:
            require_sound(connection, self.name)
            return True
        return False

    @contextmanager
    def rebuild(self) -> Iterator[tuple[Connection, Connection]]:
        """Yield a SQLite file's tables, and empty ones whose content then replaces the file's.

        That is one transaction on the same file, so other processes that have it open go on.
        """
        scratch = _sqlite_engine("", pragmas=_ERASING_PRAGMAS)  # SQLite removes it afterwards.
        with self._connection() as (old, begun), closing(scratch.connect()) as new:
            driver = driver_of(old)
            try:
                self._begin(driver, "BEGIN EXCLUSIVE", begun)
                # The lock must outlast this transaction, since a backup begins one of its own.
                driver.execute("PRAGMA locking_mode = EXCLUSIVE")
                driver_of(new).execute("BEGIN")
                cells.create_tables(new)
                yield old, new
                new.commit()
                driver.rollback()
                self._require_same_file()
                driver_of(new).backup(driver)
            finally:
                new.invalidate()
                driver.rollback()
                driver.execute("PRAGMA locking_mode = NORMAL")
                driver.execute("PRAGMA schema_version")  # The next read gives up the lock.

    @contextmanager
    def _transaction(self, *, write: bool) -> Iterator[Connection]:
        with self._connection() as (connection, begun):
            driver = driver_of(connection)
            if self.is_sqlite:
                self._begin(driver, "BEGIN IMMEDIATE" if write else "BEGIN", begun)
            elif not write:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection
            self._require_same_file()
            if write and self.is_sqlite:
                self._patiently(driver.commit, time.monotonic())
            elif write:
                connection.commit()

    @contextmanager
    def _connection(self) -> Iterator[tuple[Connection, float]]:
        """A connection, rolled back afterwards, and the time at which it was asked for."""
        begun = time.monotonic()
        with ExitStack() as stack:
            if self.is_sqlite:
                stack.enter_context(self._sole_use())
            if self._closed:
                raise StoreError(f"The store {self.name} has been closed.")
            self._require_same_file()
            try:
                with self._patiently(self._engine.connect, begun) as connection:
                    if self.is_sqlite:
                        connection.begin()  # So that SQLAlchemy rolls back the driver's BEGIN.
                        yield connection, begun
                        return
                    self._begun[driver := driver_of(connection)] = begun
                    try:
                        yield connection, begun
                    finally:
                        self._begun.pop(driver, None)
            except DRIVER_ERRORS as error:
                if _code(error) == "25006":  # Read-only: another host may be the primary now.
                    self._engine.dispose()
                raise _explain(error, self.name) from error

    @contextmanager
    def _sole_use(self) -> Iterator[None]:
        with self._turn:
            if self._in_use:  # A second transaction would roll back the first one's work so far.
                raise StoreError(
                    f"{self.name} is in the middle of another call on this thread. A progress "
                    "callback or a signal handler must not use the store."
                )
            try:
                self._in_use = True
                yield
            finally:
                self._in_use = False

    def _begin(self, driver: sqlite3.Connection, statement: str, begun: float) -> None:
        # SQLite trusts its cache while a counter in the file is the same, as it can be after `cp`.
        driver.execute("PRAGMA shrink_memory")
        self._patiently(lambda: driver.execute(statement), begun)
        # A reader takes its lock with its first read.
        self._patiently(lambda: driver.execute("PRAGMA schema_version").fetchall(), begun)

    def _patiently(self, step: Callable[[], Result], begun: float) -> Result:
        """Wait for SQLite's lock here, since its own wait heeds neither signals nor threads."""
        while True:
            try:
                return step()
            except DRIVER_ERRORS as error:
                busy = _code(error).startswith("SQLITE_BUSY")
                if not busy or time.monotonic() - begun > self._patience:
                    raise

    def _require_same_file(self) -> None:
        """A connection stays with a file that has lost its name, and sees no later change."""
        if self.path is None:
            return
        with suppress(OSError):
            found = self.path.stat()
            self._file = self._file or found
            if os.path.samestat(found, self._file):
                return
        if self._file:
            raise StoreError(
                f"{self.name} was replaced, moved or removed while it was open. Open it again, "
                "or restart the service."
            )


def require_sound(connection: Connection, name: str) -> None:
    """Raise if SQLite finds damage in its own structures. It reads the whole file."""
    check = "PRAGMA integrity_check(1)"
    if connection.dialect.name == "sqlite" and connection.exec_driver_sql(check).scalar() != "ok":
        raise BrokenTablesError.of(name)


def driver_of(connection: Connection) -> Any:
    return connection.connection.driver_connection


def _sqlite_engine(uri: str, *, pragmas: tuple[str, ...] = _SQLITE_PRAGMAS) -> Engine:
    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(
            uri,
            uri=True,
            timeout=_BUSY_STEP_SECONDS,
            isolation_level=None,
            check_same_thread=False,
        )
        connection.text_factory = lambda data: data.decode(errors="replace")  # It may be damaged.
        try:
            for pragma in pragmas:
                connection.execute(pragma)
        except BaseException:
            connection.close()
            raise
        return connection

    return create_engine("sqlite://", creator=connect, poolclass=StaticPool, hide_parameters=True)


def _postgres_engine(parameters: dict[str, str]) -> Engine:
    try:
        return create_engine(
            "postgresql+psycopg://",
            # Behind a pooler, the next transaction may be on a connection that prepared nothing.
            # Without an encoding, a SQL_ASCII database would give bytes for text.
            connect_args={"client_encoding": "utf8", **parameters, "prepare_threshold": None},
            isolation_level="READ COMMITTED",
            pool_size=_POSTGRES_CONNECTIONS,
            max_overflow=0,
            pool_pre_ping=True,
            hide_parameters=True,
        )
    except ImportError as error:
        raise StoreError("A store on PostgreSQL needs the extra voxseal[postgres].") from error


def _code(error: BaseException) -> str:
    cause = getattr(error, "orig", None) or error
    return getattr(cause, "sqlite_errorname", None) or getattr(cause, "sqlstate", None) or ""


def is_breakage(error: BaseException) -> bool:
    """Whether SQLite met damage. No statement here is wrong or breaks a constraint otherwise."""
    kinds = ("SQLITE_CORRUPT", "SQLITE_ERROR", "SQLITE_CONSTRAINT", "SQLITE_TOOBIG")
    return isinstance(error, UnicodeDecodeError) or _code(error).startswith(kinds)


def _explain(error: BaseException, name: str) -> VoxsealError:
    code = _code(error)
    if code in ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "53100"):
        return StoreError(
            f"Cannot write to {name}: the disk is full or refuses more data. "
            "Nothing was changed. Free some space and try again."
        )
    if code.startswith(("SQLITE_READONLY", "25006")):
        return StoreError(
            f"Cannot write to {name}: it is read-only. Allow writing, or use `voxseal copy`."
        )
    if code == "SQLITE_NOTADB":
        return StoreError(f"{name} is not a voxseal store.")
    if is_breakage(error):
        return BrokenTablesError.of(name)
    if code.startswith("SQLITE_BUSY"):
        return StoreError(f"Another process keeps {name} locked. Try again when it has finished.")
    cause = str(getattr(error, "orig", None) or error).partition("\n")[0]
    return StoreError(f"Cannot use the store {name}: {cause}.")


_open_databases: weakref.WeakSet[SqlDatabase] = weakref.WeakSet()
_paused: list[SqlDatabase] = []


def _pause_for_fork() -> None:
    for database in list(_open_databases):
        if database._turn.acquire(timeout=_BUSY_SECONDS):
            _paused.append(database)


def _resume_in_parent() -> None:
    while _paused:
        _paused.pop()._turn.release()


def _resume_in_child() -> None:
    _paused.clear()
    for database in list(_open_databases):
        database._turn, database._in_use = threading.RLock(), False
        database._begun.clear()
        if not database.in_memory:
            database._engine.dispose(close=False)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_pause_for_fork, after_in_parent=_resume_in_parent, after_in_child=_resume_in_child
    )
