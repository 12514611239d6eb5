"""Reading what can still be read of tables that may be damaged.

SQLite has no checksums. A changed bit can end a scan, put rows out of order or change a value's
type, so nothing here relies on the order of keys or on a column's declared type.
"""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from itertools import islice
from typing import Any, TypeVar

from sqlalchemy import Connection, Executable, Row, Table, bindparam, select, text

from voxseal.errors import DamagedError
from voxseal.store.database import DRIVER_ERRORS, driver_of, is_breakage
from voxseal.store.schema import attempts, records

Item = TypeVar("Item")
AnyRow = Row[*tuple[Any, ...]]

log = logging.getLogger("voxseal.store")

_PAGE = 2_000
_LATEST_TIME = 1e11  # The year 5138.
_BY_ID = select(records).where(records.c.id == bindparam("id"))
_INDEX = select(records.c.id, records.c.tag).order_by(records.c.tag)
_FIND = f"SELECT id, length(sealed) FROM {records.name} WHERE tag = ?"


def in_pages(items: Iterable[Item], size: int = _PAGE) -> Iterator[list[Item]]:
    remaining = iter(items)
    while page := list(islice(remaining, size)):
        yield page


class Scan:
    """The rows of a query, in bounded memory, up to any damage. `whole` says if that was all."""

    def __init__(self, connection: Connection, query: Executable, **values: Any) -> None:
        self._connection, self._query, self._values = connection, query, values
        self.whole = True

    def __iter__(self) -> Iterator[AnyRow]:
        # SQLite hands over one row at a time anyway, and a failed batch would be lost whole.
        options = {} if self._connection.dialect.name == "sqlite" else {"yield_per": _PAGE}
        try:
            with self._connection.execute(
                self._query, self._values, execution_options=options
            ) as rows:
                yield from rows
        except DRIVER_ERRORS as error:
            if not is_breakage(error):
                raise
            self.whole = False


def readable(connection: Connection, query: Executable, **values: Any) -> list[AnyRow] | None:
    """The few rows of a query, or None if damage is in the way."""
    try:
        return list(connection.execute(query, values))
    except DRIVER_ERRORS as error:
        if not is_breakage(error):
            raise
        return None


def is_found(connection: Connection, record_id: int, tag: bytes) -> bool:
    """Whether looking a record up by its tag leads, through SQLite's index, to its row."""
    if connection.dialect.name != "sqlite":
        return True
    try:
        # On the driver itself, since a listing asks this for every user.
        found = driver_of(connection).execute(_FIND, [tag]).fetchone()
    except DRIVER_ERRORS as error:
        if not is_breakage(error):
            raise
        return False
    return bool(found and found[0] == record_id)


def index_is_whole(connection: Connection) -> bool:
    """Whether SQLite's index of tags finds every row: it is in order, and has just those rows.

    It reads both from end to end, which is several times as fast as looking each row up.
    """
    if connection.dialect.name != "sqlite":
        return True
    driver, query = driver_of(connection), f"SELECT tag, id FROM {records.name}"
    unmatched, last = sum(map(hash, driver.execute(f"{query} NOT INDEXED"))), b""
    with closing(driver.execute(f"{query} ORDER BY tag")) as entries:
        for entry in entries:
            if not (isinstance(entry[0], bytes) and entry[0] > last):
                return False
            unmatched, last = unmatched - hash(entry), entry[0]
    return not unmatched


def index_entries(connection: Connection) -> Iterator[AnyRow]:
    """Each record's id and tag, from the index of tags: a second copy of both."""
    return iter(Scan(connection, _INDEX))


def record_rows(connection: Connection) -> Iterator[AnyRow]:
    """Every record that can be read. In a damaged table, some come twice."""
    yield from (scan := Scan(connection, select(records).order_by(records.c.id)))
    if not scan.whole:
        for record_id, _ in index_entries(connection):
            yield from readable(connection, _BY_ID, id=record_id) or ()


def table_rows(connection: Connection, table: Table) -> Iterator[dict[str, Any]]:
    """The well-formed rows on either side of any damage. A loss is logged."""
    query = f"SELECT * FROM {table.name}"  # By position, since a column's name can be damaged.
    scan, lost = Scan(connection, text(query)), False

    def from_both_ends() -> Iterator[AnyRow]:
        yield from scan
        if not scan.whole:
            key = attempts.c.subject.name if table is attempts else "rowid"
            yield from Scan(connection, text(f"{query} ORDER BY {key} DESC"))

    for row in from_both_ends():
        values = dict(zip(table.c.keys(), row, strict=False))
        if len(row) >= len(table.c) and well_formed(table, values):
            yield values
        else:
            lost = True
    if lost or not scan.whole:
        log.warning("Damaged rows of the table %s were left out.", table.name)


def well_formed(table: Table, values: Mapping[str, Any]) -> bool:
    """Whether each value is one that its column could have been given."""
    for name, value in values.items():
        column = table.c[name]
        if value is None and column.nullable:
            continue
        if not isinstance(value, column.type.python_type):
            return False
        if isinstance(value, float) and not 0 <= value < _LATEST_TIME:
            return False
    return True


def checked(table: Table, row: AnyRow) -> AnyRow:
    if not well_formed(table, row._asdict()):
        raise DamagedError(
            f"A row of the table {table.name} is damaged. Remove it: `voxseal delete --damaged`."
        )
    return row
