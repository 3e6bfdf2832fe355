"""Transactions. Queries are plain functions that take one, and the store runs them."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Concatenate, ParamSpec, TypeVar

import structlog
from msgspec import Struct
from msgspec.structs import astuple
from sqlalchemy import Connection, CursorResult, Executable, Row, Table
from tenacity import AsyncRetrying, retry_if_exception, stop_after_delay, wait_random_exponential

from gateway.errors import StoreUnavailable
from gateway.store import tallies
from gateway.store.dialects.backend import Backend
from gateway.store.dialects.sqlite import Sqlite
from gateway.waiting import wait_up_to

P = ParamSpec("P")
T = TypeVar("T")
Record = Row[*tuple[Any, ...]]
Rows = Sequence[Mapping[str, Any]]

RETRY_FOR = 2.5
TALLY_EVERY = 1.0

log = structlog.get_logger()


class Transaction:
    def __init__(self, backend: Backend, connection: Connection, writes: bool) -> None:
        self._backend = backend
        self.connection = connection
        self.now = backend.begin(connection, writes)
        # These take effect only after the commit.
        self.tallies = tallies.Tallies()
        # Each has new work, so its bell rings: here, in the node's next process, and on other nodes.
        self.topics: set[str] = set()
        self.logs: list[tuple[int, str, dict[str, Any]]] = []

    def run(self, statement: Executable, **parameters: Any) -> CursorResult[*tuple[Any, ...]]:
        return self.connection.execute(statement, parameters)

    def run_many(self, statement: Executable, rows: Rows) -> None:
        if rows:
            self.connection.execute(statement, rows)

    def insert(self, table: Table, rows: Sequence[Struct | Sequence[object]]) -> None:
        """Each row has every column, in the table's order: see `columns.row_of`."""
        values = [astuple(row) if isinstance(row, Struct) else row for row in rows]
        self._backend.insert(self.connection, table, values)

    def lock(self, name: str) -> None:
        """From here to the commit, no other transaction that locks this name runs."""
        self._backend.lock(self.connection, name)


class Store:
    def __init__(self, url: str, create: bool = False, patience: float | None = None) -> None:
        """With `patience`, a server that takes more seconds over a transaction counts as away."""
        self.backend = _backend(url, create, patience)
        self._bells: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)
        self._commit = AsyncRetrying(
            retry=retry_if_exception(self.backend.is_conflict),
            stop=stop_after_delay(RETRY_FOR),
            wait=wait_random_exponential(0.01, max=0.25),
            reraise=True,
        ).wraps(self._transact)
        # Tells this node's next process that a topic has new work.
        self.relay: Callable[[str], None] | None = None
        # Lets more urgent work go first.
        self.before_write: Callable[[], Awaitable[None]] | None = None
        self._tallies = tallies.Tallies()
        self._tallying: asyncio.Task[None] | None = None
        self._closing = asyncio.Event()

    async def __aenter__(self) -> "Store":
        return self

    async def __aexit__(self, *error: object) -> None:
        self._closing.set()
        if self._tallying:
            await self._tallying
        await self.backend.close()

    @property
    def tallies(self) -> tallies.Tallies:
        """What is added to these is stored within a second, apart from the work that it counts."""
        self._tallying = self._tallying or asyncio.create_task(self._store_tallies())
        return self._tallies

    def bell(self, topic: str) -> asyncio.Event:
        """Set when the topic may have work. Only a hint: the tables are the truth."""
        if not self._bells:
            self.backend.listen(self.ring)
        return self._bells[topic]

    def ring(self, topic: str) -> None:
        if bell := self._bells.get(topic):
            bell.set()

    async def read(
        self, query: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """`query` sees one moment's state throughout."""
        with self._unavailability():
            return (await self._transact(False, lambda tx: query(tx, *args, **kwargs)))[1]

    async def write(
        self, query: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """`query` may run more than once, so it changes nothing but the database."""
        if self.before_write:
            await self.before_write()
        with self._unavailability():
            tx, result = await self._commit(True, lambda tx: query(tx, *args, **kwargs))
        if tx.tallies.values:
            self.tallies.absorb(tx.tallies)
        if tx.topics:
            self.backend.announce(tx.topics)
        for topic in tx.topics:
            self.ring(topic)
            if self.relay:
                self.relay(topic)
        for level, message, fields in tx.logs:
            log.log(level, message, **fields)
        return result

    async def _store_tallies(self) -> None:
        await wait_up_to(TALLY_EVERY, self._closing)
        while self._tallies.values:
            taken, self._tallies = self._tallies, tallies.Tallies()
            try:
                await self.write(tallies.add, taken)
            except StoreUnavailable:
                self._tallies.absorb(taken)
                if self._closing.is_set():
                    break
            await wait_up_to(TALLY_EVERY, self._closing)
        self._tallying = None

    async def _transact(self, writes: bool, query: Callable[[Transaction], T]) -> tuple[Transaction, T]:
        def run(connection: Connection) -> tuple[Transaction, T]:
            with connection.begin():
                tx = Transaction(self.backend, connection, writes)
                return tx, query(tx)

        async with self.backend.connect(writes) as connection:
            return await connection.run_sync(run)

    @contextmanager
    def _unavailability(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if cause := self.backend.unavailability(error):
                raise StoreUnavailable(f"the database can't be used: {cause}") from None
            raise


def _backend(url: str, create: bool, patience: float | None) -> Backend:
    if url.startswith("sqlite:"):
        return Sqlite(url, create)
    # Imported late: it is slow to load.
    from gateway.store.dialects.postgres import Postgres

    return Postgres(url, patience)
