"""Transactions. Queries are plain functions that take one, and the store runs them."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Concatenate, ParamSpec, TypeVar

import structlog
from sqlalchemy import Connection, CursorResult, Executable, Row, Table
from sqlalchemy.exc import DBAPIError
from tenacity import AsyncRetrying, retry_if_exception, stop_after_delay

from gateway.errors import StoreUnavailable
from gateway.store import sqlite

P = ParamSpec("P")
T = TypeVar("T")
Record = Row[*tuple[Any, ...]]
Rows = Sequence[Mapping[str, Any]]

WAIT_FOR_LOCK = 2.5

log = structlog.get_logger()


class Transaction:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.now = time.time()
        # Both take effect only after the commit.
        self.topics: set[str] = set()
        self.logs: list[tuple[int, str, dict[str, Any]]] = []

    def run(self, statement: Executable, **parameters: Any) -> CursorResult[*tuple[Any, ...]]:
        return self.connection.execute(statement, parameters)

    def run_many(self, statement: Executable, rows: Rows) -> None:
        if rows:
            self.connection.execute(statement, rows)

    def insert(self, table: Table, rows: Rows) -> None:
        self.run_many(table.insert(), rows)


class Store:
    def __init__(self, url: str, create: bool = False) -> None:
        self._engine = sqlite.open_engine(url, create)
        self._writer = asyncio.Lock()
        self._bells: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)
        # Tells another process that a topic has new work.
        self.relay: Callable[[str], None] | None = None

    async def __aenter__(self) -> "Store":
        return self

    async def __aexit__(self, *error: object) -> None:
        await self._engine.dispose()

    def bell(self, topic: str) -> asyncio.Event:
        """Set when the topic may have work. Only a hint: the tables are the truth."""
        return self._bells[topic]

    async def read(
        self, query: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        with _unavailability():
            return await self._transact(sqlite.BEGIN_READ, lambda tx: query(tx, *args, **kwargs))

    async def write(
        self, query: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """`query` may run more than once, so it changes nothing but the database."""
        retrying = AsyncRetrying(
            retry=retry_if_exception(sqlite.is_busy), stop=stop_after_delay(WAIT_FOR_LOCK), reraise=True
        )
        with _unavailability():
            async with self._writer:
                return await retrying(
                    self._transact, sqlite.BEGIN_WRITE, lambda tx: query(tx, *args, **kwargs)
                )

    async def _transact(self, begin: str, query: Callable[[Transaction], T]) -> T:
        def run(connection: Connection) -> tuple[Transaction, T]:
            connection.exec_driver_sql(begin)
            tx = Transaction(connection)
            result = query(tx)
            connection.commit()
            return tx, result

        async with self._engine.connect() as connection:
            tx, result = await connection.run_sync(run)
        for topic in tx.topics:
            self._bells[topic].set()
            if self.relay:
                self.relay(topic)
        for level, message, fields in tx.logs:
            log.log(level, message, **fields)
        return result


@contextmanager
def _unavailability() -> Iterator[None]:
    try:
        yield
    except DBAPIError as error:
        if sqlite.is_unavailable(error):
            raise StoreUnavailable(f"the database can't be used: {error.orig}") from None
        raise
