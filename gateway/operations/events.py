"""Reading events."""

from typing import Any

from gateway.errors import BadRequest
from gateway.model.event import Event, decode_event, types_matching
from gateway.operations.paging import Page, page
from gateway.store import records
from gateway.store.database import Transaction


def event_types(pattern: str | None) -> list[str] | None:
    types = types_matching([pattern]) if pattern else None
    if types == []:
        raise BadRequest("type: no event has it; try payment.succeeded or payment.*")
    return types


def list_events(tx: Transaction, window: records.Window, pattern: str | None) -> Page[Event]:
    return page(records.list_events(tx, window, event_types(pattern)), window, as_event)


def as_event(row: Any) -> Event:
    return decode_event(row.body)
