"""A trace in the order in which it happened."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from gateway.operations.trace import Trace


class Moment(NamedTuple):
    # None for what has no time yet, or never will.
    at: str | None
    what: Literal["receipt", "reading", "event", "attempt", "alert", "delivery"]
    result: str
    record: Any


def timeline(found: Trace) -> list[Moment]:
    return sorted(_moments(found), key=lambda moment: (moment.at is None, moment.at or ""))


def _moments(found: Trace) -> Iterator[Moment]:
    for receipt in found.receipts:
        yield Moment(receipt.received_at, "receipt", receipt.outcome, receipt)
    for reading in found.readings:
        yield Moment(reading.started_at, "reading", f"HTTP {reading.status}", reading)
    for event in found.events:
        yield Moment(event.timestamp, "event", event.type, event)
    for attempt in found.attempts:
        arrived = attempt.status and attempt.status // 100 == 2
        yield Moment(attempt.started_at, "attempt", "delivered" if arrived else "failed", attempt)
    for alert in found.alerts:
        yield Moment(alert.last_at, "alert", alert.type, alert)
    for delivery in found.deliveries:
        if delivery.state != "delivered":
            result = "waiting" if delivery.state == "pending" else delivery.state
            yield Moment(delivery.due_at, "delivery", result, delivery)
