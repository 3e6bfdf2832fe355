"""A stand-in for MonkeyPay."""

import re
import secrets
import time
from http import HTTPStatus
from urllib.parse import unquote

from gateway.sandbox.payment import Action, Dispute, Payment, iso
from gateway.sandbox.standin import Answer, Call, Json, Send, StandIn, hmac_sha256
from gateway.sandbox.traits import DISPUTES, EVERY_STEP, Traits

WORDS = {"waiting": "awaitingPayment", "paid": "completed"}
INFRACTION_WORDS = {"opened": "OPEN", "defended": "ACKNOWLEDGED", "cancelled": "CANCELLED"}


STATES = (
    "created", "pending", "processing", "awaitingPayment", "completed",
    "failed", "cancelled", "expired", "refunded", "infraction",
)  # fmt: skip


class MonkeyPay(StandIn):
    """It sends to the gateway whatever is registered, but a test only if its state has a URL."""

    TRAITS = Traits(payments=EVERY_STEP, payouts=EVERY_STEP, paid_after_expiry=True, sweep="everything")
    SOURCE = StandIn.SOURCE + 'api.organization_id = "sandbox"'

    registered: Json | None = None

    def webhooks(self, payment: Payment, action: Action | None) -> list[Json]:
        body = _transaction(payment)
        if payment.dispute and action in DISPUTES:
            return [body | {"infraction": _infraction(payment, payment.dispute)}]
        return [] if body["status"] == "partially_refunded" else [body]

    @classmethod
    def truth(cls, payment: Payment) -> dict[str, Json]:
        truth = super().truth(payment)
        # It acknowledges an infraction, but tells of no defence.
        if payment.dispute and payment.dispute.stage == "defended":
            truth[f"dispute/{payment.dispute.id}"]["status"] = "opened"
        return truth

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

    async def answer(self, call: Call) -> Answer | None:
        if (call.method, call.path) == ("POST", "/resource/auth/token"):
            sent = call.json
            token = self.issue_token(sent.get("clientId"), sent.get("clientSecret"))
            return (
                _ok({"accessToken": token, "tokenType": "Bearer", "expiresIn": 1800})
                if token
                else _error(401)
            )
        if call.path.startswith("/webhook/resource/"):
            return await self._manage(call) if self.has_token(call) else _error(401)
        route = re.fullmatch(r"/resource/transactions/(external-id/)?([^/]+)", call.path)
        if not route:
            return None
        if not self.has_token(call):
            return _error(401)
        payment = self.shown("external_id" if route[1] else "id", unquote(route[2]))
        return _ok(_transaction(payment)) if payment else _error(404)

    async def _manage(self, call: Call) -> Answer | None:
        if not (call.query.get("organizationId") or call.json.get("organizationId")):
            return _error(400)
        match call.method, call.path.removeprefix("/webhook/resource/"):
            case "GET", "send-events":
                wanted = call.query.get("transactionId")
                sends = [
                    send for send in reversed(self.sends) if wanted in (None, send.body["transactionId"])
                ]
                page, numbers = call.page(sends, "limit")
                return _ok({"items": [_send_event(send) for send in page], "total": len(sends), **numbers})
            case "GET", "organization-events":
                return _ok(self.registered | {"hasSecret": True}) if self.registered else _error(404)
            case "PUT", "events":
                return self._register(call.json)
            case "POST", "test-send":
                test = call.json.get("data", {})
                if (self.registered or {}).get(test.get("status")):
                    await self.send(test["payload"], self.secret)
                return _ok(None)
        return None

    def _register(self, sent: Json) -> Answer:
        first, renewed = self.registered is None, sent.pop("regenerateSecret", False)
        self.registered = (self.registered or dict.fromkeys(STATES)) | sent
        if renewed:
            self.secret = f"whsec_{secrets.token_hex(24)}"
        return _ok({"secret": str(self.secret)} if first or renewed else None)


def _send_event(send: Send) -> Json:
    return {
        "transactionId": send.body["transactionId"],
        "externalId": send.body["externalId"],
        "status": "completed" if send.status == 200 else "failed",
        "httpStatus": send.status,
        "attempts": 1,
        "payload": send.body,
        "createdAt": iso(send.at),
    }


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


def _ok(data: Json | None) -> Answer:
    return 200, {"error": False, "message": "ok", "data": data}


def _error(status: int) -> Answer:
    return status, {"error": True, "message": HTTPStatus(status).phrase, "data": None}


STAND_IN = MonkeyPay
