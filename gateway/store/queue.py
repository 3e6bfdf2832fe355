"""Due rows under fenced leases: the same for checks and deliveries."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Executable, Table, bindparam, func, select

from gateway.store.among import among
from gateway.store.database import Record, Transaction
from gateway.store.ids import new_id

LEASE_SECONDS = 15.0
FRESH, RETRY, BULK = PRIORITIES = 0, 1, 2
# As a fresh row's due_at: a person has asked for it, so it is tried even while the other side is down.
NUDGED = 0.0
HASTENED_AT_ONCE = 2000

# A row's id, and the lease under which we hold it.
Leases = Mapping[int, int]


def fresh(due_at: float | None, priority: int = FRESH) -> dict[str, object]:
    """The queue's columns of a new row."""
    return {"priority": priority, "due_at": due_at, "failures": 0, "not_before": 0.0}


class Queue:
    def __init__(self, topic: str, table: Table, *mine: ColumnElement[bool]) -> None:
        self.topic = topic
        self._table, self._mine = table, mine
        row = table.c
        self._due = row.due_at <= bindparam("now")
        self._next = self._choosing(self._due, order=row.due_at)
        self._held = table.update().where(row.id == bindparam("row"), row.lease == bindparam("held"))
        self._fence = select(table).where(among(row.id, "rows")).order_by(row.id).with_for_update()
        self._mark = table.update().where(among(row.id, "rows")).returning(table)
        # When each priority next has work, for the lookout.
        self.next_due: list[ColumnElement[Any]] = [
            select(func.min(row.due_at))
            .where(*mine, row.priority == priority, row.due_at.is_not(None))
            .scalar_subquery()
            for priority in PRIORITIES
        ]

    def lease(self, tx: Transaction, priority: int, limit: int) -> Sequence[Record]:
        return self._take(tx, self._next, priority, limit)

    def lease_probe(self, tx: Transaction, priority: int) -> Sequence[Record]:
        """One row to try while the other side is down: the newest untried one, or a retry even if early."""
        row = self._table.c
        if priority != RETRY:
            return self._take(tx, self._choosing(self._due, order=row.due_at.desc()), priority, 1)
        idle = self._due | row.lease.is_(None) & (row.not_before <= bindparam("now"))
        return self._take(tx, self._choosing(idle, order=row.due_at), priority, 1)

    def lease_nudged(self, tx: Transaction) -> Sequence[Record]:
        row = self._table.c
        return self._take(tx, self._choosing(row.due_at <= NUDGED, order=row.due_at), FRESH, 1)

    def nudge(self, tx: Transaction) -> None:
        """Have one due row tried now."""
        row = self._table.c
        for priority in PRIORITIES:
            choosing = self._choosing(self._due & row.lease.is_(None), order=row.due_at)
            if id := tx.run(choosing, of_priority=priority, limit=1, now=tx.now + 1).scalar():
                tx.run(self._table.update().where(row.id == id), priority=FRESH, due_at=NUDGED)
                break
        tx.topics.add(self.topic)

    def still_held(self, tx: Transaction, leases: Leases) -> dict[int, Record]:
        """The fence: a worker that stalled past its lease has lost the row."""
        return {row.id: row for row in tx.run(self._fence, rows=list(leases)) if row.lease == leases[row.id]}

    def renew(self, tx: Transaction, leases: Leases) -> Collection[int]:
        """Returns the rows that are still held."""
        held = self.still_held(tx, leases)
        tx.run(self._mark, rows=list(held), due_at=tx.now + LEASE_SECONDS)
        return held.keys()

    def release(self, tx: Transaction, leases: Leases) -> None:
        rows = [{"row": id, "held": held, "due_at": tx.now, "lease": None} for id, held in leases.items()]
        tx.run_many(self._held, rows)

    def hasten(self, tx: Transaction) -> bool:
        """The other side is back, so what failed need not wait out its turn. Returns whether that is all."""
        row = self._table.c
        waiting = self._choosing(
            row.lease.is_(None) & (row.failures > 0) & (row.not_before <= tx.now), row.due_at
        )
        ids = tx.run(waiting, of_priority=RETRY, limit=HASTENED_AT_ONCE).scalars().all()
        tx.run(self._table.update().where(among(row.id, ids)), priority=FRESH, due_at=tx.now)
        return len(ids) < HASTENED_AT_ONCE

    def _choosing(self, condition: ColumnElement[bool], order: ColumnElement[Any]) -> Executable:
        row = self._table.c
        return (
            select(row.id)
            .where(*self._mine, row.priority == bindparam("of_priority"), row.due_at.is_not(None), condition)
            .order_by(order)
            .limit(bindparam("limit"))
            .with_for_update(skip_locked=True)
        )

    def _take(self, tx: Transaction, statement: Executable, priority: int, limit: int) -> Sequence[Record]:
        ids = (
            tx.run(statement, of_priority=priority, limit=limit, now=tx.now).scalars().all()
            if limit > 0
            else ()
        )
        return (
            tx.run(self._mark, rows=ids, lease=new_id(), due_at=tx.now + LEASE_SECONDS).all() if ids else ()
        )


class Lookout:
    """Asks in one statement which of many queues have work."""

    def __init__(self, next_due: Mapping[str, Collection[ColumnElement[Any]]]) -> None:
        self._topics = [topic for topic, columns in next_due.items() for _ in columns]
        self._statement = select(*(column for columns in next_due.values() for column in columns))

    def due_topics(self, tx: Transaction) -> set[str]:
        times = tx.run(self._statement).one() if self._topics else ()
        return {
            topic for topic, at in zip(self._topics, times, strict=True) if at is not None and at <= tx.now
        }
