"""SQLite: one file, and one writer at a time."""

import asyncio
import fcntl
import os
import sqlite3
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing
from functools import lru_cache
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import Any, cast

from sqlalchemy import URL, Connection, Table, event
from sqlalchemy.ext.asyncio import AsyncConnection, create_async_engine
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.util import await_

from gateway.errors import GatewayError, StoreUnavailable
from gateway.store.among import Among
from gateway.store.dialects.backend import Backend, Values
from gateway.store.dialects.driver import PATIENCE_MS, Driver
from gateway.store.dialects.turns import Turns, open_beside

PRAGMAS = (
    f"busy_timeout = {PATIENCE_MS}",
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
    # What is deleted or erased leaves no trace in free pages.
    "secure_delete = ON",
)
ROWS_PER_INSERT = 64
# A prepared statement keeps a copy of its last values, and each number of rows has its own statement.
LARGE_BODY = 8 * 2**10


class Sqlite(Backend):
    def __init__(self, url: str, create: bool) -> None:
        self.path = Path(url.removeprefix("sqlite:///"))
        try:
            _locate(self.path, create)
            self._users = open_beside(self.path, "users")
            self._turns = Turns(self.path)
        except OSError as error:
            raise StoreUnavailable(
                f"can't open {error.filename} ({error.strerror}); check database.url"
            ) from None
        self._share(fcntl.LOCK_SH, "is being copied; wait for `gateway db copy` to end")
        self._engine = create_async_engine(
            URL.create("sqlite+aiosqlite", database=str(self.path)),
            async_creator=lambda: Driver(self.path),
            hide_parameters=True,
            # The connection last used has the warmest cache.
            pool_use_lifo=True,
        )
        event.listen(self._engine.sync_engine, "connect", _prepare)
        self._writing = asyncio.Lock()
        self._writer: AsyncConnection | None = None

    def connect(self, writes: bool) -> AbstractAsyncContextManager[AsyncConnection]:
        return self._turn() if writes else self._engine.connect()

    def begin(self, connection: Connection, writes: bool) -> float:
        await_(_driver(connection).begin(writes))
        return time.time()

    def insert(self, connection: Connection, table: Table, rows: Values) -> None:
        """Many rows a statement, and past SQLAlchemy, which would take longer than SQLite does."""
        at_once = 1 if _has_large_body(table, rows) else ROWS_PER_INSERT
        for start in range(0, len(rows), at_once):
            chunk = rows[start : start + at_once]
            values = list(chain.from_iterable(chunk))
            await_(_driver(connection).execute_fetchall(_insert_sql(table, len(chunk)), values))

    def lock(self, connection: Connection, name: str) -> None:
        """There is no other write."""

    def is_conflict(self, error: BaseException) -> bool:
        return getattr(_cause(error), "sqlite_errorname", "").startswith("SQLITE_BUSY")

    def unavailability(self, error: BaseException) -> str | None:
        cause = _cause(error)
        return str(cause) if type(cause) in (sqlite3.OperationalError, sqlite3.DatabaseError) else None

    async def forget_overwritten(self) -> None:
        for _ in range(10):
            async with self._turn() as connection:
                await connection.run_sync(lambda sync: await_(_driver(sync).set_patience(PATIENCE_MS)))
                busy = (await connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")).scalar()
                await connection.rollback()
            if not busy:
                return
        raise GatewayError(f"it is erased, but a long read keeps a copy in {self.path}-wal; run this again")

    def keep_others_out(self) -> None:
        self._share(fcntl.LOCK_EX, "is in use; stop the gateway first, or what it stores next would be lost")

    async def back_up(self, to: Path) -> None:
        """It gets its name only once it is whole, checked and on disk."""
        if to.exists():
            raise GatewayError(f"{to} exists already, and was left alone; name a new file")
        try:
            with tempfile.TemporaryDirectory(prefix=f".{to.name}-", dir=to.parent) as folder:
                (partial := Path(folder, "partial")).touch(0o600)
                await asyncio.to_thread(_snapshot, self.path, partial)
                partial.rename(to)
            _sync(to.parent)
        except (OSError, sqlite3.Error) as error:
            raise GatewayError(f"can't write {to} ({getattr(error, 'strerror', error)})") from None

    async def close(self) -> None:
        async with self._writing:
            await self._drop_writer()
        await self._engine.dispose()
        self._turns.close()
        os.close(self._users)

    def _share(self, how: int, otherwise: str) -> None:
        try:
            fcntl.flock(self._users, how | fcntl.LOCK_NB)
        except BlockingIOError:
            raise GatewayError(f"{self.path} {otherwise}") from None

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[AsyncConnection]:
        async with self._writing:
            await self._turns.take()
            try:
                self._writer = self._writer or await self._engine.connect()
                yield self._writer
            except BaseException:
                await self._drop_writer()
                raise
            finally:
                self._turns.give()

    async def _drop_writer(self) -> None:
        """The pool rolls back whatever it left open."""
        writer, self._writer = self._writer, None
        if writer:
            await writer.close()


@compiles(Among, "sqlite")
def _among(element: Among, compiler: Any, **options: Any) -> str:
    column, items = (compiler.process(each, **options) for each in element.clauses)
    return f"{column} IN (SELECT value FROM json_each({items}))"


def _locate(path: Path, create: bool) -> None:
    if path.is_file():
        return
    if not create:
        raise StoreUnavailable(f"there is no database at {path} yet; `gateway serve` creates it")
    # SQLite gives its other files the same mode.
    os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))


def _snapshot(path: Path, to: Path) -> None:
    with closing(sqlite3.connect(path)) as source, closing(sqlite3.connect(to)) as copy:
        # In one step, and so of one moment. It holds up no writer.
        source.backup(copy)
        if copy.execute("PRAGMA quick_check").fetchone() != ("ok",):
            raise GatewayError(f"{path} is damaged, so no backup was written")
    _sync(to)


def _sync(path: Path) -> None:
    file = os.open(path, os.O_RDONLY)
    try:
        os.fsync(file)
    finally:
        os.close(file)


def _prepare(connection: Any, record: object) -> None:
    cursor = connection.cursor()
    for pragma in PRAGMAS:
        cursor.execute(f"PRAGMA {pragma}")
    cursor.close()


def _driver(connection: Connection) -> Driver:
    return cast(Driver, connection.connection.driver_connection)


def _has_large_body(table: Table, rows: Values) -> bool:
    if "body" not in table.c:
        return False
    bodies: Iterator[Any] = map(itemgetter(table.c.keys().index("body")), rows)
    return max(map(len, bodies), default=0) > LARGE_BODY


@lru_cache(1024)
def _insert_sql(table: Table, count: int) -> str:
    row = f"({','.join('?' * len(table.c))})"
    columns = ",".join(f'"{name}"' for name in table.c.keys())  # noqa: SIM118
    return f"INSERT INTO {table.name} ({columns}) VALUES {','.join([row] * count)}"


def _cause(error: BaseException) -> object:
    return getattr(error, "orig", error)
