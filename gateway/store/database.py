"""Transactions. Queries are plain functions that take one, and the store runs them."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Concatenate, ParamSpec, TypeVar

import structlog
from sqlalchemy import Connection, CursorResult, Executable, Row, Table
from sqlalchemy.ext.asyncio import AsyncConnection
from tenacity import retry, retry_if_exception, stop_after_delay

from gateway.errors import StoreUnavailable
from gateway.store import sqlite
from gateway.store.turns import Turns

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

    def insert(self, table: Table, rows: Sequence[Sequence[object]]) -> None:
        """Each row has every column, in the table's order."""
        sqlite.insert(self.connection, table, rows)


class Store:
    def __init__(self, url: str, create: bool = False) -> None:
        try:
            path = sqlite.locate(url, create)
            self._turns = Turns(path)
        except OSError as error:
            raise StoreUnavailable(
                f"can't open {error.filename} ({error.strerror}); check database.url"
            ) from None
        self._engine = sqlite.open_engine(path)
        self._writing = asyncio.Lock()
        self._writer: AsyncConnection | None = None
        self._bells: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)
        # Tells another process that a topic has new work.
        self.relay: Callable[[str], None] | None = None

    async def __aenter__(self) -> "Store":
        return self

    async def __aexit__(self, *error: object) -> None:
        async with self._writing:
            await self._drop_writer()
        await self._engine.dispose()
        self._turns.close()

    def note_burst(self) -> None:
        """For a moment, this process's writes go before the others'."""
        self._turns.note_burst()

    def bell(self, topic: str) -> asyncio.Event:
        """Set when the topic may have work. Only a hint: the tables are the truth."""
        return self._bells[topic]

    async def read(
        self, query: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        with _unavailability():
            async with self._engine.connect() as connection:
                _, result = await connection.run_sync(
                    _transact, sqlite.BEGIN_READ, lambda tx: query(tx, *args, **kwargs)
                )
        return result

    async def write(
        self, query: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """`query` may run more than once, so it changes nothing but the database."""
        result: T
        with _unavailability():
            async with self._writing:
                tx, result = await self._commit(lambda tx: query(tx, *args, **kwargs))
        for topic in tx.topics:
            self._bells[topic].set()
            if self.relay:
                self.relay(topic)
        for level, message, fields in tx.logs:
            log.log(level, message, **fields)
        return result

    @retry(retry=retry_if_exception(sqlite.is_busy), stop=stop_after_delay(WAIT_FOR_LOCK), reraise=True)
    async def _commit(self, query: Callable[[Transaction], Any]) -> tuple[Transaction, Any]:
        await self._turns.take()
        try:
            self._writer = self._writer or await self._engine.connect()
            return await self._writer.run_sync(_transact, sqlite.BEGIN_WRITE, query)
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


def _transact(connection: Connection, begin: str, query: Callable[[Transaction], T]) -> tuple[Transaction, T]:
    with connection.begin():
        sqlite.execute(connection, begin)
        tx = Transaction(connection)
        return tx, query(tx)


@contextmanager
def _unavailability() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if cause := sqlite.unavailability(error):
            raise StoreUnavailable(f"the database can't be used: {cause}") from None
        raise
