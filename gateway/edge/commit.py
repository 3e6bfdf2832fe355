"""Group commit: whoever arrives while a commit runs joins the next one."""

import asyncio
import time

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
        self.stored = False
        self.over = asyncio.Event()
        self.timer = asyncio.get_running_loop().call_later(DEADLINE, self.over.set)


class GroupCommit:
    def __init__(self, store: Store, burst: Burst) -> None:
        self._store = store
        self._burst = burst
        self._next: _Group | None = None
        self._committing: asyncio.Task[None] | None = None

    async def add(self, receipt: Receipt) -> bool:
        """True once the receipt is on disk."""
        group = self._join(receipt)
        if group:
            await group.over.wait()
        stored, tallies = bool(group and group.stored), self._store.tallies
        tallies.count("webhooks", receipt.source, "200" if stored else "503")
        if stored:
            tallies.observe("acknowledgement", receipt.source, time.time() - receipt.received_at)
        return stored

    def _join(self, receipt: Receipt) -> _Group | None:
        group = self._next
        if group is None or group.over.is_set():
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
            if group.over.is_set():
                continue
            try:
                await self._store.write(receipts.add, group.receipts)
                group.stored = True
            except StoreUnavailable as error:
                log.error(NOT_STORED, count=len(group.receipts), cause=str(error))
            except Exception:
                log.exception(NOT_STORED, count=len(group.receipts))
            self._burst.note(len(group.receipts) + len(self._next.receipts if self._next else ()))
            group.timer.cancel()
            group.over.set()
        self._committing = None


async def _let_in_arrivals(group: _Group) -> None:
    """No timer: only requests that have already reached a socket get to join."""
    seen = 0
    while seen < len(group.receipts) < FULL_GROUP:
        seen = len(group.receipts)
        # Reading a socket and running its handler take a turn of the loop each. Twice that measured best.
        for _ in range(4):
            await asyncio.sleep(0)
