"""What is particular to SQLite."""

import os
import sqlite3
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Table, event
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine
from sqlalchemy.util import await_

from gateway.errors import StoreUnavailable

# Taking the write lock first means that nothing read in the transaction can change under it.
BEGIN_WRITE = "BEGIN IMMEDIATE"
BEGIN_READ = "BEGIN"
PRAGMAS = (
    "busy_timeout = 1000",
    # Bodies of about a kilobyte leave a quarter of a smaller page empty.
    "page_size = 8192",
    "journal_mode = WAL",
    # Every commit is synced to disk, through the drive's cache on macOS too.
    "synchronous = FULL",
    "fullfsync = ON",
    "wal_autocheckpoint = 4000",
    "journal_size_limit = 67108864",
    # Statements keep their undo logs here, and they hold payers' details.
    "temp_store = MEMORY",
)
ROWS_PER_INSERT = 64


def locate(url: str, create: bool) -> Path:
    path = Path(url.removeprefix("sqlite:///"))
    if path.is_file():
        return path
    if not create:
        raise StoreUnavailable(f"there is no database at {path} yet; `gateway serve` creates it")
    # SQLite gives its other files the same mode.
    os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    return path


def open_engine(path: Path) -> AsyncEngine:
    engine = create_async_engine(
        URL.create("sqlite+aiosqlite", database=str(path)),
        # The driver's own BEGIN comes too late, so the store sends it.
        connect_args={"isolation_level": None, "cached_statements": 256},
        hide_parameters=True,
        # The connection last used has the warmest cache.
        pool_use_lifo=True,
    )
    event.listen(engine.sync_engine, "connect", _prepare)
    return engine


def _prepare(connection: Any, record: object) -> None:
    cursor = connection.cursor()
    for pragma in PRAGMAS:
        cursor.execute(f"PRAGMA {pragma}")
    cursor.close()


def execute(connection: Connection, sql: str, values: Sequence[object] = ()) -> None:
    """One trip to the driver's thread, where SQLAlchemy's cursor makes three."""
    driver: Any = connection.connection.driver_connection
    await_(driver.execute_fetchall(sql, values))


def insert(connection: Connection, table: Table, rows: Sequence[Sequence[object]]) -> None:
    """Many rows a statement: executemany would wait for the GIL after each one."""
    for start in range(0, len(rows), ROWS_PER_INSERT):
        chunk = rows[start : start + ROWS_PER_INSERT]
        execute(connection, _insert_sql(table, len(chunk)), list(chain.from_iterable(chunk)))


@lru_cache(1024)
def _insert_sql(table: Table, count: int) -> str:
    row = f"({','.join('?' * len(table.c))})"
    columns = ",".join(f'"{name}"' for name in table.c.keys())  # noqa: SIM118
    return f"INSERT INTO {table.name} ({columns}) VALUES {','.join([row] * count)}"


def is_busy(error: BaseException) -> bool:
    return getattr(_cause(error), "sqlite_errorname", "").startswith("SQLITE_BUSY")


def unavailability(error: BaseException) -> str | None:
    """What went wrong, if it is the database that failed rather than the statement."""
    cause = _cause(error)
    return str(cause) if type(cause) in (sqlite3.OperationalError, sqlite3.DatabaseError) else None


def _cause(error: BaseException) -> object:
    return getattr(error, "orig", error)
