"""The kinds of column and index that the tables are made of."""

from collections.abc import Callable
from typing import Any

from msgspec import defstruct
from sqlalchemy import BigInteger, Column, Double, Index, Integer, Table, text

# Only INTEGER makes SQLite store a table in the order of its key.
Id = BigInteger().with_variant(Integer, "sqlite")


def key(name: str = "id") -> Column[int]:
    return Column(name, Id, primary_key=True, autoincrement=False)


def required(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, nullable=False)


def partial(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    return Index(name, *columns, unique=unique, sqlite_where=text(where), postgresql_where=text(where))


def sparse(table: str, column: str) -> Index:
    return partial(f"{table}_{column}", column, where=f"{column} IS NOT NULL")


def queue_columns() -> list[Column[Any]]:
    return [
        # 0 is fresh work. Retries and bulk work each get a small share of the calls.
        required("priority", Integer),
        # While leased, this is when the lease runs out. NULL is not due at all.
        Column("due_at", Double),
        Column("lease", Id),
        required("failures", Integer),
        # From Retry-After: nothing may bring the row forward past this.
        required("not_before", Double),
    ]


def row_of(table: Table) -> Callable[..., Any]:
    """Makes a row to insert from the columns that are named. The others are NULL."""
    return defstruct("Row", [(str(column.name), Any, None) for column in table.c], gc=False)
