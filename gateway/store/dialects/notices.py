"""Nodes wake each other with LISTEN and NOTIFY. These are only hints, so any may be lost."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from typing import Any, TypeAlias

import asyncpg

from gateway.waiting import wait_up_to

Driver: TypeAlias = "asyncpg.Connection[Any]"

CHANNEL = "gateway"
# Under load, one notice serves all the commits of this long.
SPACING = 0.02
# A quiet connection is tried this often, or a broken one would never be noticed.
TRY_EVERY = 10.0
BROKEN = OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError


async def is_pooled(driver: Driver) -> bool:
    """A pooler greets with a process id of its own."""
    return bool(await driver.fetchval("SELECT pg_backend_pid()") != driver.get_server_pid())


class Notices:
    """On a connection of their own: inside a transaction, NOTIFY makes all nodes commit one at a time."""

    def __init__(self, connect: Callable[[], Awaitable[Driver]]) -> None:
        self._connect = connect
        self._topics: set[str] = set()
        self._wake = asyncio.Event()
        self._ring: Callable[[str], None] | None = None
        self._task: asyncio.Task[None] | None = None
        # Kept, as a notice can be handed over after its connection has closed.
        self._own_pid = 0

    def announce(self, topics: Collection[str]) -> None:
        self._topics.update(topics)
        self._start()

    def listen(self, ring: Callable[[str], None]) -> None:
        self._ring = ring
        self._start()

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    def _start(self) -> None:
        self._wake.set()
        self._task = self._task or asyncio.create_task(self._keep_connected())

    async def _keep_connected(self) -> None:
        while True:
            with suppress(*BROKEN):
                driver = await self._connect()
                try:
                    await self._exchange(driver)
                finally:
                    driver.terminate()
            await asyncio.sleep(1)

    async def _exchange(self, driver: Driver) -> None:
        self._own_pid = driver.get_server_pid()
        driver.add_termination_listener(lambda _: self._wake.set())
        # Behind a pooler, notices would go to whoever has that session next.
        may_listen = not await is_pooled(driver)
        while True:
            self._wake.clear()
            topics, self._topics = list(self._topics), set()
            async with asyncio.timeout(TRY_EVERY):
                if may_listen and self._ring:
                    await driver.add_listener(CHANNEL, self._hear)
                await driver.execute("SELECT pg_notify($1, unnest($2::text[]))", CHANNEL, topics)
            await asyncio.sleep(SPACING)
            await wait_up_to(TRY_EVERY, self._wake)

    def _hear(self, driver: Any, sender: int, channel: str, topic: object) -> None:
        if self._ring and sender != self._own_pid:
            self._ring(str(topic))
