"""Copying what can be read of a store: to a new database, or over its own damaged file."""

from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any, NamedTuple

from sqlalchemy import Connection, Insert, Table, delete, insert, select
from sqlalchemy.dialects import sqlite

from voxseal.cpu import Progress
from voxseal.errors import DamagedError, SettingError
from voxseal.files import PathLike
from voxseal.store import salvage, schema
from voxseal.store.database import RECORDS_PER_PAGE, SqlDatabase
from voxseal.store.encrypted import EncryptedDatabase
from voxseal.store.generations import model_rows
from voxseal.store.salvage import AnyRow, in_pages, log
from voxseal.store.transaction import Transaction


class _Copied(NamedTuple):
    users: int
    opened: int
    """The records that open, including any that a later one of the same user replaces."""

    damaged: list[AnyRow]


def copy_store(
    vault: EncryptedDatabase, destination: PathLike, progress: Progress | None = None
) -> int:
    """Copy one snapshot of the records that open. Return the number of users in the copy."""
    with closing(SqlDatabase(destination)) as database:
        if database.in_memory:
            raise SettingError("A copy in memory would be gone at once. Give a file or a URL.")
        with database.create() as connection, vault.read() as source:
            copied, _, damaged = _copy_tables(source, connection, progress)
            source.account_for(copied, len(damaged))
            copy = replace(source, connection=connection)
            copy.save()  # In the present format, whichever the source has.
            if copied != source.state.users:
                copy.remove_damaged()
            else:
                copy.repack_all()
        return copied


def rebuild(vault: EncryptedDatabase, *, asked: bool) -> None:
    """Write a SQLite file's tables and indexes afresh.

    Records that do not open stay if they can be read, and their users stay counted, so the damage
    is reported until somebody accepts the loss. Those that cannot be read are overwritten, so
    there must be none unless the user `asked` for a repair.
    """
    if vault.database.path is None:
        return
    sound = asked and vault.database.is_sound()
    with vault.rebuild() as (source, connection):
        _, opened, damaged = _copy_tables(source, connection)
        users, unread = source.state.users, source.state.users - opened - len(damaged)
        if unread == users > RECORDS_PER_PAGE and not sound:
            raise DamagedError(
                f"No record in {source.location} can be read, so a repair would only erase them. "
                "Restore it from a backup, or try `.recover` in the sqlite3 shell."
            )
        if unread > 0 and not asked:
            raise DamagedError(
                f"{unread} record(s) in {source.location} cannot be read. Nothing was changed. "
                "Restore it from a backup, or accept their loss: `voxseal delete --damaged`."
            )
        for row in damaged:
            values = row._asdict()
            # A later id would be in the way of a new record.
            if salvage.well_formed(schema.records, values) and 0 < row.id <= source.state.revision:
                same_tag = select(schema.records.c.id).where(schema.records.c.tag == row.tag)
                if connection.scalar(same_tag) is None:
                    connection.execute(_insert_new(connection, schema.records), values)
        rebuilt = replace(source, connection=connection)
        rebuilt.outdate_indexes()
        rebuilt.repack_all()


def rebuild_if_damaged(vault: EncryptedDatabase) -> None:
    if not vault.database.is_sound():
        rebuild_after_damage(vault)


def rebuild_after_damage(vault: EncryptedDatabase) -> None:
    rebuild(vault, asked=False)
    log.warning(
        "The file %s was damaged. It was rebuilt from what could be read.", vault.database.name
    )


def _copy_tables(
    source: Transaction, target: Connection, progress: Progress | None = None
) -> _Copied:
    # Each must have opened for the store to be open. A lost archive can be given as `--model`.
    header = source.connection.execute(select(schema.header).limit(1)).one()
    target.execute(insert(schema.header), header._asdict())
    whole = {
        row["sealed_record"]: row for row in salvage.table_rows(source.connection, schema.model)
    }
    for record in model_rows(source.connection).values():
        target.execute(insert(schema.model), whole.get(record, {"sealed_record": record}))
    # The log of removals is left out: it serves only indexes that were loaded from the source.
    for table in (schema.tokens, schema.attempts, schema.audit_log):
        for page in in_pages(salvage.table_rows(source.connection, table)):
            target.execute(_insert_new(target, table), page)
    return _copy_records(source, target, progress)


def _copy_records(source: Transaction, target: Connection, progress: Progress | None) -> _Copied:
    ids: dict[bytes, int] = {}
    opened: set[int] = set()
    damaged: list[AnyRow] = []
    for page in in_pages(_opening(source, damaged)):
        rows = {}
        opened.update(each["id"] for each in page)
        for each in page:
            # While the index of tags hid a record, its user may have enrolled again.
            if (earlier := ids.get(each["tag"], 0)) < each["id"]:
                if earlier:
                    target.execute(delete(schema.records).where(schema.records.c.id == earlier))
                ids[each["tag"]], rows[each["tag"]] = each["id"], each
        if rows:
            target.execute(insert(schema.records), list(rows.values()))
        if progress:
            progress(len(ids), source.state.users)
    return _Copied(len(ids), len(opened), damaged)


def _opening(source: Transaction, damaged: list[AnyRow]) -> Iterator[dict[str, Any]]:
    """The records that open, if need be with the id or the tag that the index has for them."""
    failed = {}
    for row in salvage.record_rows(source.connection):
        try:
            source.open(row)
            yield row._asdict()
        except DamagedError:
            failed[row.id, row.tag] = row
    by_id, by_tag = {key[0]: key for key in failed}, {key[1]: key for key in failed}
    for record_id, tag in salvage.index_entries(source.connection) if failed else ():
        for key in failed.keys() & {by_id.get(record_id), by_tag.get(tag)}:
            with suppress(DamagedError):
                source.open((record_id, tag, failed[key].sealed))
                yield {"id": record_id, "tag": tag, "sealed": failed.pop(key).sealed}
    damaged += failed.values()


def _insert_new(target: Connection, table: Table) -> Insert:
    """Damage can give two rows the same key. The first is kept."""
    if target.dialect.name == "sqlite":
        return sqlite.insert(table).on_conflict_do_nothing()
    from sqlalchemy.dialects import postgresql  # Slow to import, for a command on SQLite.

    return postgresql.insert(table).on_conflict_do_nothing()
