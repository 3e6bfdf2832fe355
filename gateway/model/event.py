"""Events as consumers get them."""

import hashlib
from collections.abc import Callable, Sequence
from decimal import Decimal
from fnmatch import fnmatchcase
from typing import Any, Literal, get_args

from msgspec import Struct

from gateway.model.alert import AlertType
from gateway.model.money import format_money
from gateway.model.state import RANKS, State
from gateway.model.times import format_optional_time

ConfirmedBy = Literal["api", "signature"]

EVENT_TYPES: tuple[str, ...] = (
    *(f"{kind}.{status}" for kind, ranks in RANKS.items() for status in ranks),
    *(f"{kind}.updated" for kind in RANKS if kind != "test"),
    *get_args(AlertType),
)


class Event(Struct, gc=False):
    id: str
    type: str
    timestamp: str
    source: str | None
    provider: str | None
    subject: str
    sequence: int
    confirmed_by: ConfirmedBy | None
    receipts: list[str]
    data: dict[str, Any]


def event_id(*parts: object) -> str:
    """Consumers deduplicate on this, so the derivation must never change."""
    return "evt_" + hashlib.sha256("\n".join(map(str, parts)).encode()).hexdigest()[:28]


def types_matching(patterns: Sequence[str] | None) -> list[str]:
    """With no patterns: everything but alerts."""
    if patterns is None:
        return [name for name in EVENT_TYPES if not name.startswith("alert.")]
    return [name for name in EVENT_TYPES if any(fnmatchcase(name, pattern) for pattern in patterns)]


class Subscription(Struct, frozen=True):
    """Which events a consumer gets."""

    events: tuple[str, ...] | None = None
    sources: tuple[str, ...] | None = None

    def matcher(self) -> Callable[[str, str | None], bool]:
        """Takes an event's type and source. An alert about no source passes any list of sources."""
        types, sources = set(types_matching(self.events)), self.sources
        return lambda type, source: type in types and (sources is None or source is None or source in sources)


def event_data(state: State, balance_change: Decimal | None) -> dict[str, Any]:
    data: dict[str, Any] = {
        "id": state.id,
        "status": state.status,
        "provider_status": state.provider_status,
        "occurred_at": format_optional_time(state.occurred_at),
    }
    match state.kind:
        case "payment" | "payout":
            data.update(
                external_id=state.external_id,
                end_to_end_id=state.end_to_end_id,
                method=state.method,
                amount=format_money(state.amount),
                refunded_amount=format_money(state.refunded_amount),
                balance_change=format_money(balance_change),
                fee=format_money(state.fee),
                currency=state.currency,
                payer=state.payer,
                payee=state.payee,
                failure=state.failure,
            )
        case "consent":
            data.update(payment_id=state.payment_id)
        case "dispute" | "hold":
            data.update(
                payment_id=state.payment_id,
                external_id=state.external_id,
                end_to_end_id=state.end_to_end_id,
                amount=format_money(state.amount),
            )
    if state.kind == "dispute":
        data.update(
            reason=state.reason,
            respond_by=format_optional_time(state.respond_by),
            provider_result=state.provider_result,
            result=state.result,
        )
    return data
