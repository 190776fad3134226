"""Write rows, the same way on both databases.

A bar's transaction is mostly these calls, so they hand plain values straight to the driver.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, TypeAlias

from sqlalchemy import Connection, Table
from sqlalchemy.dialects import postgresql, sqlite

Columns: TypeAlias = Mapping[str, Sequence[Any]]
"""Rows held as one list for each column. JSON columns are not among them."""

_POSTGRESQL_TYPES = {
    "small_integer": "int2",
    "integer": "int4",
    "big_integer": "int8",
    "double": "float8",
    "boolean": "bool",
    "text": "text",
    "large_binary": "bytea",
}


def as_columns(table: Table, rows: Sequence[Sequence[Any]]) -> Columns:
    """Turn whole rows, in the order of the table's columns, on their side."""
    return dict(zip(table.c.keys(), zip(*rows, strict=True), strict=True)) if rows else {}


def insert_rows(connection: Connection, table: Table, columns: Columns) -> None:
    names, rows = tuple(columns), list(zip(*columns.values(), strict=True))
    if len(rows) > 2 and connection.dialect.name == "postgresql":
        _copy(connection, table, names, rows)
        return
    for row in rows:
        run(connection, _insert(table, names), row)


def update_rows(connection: Connection, table: Table, key: str, columns: Columns) -> None:
    """Set the other columns of the rows that `columns[key]` picks out."""
    names = (*(name for name in columns if name != key), key)
    values = [columns[name] for name in names]
    if len(columns[key]) > 1 and connection.dialect.name == "postgresql":
        run(connection, _update_from_arrays(table, names), values)
        return
    for row in zip(*values, strict=True):
        run(connection, _update(table, names), row)


def run(connection: Connection, sql: str, values: Sequence[Any]) -> Any:
    """Run SQL whose parameters are `%s` in the connection's transaction, and give the cursor."""
    sql = sql.replace("%s", "?") if connection.dialect.name == "sqlite" else sql
    # psycopg keeps what it has learned of a statement's types for as long as its cursor lives.
    cursors = connection.info.setdefault("cursors", {})
    if sql not in cursors:
        cursors[sql] = connection.connection.cursor()
    return cursors[sql].execute(sql, values)


def insert_if_new(connection: Connection, table: Table, **values: Any) -> bool:
    """Insert one row unless a unique key already holds it, and tell whether it went in."""
    dialect = sqlite if connection.dialect.name == "sqlite" else postgresql
    statement = dialect.insert(table).values(values).on_conflict_do_nothing()
    return connection.execute(statement.returning(*table.primary_key)).first() is not None


def _copy(connection: Connection, table: Table, names: tuple[str, ...], rows: list[Any]) -> None:
    statement = f"COPY {table.name} ({_listed(names)}) FROM STDIN (FORMAT BINARY)"
    with connection.connection.cursor().copy(statement) as copy:
        copy.set_types(_types(table, names))
        for row in rows:
            copy.write_row(row)


@cache
def _insert(table: Table, names: tuple[str, ...]) -> str:
    slots = ", ".join(["%s"] * len(names))
    return f"INSERT INTO {table.name} ({_listed(names)}) VALUES ({slots})"


@cache
def _update(table: Table, names: tuple[str, ...]) -> str:
    *changes, match = (f'"{name}" = %s' for name in names)
    return f"UPDATE {table.name} SET {', '.join(changes)} WHERE {match}"


@cache
def _update_from_arrays(table: Table, names: tuple[str, ...]) -> str:
    *changes, match = (f'"{name}" = given."{name}"' for name in names)
    arrays = ", ".join(f"%b::{kind}[]" for kind in _types(table, names))
    return (
        f"UPDATE {table.name} SET {', '.join(changes)} "
        f"FROM unnest({arrays}) AS given ({_listed(names)}) WHERE {table.name}.{match}"
    )


def _types(table: Table, names: tuple[str, ...]) -> list[str]:
    return [_POSTGRESQL_TYPES[table.c[name].type.__visit_name__] for name in names]


def _listed(names: tuple[str, ...]) -> str:
    return ", ".join(f'"{name}"' for name in names)
