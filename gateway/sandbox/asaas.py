"""A stand-in for Asaas. Every payment is a Pix, though it can be charged back as a card can."""

import secrets
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import ClassVar
from urllib.parse import unquote

from msgspec.structs import replace

from gateway.sandbox.payment import Action, Dispute, Payment
from gateway.sandbox.standin import Answer, Call, Json, StandIn
from gateway.sandbox.traits import DISPUTES, Traits

WORDS = {"processing": "CONFIRMED", "paid": "RECEIVED", "expired": "OVERDUE"}
# The payment's status and the chargeback's.
CHARGEBACKS = {
    "opened": ("CHARGEBACK_REQUESTED", "REQUESTED"),
    "defended": ("CHARGEBACK_DISPUTE", "IN_DISPUTE"),
    "won": ("AWAITING_CHARGEBACK_REVERSAL", "REVERSED"),
    "lost": ("CHARGEBACK_DISPUTE", "DISPUTE_LOST"),
}


class Asaas(StandIn):
    TRAITS: ClassVar = Traits(
        payments=("process", "succeed", "expire", "cancel", "refund", *DISPUTES),
        results=("won", "lost"),
        paid_after_expiry=True,
        sweep="settled",
    )
    SOURCE: ClassVar = """
        secrets = ["sandbox-asaas-webhook-token-0123456789"]
        api.token = "$aact_sandbox-api-key"
    """

    def named(self, payment: Payment) -> Payment:
        return replace(payment, id=f"pay_{secrets.token_hex(8)}")

    @classmethod
    def dispute_id(cls, payment: Payment, dispute: Dispute) -> str:
        return payment.id

    def webhooks(self, payment: Payment, action: Action | None) -> list[Json]:
        record = _payment(payment)
        event = "DELETED" if action == "cancel" else record["status"] if action else "CREATED"
        if action == "refund" and payment.refunded < payment.amount:
            event = "PARTIALLY_REFUNDED"
        return [
            {
                # As at Asaas, only what follows the & differs.
                "id": f"evt_{event.encode().hex()[:32]}&{secrets.randbelow(10**15)}",
                "event": f"PAYMENT_{event}",
                "dateCreated": _local(datetime.now(UTC)),
                "payment": record,
            }
        ]

    def sign(self, body: bytes, secret: str) -> dict[str, str]:
        return {"asaas-access-token": secret}

    async def answer(self, call: Call) -> Answer | None:
        if call.method != "GET" or not call.path.startswith(("/v3/payments", "/v3/pix/transactions/")):
            return None
        if call.headers.get("access_token") != self.api.token or not call.headers.get("user-agent"):
            return 401, {"errors": [{"code": "invalid_access_token", "description": "Chave inválida"}]}
        payment = self.shown("id", unquote(call.path.rpartition("/")[2]).removeprefix("pix_"))
        if call.path.startswith("/v3/pix/"):
            return (
                (200, {"effectiveDate": _local(payment.paid_at)})
                if payment and payment.paid_at
                else (404, None)
            )
        if call.path != "/v3/payments":
            return (200, _payment(payment)) if payment else (404, None)
        query, rows = call.query, [_payment(each) for each in self.all_shown()]
        for name in ("status", "externalReference"):
            rows = [row for row in rows if query.get(name) in (None, row[name])]
        for name in ("dateCreated", "paymentDate"):
            rows = [row for row in rows if (row[name] or "") >= query.get(f"{name}[ge]", "")]
        rows = [row for row in rows if not row["deleted"]]
        page, offset = call.slice(rows, "offset")
        return 200, {"hasMore": offset + len(page) < len(rows), "totalCount": len(rows), "data": page}


def _local(at: datetime) -> str:
    return f"{at - timedelta(hours=3):%Y-%m-%d %H:%M:%S}"


def _payment(payment: Payment) -> Json:
    status, chargeback = WORDS.get(payment.status, "PENDING"), None
    if payment.dispute:
        status, stage = CHARGEBACKS[payment.dispute.stage]
        chargeback = {"status": stage, "reason": "FRAUD"}
    return {
        "object": "payment",
        "id": payment.id,
        "dateCreated": _local(payment.created_at)[:10],
        "value": payment.amount,
        "netValue": max(payment.amount - Decimal("0.99"), Decimal(0)),
        "externalReference": payment.external_id,
        "billingType": "PIX",
        "pixTransaction": payment.paid_at and f"pix_{payment.id}",
        "status": "REFUNDED" if payment.refunded == payment.amount else status,
        "paymentDate": payment.paid_at and _local(payment.paid_at)[:10],
        "deleted": payment.status == "cancelled",
        "chargeback": chargeback,
        "refunds": [
            {"status": "DONE", "value": amount, "endToEndIdentifier": id} for id, amount in payment.refunds
        ]
        or None,
    }


STAND_IN = Asaas
