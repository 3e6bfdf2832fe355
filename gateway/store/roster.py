"""Sources and consumers as rows, so that every process sees the same ones, and who acted on them."""

import logging
from collections.abc import Collection
from typing import Literal

import msgspec
from sqlalchemy import select

from gateway.config.settings import Consumer
from gateway.model.event import Subscription
from gateway.store import deliveries
from gateway.store.database import Transaction
from gateway.store.ids import new_id
from gateway.store.tables import actions, consumers, counters, sources


def add_sources(tx: Transaction, names: Collection[str]) -> None:
    known = first_runs(tx)
    tx.insert(sources, [(name, tx.now, True) for name in names if name not in known])


def enrol(tx: Transaction, source_names: Collection[str], configured: Collection[Consumer]) -> None:
    """Make the rows match the configuration. Whoever left it keeps its row and its work."""
    tx.run(sources.update().values(configured=sources.c.name.in_(source_names)))
    tx.run(consumers.update(), pushed=False)
    for consumer in configured:
        subscription = msgspec.json.encode(Subscription(consumer.events, consumer.sources))
        values = {"subscription": subscription, "pushed": consumer.url is not None}
        if not tx.run(consumers.update().where(consumers.c.name == consumer.name), **values).rowcount:
            tx.run(consumers.insert(), name=consumer.name, paused=False, **values)


def first_runs(tx: Transaction) -> dict[str, float]:
    return {row.name: row.first_run_at for row in tx.run(select(sources))}


def set_paused(tx: Transaction, consumer: str, paused: bool) -> None:
    tx.run(consumers.update().where(consumers.c.name == consumer), paused=paused)
    if not paused:
        deliveries.queue(consumer).hasten(tx)
        tx.topics.add(deliveries.topic(consumer))


def record_action(tx: Transaction, actor: str, action: str, target: str) -> None:
    tx.run(actions.insert(), id=new_id(), at=tx.now, actor=actor, action=action, target=target)
    tx.logs.append((logging.INFO, action, {"target": target, "actor": actor}))


def count(tx: Transaction, counter: Literal["starts", "probes"]) -> int:
    update = counters.update().where(counters.c.name == counter).values(value=counters.c.value + 1)
    return int(tx.run(update.returning(counters.c.value)).scalar_one())
