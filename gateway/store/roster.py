"""Sources and consumers as rows, so that every process sees the same ones."""

from collections.abc import Collection
from typing import Literal

import msgspec
from sqlalchemy import bindparam, select

from gateway.config.settings import Consumer, Source
from gateway.model.event import Subscription
from gateway.store import deliveries, feed
from gateway.store.database import Record, Transaction
from gateway.store.tables import consumers, counters, sources

_CONSUMER = select(consumers).where(consumers.c.name == bindparam("name"))


def add_sources(tx: Transaction, configured: Collection[Source]) -> None:
    known = first_runs(tx)
    tx.insert(
        sources, [(each.name, each.provider, tx.now, True) for each in configured if each.name not in known]
    )
    for each in configured:
        tx.run(sources.update().where(sources.c.name == each.name), provider=each.provider)


def enrol(tx: Transaction, source_names: Collection[str], configured: Collection[Consumer]) -> None:
    """Make the rows match the configuration. Whoever left it keeps its row and its work."""
    tx.run(sources.update().values(configured=sources.c.name.in_(source_names)))
    tx.run(consumers.update(), pushed=False, configured=False)
    head = feed.head(tx, hold=True)
    for each in configured:
        subscription = msgspec.json.encode(Subscription(each.events, each.sources))
        values = {"subscription": subscription, "pushed": each.url is not None, "configured": True}
        if not tx.run(consumers.update().where(consumers.c.name == each.name), **values).rowcount:
            tx.run(
                consumers.insert(), name=each.name, paused=False, starts_after=head, read_until=head, **values
            )


def consumer(tx: Transaction, name: str) -> tuple[Record, Subscription]:
    row = tx.run(_CONSUMER, name=name).one()
    return row, subscription_of(row)


def subscription_of(row: Record) -> Subscription:
    return msgspec.json.decode(row.subscription, type=Subscription)


def first_runs(tx: Transaction) -> dict[str, float]:
    return {row.name: row.first_run_at for row in tx.run(select(sources))}


def polled_by(tx: Transaction, source: Source) -> list[str]:
    """A provider's newest source also polls for those that left, so that a rename loses no refund."""
    if source.scope != source.provider:
        return [source.name]  # its subjects are its own
    query = select(sources).where(sources.c.provider == source.provider)
    rows = tx.run(query.order_by(sources.c.first_run_at, sources.c.name)).all()
    is_newest = [row.name for row in rows if row.configured][-1:] == [source.name]
    return [source.name, *(row.name for row in rows if is_newest and not row.configured)]


def set_paused(tx: Transaction, consumer: str, paused: bool) -> None:
    tx.run(consumers.update().where(consumers.c.name == consumer), paused=paused)
    if not paused:
        deliveries.queue(consumer).hasten(tx)
        deliveries.queue(consumer).nudge(tx)


def count(tx: Transaction, counter: Literal["starts", "probes"]) -> int:
    update = counters.update().where(counters.c.name == counter).values(value=counters.c.value + 1)
    return int(tx.run(update.returning(counters.c.value)).scalar_one())
