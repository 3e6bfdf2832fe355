"""Deliveries and their attempts. Of a subject's pending deliveries, only the first is due."""

from collections.abc import Collection, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import Text, bindparam, exists, literal_column, select, text

from gateway.store.among import among
from gateway.store.columns import row_of
from gateway.store.database import Record, Transaction
from gateway.store.ids import new_id
from gateway.store.queue import BULK, FRESH, RETRY, Queue, fresh
from gateway.store.tables import attempts, consumers, deliveries, events

# Literals, so that the planner can use the partial indexes.
PENDING = literal_column("'pending'", Text)
UNDELIVERED = text("state || '' <> 'delivered'")


class Attempt(Struct, gc=False):
    id: int
    delivery_id: int
    started_at: float
    milliseconds: int
    status: int | None
    error: str | None
    answer: bytes | None


class Retry(Struct, gc=False):
    delivery: int
    due_at: float
    not_before: float
    failures: int


_delivery = row_of(deliveries)
_OF_SUBJECTS = (
    deliveries.c.consumer == bindparam("to"),
    deliveries.c.state == PENDING,
    among(deliveries.c.subject_id, "subjects"),
)
# Locked, or one could arrive before its successor is committed, and leave that waiting forever.
_PENDING_OF = select(deliveries).where(*_OF_SUBJECTS).order_by(deliveries.c.id + 0).with_for_update()
_earlier = deliveries.alias("earlier")
_UNBLOCK = deliveries.update().where(
    *_OF_SUBJECTS,
    deliveries.c.due_at.is_(None),
    ~exists().where(
        _earlier.c.consumer == deliveries.c.consumer,
        _earlier.c.state == PENDING,
        _earlier.c.subject_id == deliveries.c.subject_id,
        _earlier.c.position < deliveries.c.position,
    ),
)
_EVENTS = select(events.c.position, events.c.id, events.c.body).where(among(events.c.position, "positions"))
_DELIVERED = (
    deliveries.update()
    .where(among(deliveries.c.id, "ids"))
    .values(state="delivered", due_at=None, lease=None)
)
_RETRY = (
    deliveries.update().where(deliveries.c.id == bindparam("delivery")).values(lease=None, priority=RETRY)
)


def topic(consumer: str) -> str:
    return f"deliveries/{consumer}"


def queue(consumer: str) -> Queue:
    # A paused consumer has no name here, so its backlog is not even scanned.
    unless_paused = select(consumers.c.name).where(consumers.c.name == consumer, ~consumers.c.paused)
    return Queue(topic(consumer), deliveries, deliveries.c.consumer == unless_paused.scalar_subquery())


def pending_of(tx: Transaction, consumer: str, subject_ids: Collection[int | None]) -> Sequence[Record]:
    return tx.run(_PENDING_OF, to=consumer, subjects=list(subject_ids)).all()


def hurry(tx: Transaction, rows: Sequence[Record]) -> None:
    """A live event waits for these, so they don't wait for the rest of their replay."""
    if replayed := [row.id for row in rows if row.priority == BULK]:
        tx.run(deliveries.update().where(among(deliveries.c.id, replayed)), priority=FRESH)


def new_row(
    tx: Transaction, consumer: str, position: int, subject: int | None, queued: dict[str, object]
) -> Any:
    return _delivery(new_id(), consumer, position, subject, state="pending", created_at=tx.now, **queued)


def add(tx: Transaction, consumer: str, placed: Sequence[tuple[int, int | None]]) -> None:
    """Takes each event's position and subject."""
    if not placed:
        return
    earlier = pending_of(tx, consumer, [subject for _, subject in placed])
    busy = {row.subject_id for row in earlier}
    hurry(tx, earlier)
    rows = []
    for position, subject in placed:
        due_at = None if subject and subject in busy else tx.now
        rows.append(new_row(tx, consumer, position, subject, fresh(due_at)))
        busy.add(subject)
    tx.insert(deliveries, rows)
    tx.topics.add(topic(consumer))


def events_at(tx: Transaction, positions: Collection[int]) -> dict[int, tuple[str, bytes]]:
    """Each event's id and bytes."""
    return {position: (id, body) for position, id, body in tx.run(_EVENTS, positions=list(positions))}


def add_attempts(tx: Transaction, new: Sequence[Attempt]) -> None:
    tx.insert(attempts, new)


def mark_delivered(tx: Transaction, consumer: str, subjects_by_id: dict[int, int | None]) -> None:
    if subjects_by_id:
        tx.run(_DELIVERED, ids=list(subjects_by_id))
        tx.run(_UNBLOCK, to=consumer, subjects=list(subjects_by_id.values()), due_at=tx.now)


def retry_later(tx: Transaction, retries: Sequence[Retry]) -> None:
    tx.run_many(_RETRY, [asdict(retry) for retry in retries])
