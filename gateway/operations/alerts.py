"""Reading and closing alerts."""

from typing import Any

from msgspec import Struct

from gateway.errors import NotFound
from gateway.model.times import format_optional_time, format_time
from gateway.store import alerts
from gateway.store.actions import record_action
from gateway.store.database import Transaction
from gateway.store.ids import format_id, parse_id

CASES_SHOWN = 100


class AlertSummary(Struct):
    id: str
    type: str
    source: str | None
    consumer: str | None
    message: str
    count: int
    # Ids of the subjects or receipts that it happened to.
    about: list[str]
    opened_at: str
    last_at: str
    closed_at: str | None


def summarize(tx: Transaction, row: Any) -> AlertSummary:
    return AlertSummary(
        id=format_id("alr", row.id),
        type=row.type,
        source=row.source,
        consumer=row.consumer,
        message=row.message,
        count=row._mapping["count"],
        about=list(dict.fromkeys([row.about, *alerts.cases(tx, row.id, CASES_SHOWN)])) if row.about else [],
        opened_at=format_time(row.opened_at),
        last_at=format_time(row.last_at),
        closed_at=format_optional_time(row.closed_at),
    )


def close_alert(tx: Transaction, id: str, actor: str) -> None:
    number = parse_id("alr", id)
    if number is None or not alerts.close(tx, [number]):
        raise NotFound("there is no such open alert; `gateway status` lists them")
    record_action(tx, actor, "alerts close", id)
