"""Write rows, the same way on both databases."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from sqlalchemy import Connection, Table, bindparam
from sqlalchemy.dialects import postgresql, sqlite

Columns: TypeAlias = Mapping[str, Sequence[Any]]
"""Rows held as one list for each column."""


def insert_rows(connection: Connection, table: Table, columns: Columns) -> None:
    if rows := _as_rows(columns):
        connection.execute(table.insert(), rows)


def update_rows(connection: Connection, table: Table, key: str, columns: Columns) -> None:
    """Set the other columns of the rows that `columns[key]` picks out."""
    if rows := _as_rows({"_key" if name == key else name: v for name, v in columns.items()}):
        connection.execute(table.update().where(table.c[key] == bindparam("_key")), rows)


def insert_if_new(connection: Connection, table: Table, **values: Any) -> bool:
    """Insert one row unless a unique key already holds it, and tell whether it went in."""
    dialect = sqlite if connection.dialect.name == "sqlite" else postgresql
    statement = dialect.insert(table).values(values).on_conflict_do_nothing()
    return connection.execute(statement.returning(*table.primary_key)).first() is not None


def _as_rows(columns: Columns) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
