"""Lists and searches of what is stored."""

from collections.abc import Collection, Sequence
from typing import Any

from msgspec import Struct
from sqlalchemy import ColumnElement, Select, or_, select

from gateway.store.among import among
from gateway.store.database import Record, Transaction
from gateway.store.ids import first_id_at, parse_id, searchable
from gateway.store.receipts import outcome_is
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
    subjects,
    waiting_claims,
)

Found = Sequence[Record]
# A search stops at this many of each thing.
MOST = 1000

_ABOUT_PAYMENTS = "dispute", "hold"
_CLAIMS = claims, waiting_claims
_RECEIPTS = select(receipts, *requests.c["received_at", "body_sha256"]).join(
    requests, requests.c.receipt_id == receipts.c.id
)


class Window(Struct, frozen=True):
    """A page of a list, newest first."""

    source: str | None
    since: float | None
    until: float | None
    before: int | None
    limit: int


class Trail(Struct):
    subjects: Found
    receipts: Found
    readings: Found
    events: Found
    deliveries: Found
    attempts: Found


def list_receipts(tx: Transaction, window: Window, outcome: str | None, holding: bytes = b"") -> Found:
    query = _receipts_in(window, outcome).order_by(receipts.c.id.desc())
    if not holding:
        return tx.run(query).all()
    return [
        row
        for row in tx.run(query.add_columns(requests.c.body).execution_options(yield_per=50))
        if holding in row.body
    ]


def receipts_after(
    tx: Transaction, window: Window, outcome: str | None, ids: Collection[int] | None, after: int
) -> Found:
    """Ids and sizes, oldest first."""
    query = _receipts_in(window, outcome).with_only_columns(receipts.c.id, receipts.c.size)
    if ids is not None:
        query = query.where(among(receipts.c.id, ids))
    return tx.run(query.where(receipts.c.id > after).order_by(receipts.c.id)).all()


def _receipts_in(window: Window, outcome: str | None) -> Select[*tuple[Any, ...]]:
    query = _RECEIPTS.limit(window.limit)
    if window.source:
        query = query.where(receipts.c.source == searchable(window.source))
    if outcome:
        query = query.where(outcome_is(outcome))
    # An id is taken just after the arrival, so it narrows the search and the time decides.
    if window.since is not None:
        query = query.where(
            receipts.c.id >= first_id_at(window.since - 1), requests.c.received_at >= window.since
        )
    if window.until is not None:
        query = query.where(
            receipts.c.id < first_id_at(window.until + 60), requests.c.received_at < window.until
        )
    if window.before is not None:
        query = query.where(receipts.c.id < window.before)
    return query


def get_receipt(tx: Transaction, id: int) -> Record | None:
    details = (column for column in requests.c if column.name not in ("received_at", "body_sha256"))
    return tx.run(_RECEIPTS.add_columns(*details).where(receipts.c.id == id)).first()


def list_events(tx: Transaction, window: Window, types: Collection[str] | None) -> Found:
    query = select(events.c.position, events.c.body).where(*events_in(window, types))
    if window.before is not None:
        query = query.where(events.c.position < window.before)
    return tx.run(query.order_by(events.c.position.desc()).limit(window.limit)).all()


def events_in(window: Window, types: Collection[str] | None) -> list[ColumnElement[bool]]:
    conditions = []
    if window.source:
        conditions.append(events.c.source == searchable(window.source))
    if types is not None:
        conditions.append(events.c.type.in_(types))
    if window.since is not None:
        conditions.append(events.c.created_at >= window.since)
    if window.until is not None:
        conditions.append(events.c.created_at < window.until)
    return conditions


def subjects_named(tx: Transaction, reference: str) -> set[int]:
    """By an event's `subject`, or by any of their ids."""
    kind, _, id = reference.partition("/")
    by_name = subjects.c.kind == searchable(kind), subjects.c.provider_id == searchable(id)
    return _values(
        tx,
        select(subjects.c.id).where(*by_name),
        select(subjects.c.id).where(_named(subjects, searchable(reference))),
    )


