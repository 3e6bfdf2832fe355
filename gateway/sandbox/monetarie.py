"""A stand-in for Monetarie."""

import hmac
import re
import secrets
import time
import uuid
from datetime import timedelta
from decimal import Decimal
from functools import cached_property
from urllib.parse import unquote

from gateway.errors import BadRequest
from gateway.sandbox.payment import PAYER, Action, Dispute, Payment, iso
from gateway.sandbox.standin import Answer, Call, Json, StandIn, hmac_sha256
from gateway.sandbox.traits import DISPUTES, Traits

FEE = 350
# By the payment's status: the event and the status in its body. None sends nothing.
Events = dict[str, tuple[str, str] | None]
CHARGES: Events = {
    "waiting": ("pix.charge.created", "created"),
    "paid": ("pix.charge.paid", "paid"),
    "expired": ("pix.charge.expired", "expired"),
    "cancelled": ("pix.charge.cancelled", "cancelled"),
}
PAYOUTS: Events = {
    "waiting": ("pix.payout.queued", "queued"),
    "processing": ("pix.payout.processing", "processing"),
    "paid": ("pix.payout.confirmed", "settled"),
    "failed": ("pix.payout.failed", "rejected"),
}
TRANSFERS_IN: Events = {"waiting": None, "paid": ("tef.transfer.received", "settled")}
TRANSFERS_OUT: Events = {
    "waiting": None,
    "paid": ("tef.transfer.sent", "settled"),
    "failed": ("tef.transfer.failed", "failed"),
}
EVENT_NAMES = {
    *(each[0] for way in (CHARGES, PAYOUTS, TRANSFERS_IN, TRANSFERS_OUT) for each in way.values() if each),
    "pix.payout.returned", "pix.return.received", "pix.refund.requested", "pix.refund.completed",
    "pix.infraction.created", "pix.infraction.resolved", "pix.infraction.defense_submitted", "webhook.test",
}  # fmt: skip
API_WORDS = {"waiting": "pending", "paid": "settled"}
MED_WORDS = {"opened": "ACKNOWLEDGED", "defended": "ACKNOWLEDGED", "cancelled": "CANCELLED"}
VERDICTS = {"lost": "AGREED", "won": "DISAGREED"}
KEYS = {
    "transactions": "id",
    "transactions/e2e": "end_to_end_id",
    "transactions/ref": "external_id",
    "med": "dispute",
}


class Monetarie(StandIn):
    TRAITS = Traits(
        payments=("succeed", "expire", "cancel", "refund", *DISPUTES),
        payouts=("process", "succeed", "fail", "refund"),
        internal_transfers=True,
        sweep="movements",
        # Its API shows no return, defence or verdict.
        unrecoverable=("refund", "defend", "resolve"),
    )

    def webhooks(self, payment: Payment, action: Action | None) -> list[Json]:
        if payment.internal and (payment.refunds or payment.dispute):
            raise BadRequest("an internal transfer can't be refunded or disputed")
        if action == "refund":
            return _returns(payment)
        if payment.dispute:
            return _infraction(payment, payment.dispute)
        events = ((CHARGES, PAYOUTS), (TRANSFERS_IN, TRANSFERS_OUT))[payment.internal][payment.payout]
        if payment.status not in events:
            raise BadRequest(f"at Monetarie, such a transaction is never {payment.status}")
        if (event := events[payment.status]) is None:
            return []
        known = _transaction(payment)
        shared = (
            "external_id",
            "end_to_end_id",
            "amount",
            "fee_amount",
            "counterparty_name",
            "payer_document",
        )
        facts = {name: known[name] for name in shared} | {"paid_at": iso(payment.paid_at)}
        # The one published pix.charge.paid has no transaction id.
        return [
            _event(*event, facts if event[0] == "pix.charge.paid" else facts | {"transaction_id": payment.id})
        ]

    def test_webhook(self) -> Json:
        return _event("webhook.test", "test", {})

    def sign(self, body: bytes, secret: str) -> dict[str, str]:
        now = int(time.time())
        return {
            "X-Monetarie-Signature": "sha256=" + hmac_sha256(secret, b"%d.%b" % (now, body)),
            "X-Monetarie-Timestamp": str(now),
            "X-Monetarie-Event-Id": str(uuid.uuid4()),
        }

    async def answer(self, call: Call) -> Answer | None:
        if not call.path.startswith("/api/external/"):
            return None
        if call.headers.get("authorization") != f"ApiKey {self.api.client_id}:{self.api.client_secret}":
            return 401, {"worked": False, "detail": "invalid key"}
        match call.method, call.path.split("/")[3:]:
            case "GET", ["statement"]:
                return self._statement(call)
            case "GET", ["med"]:
                return 200, {
                    "worked": True,
                    "meds": [_med(each, each.dispute) for each in self.all_shown() if each.dispute],
                }
            case "GET", ["webhooks"]:
                return 200, list(self._webhooks.values())
            case "POST", ["webhooks"]:
                return self._register(call)
            case "DELETE", ["webhooks", id]:
                return (
                    (204, None)
                    if self._webhooks.pop(id, None)
                    else (404, {"errors": {"not_found": "no such webhook"}})
                )
        return self._look_up(call)

    @cached_property
    def _webhooks(self) -> dict[str, Json]:
        """It sends to the gateway, whatever these say."""
        return {}

    def _register(self, call: Call) -> Answer:
        sent = call.json
        if (
            call.headers.get("hmac")
            != hmac.new(str(self.api.client_secret).encode(), call.body, "sha512").hexdigest()
        ):
            return 401, {"worked": False, "detail": "the hmac header is wrong"}
        if not sent.get("events") or not set(sent["events"]) <= EVENT_NAMES:
            return 400, {"errors": {"events": ["blank or invalid"]}}
        if not (str(sent.get("url")).startswith("https://") or sent.get("allow_insecure")):
            return 422, {"worked": False, "detail": "the URL must use HTTPS"}
        self.secret, id = sent.get("secret") or secrets.token_hex(16), str(uuid.uuid4())
        self._webhooks[id] = {**sent, "id": id, "secret": self.secret, "is_active": True}
        return 201, {"worked": True, **self._webhooks[id]}

    def _statement(self, call: Call) -> Answer:
        """Movements only: a charge that nobody paid is none."""
        first, last = call.query.get("date_from", ""), call.query.get("date_to", "9")
        moved = (each for each in self.all_shown() if each.payout or each.paid_at)
        page, numbers = call.page(
            [each for each in moved if first <= each.created_at.date().isoformat() <= last], "per_page"
        )
        return 200, {"worked": True, "data": [_transaction(each) for each in page], **numbers}

    def _look_up(self, call: Call) -> Answer | None:
        route = re.fullmatch(rf"/api/external/({'|'.join(KEYS)})/([^/]+)", call.path)
        if not route:
            return None
        payment = self.shown(KEYS[route[1]], unquote(route[2]))
        if payment and route[1] == "med" and payment.dispute:
            return 200, {"worked": True, "med": _med(payment, payment.dispute)}
        # A rejected payout is found by its other keys only.
        if payment and route[1] != "med" and (route[1], payment.status) != ("transactions", "failed"):
            return 200, {"worked": True, "data": _transaction(payment)}
        return 404, {"worked": False, "detail": "not found"}


