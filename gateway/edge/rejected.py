"""The lossy path for rejected requests: nobody waits for it, and a flood only makes it count."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping

import structlog
from msgspec import Struct

from gateway.errors import StoreUnavailable
from gateway.model.alert import Alert
from gateway.store import alerts, receipts
from gateway.store.database import Store, Transaction
from gateway.store.receipts import Receipt

FLUSH_EVERY = 0.25
# Per source and reason, between two flushes.
MOST_BUFFERED = 100
MOST_BUFFERED_BYTES = 2**20

log = structlog.get_logger()


class _Buffer(Struct):
    receipts: list[Receipt] = []
    size: int = 0
    dropped: int = 0


class Rejected:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._buffers: defaultdict[tuple[str, str], _Buffer] = defaultdict(_Buffer)

    def add(self, receipt: Receipt, reason: str) -> None:
        buffer = self._buffers[receipt.source, reason]
        if len(buffer.receipts) >= MOST_BUFFERED or buffer.size >= MOST_BUFFERED_BYTES:
            buffer.dropped += 1
        else:
            buffer.receipts.append(receipt)
            buffer.size += receipt.size

    async def run(self, stopping: asyncio.Event) -> None:
        while not stopping.is_set():
            await asyncio.sleep(FLUSH_EVERY)
            await self.flush()

    async def flush(self) -> None:
        buffers, self._buffers = self._buffers, defaultdict(_Buffer)
        if not buffers:
            return
        try:
            await self._store.write(_record, buffers)
        except StoreUnavailable as error:
            log.error("rejected requests can't be stored", cause=str(error))
            for key, buffer in buffers.items():
                self._buffers[key].dropped += buffer.dropped + len(buffer.receipts)


def _record(tx: Transaction, buffers: Mapping[tuple[str, str], _Buffer]) -> None:
    for (source, reason), buffer in sorted(buffers.items()):
        receipts.add_rejected(tx, source, reason, buffer.receipts, buffer.dropped)
        count = len(buffer.receipts) + buffer.dropped
        message = f"Requests are being rejected: {reason}"
        alerts.raise_all(tx, [Alert("alert.rejected", message, source, cause=reason, count=count)])
