"""What an operator can do to deliveries: choose them, and have them retried, skipped or replayed."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from msgspec import Struct
from sqlalchemy import ColumnElement, bindparam, select

from gateway.store import deliveries as queued
from gateway.store import feed
from gateway.store.among import among
from gateway.store.database import Record, Transaction
from gateway.store.queue import BULK, FRESH, fresh
from gateway.store.records import Window, events_in
from gateway.store.tables import deliveries, events

_UPDATE = deliveries.update().where(deliveries.c.id == bindparam("delivery"))


class Choice(Struct, frozen=True):
    """None leaves a filter out."""

    window: Window
    types: Collection[str] | None
    subject_ids: Collection[int] | None
    consumer: str | None
    state: str | None
    ids: Collection[int] | None


def list_deliveries(tx: Transaction, choice: Choice) -> Sequence[Record]:
    """The newest event's first, each with its event's id, type and source."""
    row, state = deliveries.c, queued.PENDING if choice.state == "pending" else choice.state
    about = events.c.id.label("event"), events.c.type, events.c.source
    query = select(deliveries, *about).join(events, events.c.position == row.position)
    of_events, undelivered = _events_of(tx, choice), choice.state not in (None, "delivered")
    # The table that narrows most is walked in order, so that nothing but the page is read.
    position = events.c.position if of_events and not undelivered else row.position
    for given, condition in (
        (choice.consumer, row.consumer.concat("") == choice.consumer),
        (state, row.state == state),
        (choice.ids, among(row.id, choice.ids or ())),
    ):
        query = query if given is None else query.where(condition)
    if undelivered:
        query = query.where(queued.UNDELIVERED)
    if choice.window.before is not None:
        last = tx.run(select(row.position, row.consumer).where(row.id == choice.window.before)).first()
        if last is None:
            return []
        of_events.append(events.c.position <= last.position)
        query = query.where((position < last.position) | (row.consumer < last.consumer))
    limit = choice.window.limit
    query = query.where(*of_events).order_by(position.desc(), row.consumer.desc()).limit(limit)
    if choice.types and not undelivered:
        # Several types are in no one order, and sorting them all is slow. The newest mostly fill the page.
        newest = select(position).where(*of_events).order_by(position.desc()).offset(2 * limit).limit(1)
        rows = tx.run(query.where(position >= (tx.run(newest).scalar() or 0))).all()
        if len(rows) == limit:
            return rows
    return tx.run(query).all()


def events_to_replay(tx: Transaction, choice: Choice, after: int, until: int) -> Sequence[Record]:
    """Oldest first."""
    position = events.c.position
    query = select(*events.c["position", "subject_id", "type", "source"]).where(
        *_events_of(tx, choice), position > after
    )
    return tx.run(query.where(position <= until).order_by(position).limit(choice.window.limit)).all()


def retry(tx: Transaction, consumer: str, ids: Sequence[int]) -> None:
    """With a clean slate. One that is under way, or behind an earlier event, has no need."""
    row = deliveries.c
    idle = deliveries.update().where(among(row.id, ids), row.due_at.is_not(None), row.lease.is_(None))
    tx.run(idle, due_at=tx.now, priority=FRESH, failures=0, not_before=0)
    queued.queue(consumer).nudge(tx)


def skip(tx: Transaction, consumer: str, chosen: Sequence[Record]) -> None:
    _put_in_order(tx, consumer, {each.subject_id for each in chosen}, skipping={each.id for each in chosen})
    # Alerts have no subject, and so no order.
    tx.run(
        deliveries.update().where(
            among(deliveries.c.id, [each.id for each in chosen]), deliveries.c.state == queued.PENDING
        ),
        state="skipped",
        due_at=None,
        lease=None,
    )
    queued.queue(consumer).nudge(tx)


def replay(tx: Transaction, consumer: str, chosen: Sequence[Record]) -> None:
    """Each has an event's `position` and `subject_id`. One that is waiting already stays as it is."""
    feed.head(tx, hold=True)
    unpruned = select(events.c.position).where(among(events.c.position, [each.position for each in chosen]))
    positions = set(tx.run(unpruned).scalars())
    chosen = [each for each in chosen if each.position in positions]
    row = deliveries.c
    query = select(row.position, row.id, row.state).where(among(row.position, positions))
    stored = {each.position: each for each in tx.run(query.where(row.consumer == consumer))}
    new, again = [], []
    for number, event in enumerate(chosen):
        due_at = None if event.subject_id else tx.now + number / 1e6
        if (delivery := stored.get(event.position)) is None:
            new.append(queued.new_row(tx, consumer, event.position, event.subject_id, fresh(due_at, BULK)))
        elif delivery.state != "pending":
            again.append({"delivery": delivery.id, "due_at": due_at})
    tx.insert(deliveries, new)
    tx.run_many(
        _UPDATE.values(state="pending", created_at=tx.now, priority=BULK, failures=0, not_before=0), again
    )
    _put_in_order(tx, consumer, {each.subject_id for each in chosen})
    tx.topics.add(queued.topic(consumer))


def _put_in_order(
    tx: Transaction, consumer: str, subject_ids: set[int | None], skipping: Collection[int] = ()
) -> None:
    """Make only the first of each subject's pending deliveries due."""
    by_subject = defaultdict(list)
    for row in sorted(queued.pending_of(tx, consumer, subject_ids - {None}), key=lambda row: row.position):
        by_subject[row.subject_id].append(row)
    changes = []
    for number, rows in enumerate(by_subject.values()):
        left = [row for row in rows if row.id not in skipping]
        # A worker may still send what it holds, until its lease ends.
        free_at = max(
            [tx.now + number / 1e6, *(row.due_at for row in rows if row.lease and row not in left[:1])]
        )
        changes += [{"delivery": row.id, "due_at": free_at} for row in left[:1] if row.due_at is None]
        changes += [{"delivery": row.id, "due_at": None} for row in left[1:] if row.due_at is not None]
        if any(row.priority != BULK for row in left):
            queued.hurry(tx, left)
    tx.run_many(_UPDATE.values(lease=None), changes)


def _events_of(tx: Transaction, choice: Choice) -> list[ColumnElement[bool]]:
    conditions = events_in(tx, choice.window, choice.types)
    return (
        conditions
        if choice.subject_ids is None
        else [*conditions, among(events.c.subject_id, choice.subject_ids)]
    )
