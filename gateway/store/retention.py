"""Pruning old evidence in small batches. Subjects stay, less their parties, to prevent a second release."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from msgspec import Struct
from sqlalchemy import Column, select

from gateway.model.polling import OPEN
from gateway.store import actions, checks, feed, health, records, seals, subjects
from gateway.store import receipts as stored
from gateway.store.among import among
from gateway.store.database import Record, Transaction
from gateway.store.deliveries import PENDING
from gateway.store.ids import first_id_at
from gateway.store.tables import (
    alert_cases,
    alerts,
    attempts,
    claims,
    deliveries,
    events,
    readings,
    receipts,
    requests,
    waiting_claims,
)
from gateway.store.tables import checks as check_rows

BATCH = 200
# Until a person has dealt with it, an unrecognized receipt is unfinished too.
UNFINISHED = ("pending", "unconfirmed", "unrecognized")


class Pruned(Struct):
    """The target of a pruning's action. It accounts for exactly the records that went."""

    before: float
    records: int
    checksum: str


# Takes the time before which things go and the last batch's end, and returns this one's: None after the last.
Step = Callable[[Transaction, float, int], int | None]


def lock(tx: Transaction) -> None:
    """For whoever rewrites seals and subjects."""
    tx.lock("gateway/evidence")
    for provider in sorted({source.provider for source in health.all_sources(tx)}):
        checks.lock(tx, provider)


def _prune_receipts(tx: Transaction, before: float, after: int) -> int | None:
    rows = _oldest(tx, receipts.c["id", "seal_id", "outcome", "parsed"], after, first_id_at(before))
    query = select(claims.c.receipt_id, claims.c.subject_id).where(
        among(claims.c.receipt_id, [row.id for row in rows])
    )
    about = tx.run(query).all()
    spared = _spared(tx, {subject_id for _, subject_id in about}, before)
    kept = {receipt_id for receipt_id, subject_id in about if subject_id in spared}
    gone = [row for row in rows if row.parsed and row.outcome not in UNFINISHED and row.id not in kept]
    stored.leave_quota(tx, ids := [row.id for row in gone])
    _delete(tx, ids, receipts.c.id, requests.c.receipt_id, claims.c.receipt_id)
    subjects.forget_parties(tx, {subject_id for _, subject_id in about} - spared)
    return _account(tx, rows, gone, before)


def _prune_readings(tx: Transaction, before: float, after: int) -> int | None:
    rows = _oldest(tx, readings.c["id", "seal_id", "subject_id", "check_id"], after, first_id_at(before))
    spared = _spared(tx, {row.subject_id for row in rows}, before)
    asking = _present(tx, check_rows.c.id, {row.check_id for row in rows})
    gone = [row for row in rows if row.subject_id not in spared and row.check_id not in asking]
    _delete(tx, [row.id for row in gone], readings.c.id)
    return _account(tx, rows, gone, before)


def _prune_events(tx: Transaction, before: float, after: int) -> int | None:
    # Held, so that no replay takes up what is about to go.
    feed.head(tx, hold=True)
    rows = _oldest(tx, events.c["position", "seal_id", "subject_id", "created_at"], after, _first_unread(tx))
    rows = [row for row in rows if row.created_at < before]
    spared = _spared(tx, {row.subject_id for row in rows}, before)
    waiting = _present(
        tx, deliveries.c.position, [row.position for row in rows], deliveries.c.state == PENDING
    )
    gone = [row for row in rows if row.subject_id not in spared and row.position not in waiting]
    positions = [row.position for row in gone]
    _delete(
        tx,
        tx.run(select(deliveries.c.id).where(among(deliveries.c.position, positions))).scalars().all(),
        attempts.c.delivery_id,
    )
    _delete(tx, positions, deliveries.c.position, events.c.position)
    subjects.forget_parties(tx, {row.subject_id for row in gone})
    return _account(tx, rows, gone, before)


def _prune_sweeps_claims(tx: Transaction, before: float, after: int) -> int | None:
    rows = _oldest(tx, claims.c["id", "receipt_id"], after, first_id_at(before))
    _delete(tx, [row.id for row in rows if row.receipt_id is None], claims.c.id)
    return rows[-1].id if rows else None


def _prune_alerts(tx: Transaction, before: float, after: int) -> int | None:
    rows = _oldest(tx, alerts.c["id", "closed_at"], after, first_id_at(before))
    _delete(
        tx,
        [row.id for row in rows if (row.closed_at or before) < before],
        alerts.c.id,
        alert_cases.c.alert_id,
    )
    return rows[-1].id if rows else None


STEPS: list[Step] = [_prune_events, _prune_readings, _prune_receipts, _prune_sweeps_claims, _prune_alerts]


def _spared(tx: Transaction, ids: set[int | None], before: float) -> set[int]:
    """A payment's evidence stays whole while anything about it is recent, unfinished or disputed."""
    group = records.with_linked(tx, [id for id in ids if id])
    members = [row.id for row in group]
    unsent = [
        _present(
            tx,
            deliveries.c.subject_id,
            members,
            deliveries.c.consumer == each.name,
            deliveries.c.state == PENDING,
        )
        for each in health.all_consumers(tx)
    ]
    recent = (events.c.created_at >= before) | (events.c.position > _first_unread(tx))
    busy = _present(tx, events.c.subject_id, members, recent).union(
        _present(tx, waiting_claims.c.subject_id, members), *unsent
    )
    disputes = (row for row in group if row.kind in ("dispute", "hold"))
    busy |= {
        row.id for row in disputes if subjects.decode_subject(row.known).state.status in (*OPEN, "placed")
    }
    return {row.id for row in records.with_linked(tx, busy)} if busy else set()


def _first_unread(tx: Transaction) -> int:
    """The event at a reader's cursor stays too: the cursor is checked against it."""
    readers = (each.read_until for each in health.all_consumers(tx) if each.configured and not each.pushed)
    return min(readers, default=feed.head(tx) + 1)


def _oldest(tx: Transaction, columns: Iterable[Column[Any]], after: int, until: int) -> Sequence[Record]:
    key = next(iter(columns))
    return tx.run(select(*columns).where(key > after, key < until).order_by(key).limit(BATCH)).all()


def _present(tx: Transaction, column: Column[int], values: Collection[int], *conditions: object) -> set[int]:
    return set(tx.run(select(column).where(among(column, values), *conditions)).scalars())  # type: ignore[arg-type]


def _delete(tx: Transaction, ids: Collection[int], *keys: Column[int]) -> None:
    for key in keys if ids else ():
        tx.run(key.table.delete().where(among(key, ids)))


def _account(tx: Transaction, rows: Sequence[Record], gone: Sequence[Record], before: float) -> int | None:
    if digests := seals.release(tx, {row[0]: row.seal_id for row in gone}, seals.PRUNED):
        actions.record_action(
            tx, "retention", actions.PRUNE, Pruned(before, len(digests), f"{seals.checksum(digests):x}")
        )
    return int(rows[-1][0]) if rows else None
