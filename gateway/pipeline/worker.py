"""The worker's two halves. If any part of one fails it raises, so it is never half alive."""

import asyncio
import mmap
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from typing import Any

from gateway.config.settings import Config
from gateway.errors import StoreUnavailable
from gateway.pipeline.background import Background
from gateway.pipeline.confirm import Confirm
from gateway.pipeline.deliver import Deliver
from gateway.pipeline.intake import run_intake
from gateway.pipeline.lane import Lane
from gateway.pipeline.monitor import run_monitor
from gateway.pipeline.sweep import Sweep
from gateway.pipeline.upkeep import run_pruner, run_sealer
from gateway.providers.provider import Provider
from gateway.store import checks, paces, receipts, roster, sweeps
from gateway.store.database import Store, Transaction
from gateway.store.queue import Lookout

LOOK_EVERY = 0.25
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


def enrol_sweeps(tx: Transaction, sources: Collection[Provider]) -> None:
    first_runs = roster.first_runs(tx)
    for source in sources:
        listings = source.listings() if source.confirm and source.sweep_every else ()
        start_at = source.policy(first_runs[source.name]).start_at
        sweeps.enrol(tx, source.name, listings, source.sweep_every or 0, start_at)


async def confirm_all(config: Config[Provider], pulse: Pulse, store: Store, stopping: asyncio.Event) -> None:
    sources = config.sources.values()
    intakes = {receipts.topic(source.name): receipts.next_due(source.name) for source in sources}
    async with AsyncExitStack() as clients:
        lanes = [lane for source in sources for lane in await _lanes_of(store, source, clients)]
        await asyncio.gather(
            run_lanes(store, lanes, stopping, pulse, intakes),
            *(run_intake(store, source, stopping) for source in sources),
        )


async def _lanes_of(store: Store, source: Provider, clients: AsyncExitStack) -> list[Lane[Any, Any]]:
    policy = source.policy((await store.read(roster.first_runs))[source.name])
    api = source.connect(paces.calendars(store, source.name)) if source.confirm else None
    lanes: list[Lane[Any, Any]] = [
        Confirm(store, source, policy, None, checks.Via.SIGNATURE),
        Confirm(store, source, policy, api, checks.Via.API),
    ]
    if api:
        clients.push_async_callback(api.aclose)
        lanes.append(Background(store, source, policy, api, await store.read(roster.polled_by, source)))
        if source.sweep_every and source.listings():
            lanes.append(Sweep(store, source, policy.start_at, api, source.sweep_every))
    return lanes


async def deliver_all(config: Config[Provider], pulse: Pulse, store: Store, stopping: asyncio.Event) -> None:
    lanes = [Deliver(store, consumer) for consumer in config.consumers.values() if consumer.url]
    await asyncio.gather(
        run_lanes(store, lanes, stopping, pulse),
        run_monitor(store, config.consumers, stopping),
        run_sealer(store, stopping),
        run_pruner(store, config.audit.retention, stopping),
    )


async def run_lanes(
    store: Store,
    lanes: Sequence[Lane[Any, Any]],
    stopping: asyncio.Event,
    pulse: Pulse,
    others: Mapping[str, Any] = {},
) -> None:
    """Also rings for work that has come due, or that another process left."""
    lookout = Lookout({**others, **{lane.queue.topic: lane.queue.next_due for lane in lanes}})
    async with asyncio.TaskGroup() as tasks:
        for lane in lanes:
            tasks.create_task(lane.run())
        while not stopping.is_set():
            topics = {lane.queue.topic for lane in lanes if lane.needs_turn}
            # Whoever has work to commit logs that the store is away.
            with suppress(StoreUnavailable):
                topics |= await store.read(lookout.due_topics)
                pulse.beat()
            for topic in topics:
                store.ring(topic)
            await asyncio.sleep(LOOK_EVERY)
        for topic in others:
            store.ring(topic)
        for lane in lanes:
            lane.stop()
