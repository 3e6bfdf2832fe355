"""A stand-in for MonkeyPay."""

import json
import re
import time
from urllib.parse import unquote

from gateway.errors import BadRequest
from gateway.sandbox.payment import Action, Dispute, Payment, iso
from gateway.sandbox.standin import Answer, Call, Json, StandIn, hmac_sha256

WORDS = {"waiting": "awaitingPayment", "paid": "completed"}
INFRACTION_WORDS = {"opened": "OPEN", "defended": "ACKNOWLEDGED", "cancelled": "CANCELLED"}


class MonkeyPay(StandIn):
    def webhooks(self, payment: Payment, action: Action | None) -> list[Json]:
        if payment.internal:
            raise BadRequest("MonkeyPay has no internal transfers")
        body = _transaction(payment)
        if payment.dispute and action in ("dispute", "defend", "resolve"):
            return [body | {"infraction": _infraction(payment, payment.dispute)}]
        return [] if body["status"] == "partially_refunded" else [body]

    def test_webhook(self) -> Json:
        return {
            "transactionId": "00000000-0000-4000-8000-000000000000",
            "externalId": "test",
            "status": "completed",
        }

    def sign(self, body: bytes, secret: str) -> dict[str, str]:
        now = int(time.time())
        return {
            "x-webhook-timestamp": str(now),
            "x-webhook-signature": hmac_sha256(secret, b"%d.%b" % (now, body)),
        }

    def answer(self, call: Call) -> Answer | None:
        if (call.method, call.path) == ("POST", "/resource/auth/token"):
            sent = json.loads(call.body)
            token = self.issue_token(sent.get("clientId"), sent.get("clientSecret"))
            return (
                _ok({"accessToken": token, "tokenType": "Bearer", "expiresIn": 1800})
                if token
                else _error(401)
            )
        route = re.fullmatch(r"/resource/transactions/(external-id/)?([^/]+)", call.path)
        if not route:
            return None
        if not self.has_token(call):
            return _error(401)
        payment = self.shown("external_id" if route[1] else "id", unquote(route[2]))
        return _ok(_transaction(payment)) if payment else _error(404)


def _transaction(payment: Payment) -> Json:
    status = WORDS.get(payment.status, payment.status)
    if payment.refunds:
        status = "refunded" if payment.refunded == payment.amount else "partially_refunded"
    sender, receiver = (
        {
            "name": party["name"],
            "document": party["document"],
            "bankIspb": party["ispb"],
            "bankName": party["bank"],
        }
        for party in payment.parties
    )
    return {
        "id": payment.id,
        "transactionId": payment.id,
        "externalId": payment.external_id,
        "type": "pix_out" if payment.payout else "pix_in",
        "status": status,
        "amount": payment.amount,
        **({"refundedAmount": payment.refunded} if payment.refunds else {}),
        "method": "pix",
        "pixKey": None,
        "qrCode": None if payment.payout else f"000201sandbox{payment.id}",
        "endToEnd": payment.end_to_end_id if payment.paid_at else None,
        "sender": sender if payment.paid_at or payment.payout else None,
        "receiver": receiver,
        "errorMessage": "Recusado pelo banco" if payment.status == "failed" else None,
        "createdAt": iso(payment.created_at),
        "updatedAt": iso(payment.updated_at),
    }


def _infraction(payment: Payment, dispute: Dispute) -> Json:
    agreed = (dispute.stage == "lost") != payment.payout
    return {
        "id": dispute.id,
        "type": "REFUND_REQUEST",
        "status": INFRACTION_WORDS.get(dispute.stage, "CLOSED"),
        "amount": payment.amount,
        "reason": "Suspeita de golpe",
        "reportedBy": "DEBITED_PARTICIPANT",
        "analysisResult": None if dispute.stage in INFRACTION_WORDS else "AGREED" if agreed else "DISAGREED",
        "analysisDetails": None,
        "createdAt": iso(dispute.created_at),
        "updatedAt": iso(dispute.updated_at),
    }


def _ok(data: Json) -> Answer:
    return 200, {"error": False, "message": "ok", "data": data}


def _error(status: int) -> Answer:
    return status, {"error": True, "message": "not found" if status == 404 else "unauthorized", "data": None}
