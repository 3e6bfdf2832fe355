"""The worker: every source's intake and checks, and every consumer's deliveries."""

import asyncio
import time
from contextlib import suppress
from typing import Any

from gateway.config.settings import Config
from gateway.errors import StoreUnavailable
from gateway.pipeline.confirm import Confirm
from gateway.pipeline.deliver import Deliver
from gateway.pipeline.intake import run_intake
from gateway.pipeline.lane import Lane
from gateway.pipeline.monitor import review_alerts
from gateway.providers.provider import Provider
from gateway.store import receipts, roster
from gateway.store.database import Store
from gateway.store.queue import Watch

WATCH_EVERY = 0.2
REVIEW_EVERY = 1.0
SILENT_FOR = 10.0


class Worker:
    """If any part of it fails, `run` raises: it is never half alive."""

    def __init__(self, store: Store, config: Config[Provider]) -> None:
        self._store = store
        self._config = config
        self._watched_at = time.monotonic()

    def alive(self) -> bool:
        return time.monotonic() - self._watched_at < SILENT_FOR

    async def run(self, stopping: asyncio.Event) -> None:
        store, sources = self._store, self._config.sources.values()
        first_runs = await store.read(roster.first_runs)
        lanes: list[Lane[Any, Any]] = [
            Confirm(
                store,
                source,
                first_runs[source.name] if source.start_at is None else source.start_at,
                asks_api,
            )
            for source in sources
            for asks_api in (True, False)
        ]
        lanes += [Deliver(store, consumer) for consumer in self._config.consumers.values() if consumer.url]
        intakes = {receipts.topic(source.name): receipts.next_due(source.name) for source in sources}
        watch = Watch(intakes | {lane.queue.topic: lane.queue.next_due for lane in lanes})
        async with asyncio.TaskGroup() as tasks:
            for source in sources:
                tasks.create_task(run_intake(store, source, stopping))
            for lane in lanes:
                tasks.create_task(lane.run())
            await self._keep_watch(watch, lanes, stopping)
            for topic in intakes:
                store.bell(topic).set()
            for lane in lanes:
                lane.stop()

    async def _keep_watch(self, watch: Watch, lanes: list[Lane[Any, Any]], stopping: asyncio.Event) -> None:
        """Rings for work that has come due, or that another process left."""
        reviewed_at = 0.0
        while not stopping.is_set():
            topics = {lane.queue.topic for lane in lanes if lane.needs_turn}
            # Whoever has work to commit logs that the store is away.
            with suppress(StoreUnavailable):
                topics |= await self._store.read(watch.due_topics)
                self._watched_at = time.monotonic()
                if self._watched_at > reviewed_at + REVIEW_EVERY:
                    reviewed_at = self._watched_at
                    await review_alerts(self._store, self._config.consumers)
            for topic in topics:
                self._store.bell(topic).set()
            await asyncio.sleep(WATCH_EVERY)
