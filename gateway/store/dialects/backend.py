"""What the store needs of a database."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractAsyncContextManager

from sqlalchemy import Connection, Table
from sqlalchemy.ext.asyncio import AsyncConnection

Values = Sequence[Sequence[object]]


class Backend(ABC):
    @abstractmethod
    def connect(self, writes: bool) -> AbstractAsyncContextManager[AsyncConnection]:
        """For one transaction."""

    @abstractmethod
    def begin(self, connection: Connection, writes: bool) -> float:
        """Returns the time, by a clock that all nodes share."""

    @abstractmethod
    def insert(self, connection: Connection, table: Table, rows: Values) -> None: ...

    @abstractmethod
    def lock(self, connection: Connection, name: str) -> None:
        """Wait for every other write that holds this name, and hold it until the commit."""

    @abstractmethod
    def is_conflict(self, error: BaseException) -> bool:
        """Did the transaction only lose a race with another?"""

    @abstractmethod
    def unavailability(self, error: BaseException) -> str | None:
        """What went wrong, if it is the database that failed rather than the statement."""

    @abstractmethod
    async def close(self) -> None: ...

    async def forget_overwritten(self) -> None:  # noqa: B027
        """Where it can be done: leave no copy on disk of what was overwritten."""

    def announce(self, topics: Collection[str]) -> None:  # noqa: B027
        """Where there are other nodes: tell them that these topics have work."""

    def listen(self, ring: Callable[[str], None]) -> None:  # noqa: B027
        """Call `ring` with what other nodes announce."""
