"""The worker's two halves. If any part of one fails it raises, so it is never half alive."""

import asyncio
import mmap
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from gateway.config.settings import Config
from gateway.errors import StoreUnavailable
from gateway.pipeline.confirm import Confirm
from gateway.pipeline.deliver import Deliver
from gateway.pipeline.intake import run_intake
from gateway.pipeline.lane import Lane
from gateway.pipeline.monitor import run_monitor
from gateway.providers.provider import Provider
from gateway.store import receipts, roster
from gateway.store.database import Store
from gateway.store.queue import Watch

WATCH_EVERY = 0.25
SILENT_FOR = 10.0


class Pulse:
    """When a loop last came round. It is in shared memory, so that a forked process can see it."""

    def __init__(self) -> None:
        self._at = memoryview(mmap.mmap(-1, 8)).cast("d")
        self.beat()

    def beat(self) -> None:
        self._at[0] = time.monotonic()

    @property
    def alive(self) -> bool:
        return time.monotonic() - self._at[0] < SILENT_FOR


async def confirm_all(config: Config[Provider], pulse: Pulse, store: Store, stopping: asyncio.Event) -> None:
    sources, first_runs = config.sources.values(), await store.read(roster.first_runs)
    lanes = [
        Confirm(
            store, source, first_runs[source.name] if source.start_at is None else source.start_at, asks_api
        )
        for source in sources
        for asks_api in (True, False)
    ]
    intakes = {receipts.topic(source.name): receipts.next_due(source.name) for source in sources}
    await asyncio.gather(
        _run_lanes(store, lanes, intakes, pulse, stopping),
        *(run_intake(store, source, stopping) for source in sources),
    )


async def deliver_all(config: Config[Provider], pulse: Pulse, store: Store, stopping: asyncio.Event) -> None:
    lanes = [Deliver(store, consumer) for consumer in config.consumers.values() if consumer.url]
    await asyncio.gather(
        _run_lanes(store, lanes, {}, pulse, stopping), run_monitor(store, config.consumers, stopping)
    )


async def _run_lanes(
    store: Store,
    lanes: Sequence[Lane[Any, Any]],
    others: Mapping[str, Any],
    pulse: Pulse,
    stopping: asyncio.Event,
) -> None:
    """Also rings for work that has come due, or that another process left."""
    watch = Watch({**others, **{lane.queue.topic: lane.queue.next_due for lane in lanes}})
    async with asyncio.TaskGroup() as tasks:
        for lane in lanes:
            tasks.create_task(lane.run())
        while not stopping.is_set():
            topics = {lane.queue.topic for lane in lanes if lane.needs_turn}
            # Whoever has work to commit logs that the store is away.
            with suppress(StoreUnavailable):
                topics |= await store.read(watch.due_topics)
                pulse.beat()
            for topic in topics:
                store.ring(topic)
            await asyncio.sleep(WATCH_EVERY)
        for topic in others:
            store.ring(topic)
        for lane in lanes:
            lane.stop()