def follow(tx: Transaction, reference: str) -> Trail:
    """Everything about the subjects and receipts that any kind of id names."""
    key = searchable(reference)
    named_receipts = _values(
        tx,
        select(receipts.c.id).where(receipts.c.id == parse_id("rcp", reference)),
        select(receipts.c.id).where(receipts.c.reference == key),
        *(select(table.c.receipt_id).where(_named(table, key)) for table in _CLAIMS),
    )
    named_subjects = subjects_named(tx, reference) | _values(
        tx,
        select(events.c.subject_id).where(events.c.id == key),
        *(select(table.c.subject_id).where(table.c.receipt_id.in_(named_receipts)) for table in _CLAIMS),
    )
    found = _with_linked(tx, named_subjects)
    ids = [subject.id for subject in found]
    their_claims = [
        claim
        for table in _CLAIMS
        for claim in _all(
            tx,
            select(*table.c["id", "receipt_id", "check_id"]).where(
                table.c.subject_id.in_(ids) | table.c.receipt_id.in_(named_receipts)
            ),
        )
    ]
    their_receipts = named_receipts | {claim.receipt_id for claim in their_claims}
    their_events = _all(tx, select(events).where(events.c.subject_id.in_(ids) | (events.c.id == key)))
    their_readings = or_(
        readings.c.check_id.in_({claim.check_id for claim in their_claims}),
        readings.c.id.in_({event.reading_id for event in their_events}),
    )
    positions = [event.position for event in their_events]
    their_deliveries = _all(tx, select(deliveries).where(deliveries.c.position.in_(positions)))
    return Trail(
        subjects=found,
        receipts=_all(tx, _RECEIPTS.where(receipts.c.id.in_(their_receipts))),
        readings=_all(tx, select(readings).where(their_readings)),
        events=their_events,
        deliveries=their_deliveries,
        attempts=_all(
            tx, select(attempts).where(attempts.c.delivery_id.in_([each.id for each in their_deliveries]))
        ),
    )


def alerts_about(tx: Transaction, names: Collection[str]) -> Found:
    cases = select(alert_cases.c.alert_id).where(alert_cases.c.about.in_(names))
    return _all(tx, select(alerts).where(alerts.c.id.in_(cases)))


def _with_linked(tx: Transaction, ids: Collection[int]) -> Found:
    """A payment brings its consent, disputes and holds, and they bring it."""
    found = _all(tx, select(subjects).where(subjects.c.id.in_(ids)))
    payment_ids = {subject.payment_id or subject.provider_id for subject in found}
    unnamed = {each.end_to_end_id for each in found if each.kind in _ABOUT_PAYMENTS and not each.payment_id}
    linked = or_(
        subjects.c.id.in_(ids),
        subjects.c.provider_id.in_(payment_ids),
        subjects.c.payment_id.in_(payment_ids),
        subjects.c.end_to_end_id.in_(unnamed),
        subjects.c.end_to_end_id.in_({each.end_to_end_id for each in found})
        & subjects.c.kind.in_(_ABOUT_PAYMENTS),
    )
    providers = {subject.provider for subject in found}
    return [subject for subject in _all(tx, select(subjects).where(linked)) if subject.provider in providers]


def _named(table: Any, key: str | None) -> Any:
    return or_(table.c.provider_id == key, table.c.external_id == key, table.c.end_to_end_id == key)


def _values(tx: Transaction, *queries: Select[*tuple[Any, ...]]) -> set[int]:
    return {value for query in queries for value in tx.run(query.limit(MOST)).scalars() if value is not None}


def _all(tx: Transaction, query: Select[*tuple[Any, ...]]) -> Found:
    """The latest rows, oldest first. The first column is the table's key."""
    return tx.run(query.order_by(query.selected_columns[0].desc()).limit(MOST)).all()[::-1]
