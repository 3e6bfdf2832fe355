"""A stand-in for Mercado Pago's Payments API."""

import json
import secrets
import time
import uuid
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from typing import ClassVar

from msgspec.structs import replace

from gateway.sandbox.payment import PAYER, Action, Dispute, Payment
from gateway.sandbox.standin import Answer, Call, Json, StandIn, hmac_sha256
from gateway.sandbox.traits import Traits

# A status and its detail, by the payment's status or its dispute's stage.
WORDS = {
    "waiting": ("pending", "pending_waiting_transfer"),
    "processing": ("in_process", "pending_review_manual"),
    "paid": ("approved", "accredited"),
    "failed": ("rejected", "rejected_by_bank"),
    "expired": ("cancelled", "expired"),
    "cancelled": ("cancelled", "by_collector"),
    "opened": ("charged_back", "in_process"),
    "won": ("charged_back", "reimbursed"),
    "lost": ("charged_back", "settled"),
}


class MercadoPago(StandIn):
    TRAITS: ClassVar = Traits(
        payments=("process", "succeed", "fail", "expire", "cancel", "refund", "dispute", "resolve"),
        results=("won", "lost"),
        claims_status=False,
        sweep="everything",
    )
    SOURCE: ClassVar = """
        secrets = ["sandbox-mercadopago-secret"]
        api.token = "APP_USR-sandbox-access-token"
    """

    def named(self, payment: Payment) -> Payment:
        return replace(payment, id=str(10**14 + secrets.randbelow(10**14)))

    @classmethod
    def dispute_id(cls, payment: Payment, dispute: Dispute) -> str:
        return payment.id

    def webhooks(self, payment: Payment, action: Action | None) -> list[Json]:
        return [_notification("payment", "updated" if action else "created", payment.id)]

    def test_webhook(self) -> Json:
        return _notification("test", "created", "1")

    def address(self, content: Json, secret: str) -> str:
        return f"?data.id={content['data']['id']}&type={content['type']}"

    def sign(self, body: bytes, secret: str) -> dict[str, str]:
        request_id, now = uuid.uuid4(), time.time_ns() // 10**6
        manifest = f"id:{json.loads(body)['data']['id']};request-id:{request_id};ts:{now};"
        signature = hmac_sha256(secret, manifest.encode())
        return {"x-request-id": str(request_id), "x-signature": f"ts={now},v1={signature}"}

    async def answer(self, call: Call) -> Answer | None:
        if call.method != "GET" or not call.path.startswith(("/v1/payments/", "/v1/orders")):
            return None
        if call.headers.get("authorization") != f"Bearer {self.api.token}":
            return _error(401, "unauthorized")
        if call.path == "/v1/orders":
            return 200, {"paging": {"total": 0}, "data": []}
        if call.path == "/v1/payments/search":
            return self._search(call)
        payment = self.shown("id", call.path.removeprefix("/v1/payments/"))
        return (200, _payment(payment)) if payment else _error(404, "not_found")

    def _search(self, call: Call) -> Answer:
        query = call.query
        found = [
            each for each in self.all_shown() if query.get("external_reference") in (None, each.external_id)
        ]
        if query.get("range") == "date_last_updated":
            try:
                begin, end = (
                    datetime.strptime(query.get(name, ""), "%Y-%m-%dT%H:%M:%S.%f%z")
                    for name in ("begin_date", "end_date")
                )
            except ValueError:
                return _error(400, "bad_request")
            found = [each for each in found if begin <= each.changed_at <= end]
            found.sort(key=lambda each: each.changed_at)
        page, offset = call.slice(found, "offset")
        return 200, {"paging": {"total": len(found), "offset": offset}, "results": list(map(_payment, page))}


def _notification(type: str, action: str, id: str) -> Json:
    number = secrets.randbelow(10**12)
    return {"id": number, "live_mode": True, "type": type, "action": f"{type}.{action}", "data": {"id": id}}


def _time(at: datetime | None) -> str | None:
    return at.astimezone(timezone(timedelta(hours=-4))).isoformat(timespec="milliseconds") if at else None


def _payment(payment: Payment) -> Json:
    status, detail = WORDS[payment.dispute.stage if payment.dispute else payment.status]
    if payment.refunded == payment.amount:
        status = detail = "refunded"
    elif payment.refunds and not payment.dispute:
        detail = "partially_refunded"
    fee = {
        "type": "mercadopago_fee",
        "fee_payer": "collector",
        "amount": round(payment.amount / Decimal(100), 2),
    }
    pix = f"PIX{payment.end_to_end_id}" if payment.paid_at else None
    return {
        "id": int(payment.id),
        "live_mode": True,
        "operation_type": "regular_payment",
        "status": status,
        "status_detail": detail,
        "date_created": _time(payment.created_at),
        "date_approved": _time(payment.paid_at),
        "date_last_updated": _time(payment.changed_at),
        "external_reference": payment.external_id,
        "payment_method_id": "pix",
        "payment_type_id": "bank_transfer",
        "currency_id": "BRL",
        "transaction_amount": payment.amount,
        "transaction_amount_refunded": payment.refunded,
        "fee_details": [fee] if payment.paid_at else [],
        "payer": {"identification": {"type": "CPF", "number": PAYER["document"]}},
        "point_of_interaction": {"transaction_data": {"transaction_id": pix}},
    }


def _error(status: int, error: str) -> Answer:
    return status, {"status": status, "error": error, "message": error, "cause": []}


STAND_IN = MercadoPago
