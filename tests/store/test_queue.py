import asyncio

from sqlalchemy import func, select

from gateway.model.claim import Claim
from gateway.model.state import State
from gateway.pipeline.breaker import Health
from gateway.pipeline.lane import Lane
from gateway.store import alerts, checks, receipts
from gateway.store.ids import new_id
from gateway.store.queue import FRESH, LEASE_SECONDS
from gateway.store.tables import rejections, requests

QUEUE = checks.queue("shop", checks.Via.API)


def about(*ids):
    return [Claim(State(id=id), "transaction") for id in ids]


async def test_a_worker_that_stalled_past_its_lease_has_lost_the_row(store):
    def lease(tx, later):
        tx.now += later
        return {row.id: row.lease for row in QUEUE.lease(tx, FRESH, 10)}

    await store.write(checks.join, "shop", about("a"))
    stalled = await store.write(lease, 0)
    assert await store.write(lease, LEASE_SECONDS - 2) == {}
    current = await store.write(lease, LEASE_SECONDS + 1)
    await store.write(QUEUE.release, stalled)
    assert await store.write(QUEUE.still_held, stalled) == {}
    assert list(await store.write(QUEUE.still_held, current)) == list(stalled)


async def test_a_bad_row_fails_alone(store):
    names = {claim.check_key: claim.state.id for claim in about(*"abcd")}

    class Faulty(Lane):
        def load(self, tx, rows):
            return [names[row.key] for row in rows]

        async def call(self, job):
            return {"a": 1, "b": 0, "c": 1}[job], Health.OK

        def record(self, tx, done):
            checks.end(tx, [row.id // result for row, _, result in done])

    def left(tx):
        return sorted(names[key] for key in tx.run(select(checks.checks.c.key)).scalars())

    lane = Faulty(store, QUEUE, concurrency=4, capacity=4, first_wait=1)
    await store.write(checks.join, "shop", about(*"abcd"))
    running = asyncio.create_task(lane.run())
    async with asyncio.timeout(10):
        while await store.read(left) != ["b", "d"]:
            await asyncio.sleep(0.01)
    lane.stop()
    await running
    assert [(row.type, row._mapping["count"]) for row in await store.read(alerts.all_open)] == [
        ("alert.internal", 2)
    ]


async def test_rejected_receipts_stop_growing_at_their_quota(store):
    def rejected(reason, size):
        return receipts.Receipt(new_id(), "shop", 0, None, reason, "", "", "/", b"", b"", b"x" * size, None)

    for _ in range(6):
        await store.write(
            receipts.add_rejected, "shop", "many", [rejected("many", 1) for _ in range(1000)], 5
        )
        await store.write(receipts.add_rejected, "shop", "big", [rejected("big", 2**20) for _ in range(4)], 0)
    kept = select(requests.c.rejected_for, func.count()).group_by(requests.c.rejected_for)
    dropped = select(rejections.c.reason, rejections.c.dropped)
    assert dict(await store.read(lambda tx: tx.run(kept).all())) == {"many": 5000, "big": 16}
    assert dict(await store.read(lambda tx: tx.run(dropped).all())) == {"many": 1030, "big": 8}
