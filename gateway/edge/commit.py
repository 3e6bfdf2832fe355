"""Group commit: whoever arrives while a commit runs joins the next one."""

import asyncio
import time
from collections import defaultdict

import structlog

from gateway.edge.burst import Burst
from gateway.errors import StoreUnavailable
from gateway.store import receipts
from gateway.store.database import Store
from gateway.store.receipts import Receipt

# Celcoin gives up at five seconds.
DEADLINE = 3.5
FULL_GROUP = 256
MOST_WAITING = 10_000
MOST_WAITING_BYTES = 32 * 2**20
NOT_STORED = "webhooks can't be stored, and get 503"

log = structlog.get_logger()


class _Group:
    def __init__(self) -> None:
        self.receipts: list[Receipt] = []
        self.size = 0
        loop = asyncio.get_running_loop()
        self.stored: asyncio.Future[bool] = loop.create_future()
        self._timer = loop.call_later(DEADLINE, self.end, False)

    def end(self, stored: bool) -> None:
        self._timer.cancel()
        if not self.stored.done():
            self.stored.set_result(stored)


class GroupCommit:
    def __init__(self, store: Store, burst: Burst) -> None:
        self._store = store
        self._burst = burst
        self._next: _Group | None = None
        self._committing: asyncio.Task[None] | None = None

    async def add(self, receipt: Receipt) -> bool:
        """True once the receipt is on disk."""
        if (group := self._join(receipt)) and await group.stored:
            return True
        self._store.tallies.count("webhooks", receipt.source, "503")
        return False

    def _join(self, receipt: Receipt) -> _Group | None:
        group = self._next
        if group is None or group.stored.done():
            group = self._next = _Group()
            self._committing = self._committing or asyncio.create_task(self._commit_all())
        elif len(group.receipts) >= MOST_WAITING or group.size >= MOST_WAITING_BYTES:
            return None
        group.receipts.append(receipt)
        group.size += receipt.size
        return group

    async def _commit_all(self) -> None:
        while self._next:
            await _let_in_arrivals(self._next)
            group, self._next = self._next, None
            if group.stored.done():
                continue
            self._burst.commit_begins(len(group.receipts))
            group.end(await self._commit(group.receipts))
            self._burst.commit_ends(len(group.receipts) + len(self._next.receipts if self._next else ()))
            if not group.stored.cancelled() and group.stored.result():
                self._tally(group.receipts)
        self._committing = None

    async def _commit(self, batch: list[Receipt]) -> bool:
        try:
            await self._store.write(receipts.add, batch)
            return True
        except StoreUnavailable as error:
            log.error(NOT_STORED, count=len(batch), cause=str(error))
        except Exception:
            log.exception(NOT_STORED, count=len(batch))
        return False

    def _tally(self, acknowledged: list[Receipt]) -> None:
        now, waits = time.time(), defaultdict(list)
        for each in acknowledged:
            waits[each.source].append(now - each.received_at)
        for source, seconds in waits.items():
            self._store.tallies.count("webhooks", source, "200", len(seconds))
            self._store.tallies.observe("acknowledgement", source, seconds)


async def _let_in_arrivals(group: _Group) -> None:
    """No timer: only requests that have already reached a socket get to join."""
    seen = 0
    while seen < len(group.receipts) < FULL_GROUP:
        seen = len(group.receipts)
        # Reading a socket and running its handler take a turn of the loop each. Twice that measured best.
        for _ in range(4):
            await asyncio.sleep(0)
