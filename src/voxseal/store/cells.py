"""Laying out SQLite's tables so that a deleted row leaves no copy in the file.

`secure_delete` overwrites a row where it lies. But SQLite moves rows (cells) between pages to keep
its trees balanced, and `editPage` in its btree.c can leave copies in a page's unused space:

- if the cells that arrive do not fit the holes of those that left, it rebuilds the page over its
  old content;
- when k cells leave a page's start, it reads up to 2k bytes past the end of the cell pointers.

Neither happens in a tree whose cells have one size, at which a full page has 2 bytes a cell to
spare. So each tree from which a user is deleted gets columns of zeros that make up that size.
SQLite computes them, and no query names them. Sizes follow https://www.sqlite.org/fileformat.html.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import Column, Connection, Table

from voxseal.store import schema

PAGE_BYTES = 4096
_OVERFLOW_BYTES = PAGE_BYTES - 4
_SMALL_CELL, _LARGE_CELL = 122, 1016  # 32 and 4 to a page.

SHORT_BYTES = 57
"""The longest value whose length takes one byte to write."""

_SMALL_FILLERS = 3  # So that each is short.
_MOVED_ROWS = 2_000
# A BLOB column keeps values as given. In a REAL one, some versions shorten whole numbers.
_TYPES = {int: "INTEGER", float: "BLOB", bytes: "BLOB"}


def create_tables(connection: Connection) -> None:
    padded = _DEFINITIONS if connection.dialect.name == "sqlite" else {}
    for table in schema.metadata.sorted_tables:
        if table in padded:
            _run(connection, padded[table])
        else:
            table.create(connection)


def update_tables(connection: Connection) -> None:
    """Give format 1's tables the present layout. A SQLite file must be sound."""
    if connection.dialect.name != "sqlite":
        schema.search_blocks.create(connection, checkfirst=True)
        return
    for table, definition in _DEFINITIONS.items():
        found = connection.exec_driver_sql(f"PRAGMA table_xinfo({table.name})").scalars(1).all()
        if not found:
            _run(connection, definition)
        elif "filler_0" not in found:
            _move(connection, table)


def _move(connection: Connection, table: Table) -> None:
    """A part at a time, so that the new table takes the pages that the old one frees."""
    _run(connection, [f"DROP INDEX {index.name}" for index in table.indexes])
    _run(connection, [f"ALTER TABLE {table.name} RENAME TO moving", *_DEFINITIONS[table]])
    names, part = ", ".join(table.c.keys()), f"FROM moving ORDER BY rowid LIMIT {_MOVED_ROWS}"
    copy = f"INSERT INTO {table.name} ({names}) SELECT {names} {part}"
    while connection.exec_driver_sql(copy).rowcount:
        connection.exec_driver_sql(f"DELETE FROM moving WHERE rowid IN (SELECT rowid {part})")
    connection.exec_driver_sql("DROP TABLE moving")


def _run(connection: Connection, statements: Iterable[str]) -> None:
    for statement in statements:
        connection.exec_driver_sql(statement)


def _steps(value: str, bits: Iterable[int]) -> str:
    """SQL for how many of the powers of two `value` reaches."""
    return "+".join(f"({value}>={2**each})" for each in bits)


def _varint(value: str) -> str:
    return f"(1+{_steps(value, range(7, 50, 7))})"


def _stored(column: Column[Any]) -> str:
    """SQL for the bytes that a short value takes in a record, with the one that gives its type."""
    whole = _steps(column.name, (1, 7, 15, 23, 31, 31, 47, 47))  # 0, 1, 2, 3, 4, 6 or 8 bytes.
    return "1+" + {bytes: f"length({column.name})", int: whole, float: "8"}[column.type.python_type]


def _small_fillers(columns: Iterable[Column[Any]]) -> list[str]:
    """For a cell with `columns`. Its size and its header's take a byte each."""
    room = f"{_SMALL_CELL - 2 - _SMALL_FILLERS}-({'+'.join(map(_stored, columns))})"
    return [f"zeroblob(({room}+{at})/{_SMALL_FILLERS})" for at in range(_SMALL_FILLERS)]


def _large_filler(columns: Iterable[Column[Any]]) -> str:
    """For a row with an id, `columns` and a sealed value. What the cell cannot hold fills pages."""
    fewest = SHORT_BYTES + 1  # Then the filler's own length always takes two bytes to write.
    sealed = f"length(sealed)+{_varint('2*length(sealed)+12')}"
    payload = "+".join([str(4 + fewest), *map(_stored, columns), sealed])
    local = f"{_LARGE_CELL - 4}-{_varint('id')}"  # With the payload's length, of 2 to 4 bytes.
    pages = f"max(1,({payload}+4-({local})+{_OVERFLOW_BYTES - 1})/{_OVERFLOW_BYTES})"
    length = _varint(f"{_OVERFLOW_BYTES}*{pages}+{_LARGE_CELL}")
    return f"zeroblob({fewest}+{_OVERFLOW_BYTES}*{pages}+{local}-{length}-({payload}))"


def _table(table: Table, fillers: Sequence[str]) -> str:
    columns = [
        f"{each.name} {_TYPES[each.type.python_type]} NOT NULL" + " PRIMARY KEY" * each.primary_key
        for each in table.c
    ]
    padding = [f"filler_{at} AS ({each}) STORED" for at, each in enumerate(fillers)]
    return f"CREATE TABLE {table.name} ({', '.join([*columns, *padding])})"


def _index(column: Column[Any], key: Column[Any]) -> str:
    """SQLite ends each entry with the table's `key`."""
    table, parts = column.table.name, [column.name, *_small_fillers([column, key])]
    return f"CREATE INDEX ix_{table}_{column.name} ON {table} ({', '.join(parts)})"


def _definitions() -> dict[Table, list[str]]:
    records, attempts = schema.records, schema.attempts
    return {
        records: [
            _table(records, [_large_filler([records.c.tag])]),
            # Its fillers vary with the id, so it cannot be unique. Writers look before they insert.
            _index(records.c.tag, records.c.id),
        ],
        schema.search_blocks: [_table(schema.search_blocks, [_large_filler([])])],
        attempts: [
            _table(attempts, _small_fillers(attempts.c)) + " WITHOUT ROWID",
            _index(attempts.c.expires_at, attempts.c.subject),
        ],
    }


_DEFINITIONS = _definitions()
