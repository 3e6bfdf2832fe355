"""Backlogs and other conditions, for the status report and for alerts that follow a condition."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Label, Table, bindparam, exists, func, literal_column, select

from gateway.store.database import Record, Transaction
from gateway.store.deliveries import PENDING
from gateway.store.queue import RETRY
from gateway.store.receipts import UNPARSED, outcome_is
from gateway.store.tables import (
    attempts,
    checks,
    consumers,
    deliveries,
    receipts,
    rejections,
    sources,
    sweeps,
    waiting_claims,
)


def _figure(name: str, measure: ColumnElement[Any], table: Table, *conditions: Any) -> Label[Any]:
    of_source = table.c.source == bindparam("source")
    return select(measure).where(of_source, *conditions).scalar_subquery().label(name)


# Each figure is a query of its own: a count and a minimum asked together take twice as long.
_SOURCE_FIGURES = select(
    *(
        _figure(outcome, func.count(), receipts, outcome_is(outcome))
        for outcome in ("pending", "unconfirmed", "unrecognized", "rejected")
    ),
    _figure("oldest_pending_id", func.min(receipts.c.id), receipts, outcome_is("pending")),
    _figure("latest_id", func.max(receipts.c.id), receipts),
    _figure("dropped", func.sum(rejections.c.dropped), rejections),
    _figure("swept_until", func.min(sweeps.c.swept_until), sweeps, sweeps.c.due_at.is_not(None)),
)


def all_sources(tx: Transaction) -> Sequence[Record]:
    return tx.run(select(sources).order_by(sources.c.name)).all()


def all_consumers(tx: Transaction) -> Sequence[Record]:
    return tx.run(select(consumers).order_by(consumers.c.name)).all()


def source_figures(tx: Transaction, source: str) -> Record:
    return tx.run(_SOURCE_FIGURES, source=source).one()


def count_undelivered(tx: Transaction, consumer: str) -> tuple[int, float | None]:
    """How many wait, and since when the oldest does."""
    pending = deliveries.c.consumer == consumer, deliveries.c.state == PENDING
    count, oldest = tx.run(select(func.count(), func.min(deliveries.c.created_at)).where(*pending)).one()
    return count, oldest


def last_failure(tx: Transaction, consumer: str) -> str | None:
    """How the delivery that is next to be retried last failed."""
    next_retry = select(deliveries.c.id).where(*_retrying(consumer)).order_by(deliveries.c.due_at).limit(1)
    query = select(attempts).where(attempts.c.delivery_id == next_retry.scalar_subquery())
    attempt = tx.run(query.order_by(attempts.c.id.desc()).limit(1)).first()
    return None if attempt is None else f"HTTP {attempt.status}" if attempt.status else attempt.error


def has_overdue(tx: Transaction, consumer: str, before: float) -> bool:
    # Alerts have no subject, and failing to deliver one raises none.
    return _any(
        tx, *_retrying(consumer), deliveries.c.created_at < before, deliveries.c.subject_id.is_not(None)
    )


def has_undelivered(tx: Transaction, consumer: str) -> bool:
    return _any(tx, deliveries.c.consumer == consumer, deliveries.c.state == PENDING)


def has_receipts(tx: Transaction, source: str, outcome: str) -> bool:
    return _any(tx, outcome_is(outcome), receipts.c.source == source)


def has_unconfirmed(tx: Transaction, source: str) -> bool:
    """A receipt, or something that a sweep or a watch named."""
    of_source = waiting_claims.c.check_id == checks.c.id, checks.c.source == source
    hint = waiting_claims.c.receipt_id.is_(None), waiting_claims.c.outcome == "unconfirmed"
    return has_receipts(tx, source, "unconfirmed") or _any(tx, *hint, *of_source)


def has_failing_checks(tx: Transaction, source: str) -> bool:
    return _any(tx, checks.c.source == source, checks.c.failures > literal_column("0"))


def has_waiting_work(tx: Transaction, source: str) -> bool:
    return _any(tx, checks.c.source == source) or _any(tx, receipts.c.source == source, UNPARSED)


def _retrying(consumer: str) -> tuple[ColumnElement[bool], ...]:
    return deliveries.c.consumer == consumer, deliveries.c.priority == RETRY, deliveries.c.due_at.is_not(None)


def _any(tx: Transaction, *conditions: Any) -> bool:
    return bool(tx.run(select(exists().where(*conditions))).scalar())
