"""The lossy path for rejected requests: nobody waits for it, and a flood only makes it count."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping

import structlog
from msgspec import Struct

from gateway.errors import StoreUnavailable
from gateway.model.alert import Alert
from gateway.providers.provider import Provider
from gateway.providers.signature import LATE, Request, Verification
from gateway.store import alerts, receipts
from gateway.store.database import Store, Transaction
from gateway.store.receipts import Receipt

FLUSH_EVERY = 0.25
# Per source and reason, between two flushes.
MOST_BUFFERED = 100
MOST_BUFFERED_BYTES = 2**20
# Of those, how much is tried against other secrets.
MOST_EXPLAINED_BYTES = 2**17

log = structlog.get_logger()


class _Buffer(Struct):
    receipts: list[Receipt] = []
    size: int = 0
    dropped: int = 0


class Rejected:
    def __init__(self, store: Store, sources: Mapping[str, Provider]) -> None:
        self._store = store
        self._retired = {name: source.verifier(source.retired_secrets) for name, source in sources.items()}
        self._current = {name: source.verifier(source.secrets) for name, source in sources.items()}
        self._buffers: defaultdict[tuple[str, str], _Buffer] = defaultdict(_Buffer)

    def add(self, receipt: Receipt, request: Request, verdict: Verification) -> None:
        buffer = self._buffers[receipt.source, str(verdict.reason)]
        if len(buffer.receipts) >= MOST_BUFFERED or buffer.size >= MOST_BUFFERED_BYTES:
            buffer.dropped += 1
        else:
            worth_trying = verdict.fingerprint is None and buffer.size < MOST_EXPLAINED_BYTES
            receipt.detail = (worth_trying and self._explain(receipt.source, request)) or verdict.detail
            receipt.look_up = verdict.reason == LATE
            buffer.receipts.append(receipt)
            buffer.size += receipt.size

    def _explain(self, source: str, request: Request) -> str | None:
        if self._retired[source](request).fingerprint:
            return "it is signed with one of this source's retired_secrets"
        for name, verify in self._current.items():
            if name != source and verify(request).fingerprint:
                return f"it is signed with the secret of the source {name}; is the provider's URL right?"
        return None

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
        message = (
            f"Requests are being rejected: {buffer.receipts[0].explanation if buffer.receipts else reason}"
        )
        alerts.raise_all(tx, [Alert("alert.rejected", message, source, cause=reason, count=count)])
