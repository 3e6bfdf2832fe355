"""The feed: a consumer reads its own events, in commit order, from a cursor."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress

from msgspec import Struct

from gateway.errors import BadRequest, Gone, StoreUnavailable
from gateway.operations.paging import require_limit
from gateway.store import feed, roster
from gateway.store.database import Record, Store, Transaction
from gateway.store.events import TOPIC
from gateway.waiting import wait_up_to

LONGEST_WAIT = 300.0
# Other nodes' events are looked for this often, in case their notice doesn't come.
LOOK_EVERY = 0.25
# How long the looking goes on after the last reader has left.
LINGER = 60.0

Wants = Callable[[str, str | None], bool]


class Batch(Struct):
    rows: Sequence[Record]
    next: str
    # Where it began and ended, and whether that is the end of all events.
    after: int
    until: int
    is_last: bool
    # None while the consumer is paused.
    wants: Wants | None


def cursor(position: int, created_at: float | None) -> str:
    """After a restore, another event can have this position, but not this time too."""
    return f"cur_{position:016x}{int((created_at or 0) * 1e6) % 2**32:08x}"


def read(tx: Transaction, name: str, after: str | None, limit: int) -> Batch:
    consumer, subscription = roster.consumer(tx, name)
    position = max(_position(tx, after), consumer.starts_after) if after else consumer.starts_after
    head = position if consumer.paused else feed.head(tx)
    rows, until = feed.read(tx, subscription, position, head, limit)
    wants = None if consumer.paused else subscription.matcher()
    return Batch(rows, cursor(until, feed.created_at(tx, until)), position, until, until >= head, wants)


def _position(tx: Transaction, text: str) -> int:
    if not (match := re.fullmatch(r"cur_([0-7][0-9a-f]{15})[0-9a-f]{8}", text)):
        raise BadRequest("after: use the `next` of an earlier page, or the id of a streamed event")
    position = int(match[1], 16)
    if position > feed.head(tx) or cursor(position, feed.created_at(tx, position)) != text:
        raise Gone("after: this cursor was made untrue by a restore or by pruning; read again without it")
    return position


class Feed:
    """One for all of a process's readers: those that wait cost no query of their own."""

    def __init__(self, store: Store, stopping: asyncio.Event) -> None:
        self._store, self._stopping = store, stopping
        self._bell = store.bell(TOPIC)
        self._wanted_until = 0.0
        # None while nobody reads.
        self._head: int | None = None
        self._latest: dict[tuple[str, str | None], int] = {}
        self._news = asyncio.Event()
        self._read_until: dict[str, int] = {}

    async def page(self, name: str, after: str | None, limit: int, wait: float) -> Batch:
        require_limit(limit)
        if not 0 <= wait <= LONGEST_WAIT:
            raise BadRequest(f"wait: use 0 to {LONGEST_WAIT:g} seconds")
        deadline = time.monotonic() + wait
        batch = await self._read(name, after, limit)
        # Asking for what follows a cursor shows that all before it has been dealt with.
        self._read_until[name] = batch.after
        while not batch.rows and await self._await_news(batch, deadline):
            batch = await self._read(name, batch.next, limit)
        return batch

    async def stream(self, name: str, batch: Batch, limit: int, quiet_for: float) -> AsyncIterator[Batch]:
        """Goes on from a first page. After each `quiet_for` seconds with no news comes an empty batch."""
        while not self._stopping.is_set():
            yield batch
            self._read_until[name] = batch.until
            if not batch.is_last or await self._await_news(batch, time.monotonic() + quiet_for):
                batch = await self._read(name, batch.next, limit)
            else:
                batch.rows = ()

    async def run(self) -> None:
        await asyncio.gather(self._look_for_news(), self._record_progress())

    async def _read(self, name: str, after: str | None, limit: int) -> Batch:
        self._wanted_until = max(self._wanted_until, time.monotonic() + LINGER)
        if self._head is None:
            head = await self._store.read(feed.head)
            self._head = head if self._head is None else min(self._head, head)
        return await self._store.read(read, name, after, limit)

    async def _await_news(self, batch: Batch, deadline: float) -> bool:
        self._wanted_until = max(self._wanted_until, deadline + LINGER)
        while (left := deadline - time.monotonic()) > 0 and not self._stopping.is_set():
            if batch.wants is None:
                await asyncio.sleep(min(left, 1))
                return True
            if self._head is None or any(
                at > batch.until and batch.wants(*kind) for kind, at in self._latest.items()
            ):
                return True
            await wait_up_to(left, self._news)
        return False

    async def _look_for_news(self) -> None:
        while not self._stopping.is_set():
            await wait_up_to(LOOK_EVERY, self._bell)
            self._bell.clear()
            if time.monotonic() > self._wanted_until:
                self._head = None
            if self._head is not None:
                with suppress(StoreUnavailable):
                    self._note(await self._store.read(feed.latest_by_kind, self._head))
        self._news.set()

    def _note(self, latest: Sequence[Record]) -> None:
        if latest:
            self._latest.update(((type, source), position) for type, source, position in latest)
            self._head = max(position for _, _, position in latest)
            news, self._news = self._news, asyncio.Event()
            news.set()

    async def _record_progress(self) -> None:
        recorded: dict[str, int] = {}
        while not self._stopping.is_set():
            await asyncio.sleep(2 * LOOK_EVERY)
            for name, position in self._read_until.items() - recorded.items():
                with suppress(StoreUnavailable):
                    await self._store.write(feed.note_read, name, position)
                    recorded[name] = position
