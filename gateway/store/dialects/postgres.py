"""PostgreSQL: any number of nodes, directly or through a pooler such as PgBouncer."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager
from functools import cache
from typing import Any

import asyncpg
from sqlalchemy import Connection, Table, event, exc
from sqlalchemy.dialects.postgresql.asyncpg import dialect
from sqlalchemy.ext.asyncio import AsyncConnection, create_async_engine
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.util import await_

from gateway.store.among import Among
from gateway.store.dialects.backend import Backend, Values
from gateway.store.dialects.notices import Notices, is_pooled

CONNECTIONS = 5
CONNECT_SECONDS = 5
# A serialization failure, a deadlock, and a row that another node inserted first.
CONFLICTS = ("40001", "40P01", "23505")
# SQLSTATEs and their classes: connection, login, resources, shutdown, I/O, read-only, no such database.
FAILURES = ("08", "28", "53", "55", "57", "58", "25", "3D", "3F", "40", "42501", "XX")

# Set for each transaction, since a pooler keeps no session. A queue's statistics are always out of date,
# and every query has its index, so the planner gets no choice.
_SETTINGS = """
    SELECT extract(epoch FROM clock_timestamp())::float8, set_config('jit', 'off', true),
    set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true)"""
# A node that is frozen or cut off loses its locks before its leases.
_WRITE_SETTINGS = f"""{_SETTINGS},
    set_config('idle_in_transaction_session_timeout', '10s', true),
    set_config('tcp_user_timeout', '10s', true),
    CASE current_setting('synchronous_commit') WHEN 'off'
        THEN set_config('synchronous_commit', 'on', true) END"""


class Postgres(Backend):
    def __init__(self, url: str, patience: float | None) -> None:
        self._url = url
        self._patience = patience
        self._engine = create_async_engine(
            "postgresql+asyncpg://",
            isolation_level="READ COMMITTED",
            hide_parameters=True,
            pool_size=CONNECTIONS,
            max_overflow=0,
            pool_use_lifo=True,
        )
        event.listen(self._engine.sync_engine, "do_connect", self._adapt)
        event.listen(self._engine.sync_engine, "checkout", _require_open)
        self._snapshots = self._engine.execution_options(
            isolation_level="REPEATABLE READ", postgresql_readonly=True
        )
        self._notices = Notices(self._open)

    @asynccontextmanager
    async def connect(self, writes: bool) -> AsyncIterator[AsyncConnection]:
        engine = self._engine if writes else self._snapshots
        async with asyncio.timeout(self._patience), engine.connect() as connection:
            yield connection

    def begin(self, connection: Connection, writes: bool) -> float:
        return float(connection.exec_driver_sql(_WRITE_SETTINGS if writes else _SETTINGS).scalar_one())

    def insert(self, connection: Connection, table: Table, rows: Values) -> None:
        """An array for each column makes one statement of any number of rows."""
        if rows:
            connection.exec_driver_sql(_insert_sql(table), tuple(zip(*rows, strict=True)))

    def lock(self, connection: Connection, name: str) -> None:
        connection.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))", (name,))

    def is_conflict(self, error: BaseException) -> bool:
        return _sqlstate(error) in CONFLICTS

    def unavailability(self, error: BaseException) -> str | None:
        if isinstance(error, TimeoutError | exc.TimeoutError):
            return "PostgreSQL doesn't answer in time"
        if isinstance(error, OSError):
            known = type(error) is not OSError and isinstance(error, ConnectionError) and error.errno
            return f"can't connect to PostgreSQL ({os.strerror(known) if known else error})"
        cause = getattr(error, "orig", error)
        refused = isinstance(cause.__cause__ or cause, _CLIENT_ERRORS)
        if (
            refused
            or getattr(error, "connection_invalidated", False)
            or _sqlstate(error).startswith(FAILURES)
        ):
            # Its first line only: the detail may quote a row.
            return str(cause).partition("\n")[0]
        return None

    def announce(self, topics: Collection[str]) -> None:
        self._notices.announce(topics)

    def listen(self, ring: Callable[[str], None]) -> None:
        self._notices.listen(ring)

    async def close(self) -> None:
        await self._notices.close()
        await self._engine.dispose()

    async def _open(self) -> "asyncpg.Connection[Any]":
        # SQLAlchemy has the one cache of statements, so that it can be off behind a pooler.
        return await asyncpg.connect(self._url, timeout=CONNECT_SECONDS, statement_cache_size=0)

    def _adapt(self, dialect: Any, *ignored: object) -> object:
        driver = await_(self._open())

        async def opened() -> object:
            return driver

        unnamed = {"prepared_statement_cache_size": 0, "prepared_statement_name_func": lambda: ""}
        options = unnamed if await_(is_pooled(driver)) else {"prepared_statement_cache_size": 256}
        return dialect.loaded_dbapi.connect(async_creator_fn=opened, **options)


_CLIENT_ERRORS = (
    asyncpg.ClientConfigurationError,
    asyncpg.TargetServerAttributeNotMatched,
    asyncpg.InternalClientError,
)


@compiles(Among, "postgresql")
def _among(element: Among, compiler: Any, **options: Any) -> str:
    column, items = (compiler.process(each, **options) for each in element.clauses)
    return f"{column} = ANY({items})"


def _require_open(connection: Any, *ignored: object) -> None:
    """The pool then replaces it, so that a restart of the server fails no later transaction."""
    if connection.driver_connection.is_closed():
        raise exc.DisconnectionError


@cache
def _insert_sql(table: Table) -> str:
    names = ",".join(f'"{column.name}"' for column in table.c)
    types = (column.type.compile(dialect()) for column in table.c)  # type: ignore[no-untyped-call]
    arrays = ",".join(f"${number}::{type}[]" for number, type in enumerate(types, 1))
    return f"INSERT INTO {table.name} ({names}) SELECT * FROM unnest({arrays})"


def _sqlstate(error: BaseException) -> str:
    return getattr(getattr(error, "orig", error), "sqlstate", None) or ""
