"""Reading events."""

from typing import Any

import msgspec

from gateway.errors import BadRequest
from gateway.model.event import Event, types_matching
from gateway.operations.paging import Page, page
from gateway.store import records
from gateway.store.database import Transaction

_decode = msgspec.json.Decoder(Event).decode


def list_events(tx: Transaction, window: records.Window, pattern: str | None) -> Page[Event]:
    types = types_matching([pattern]) if pattern else None
    if types == []:
        raise BadRequest("type: no event has it; try payment.succeeded or payment.*")
    return page(records.list_events(tx, window, types), window, as_event)


def as_event(row: Any) -> Event:
    return _decode(row.body)