def _units(amount: Decimal) -> int:
    return int(amount * 10_000)


def _event(name: str, status: str, facts: Json) -> Json:
    return {"event_type": name, "status": status, "account_id": 1001, **facts}


def _transaction(payment: Payment) -> Json:
    payer, payee = payment.parties
    has_pix_id = not payment.internal and (payment.payout or payment.paid_at)
    return {
        "transaction_id": payment.id,
        "end_to_end_id": payment.end_to_end_id if has_pix_id else None,
        "external_id": payment.external_id,
        "type": "internal" if payment.internal else "pix",
        "direction": "outbound" if payment.payout else "inbound",
        "status": API_WORDS.get(payment.status, payment.status),
        "amount": _units(payment.amount),
        "fee_amount": FEE if payment.paid_at and not payment.internal else 0,
        "counterparty_name": PAYER["name"] if payment.paid_at else None,
        "payer_document": payer["document"] if payment.paid_at else None,
        "payer_ispb": payer["ispb"] if payment.paid_at else None,
        "payer_bank_name": payer["bank"] if payment.paid_at else None,
        "recipient_document": payee["document"],
        "failure_reason": "AC03" if payment.status == "failed" else None,
        "created_at": iso(payment.created_at),
        "completed_at": iso(payment.paid_at),
    }


def _returns(payment: Payment) -> list[Json]:
    id, amount = payment.refunds[-1]
    facts = {
        "return_id": id,
        "end_to_end_id": payment.end_to_end_id,
        "external_id": payment.external_id,
        "amount": _units(amount),
        "returned_at": iso(payment.updated_at),
    }
    credit = [_event("pix.return.received", "settled", facts)] if payment.payout else []
    return [_event("pix.payout.returned", "returned", facts), *credit]


def _med(payment: Payment, dispute: Dispute) -> Json:
    return {
        "id": dispute.id,
        "type": "REFUND_REQUEST",
        "status": MED_WORDS.get(dispute.stage, "CLOSED"),
        "amount": _units(payment.amount),
        "original_end_to_end_id": payment.end_to_end_id,
        "reason": "Suspeita de golpe",
        "created_at": iso(dispute.created_at),
    }


def _infraction(payment: Payment, dispute: Dispute) -> list[Json]:
    about = {"infraction_id": dispute.id, "e2e_id": payment.end_to_end_id, "amount": _units(payment.amount)}
    facts = about | {"defense_deadline": iso(dispute.created_at + timedelta(days=7))}
    if dispute.stage == "defended":
        return [_event("pix.infraction.defense_submitted", "defense_submitted", facts)]
    if dispute.stage == "opened":
        events = [
            ("pix.infraction.created", "ACKNOWLEDGED", facts),
            ("pix.refund.requested", "requested", about),
        ]
    else:
        facts["analysis_result"] = VERDICTS.get(dispute.stage)
        status = MED_WORDS.get(dispute.stage, "CLOSED")
        events = [("pix.infraction.resolved", status, facts), ("pix.refund.completed", "completed", about)]
    return [_event(*event) for event in events]


STAND_IN = Monetarie
