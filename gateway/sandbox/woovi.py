"""A stand-in for Woovi."""

import base64
import hmac
import re
import uuid
from datetime import UTC, datetime
from typing import ClassVar
from urllib.parse import unquote

from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from msgspec.structs import replace

from gateway.sandbox.payment import Action, Dispute, Payment, cents, iso
from gateway.sandbox.standin import Answer, Call, Json, StandIn
from gateway.sandbox.traits import Traits

# Two well-known primes make a key that is the same in every process, and plainly no secret.
P, Q, E = 2**607 - 1, 2**521 - 1, 65537
D = pow(E, -1, (P - 1) * (Q - 1))
KEY = rsa.RSAPrivateNumbers(
    P, Q, D, D % (P - 1), D % (Q - 1), pow(Q, -1, P), rsa.RSAPublicNumbers(E, P * Q)
).private_key()
PEM = KEY.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()

CHARGES = {"waiting": "ACTIVE", "paid": "COMPLETED", "expired": "EXPIRED"}
PAYOUTS = {"paid": "CONFIRMED", "failed": "FAILED", "cancelled": "REMOVED"}
DISPUTES = {"opened": "CREATED", "won": "REJECTED", "lost": "ACCEPTED", "cancelled": "CANCELED"}


class Woovi(StandIn):
    TRAITS: ClassVar = Traits(
        payments=("succeed", "expire", "refund", "dispute", "resolve"),
        payouts=("succeed", "fail"),
        sweep="movements",
        unrecoverable=("dispute",),
    )
    SOURCE: ClassVar = f"""
        secrets = ["openpix_sandbox-hmac-key"]
        public_keys = ["{"".join(PEM.splitlines()[1:-1])}"]
        api.token = "sandbox-woovi-app-id"
    """

    def named(self, payment: Payment) -> Payment:
        return replace(payment, id=payment.end_to_end_id if payment.payout else uuid.uuid4().hex)

    @classmethod
    def dispute_id(cls, payment: Payment, dispute: Dispute) -> str:
        return payment.end_to_end_id

    def webhooks(self, payment: Payment, action: Action | None) -> list[Json]:
        pix, account = _pix(payment), {"account": {"environment": "PRODUCTION"}}
        if payment.payout:
            word = PAYOUTS.get(payment.status)
            sent = {"value": pix["value"], "status": word, "correlationID": payment.external_id}
            transaction = {name: pix[name] for name in ("value", "endToEndId", "time")}
            return [
                {"event": f"OPENPIX:MOVEMENT_{word}", "payment": sent, "transaction": transaction}
            ] * bool(word)
        if action == "refund":
            refund = {
                "refundTransaction": _refunds(payment)[-1],
                "originalTransaction": pix | {"charge": None},
            }
            return [{"event": "PIX_TRANSACTION_REFUND_SENT_CONFIRMED", **refund}]
        if payment.dispute:
            dispute = _dispute(payment, payment.dispute.stage)
            word = "OPENED" if action == "dispute" else dispute["status"]
            return [{"event": f"OPENPIX:DISPUTE_{dispute['status']}", "dispute": dispute | {"status": word}}]
        if action == "succeed":
            paid = {"charge": _charge(payment), "pix": pix, **account}
            return [
                {"event": f"OPENPIX:{event}", **paid}
                for event in ("CHARGE_COMPLETED", "TRANSACTION_RECEIVED")
            ]
        event = "EXPIRED" if action else "CREATED"
        return [{"event": f"OPENPIX:CHARGE_{event}", "charge": _charge(payment), **account}]

    def test_webhook(self) -> Json:
        return {"data_criacao": iso(datetime.now(UTC)), "event": "OPENPIX:CHARGE_COMPLETED"}

    def sign(self, body: bytes, secret: str) -> dict[str, str]:
        """A forgery is another customer's webhook: Woovi's signature on it is right."""
        return {
            "x-webhook-signature": base64.b64encode(KEY.sign(body, padding.PKCS1v15(), SHA256())).decode(),
            "x-openpix-signature": base64.b64encode(hmac.digest(secret.encode(), body, "sha1")).decode(),
        }

    async def answer(self, call: Call) -> Answer | None:
        if call.path == "/api/v1/webhook/public-keys":
            return 200, {"public_keys": [{"key": PEM, "is_current": True}]}
        route = re.fullmatch(r"/api/v1/(charge|transaction|dispute)(?:/([^/]+))?(/refund)?", call.path)
        if not route or call.method != "GET":
            return None
        if call.headers.get("authorization") != self.api.token:
            return 401, {"data": None, "errors": [{"message": "appID inválido"}]}
        if route[2] is None:
            return self._transactions(call) if route[1] == "transaction" else None
        what, key = route[1], unquote(route[2])
        payment = self.shown("id", key) or self.shown(
            "external_id" if what == "charge" else "end_to_end_id", key
        )
        if payment and what == "charge" and not payment.payout:
            return 200, {"refunds": _refunds(payment)} if route[3] else {"charge": _charge(payment)}
        if payment and what == "transaction" and payment.status in ("paid", "failed"):
            return 200, {"transaction": _pix(payment)}
        if payment and what == "dispute" and payment.dispute:
            return 200, {"dispute": _dispute(payment, payment.dispute.stage)}
        return 400, {"error": f"{what} not found"}

    def _transactions(self, call: Call) -> Answer:
        start, end = call.query.get("start", ""), call.query.get("end", "9")
        rows = [
            row
            for each in self.all_shown()
            if each.status in ("paid", "failed")
            for row in (*(refund | {"charge": _charge(each)} for refund in _refunds(each)), _pix(each))
            if start <= row["time"] <= end
        ]
        page, skip = call.slice(rows, "skip")
        return 200, {
            "pageInfo": {"skip": skip, "hasNextPage": skip + len(page) < len(rows)},
            "transactions": page,
        }


def _charge(payment: Payment) -> Json:
    return {
        "identifier": payment.id,
        "transactionID": payment.id,
        "correlationID": payment.external_id,
        "status": CHARGES.get(payment.status),
        "value": cents(payment.amount),
        "fee": 85,
        "createdAt": iso(payment.created_at),
        "updatedAt": iso(payment.paid_at or payment.updated_at),
        "paidAt": iso(payment.paid_at),
    }


def _pix(payment: Payment) -> Json:
    """It stays CONFIRMED when it is refunded."""
    debit, credit = (
        {
            "holder": {"name": party["name"], "taxID": {"taxID": party["document"]}},
            "psp": {"id": "54811417" if ours else party["ispb"], "name": party["bank"]},
        }
        for party, ours in zip(payment.parties, (payment.payout, not payment.payout), strict=True)
    )
    return {
        "type": "PAYMENT",
        "status": "CONFIRMED" if payment.paid_at else "REJECTED",
        "value": cents(payment.amount),
        "time": iso(payment.paid_at or payment.updated_at),
        "endToEndId": payment.end_to_end_id,
        "debitParty": debit,
        "creditParty": credit,
        **({} if payment.payout else {"transactionID": payment.id, "charge": _charge(payment)}),
    }


def _refunds(payment: Payment) -> list[Json]:
    done = {"type": "REFUND", "status": "CONFIRMED", "time": iso(payment.updated_at)}
    return [done | {"endToEndId": id, "value": cents(amount)} for id, amount in payment.refunds]


def _dispute(payment: Payment, stage: str) -> Json:
    return {
        "type": "MED",
        "status": DISPUTES[stage],
        "endToEndId": payment.end_to_end_id,
        "value": cents(payment.amount),
        "disputeReason": "Suspeita de golpe",
    }


STAND_IN = Woovi
