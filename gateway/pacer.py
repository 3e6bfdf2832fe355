"""Spaces calls evenly, over all nodes, and holds them all when the other side asks for that."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable

# Takes so many seconds from a calendar that all nodes share, and says how soon they begin.
Book = Callable[[float], Awaitable[float]]

LONGEST_BOOKING = 0.25
LONGEST_YIELD = 30.0


class Pacer:
    def __init__(self, per_second: float, book: Book) -> None:
        self._gap = 1 / per_second if per_second else 0
        self._book = book
        self._line = asyncio.Lock()
        self._waiting = 0
        # How many booked turns are left, and when the first of them is.
        self._turns, self._next = 0, 0.0
        self._held_until = 0.0

    def hold(self, seconds: float) -> None:
        self._held_until = max(self._held_until, time.monotonic() + seconds)

    async def wait(self) -> None:
        if not self._gap:
            return await self._sit_out_hold()
        self._waiting += 1
        try:
            async with self._line:
                await self._take_turn()
        finally:
            self._waiting -= 1

    async def let_queue_pass(self) -> None:
        """Wait while others queue for their turns, but not forever."""
        deadline = time.monotonic() + LONGEST_YIELD
        while self._waiting > 1 and time.monotonic() < deadline:
            await asyncio.sleep(0.05)

    async def _take_turn(self) -> None:
        while True:
            await self._sit_out_hold()
            # Turns that were missed are lost, or they would all be taken at once.
            if not self._turns or time.monotonic() > self._next + LONGEST_BOOKING:
                turns = min(self._waiting, math.ceil(LONGEST_BOOKING / self._gap))
                self._next = await self._book(turns * self._gap) + time.monotonic()
                self._turns = turns
            await asyncio.sleep(self._next - time.monotonic())
            self._turns, self._next = self._turns - 1, self._next + self._gap
            if self._held_until <= time.monotonic():
                return

    async def _sit_out_hold(self) -> None:
        while (left := self._held_until - time.monotonic()) > 0:
            await asyncio.sleep(left)
