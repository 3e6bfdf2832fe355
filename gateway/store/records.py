"""Lists and searches of what is stored."""

import heapq
from collections.abc import Collection, Sequence
from itertools import chain
from typing import Any

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import ColumnElement, Select, select, union_all

from gateway.store.among import among
from gateway.store.database import Record, Transaction
from gateway.store.ids import LARGEST, first_id_at, parse_id, searchable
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
    sources,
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
    if outcome not in (None, "forwarded") and not window.source:
        # The index of outcomes has each source's in order, so only the latest of each are read.
        names = tx.run(select(sources.c.name)).scalars().all()
        lists = (list_receipts(tx, replace(window, source=name), outcome, holding) for name in names)
        return heapq.nlargest(window.limit, chain(*lists), key=lambda row: row.id)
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
    query = query.where(~requests.c.erased)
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
    query = select(events.c.position, events.c.body).where(*events_in(tx, window, types))
    if window.before is not None:
        query = query.where(events.c.position < window.before)
    return tx.run(query.order_by(events.c.position.desc()).limit(window.limit)).all()


def events_in(tx: Transaction, window: Window, types: Collection[str] | None) -> list[ColumnElement[bool]]:
    # Spelled so, a column is no reason to choose its index. A type narrows more than a source does.
    source = events.c.source if types is None else events.c.source.concat("")
    position, created_at = events.c.position, events.c.created_at + 0
    conditions = []
    if window.source:
        conditions.append(source == searchable(window.source))
    if types is not None:
        conditions.append(events.c.type.in_(types))
    # Positions follow time to within a transaction's length, so they narrow the search and the time decides.
    if window.since is not None:
        conditions += [position >= position_at(tx, window.since - 60), created_at >= window.since]
    if window.until is not None:
        conditions += [position < position_at(tx, window.until + 60), created_at < window.until]
    return conditions


def subjects_named(tx: Transaction, reference: str) -> set[int]:
    """By an event's `subject`, or by any of their ids."""
    kind, _, id = reference.partition("/")
    by_name = subjects.c.kind == searchable(kind), subjects.c.provider_id == searchable(id)
    return _values(
        tx,
        select(subjects.c.id).where(*by_name),
        *(select(subjects.c.id).where(named) for named in _named(subjects, searchable(reference))),
    )


def position_at(tx: Transaction, at: float) -> int:
    """Of the first event since then."""
    first = select(events.c.position).where(events.c.created_at >= at).order_by(events.c.created_at).limit(1)
    return tx.run(first).scalar() or LARGEST


def keys_about(tx: Transaction, reference: str, most: int | None) -> tuple[Found, dict[str, list[int]]]:
    """The subjects that any kind of id names, and the keys of their latest receipts, readings and events."""
    key = searchable(reference)
    named_receipts = _values(
        tx,
        select(receipts.c.id).where(receipts.c.id == parse_id("rcp", reference)),
        select(receipts.c.id).where(receipts.c.reference == key),
        *(select(table.c.receipt_id).where(named) for table in _CLAIMS for named in _named(table, key)),
    )
    named_subjects = subjects_named(tx, reference) | _values(
        tx,
        select(events.c.subject_id).where(events.c.id == key),
        *(select(table.c.subject_id).where(among(table.c.receipt_id, named_receipts)) for table in _CLAIMS),
    )
    found = with_linked(tx, named_subjects)
    ids = [subject.id for subject in found]
    their_claims = [
        claim
        for table in _CLAIMS
        for chosen in (among(table.c.subject_id, ids), among(table.c.receipt_id, named_receipts))
        for claim in tx.run(select(table.c.receipt_id, table.c.check_id).where(chosen))
    ]
    their_events = [
        event
        for chosen in (among(events.c.subject_id, ids), events.c.id == key)
        for event in tx.run(select(events.c.position, events.c.reading_id).where(chosen))
    ]
    asked = select(readings.c.id).where(
        among(readings.c.check_id, {claim.check_id for claim in their_claims})
    )
    keys = {
        "receipt": named_receipts | {claim.receipt_id for claim in their_claims},
        "reading": _values(tx, asked) | {event.reading_id for event in their_events},
        "event": {event.position for event in their_events},
    }
    return found, {kind: sorted(filter(None, values))[-(most or 0) :] for kind, values in keys.items()}


def follow(tx: Transaction, reference: str) -> Trail:
    found, keys = keys_about(tx, reference, MOST)
    their_deliveries = _all(tx, select(deliveries).where(among(deliveries.c.position, keys["event"])))
    their_attempts = among(attempts.c.delivery_id, [each.id for each in their_deliveries])
    return Trail(
        subjects=found,
        receipts=_all(tx, _RECEIPTS.where(among(receipts.c.id, keys["receipt"]))),
        readings=_all(tx, select(readings).where(among(readings.c.id, keys["reading"]))),
        events=_all(tx, select(events).where(among(events.c.position, keys["event"]))),
        deliveries=their_deliveries,
        attempts=_all(tx, select(attempts).where(their_attempts)),
    )


def alerts_about(tx: Transaction, names: Collection[str]) -> Found:
    cases = select(alert_cases.c.alert_id).where(alert_cases.c.about.in_(names))
    return _all(tx, select(alerts).where(alerts.c.id.in_(cases)))


def with_linked(tx: Transaction, ids: Collection[int]) -> Found:
    """A payment brings its consent, disputes and holds, and they bring it."""
    row = subjects.c
    found = tx.run(select(subjects).where(among(row.id, ids))).all()
    payment_ids = {subject.payment_id or subject.provider_id for subject in found}
    unnamed = {each.end_to_end_id for each in found if each.kind in _ABOUT_PAYMENTS and not each.payment_id}
    links = (
        among(row.provider_id, payment_ids),
        among(row.payment_id, payment_ids),
        among(row.end_to_end_id, unnamed),
        among(row.end_to_end_id, {each.end_to_end_id for each in found}) & row.kind.in_(_ABOUT_PAYMENTS),
    )
    providers = {subject.provider for subject in found}
    linked = tx.run(union_all(*(select(subjects).where(link) for link in links)))
    by_id = {subject.id: subject for subject in (*found, *linked) if subject.provider in providers}
    return [by_id[id] for id in sorted(by_id)]


def _named(table: Any, key: str | None) -> list[Any]:
    return [table.c[name] == key for name in ("provider_id", "external_id", "end_to_end_id")]


def _values(tx: Transaction, *queries: Select[*tuple[Any, ...]]) -> set[int]:
    """Each query has an index of its own, which an OR would not get on PostgreSQL."""
    return set(filter(None, tx.run(union_all(*queries)).scalars()))


def _all(tx: Transaction, query: Select[*tuple[Any, ...]]) -> Found:
    """The latest rows, oldest first. The first column is the table's key."""
    return sorted(tx.run(query), key=lambda row: row[0])[-MOST:]
