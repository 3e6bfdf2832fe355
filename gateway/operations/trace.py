"""Where is my payment?"""

from msgspec import Struct

from gateway.errors import BadRequest
from gateway.model.event import Event
from gateway.model.times import format_optional_time, format_time
from gateway.operations import alerts, receipts
from gateway.operations.events import as_event
from gateway.store import records
from gateway.store.database import Transaction
from gateway.store.ids import format_id
from gateway.store.subjects import decode_subject


class SubjectSummary(Struct):
    subject: str
    provider: str
    status: str | None
    external_id: str | None
    end_to_end_id: str | None


class ReadingRecord(Struct):
    id: str
    source: str
    started_at: str
    path: str
    status: int
    # Bytes that are not UTF-8 are shown as \xNN.
    body: str
    events: list[str]


class DeliveryRecord(Struct):
    id: str
    event: str
    consumer: str
    state: str
    due_at: str | None


class AttemptRecord(Struct):
    event: str
    consumer: str
    started_at: str
    milliseconds: int
    status: int | None
    error: str | None
    answer: str | None


class Trace(Struct):
    subjects: list[SubjectSummary]
    disputes: list[SubjectSummary]
    receipts: list[receipts.ReceiptSummary]
    readings: list[ReadingRecord]
    events: list[Event]
    deliveries: list[DeliveryRecord]
    attempts: list[AttemptRecord]
    alerts: list[alerts.AlertSummary]
    # Is any list cut to its latest entries?
    truncated: bool


def trace(tx: Transaction, reference: str) -> Trace:
    if not reference.strip():
        raise BadRequest("q: give a provider id, external id, end-to-end id, receipt id or event id")
    trail = records.follow(tx, reference.strip())
    subjects = [
        SubjectSummary(
            each.name, each.provider, each.state.status, each.state.external_id, each.state.end_to_end_id
        )
        for each in (decode_subject(row.known) for row in trail.subjects)
    ]
    found = [receipts.summarize(row) for row in trail.receipts]
    event_ids = {row.position: row.id for row in trail.events}
    deliveries = {
        row.id: DeliveryRecord(
            format_id("dlv", row.id),
            event_ids[row.position],
            row.consumer,
            row.state,
            format_optional_time(row.due_at),
        )
        for row in trail.deliveries
    }
    names = [row.provider_id for row in trail.subjects] + [receipt.id for receipt in found]
    return Trace(
        subjects=subjects,
        disputes=[each for each in subjects if each.subject.startswith("dispute/")],
        receipts=found,
        readings=[
            ReadingRecord(
                id=format_id("rdg", row.id),
                source=row.source,
                started_at=format_time(row.started_at),
                path=row.path,
                status=row.status,
                body=_text(row.body),
                events=[event.id for event in trail.events if event.reading_id == row.id],
            )
            for row in trail.readings
        ],
        events=[as_event(row) for row in trail.events],
        deliveries=list(deliveries.values()),
        attempts=[
            AttemptRecord(
                event=deliveries[row.delivery_id].event,
                consumer=deliveries[row.delivery_id].consumer,
                started_at=format_time(row.started_at),
                milliseconds=row.milliseconds,
                status=row.status,
                error=row.error,
                answer=row.answer and _text(row.answer),
            )
            for row in trail.attempts
        ],
        alerts=[alerts.summarize(tx, row) for row in records.alerts_about(tx, names)],
        truncated=records.MOST in map(len, (trail.receipts, trail.readings, trail.events, trail.attempts)),
    )


def _text(body: bytes) -> str:
    return body.decode(errors="backslashreplace")
