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
CURES = {
    "alert.amount_unknown": "Look the amount up at the provider, book it by hand, and close this alert.",
    "alert.api_unavailable": "Check the provider's status and the API's credentials. Nothing is lost.",
    "alert.internal": "Report it, with the log. The step is being retried.",
    "alert.mismatch": "Compare with the provider's statement, and close this alert.",
    "alert.orphaned": "Put it back in the configuration, and restart.",
    "alert.paused": "Resume the consumer once it takes events again.",
    "alert.rejected": "Check the source's secret and this machine's clock, then recheck the receipts.",
    "alert.reversed": "Review the order or the payout, and close this alert.",
    "alert.sweep_failed": "Correct the list's path or the credentials' permission.",
    "alert.unconfirmed": "Look the payment up at the provider. If it is invented, change the secret.",
    "alert.undelivered": "Fix the consumer, or skip the deliveries that it can never take.",
    "alert.unrecognized": "Correct the source's fields or statuses, restart, and reprocess the receipts.",
}


class AlertSummary(Struct):
    id: str
    type: str
    source: str | None
    consumer: str | None
    message: str
    cure: str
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
        cure=CURES[row.type],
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
