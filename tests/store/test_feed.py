import asyncio
from random import Random

from sqlalchemy import event as hooks
from sqlalchemy.engine import Engine
from sqlalchemy.util import await_

from gateway.config.settings import Consumer
from gateway.model.event import Event, Subscription
from gateway.operations.feed import Feed
from gateway.store import events, feed, roster, schema
from gateway.store.database import Store


def publish(tx, *kinds, hold=0):
    new = [Event(f"evt_{next(IDS)}", type, "", source, None, "", 1, None, [], {}) for type, source in kinds]
    events.publish(tx, [events.NewEvent(event) for event in new])
    await_(asyncio.sleep(hold))


IDS = iter(range(10**9))
PAID = "payment.succeeded", "shop"


async def test_pages_hold_exactly_the_subscription_however_rare_its_events_are(store):
    random = Random(1)
    kinds = random.choices(
        [PAID, ("dispute.opened", "shop"), ("dispute.opened", "other"), ("alert.paused", None)],
        [300, 3, 3, 1],
        k=3000,
    )
    await store.write(publish, *kinds)
    for subscription in (
        Subscription(),
        Subscription(("dispute.*", "alert.*"), ("other",)),
        Subscription(("hold.*",)),
    ):
        seen, after = [], 0
        while after < len(kinds):
            rows, after = await store.read(feed.read, subscription, after, len(kinds), random.randint(1, 40))
            seen += [row.position for row in rows]
        assert seen == [at for at, kind in enumerate(kinds, 1) if subscription.matcher()(*kind)]
        assert (await store.read(feed.count_unread, subscription, 0))[0] == len(seen)


async def test_a_reader_skips_nothing_while_nodes_commit_slowly_and_out_of_turn(postgres):
    async def node(seed):
        random = Random(seed)
        async with Store(url) as store:
            for _ in range(30):
                await store.write(publish, PAID, PAID, hold=random.choice([0, 0, 0.02]))

    async with Store(url := postgres.new_database()) as store:
        await store.write(schema.migrate)
        nodes, seen, after = asyncio.gather(*map(node, range(4))), [], 0
        while after < 240:
            rows, after = await store.read(
                lambda tx, after=after: feed.read(tx, Subscription(), after, feed.head(tx), 100)
            )
            seen += [row.position for row in rows]
        await nodes
    assert seen == list(range(1, 241))


async def test_waiting_readers_cost_no_queries_of_their_own(store):
    await store.write(roster.enrol, [], [Consumer(name="reader", token="t", events=("dispute.*",))])
    running = asyncio.create_task((shared := Feed(store, stopping := asyncio.Event())).run())
    readers = asyncio.gather(*(shared.page("reader", None, 10, wait=60) for _ in range(100)))
    statements = []

    def note(connection, cursor, statement, *_):
        statements.append(statement)

    hooks.listen(Engine, "before_cursor_execute", note)
    try:
        # Once each has read its first, empty page.
        while sum("FROM consumers" in each for each in statements) < 100:
            await asyncio.sleep(0.05)
        await store.write(publish, PAID)
        await asyncio.sleep(0.6)
        assert sum("FROM consumers" in each for each in statements) < 103
    finally:
        hooks.remove(Engine, "before_cursor_execute", note)
    await store.write(publish, ("dispute.opened", "shop"))
    assert {len(batch.rows) for batch in await readers} == {1}
    stopping.set()
    await running
