"""The records that a bundle holds, a batch at a time."""

from collections.abc import Collection, Sequence
from typing import Any

from msgspec import Struct
from sqlalchemy import ColumnElement, func, select

from gateway.store import records, seals
from gateway.store.among import among
from gateway.store.database import Record, Transaction
from gateway.store.ids import first_id_at
from gateway.store.receipts import up_to
from gateway.store.tables import attempts, deliveries, events, readings, receipts, requests

BATCH = 500
BATCH_BYTES = 4 * 2**20


class Scope(Struct, frozen=True):
    """A period, or else the keys of each kind."""

    period: records.Window | None
    ids: dict[str, list[int]]


def about(tx: Transaction, reference: str) -> Scope:
    return Scope(None, records.keys_about(tx, reference, most=None)[1])


def batch(tx: Transaction, scope: Scope, kind: seals.Kind, after: int) -> tuple[Sequence[Record], int | None]:
    """The next records, and the key to go on after."""
    key, body = kind.columns[0], kind.columns[0].table.c.body
    if scope.period:
        conditions = _within(tx, scope.period, kind, after)
    else:
        conditions = [among(key, [id for id in scope.ids[kind.name] if id > after][:BATCH])]
    sizes = kind.select().with_only_columns(key, func.length(body)).where(key > after, *conditions)
    ids = up_to(BATCH_BYTES, tx.run(sizes.order_by(key).limit(BATCH)))
    return sorted(seals.records(tx, kind, ids), key=lambda row: row[0]), ids[-1] if ids else None


def outcomes(tx: Transaction, ids: Collection[int]) -> dict[int, str]:
    query = select(receipts.c.id, receipts.c.outcome).where(among(receipts.c.id, ids))
    return {row.id: row.outcome for row in tx.run(query)}


def attempts_of(tx: Transaction, positions: Collection[int]) -> Sequence[Record]:
    made = attempts.c["started_at", "milliseconds", "status", "error", "answer"]
    query = select(deliveries.c.position, deliveries.c.consumer, *made).join(
        attempts, attempts.c.delivery_id == deliveries.c.id
    )
    return sorted(
        tx.run(query.where(among(deliveries.c.position, positions))), key=lambda row: (row[0], row[2])
    )


def _within(
    tx: Transaction, period: records.Window, kind: seals.Kind, after: int
) -> list[ColumnElement[bool]]:
    since, until = period.since or 0, period.until or 0
    at: Any
    if kind is seals.EVENT:
        # With `+ 0`, the time only filters: its index would be read whole for each batch.
        key, source, at = events.c.position, events.c.source, events.c.created_at + 0
        first, last = records.position_at(tx, since - 60), records.position_at(tx, until + 60)
    else:
        key, source, at = (
            (requests.c.receipt_id, receipts.c.source, requests.c.received_at)
            if kind is seals.RECEIPT
            else (readings.c.id, readings.c.source, readings.c.started_at)
        )
        # An id is taken soon after its record's time.
        first, last = first_id_at(since - 60), first_id_at(until + 3600)
    of_source = [source.concat("") == period.source] if period.source else []
    return [*([key >= first] if after < first else []), key < last, at >= since, at < until, *of_source]
