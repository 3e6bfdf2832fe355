"""Chaining seals, and pruning what is past its retention."""

import asyncio
from contextlib import suppress

from gateway.errors import StoreUnavailable
from gateway.store import retention, seals
from gateway.store.database import Store, Transaction
from gateway.waiting import wait_up_to

CHAIN_EVERY = 1.0
PRUNE_EVERY = 3600.0


async def chain_all(store: Store) -> None:
    if await store.read(seals.unchained, 1):
        while await store.write(seals.extend_chain) == seals.CHAINED_AT_ONCE:
            pass


async def run_sealer(store: Store, stopping: asyncio.Event) -> None:
    while not stopping.is_set():
        await wait_up_to(CHAIN_EVERY, stopping)
        with suppress(StoreUnavailable):
            await chain_all(store)


async def run_pruner(store: Store, keep_for: float | None, stopping: asyncio.Event) -> None:
    def next_batch(tx: Transaction, step: retention.Step, before: float, after: int) -> int | None:
        retention.lock(tx)
        return step(tx, before, after)

    while keep_for and not stopping.is_set():
        with suppress(StoreUnavailable):
            before = await store.read(lambda tx: tx.now - keep_for)
            for step in retention.STEPS:
                after: int | None = 0
                while after is not None and not stopping.is_set():
                    after = await store.write(next_batch, step, before, after)
                    await asyncio.sleep(0.02)
        await wait_up_to(min(PRUNE_EVERY, keep_for / 2), stopping)
