"""Reading events by position, which is commit order: a reader that passes one has missed none before it."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from sqlalchemy import ColumnElement, Select, bindparam, func, literal_column, select

from gateway.model.event import Subscription, types_matching
from gateway.store.among import among
from gateway.store.database import Record, Transaction
from gateway.store.tables import consumers, counters, events

_HEAD = select(counters.c.value).where(counters.c.name == "events")
_CREATED = select(events.c.created_at).where(events.c.position == bindparam("position"))


def head(tx: Transaction, hold: bool = False) -> int:
    """The latest position. With `hold`, nothing is published until the commit."""
    return int(tx.run(_HEAD.with_for_update() if hold else _HEAD).scalar_one())


def created_at(tx: Transaction, position: int) -> float | None:
    return tx.run(_CREATED, position=position).scalar()


def subscribed(subscription: Subscription) -> list[ColumnElement[bool]]:
    return [among(events.c.type, types_matching(subscription.events)), *_of_sources(subscription)]


def read(
    tx: Transaction, subscription: Subscription, after: int, until: int, limit: int
) -> tuple[Sequence[Record], int]:
    """The next events, and the position up to which there are no others."""
    stretch, nexts = _statements(subscription)
    wants = subscription.matcher()
    rows: list[int] = []
    while after < until and len(rows) < limit:
        # A stretch at a time by position, and over a long gap by the index of types.
        upto = min(until, after + 2 * limit)
        found = [
            row.position for row in tx.run(stretch, after=after, upto=upto) if wants(row.type, row.source)
        ]
        rows += found
        after = upto
        if not found and after < until:
            after = min(filter(None, tx.run(nexts, after=after).one()), default=until + 1) - 1
    if len(rows) >= limit:
        rows, after = rows[:limit], rows[limit - 1]
    chosen = select(*events.c["position", "type", "created_at", "body"]).where(among(events.c.position, rows))
    return tx.run(chosen.order_by(events.c.position)).all() if rows else (), min(after, until)


def latest_by_kind(tx: Transaction, after: int) -> Sequence[Record]:
    """Of the events after a position: each type and source, with its latest position."""
    # Spelled so, they are no reason to walk the whole index of types.
    kind = [column.concat(literal_column("''")) for column in events.c["type", "source"]]
    query = select(*kind, func.max(events.c.position)).where(events.c.position > after)
    return tx.run(query.group_by(*kind)).all()


def count_unread(tx: Transaction, subscription: Subscription, after: int) -> tuple[int, float | None]:
    """How many there are, and when the oldest was made."""
    query = select(func.count(), func.min(events.c.position)).where(
        *subscribed(subscription), events.c.position > after
    )
    count, oldest = tx.run(query).one()
    return count, oldest and created_at(tx, oldest)


def note_read(tx: Transaction, consumer: str, position: int) -> None:
    tx.run(consumers.update().where(consumers.c.name == consumer), read_until=position)


def rewind(tx: Transaction, consumer: str, position: int) -> None:
    tx.run(consumers.update().where(consumers.c.name == consumer), starts_after=position, read_until=position)


def _of_sources(subscription: Subscription) -> list[ColumnElement[bool]]:
    return (
        []
        if subscription.sources is None
        else [among(events.c.source, subscription.sources) | events.c.source.is_(None)]
    )


@lru_cache(256)
def _statements(subscription: Subscription) -> tuple[Select[*tuple[Any, ...]], Select[*tuple[Any, ...]]]:
    later = events.c.position > bindparam("after")
    stretch = select(*events.c["position", "type", "source"]).where(
        later, events.c.position <= bindparam("upto")
    )
    nexts = (
        select(func.min(events.c.position))
        .where(events.c.type == type, later, *_of_sources(subscription))
        .scalar_subquery()
        for type in types_matching(subscription.events)
    )
    return stretch.order_by(events.c.position), select(*nexts)
