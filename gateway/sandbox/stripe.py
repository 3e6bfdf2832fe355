"""A stand-in for Stripe."""

import math
import secrets
import time
from datetime import datetime, timedelta
from decimal import Decimal
from urllib.parse import unquote

from msgspec.structs import replace

from gateway.sandbox.payment import PAYER, Action, Dispute, Payment, cents
from gateway.sandbox.standin import Answer, Call, Json, StandIn, hmac_sha256
from gateway.sandbox.traits import DISPUTES, EVERY_STEP, Traits

# By the payment's status: the intent's, its event, and the code of its last error.
WORDS = {
    "waiting": ("requires_action", "created", None),
    "processing": ("processing", "processing", None),
    "paid": ("succeeded", "succeeded", None),
    "failed": ("requires_payment_method", "payment_failed", "payment_method_provider_decline"),
    "expired": ("requires_payment_method", "payment_failed", "payment_intent_payment_attempt_expired"),
    "cancelled": ("canceled", "canceled", None),
}
DISPUTE_WORDS = {"opened": ("needs_response", "created"), "defended": ("under_review", "updated")}


class Stripe(StandIn):
    TRAITS = Traits(payments=EVERY_STEP, results=("won", "lost"), paid_after_expiry=True, sweep="everything")
    SOURCE = """
        secrets = ["whsec_sandbox-webhook-secret"]
        api.token = "sandbox-restricted-key"
    """

    def named(self, payment: Payment) -> Payment:
        return replace(payment, id=f"pi_{secrets.token_hex(12)}")

    def webhooks(self, payment: Payment, action: Action | None) -> list[Json]:
        if payment.dispute and action in DISPUTES:
            _, name = DISPUTE_WORDS.get(payment.dispute.stage, ("", "closed"))
            return [_event(f"charge.dispute.{name}", _dispute(payment, payment.dispute))]
        if action == "refund":
            return [
                _event("refund.created", _refunds(payment)[0]),
                _event("charge.refunded", _charge(payment)),
            ]
        events = [_event(f"payment_intent.{WORDS[payment.status][1]}", _intent(payment))]
        return events + ([_event("charge.succeeded", _charge(payment))] if payment.paid_at else [])

    def test_webhook(self) -> Json:
        return {"id": _event_id(), "object": "v2.core.event", "type": "v2.core.event_destination.ping"}

    def sign(self, body: bytes, secret: str) -> dict[str, str]:
        """As while a secret is being rolled: under the new one too."""
        now = int(time.time())
        new, old = (hmac_sha256(key, b"%d.%b" % (now, body)) for key in ("whsec_next", secret))
        return {"Stripe-Signature": f"t={now},v1={new},v1={old}"}

    async def answer(self, call: Call) -> Answer | None:
        if call.method != "GET" or not call.path.startswith("/v1/"):
            return None
        if call.headers.get("authorization") != f"Bearer {self.api.token}":
            return 401, {"error": {"type": "invalid_request_error"}}
        expand = call.query.get("expand[]", "")
        match call.path.split("/")[2:]:
            case ["payment_intents", id] if payment := self.shown("id", unquote(id)):
                return 200, _intent(payment, expand)
            case ["disputes", id] if (payment := self.shown("dispute", unquote(id))) and payment.dispute:
                return 200, _dispute(payment, payment.dispute, expand)
            case ["refunds"] if payment := self.shown("id", call.query.get("payment_intent", "")):
                return 200, _list(_refunds(payment), call.query.get("limit", ""))
            case ["events"]:
                return 200, self._events(call)
        return 404, {"error": {"type": "invalid_request_error", "code": "resource_missing"}}

    def _events(self, call: Call) -> Json:
        first, last = float(call.query.get("created[gte]", 0)), float(call.query.get("created[lte]", "inf"))
        events = [each for each in reversed(self.announced) if first <= each["created"] <= last]
        after = call.query.get("starting_after")
        start = next((at for at, each in enumerate(events, 1) if each["id"] == after), 0)
        return _list(events[start:], call.query.get("limit", ""))


def _list(items: list[Json], limit: str = "") -> Json:
    size = min(int(limit), 100) if limit.isdecimal() else 10
    return {"object": "list", "data": items[:size], "has_more": len(items) > size}


def _seconds(at: datetime) -> int:
    # Rounded up, so that nothing seems older than a gateway that has just started.
    return math.ceil(at.timestamp())


def _money(amount: Decimal) -> Json:
    return {"amount": cents(amount), "currency": "brl"}


def _event_id() -> str:
    return f"evt_{secrets.token_hex(12)}"


def _event(type: str, thing: Json) -> Json:
    envelope = {"id": _event_id(), "object": "event", "type": type, "created": math.ceil(time.time())}
    return envelope | {"livemode": True, "data": {"object": thing}}


def _intent(payment: Payment, expand: str = "") -> Json:
    status, _, error = WORDS[payment.status]
    charge = _charge(payment, expand) if payment.paid_at else None
    return {
        "id": payment.id,
        "object": "payment_intent",
        **_money(payment.amount),
        "amount_received": cents(payment.amount) if charge else 0,
        "status": status,
        "created": _seconds(payment.created_at),
        "canceled_at": _seconds(payment.updated_at) if status == "canceled" else None,
        "last_payment_error": error and {"type": "card_error", "code": error, "message": "It was not paid."},
        "latest_charge": charge if "latest_charge" in expand else charge and charge["id"],
        "livemode": True,
        "metadata": {"external_id": payment.external_id},
    }


def _charge(payment: Payment, expand: str = "") -> Json:
    return {
        "id": payment.id.replace("pi_", "py_"),
        "object": "charge",
        "payment_intent": payment.id,
        **_money(payment.amount),
        "amount_captured": cents(payment.amount),
        "amount_refunded": cents(payment.refunded),
        "captured": True,
        "status": "succeeded",
        "created": _seconds(payment.paid_at or payment.created_at),
        "billing_details": {"name": PAYER["name"], "tax_id": PAYER["document"]},
        "payment_method_details": {"type": "pix", "pix": {"bank_transaction_id": payment.end_to_end_id}},
        "livemode": True,
        **({"refunds": _list(_refunds(payment))} if expand.endswith(".refunds") else {}),
    }


def _refunds(payment: Payment) -> list[Json]:
    common = {"object": "refund", "payment_intent": payment.id, "status": "succeeded"}
    return [{"id": f"re_{id}", **common, **_money(amount)} for id, amount in reversed(payment.refunds)]


def _dispute(payment: Payment, dispute: Dispute, expand: str = "") -> Json:
    return {
        "id": dispute.id,
        "object": "dispute",
        "payment_intent": _intent(payment, expand) if expand.startswith("payment_intent") else payment.id,
        **_money(payment.amount),
        "status": DISPUTE_WORDS.get(dispute.stage, (dispute.stage,))[0],
        "reason": "fraudulent",
        "created": _seconds(dispute.created_at),
        "evidence_details": {"due_by": _seconds(dispute.created_at + timedelta(days=7))},
        "livemode": True,
    }


STAND_IN = Stripe
