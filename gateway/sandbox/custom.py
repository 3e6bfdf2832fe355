"""A stand-in for an invented provider, which SOURCE describes. It can't play other custom sources."""

import base64
import hmac
import re
import time
import uuid
from urllib.parse import unquote

from gateway.sandbox.payment import Action, Dispute, Payment, cents, iso
from gateway.sandbox.standin import Answer, Call, Json, StandIn
from gateway.sandbox.traits import DISPUTES, EVERY_STEP, Traits

DISPUTE_WORDS = {"opened": "claimed", "defended": "answered", "cancelled": "cancelled"}


class Custom(StandIn):
    TRAITS = Traits(payments=EVERY_STEP, payouts=EVERY_STEP[:6], paid_after_expiry=True, sweep="everything")
    SOURCE = """
        secrets = ["whsec_c2FuZGJveC1jdXN0b20tc2VjcmV0"]
        signature.scheme = "standard_webhooks"
        at = "/data"
        units_per_real = 100
        ignore_events = ["customer.*"]
        test_events = ["ping"]
        kinds = { charge = "payment", transfer = "payout", claim = "dispute" }
        results = { merchant = "won", payer = "lost" }

        [fields]
        event = "/type"
        live = "/live"
        kind = "/object"
        id = "/id"
        status = "/state"
        external_id = "/reference"
        end_to_end_id = "/pix/e2e"
        amount = "/cents"
        refunded_amount = "/refunded_cents"
        created_at = "/created"
        updated_at = "/updated"
        settled_at = "/paid"
        payer_name = "/from/name"
        payer_document = "/from/document"
        payment_id = "/charge"
        result = "/winner"

        [statuses]
        waiting = "pending"
        processing = "processing"
        paid = "succeeded"
        failed = "failed"
        expired = "expired"
        cancelled = "cancelled"
        claimed = "opened"
        answered = "defended"
        decided = "closed"

        [api]
        token = "sandbox-custom-api-key"
        paths = { transaction = "/movements/{id}", dispute = "/claims/{id}", list = "/movements" }
        list = { at = "/items", since = "updated_since", times = "unix", page = "page" }
    """

    def webhooks(self, payment: Payment, action: Action | None) -> list[Json]:
        disputed = payment.dispute if action in DISPUTES else None
        data = _claim(payment, disputed) if disputed else _movement(payment)
        return [{"type": f"{data['object']}.changed", "live": True, "data": data}]

    def test_webhook(self) -> Json:
        return {"type": "ping"}

    def sign(self, body: bytes, secret: str) -> dict[str, str]:
        id, now = f"msg_{uuid.uuid4().hex}", str(int(time.time()))
        key = base64.b64decode(secret.removeprefix("whsec_") + "==")
        digest = base64.b64encode(hmac.digest(key, f"{id}.{now}.".encode() + body, "sha256")).decode()
        return {"webhook-id": id, "webhook-timestamp": now, "webhook-signature": f"v1,{digest}"}

    async def answer(self, call: Call) -> Answer | None:
        route = re.fullmatch(r"/movements|/(movements|claims)/([^/]+)", call.path)
        if not route:
            return None
        if call.headers.get("authorization") != f"Bearer {self.api.token}":
            return 401, {"error": "unauthorized"}
        if not route[1]:
            return self._list(call)
        payment = self.shown("id" if route[1] == "movements" else "dispute", unquote(route[2]))
        if payment and route[1] == "movements":
            return 200, _movement(payment)
        return (200, _claim(payment, payment.dispute)) if payment and payment.dispute else (404, {})

    def _list(self, call: Call) -> Answer:
        if not (since := call.query.get("updated_since", "")).isdecimal():
            return 400, {"error": "updated_since"}
        found = [
            (each, dispute)
            for each in reversed(self.all_shown())
            for dispute in ([None, each.dispute] if each.dispute else [None])
            if (dispute or each).updated_at.timestamp() >= int(since)
        ]
        page, _ = call.page(found, "limit")
        return 200, {
            "items": [_claim(each, dispute) if dispute else _movement(each) for each, dispute in page]
        }


def _movement(payment: Payment) -> Json:
    return {
        "object": "transfer" if payment.payout else "charge",
        "id": payment.id,
        "state": payment.status,
        "reference": payment.external_id,
        "pix": {"e2e": payment.end_to_end_id},
        "cents": cents(payment.amount),
        "refunded_cents": cents(payment.refunded) or None,
        "created": iso(payment.created_at),
        "updated": iso(payment.updated_at),
        "paid": iso(payment.paid_at),
        "from": payment.parties[0],
    }


def _claim(payment: Payment, dispute: Dispute) -> Json:
    return {
        "object": "claim",
        "id": dispute.id,
        "charge": payment.id,
        "state": DISPUTE_WORDS.get(dispute.stage, "decided"),
        "winner": {"won": "merchant", "lost": "payer"}.get(dispute.stage),
        "cents": cents(payment.amount),
        "updated": iso(dispute.updated_at),
    }


STAND_IN = Custom
