"""/healthz and /readyz, the same on both listeners."""

import asyncio
import time
from collections.abc import Callable

from litestar import Response, get
from litestar.openapi import ResponseSpec
from litestar.types import ControllerRouterHandler

from gateway.edge.commit import DEADLINE
from gateway.errors import StoreUnavailable
from gateway.store import roster
from gateway.store.database import Store

PROBE_EVERY = 0.5
NOT_READY = ResponseSpec(dict[str, str], generate_examples=False, description="No; `status` says why")


class _StoreProbe:
    """Anyone may ask, so callers share one write."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._probe: asyncio.Task[bool] | None = None
        self._started_at = 0.0

    async def can_store(self) -> bool:
        if self._probe is None or (self._probe.done() and time.monotonic() > self._started_at + PROBE_EVERY):
            self._probe, self._started_at = asyncio.create_task(self._write()), time.monotonic()
        done, _ = await asyncio.wait([self._probe], timeout=DEADLINE)
        return any(probe.result() for probe in done)

    async def _write(self) -> bool:
        try:
            await self._store.write(roster.count, "probes")
        except StoreUnavailable:
            return False
        return True


def health_routes(
    store: Store, workers_alive: Callable[[], bool] = lambda: True
) -> list[ControllerRouterHandler]:
    probe = _StoreProbe(store)

    @get("/healthz", summary="Is the process alive?")
    async def healthz() -> dict[str, str]:
        return {"status": "ok"}

    @get("/readyz", summary="Can it store, and are the workers alive?", responses={503: NOT_READY})
    async def readyz() -> Response[dict[str, str]]:
        if not await probe.can_store():
            return Response({"status": "the store can't commit"}, status_code=503)
        if not workers_alive():
            return Response({"status": "the worker is stuck"}, status_code=503)
        return Response({"status": "ok"})

    return [healthz, readyz]
