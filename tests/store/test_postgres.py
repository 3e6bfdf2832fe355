"""Races that only a database with several writers has."""

import asyncio
from functools import partial

import asyncpg
import pytest
from sqlalchemy import select, text
from sqlalchemy.util import await_

from gateway.store import deliveries, schema
from gateway.store.database import Store
from gateway.store.dialects.notices import Notices
from gateway.store.tables import deliveries as table
from tests.support.postgres import sql


@pytest.fixture
async def two(postgres):
    sql(
        url := postgres.new_database(),
        f"ALTER DATABASE {url.rpartition('/')[2]} SET synchronous_commit = off",
    )
    async with Store(url) as first, Store(url) as second:
        await asyncio.gather(first.write(schema.migrate), second.write(schema.migrate))
        yield first, second


async def test_commits_are_synced_even_where_the_server_would_not(two):
    assert await two[0].write(lambda tx: tx.run(text("SHOW synchronous_commit")).scalar()) == "on"


async def test_a_commit_rings_another_nodes_bell(two):
    bell = two[1].bell("deliveries/shop")
    async with asyncio.timeout(10):
        while not bell.is_set():
            await two[0].write(lambda tx: tx.topics.add("deliveries/shop"))


async def test_a_delivery_added_while_its_predecessor_arrives_is_not_left_waiting(two):
    await two[0].write(deliveries.add, "shop", [(1, 7)])
    first = await two[0].read(lambda tx: tx.run(select(table.c.id)).scalar_one())

    def add_slowly(tx):
        deliveries.add(tx, "shop", [(2, 7)])
        arriving = asyncio.create_task(two[1].write(deliveries.mark_delivered, "shop", {first: 7}))
        await_(asyncio.wait([arriving], timeout=0.5))
        return arriving

    await (await two[0].write(add_slowly))
    due = select(table.c.position).where(table.c.due_at.is_not(None))
    assert await two[0].read(lambda tx: tx.run(due).scalars().all()) == [2]


async def test_a_deadlock_is_tried_again(two):
    def lock_both(tx, *names):
        for name in names:
            tx.lock(name)
            await_(asyncio.sleep(0.1))
        return names[0]

    assert await asyncio.gather(two[0].write(lock_both, "a", "b"), two[1].write(lock_both, "b", "a")) == [
        "a",
        "b",
    ]


class _Closing(asyncpg.Connection):
    def _process_notification(self, *notice):
        super()._process_notification(*notice)
        self.terminate()


async def test_a_notice_that_outlives_its_connection_still_rings(postgres):
    url, rung = postgres.new_database(), []
    listener = Notices(partial(asyncpg.connect, url, connection_class=_Closing))
    sender = Notices(partial(asyncpg.connect, url))
    listener.listen(rung.append)
    async with asyncio.timeout(20):
        while not rung:
            sender.announce(["events"])
            await asyncio.sleep(0.05)
    await asyncio.gather(listener.close(), sender.close())
    assert rung[0] == "events"
