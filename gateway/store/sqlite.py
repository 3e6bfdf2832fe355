"""What is particular to SQLite."""

import os
import sqlite3
from pathlib import Path
from typing import Any

from sqlalchemy import URL, event
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from gateway.errors import StoreUnavailable

# Taking the write lock first means that nothing read in the transaction can change under it.
BEGIN_WRITE = "BEGIN IMMEDIATE"
BEGIN_READ = "BEGIN"
PRAGMAS = (
    "busy_timeout = 1000",
    "journal_mode = WAL",
    # Every commit is synced to disk, through the drive's cache on macOS too.
    "synchronous = FULL",
    "fullfsync = ON",
    "wal_autocheckpoint = 4000",
    "journal_size_limit = 67108864",
)


def open_engine(url: str, create: bool) -> AsyncEngine:
    path = Path(url.removeprefix("sqlite:///"))
    if not path.exists():
        if not create:
            raise StoreUnavailable(f"there is no database at {path} yet; `gateway serve` creates it")
        try:
            # SQLite gives its other files the same mode.
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
        except OSError as error:
            raise StoreUnavailable(f"can't create {path} ({error.strerror}); check database.url") from None
    engine = create_async_engine(
        URL.create("sqlite+aiosqlite", database=str(path)),
        # The driver's own BEGIN comes too late, so the store sends it.
        connect_args={"isolation_level": None, "cached_statements": 512},
        hide_parameters=True,
    )
    event.listen(engine.sync_engine, "connect", _prepare)
    return engine


def _prepare(connection: Any, record: object) -> None:
    cursor = connection.cursor()
    for pragma in PRAGMAS:
        cursor.execute(f"PRAGMA {pragma}")
    cursor.close()


def is_busy(error: BaseException) -> bool:
    return isinstance(error, DBAPIError) and getattr(error.orig, "sqlite_errorname", "").startswith(
        "SQLITE_BUSY"
    )


def is_unavailable(error: DBAPIError) -> bool:
    """Is it the database that failed, rather than the statement?"""
    return type(error.orig) in (sqlite3.OperationalError, sqlite3.DatabaseError)
