"""One row for each list that a source sweeps: how far it has got, and when it goes on."""

from collections.abc import Collection

from sqlalchemy import select

from gateway.store.among import among
from gateway.store.columns import row_of
from gateway.store.database import Transaction
from gateway.store.ids import new_id
from gateway.store.queue import Queue, fresh
from gateway.store.tables import sweeps

_sweep = row_of(sweeps)


def queue(source: str, listings: Collection[str]) -> Queue:
    return Queue(f"sweeps/{source}", sweeps, sweeps.c.source == source, among(sweeps.c.listing, listings))


def enrol(tx: Transaction, source: str, listings: Collection[str], every: float, start_at: float) -> None:
    """A list that is no longer swept keeps its place, in case it is again."""
    rows = {row.listing: row for row in tx.run(select(sweeps).where(sweeps.c.source == source))}
    new = [name for name in listings if name not in rows]
    first = {"source": source, "swept_until": start_at, **fresh(tx.now + every)}
    tx.insert(sweeps, [_sweep(id=new_id(), listing=name, **first) for name in new])
    for name, row in rows.items():
        update = sweeps.update().where(sweeps.c.id == row.id, sweeps.c.lease.is_(None))
        if name in listings:
            # After a failure, a restart may well have brought the cure.
            tx.run(update, due_at=min(row.due_at or tx.now, tx.now + (0 if row.failures else every)))
        else:
            tx.run(update, due_at=None, failures=0)


def save(
    tx: Transaction, id: int, swept_until: float, span: bytes | None, due_at: float, failures: int
) -> None:
    update = sweeps.update().where(sweeps.c.id == id).values(lease=None)
    tx.run(update, swept_until=swept_until, span=span, due_at=due_at, failures=failures)


def any_failing(tx: Transaction, source: str) -> bool:
    return bool(tx.run(select(sweeps.c.id).where(sweeps.c.source == source, sweeps.c.failures > 0)).first())
