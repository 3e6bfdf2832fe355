"""Publishing: an event and its deliveries are committed together."""

import logging
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import bindparam, select

from gateway.model.event import Event, Subscription
from gateway.store import deliveries, seals
from gateway.store.database import Transaction
from gateway.store.tables import consumers, counters

TOPIC = "events"

_encode = msgspec.json.Encoder().encode

_TAKE_POSITIONS = (
    counters.update()
    .where(counters.c.name == "events")
    .values(value=counters.c.value + bindparam("count"))
    .returning(counters.c.value)
)
_SUBSCRIBERS = select(consumers.c.name, consumers.c.subscription).where(consumers.c.pushed)


class NewEvent(Struct, gc=False):
    event: Event
    subject_id: int | None = None
    reading_id: int | None = None


def publish(tx: Transaction, new: Sequence[NewEvent]) -> None:
    if not new:
        return
    last = tx.run(_TAKE_POSITIONS, count=len(new)).scalar_one()
    tx.topics.add(TOPIC)
    placed = list(enumerate(new, last - len(new) + 1))
    seals.insert_sealed(tx, seals.EVENT, [_row(position, each, tx.now) for position, each in placed])
    for consumer, subscription in tx.run(_SUBSCRIBERS).all():
        wants = msgspec.json.decode(subscription, type=Subscription).matcher()
        wanted = [
            (position, each.subject_id)
            for position, each in placed
            if wants(each.event.type, each.event.source)
        ]
        deliveries.add(tx, consumer, wanted)
    tx.logs += [
        (logging.INFO, event.type, {"id": event.id, "source": event.source, "receipts": event.receipts})
        for event in (each.event for each in new if each.subject_id)
    ]


def _row(position: int, new: NewEvent, now: float) -> tuple[Any, ...]:
    event = new.event
    return (
        position,
        event.id,
        event.type,
        event.source,
        new.subject_id,
        event.sequence,
        new.reading_id,
        now,
        _encode(event),
    )
