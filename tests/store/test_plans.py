"""Whatever the worker asks of the database must cost the same with a million rows as with ten."""

import asyncio
import re
from contextlib import contextmanager

from sqlalchemy import Engine, event

from gateway.config import file
from gateway.operations.feed import read as read_feed
from gateway.pipeline.worker import Pulse, confirm_all, deliver_all
from gateway.providers.registry import PROVIDERS
from gateway.store import feed, roster
from gateway.store.database import Store
from gateway.store.tables import metadata

# The others grow with the payments.
SMALL = {"sources", "consumers", "counters", "paces", "sweeps", "rejections", "tallies"}
# These hold only what is open, so reading them whole is the point.
WALKED = {"alerts_one_open", "seals_unchained", "seals_one_per_position"}
# The queues are taken from in the order of these.
QUEUES = {"receipts_unparsed", "checks_due", "deliveries_due"}


@contextmanager
def statements():
    """Each that runs meanwhile, with one set of its parameters."""
    seen = {}

    def note(connection, cursor, statement, parameters, context, many):
        if statement.startswith(("SELECT", "UPDATE", "DELETE")):
            seen[statement] = parameters[0] if many else parameters

    event.listen(Engine, "before_cursor_execute", note)
    try:
        yield seen
    finally:
        event.remove(Engine, "before_cursor_execute", note)


def explain(tx, statement, parameters):
    words = "EXPLAIN QUERY PLAN" if tx.connection.dialect.name == "sqlite" else "EXPLAIN"
    return "\n".join(row[-1] for row in tx.connection.exec_driver_sql(f"{words} {statement}", parameters))


def whole_reads(plan):
    """The growing tables, and their indexes, that it reads with no key."""
    sqlite = re.findall(r"SCAN (\w+)(?: USING (?:COVERING )?INDEX (\w+))?", plan)
    postgres = re.findall(r"Scan (?:Backward )?(?:using (\w+) )?on (\w+).*$(?!\s+Index Cond)", plan, re.M)
    found = [*sqlite, *((table, index) for index, table in postgres)]
    return [
        (table, index)
        for table, index in found
        if table in metadata.tables.keys() - SMALL and index not in WALKED
    ]


async def test_the_worker_reads_no_growing_table_whole(gateway):
    gateway.start("edge")
    for _ in range(3):
        gateway.pay()
    config, stopping = file.load(gateway.config, PROVIDERS), asyncio.Event()
    async with Store(config.database.url) as store:
        await store.write(roster.enrol, list(config.sources), config.consumers.values())
        with statements() as seen:
            halves = (half(config, Pulse(), store, stopping) for half in (confirm_all, deliver_all))
            worker = asyncio.gather(*halves)
            async with asyncio.timeout(40):
                while (
                    not any(statement.startswith("UPDATE seals") for statement in seen)
                    or len(gateway.shop.events) < 3
                ):
                    await asyncio.sleep(0.05)
            stopping.set()
            await worker
        plans = {
            statement: await store.write(explain, statement, values) for statement, values in seen.items()
        }
    assert {statement: plan for statement, plan in plans.items() if whole_reads(plan)} == {}
    for index in QUEUES:
        taking = [plan for statement, plan in plans.items() if index in plan and "ORDER BY" in statement]
        assert taking, index
        assert not [plan for plan in taking if re.search("TEMP B-TREE|Sort", plan)]


async def test_the_feed_reads_no_growing_table_whole(gateway):
    gateway.start().shop.wait(gateway.pay(), "payment.succeeded")
    async with Store(file.load(gateway.config, PROVIDERS).database.url) as store:
        with statements() as seen:
            assert await store.read(feed.latest_by_kind, 0)
            assert (await store.read(read_feed, "shop", None, 10)).rows
        plans = [await store.write(explain, statement, values) for statement, values in seen.items()]
    assert [plan for plan in plans if whole_reads(plan)] == []
