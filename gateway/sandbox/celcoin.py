"""A stand-in for Celcoin ITP."""

import re
import time
import uuid
from urllib.parse import parse_qsl, unquote

from gateway.sandbox.payment import Action, Payment, iso
from gateway.sandbox.standin import Answer, Call, Json, StandIn, hmac_sha256
from gateway.sandbox.traits import Traits

# The consent's status and the payment's.
WORDS = {
    "waiting": ("AWAITING_AUTHORISATION", None),
    "processing": ("AUTHORISED", "ACSP"),
    "paid": ("CONSUMED", "ACSC"),
    "failed": ("CONSUMED", "RJCT"),
    "expired": ("EXPIRED", None),
    "cancelled": ("REJECTED", None),
}
PAYMENT_EVENTS = {"ACSC": "PAYMENT_COMPLETED", "RJCT": "PAYMENT_REJECTED"}
REJECTION = {"code": "SALDO_INSUFICIENTE", "detail": "A conta não tem saldo"}


class Celcoin(StandIn):
    TRAITS = Traits(payments=("process", "succeed", "fail", "expire", "cancel"))

    def webhooks(self, payment: Payment, action: Action | None) -> list[Json]:
        consent, status = WORDS[payment.status]
        ids = {"paymentInitiationId": payment.id}
        events = [("CONSENT_STATUS_UPDATED", ids | {"currentStatus": consent})]
        if status:
            facts = ids | {"endToEndId": payment.end_to_end_id}
            facts |= {"rejectionReason": REJECTION["code"]} if status == "RJCT" else {}
            events.append(("PAYMENT_STATUS_UPDATED", facts | {"currentStatus": status}))
            # One change under both its names.
            events += [(PAYMENT_EVENTS[status], facts)] if status in PAYMENT_EVENTS else []
        return [{"event": name, "timestamp": iso(payment.updated_at), "data": data} for name, data in events]

    @classmethod
    def truth(cls, payment: Payment) -> dict[str, Json]:
        consent, status = WORDS[payment.status]
        word = "pending" if payment.status == "waiting" else consent.lower()
        return {f"consent/{payment.id}": {"status": word}, **(super().truth(payment) if status else {})}

    def sign(self, body: bytes, secret: str) -> dict[str, str]:
        return {
            "x-celcoin-signature": "sha256=" + hmac_sha256(secret, body),
            "x-celcoin-event-id": str(uuid.uuid4()),
            "x-celcoin-timestamp": str(int(time.time())),
        }

    async def answer(self, call: Call) -> Answer | None:
        if (call.method, call.path) == ("POST", "/v5/token"):
            form = dict(parse_qsl(call.body.decode()))
            token = self.issue_token(form.get("client_id"), form.get("client_secret"))
            if not token or form.get("grant_type") != "client_credentials":
                return _error(401)
            return 200, {"access_token": token, "token_type": "bearer", "expires_in": 2400}
        route = re.fullmatch(r"/baas/v1/open/itp/payment-initiation/([^/]+)", call.path)
        if not route:
            return None
        if not self.has_token(call):
            return _error(401)
        payment = self.shown("id", unquote(route[1]))
        return (200, _initiation(payment)) if payment else _error(404)


def _initiation(payment: Payment) -> Json:
    consent, status = WORDS[payment.status]
    entry = {
        "paymentId": f"pay-{payment.id[:13]}",
        "endToEndId": payment.end_to_end_id,
        "status": status,
        "statusUpdateDateTime": iso(payment.updated_at),
        "payment": {"amount": f"{payment.amount:.2f}", "currency": "BRL"},
        "rejectionReason": REJECTION if status == "RJCT" else None,
    }
    return {"id": payment.id, "ofConsent": {"status": consent}, "ofPayments": [entry] if status else []}


def _error(status: int) -> Answer:
    return status, {"errors": [{"code": str(status), "detail": "sandbox"}]}


STAND_IN = Celcoin
