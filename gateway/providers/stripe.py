"""Stripe: PaymentIntents, with their charge's refunds and disputes."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from typing import ClassVar

from msgspec.structs import replace

from gateway.config.settings import Signature, TokenApi, require
from gateway.config.values import ApiUrl, HeaderValue
from gateway.model.claim import Claim, Reading
from gateway.model.state import FAILED, Failure, State
from gateway.providers.api import ApiClient, Grant, Lookup
from gateway.providers.document import Document, Unreadable, normalize
from gateway.providers.listing import Listing, Page, Span
from gateway.providers.provider import IGNORED, TEST, TwoModeProvider, claim_or_unrecognized, party_if_any
from gateway.providers.signature import Request

# Where Stripe doesn't count in hundredths. It does for ISK and UGX, though they have none.
DECIMALS = {
    **dict.fromkeys(("BIF", "CLP", "DJF", "GNF", "JPY", "KMF", "KRW", "MGA", "PYG", "RWF"), 0),
    **dict.fromkeys(("VND", "VUV", "XAF", "XOF", "XPF"), 0),
    **dict.fromkeys(("BHD", "JOD", "KWD", "OMR", "TND"), 3),
}
FAMILIES = ("payment_intent.", "charge.", "refund.", "checkout.session.")
SWEPT = (
    "payment_intent.created", "payment_intent.succeeded", "payment_intent.payment_failed",
    "payment_intent.canceled", "charge.refunded", "refund.updated", "refund.failed",
    "charge.dispute.created", "charge.dispute.updated", "charge.dispute.closed",
)  # fmt: skip
# A hundred events can be larger than the largest answer that is read.
PAGE_SIZE = 50
EVENT_ID = re.compile(rb'"id": ?"(evt_[\w-]{1,100})"')
EXPIRED = "payment_intent_payment_attempt_expired"
# A dispute opens again with each round, which is the nearest that it has to a version.
ROUNDS = {"warning": 0, "needs": 1, "under": 1, "appeal": 2}


@dataclass(frozen=True, kw_only=True)
class StripeApi(TokenApi):
    base_url: ApiUrl = "https://api.stripe.com"
    version: HeaderValue = "2026-12-16.endive"
    not_found: tuple[int, ...] = (404,)


@dataclass(frozen=True, kw_only=True)
class Stripe(TwoModeProvider):
    signature: Signature = Signature(
        header="stripe-signature", separator=",", prefix="v1=", timestamp_prefix="t="
    )
    api: StripeApi | None = None
    metadata_key: str = "external_id"
    decimals: Mapping[str, int] = field(default_factory=dict)

    PATHS: ClassVar = {
        "intent": "/v1/payment_intents/{id}?expand[]=latest_charge.refunds",
        "dispute": "/v1/disputes/{id}?expand[]=payment_intent.latest_charge",
        "refunds": "/v1/refunds",
        "events": "/v1/events",
    }
    LOOKUP: ClassVar = "intent"
    KEYS: ClassVar = ("id",)
    PORTAL_STEPS: ClassVar = (
        "In Stripe's Dashboard, under Webhooks, add a destination for snapshot events at {url}",
        f"Select at least: {', '.join(SWEPT)}.",
        "Put its signing secret in the source's secrets.",
    )
    STATUSES: ClassVar = {
        "payment": {
            **dict.fromkeys(("requirespaymentmethod", "requiresconfirmation", "requiresaction"), "pending"),
            **dict.fromkeys(("processing", "requirescapture"), "processing"),
            "succeeded": "succeeded",
            "canceled": "cancelled",
        },
        "dispute": {
            **dict.fromkeys(("warningneedsresponse", "needsresponse", "appealneedsresponse"), "opened"),
            **dict.fromkeys(("warningunderreview", "underreview", "appealunderreview"), "defended"),
            **dict.fromkeys(("won", "lost", "warningclosed", "prevented"), "closed"),
        },
    }
    FIELDS: ClassVar = ("amount", "amount_received", "amount_refunded", "bank_transaction_id")

    def __post_init__(self) -> None:
        super().__post_init__()
        for currency, places in self.decimals.items():
            valid = len(currency) == 3 and currency.isupper() and 0 <= places <= 4
            require(valid, f"decimals.{currency}", "write a currency in capitals and 0 to 4, as in JPY = 0")

    def claims(self, request: Request) -> list[Claim]:
        return [self._claim(Document.parse(request.body, self.fields))]

    def event_reference(self, request: Request) -> str | None:
        """Found without parsing, as the sender is waiting."""
        return found[1].decode() if (found := EVENT_ID.search(request.body)) else None

    async def sign_in(self, api: ApiClient) -> Grant:
        version = [("stripe-version", self.api.version)] if self.api else []
        return Grant([("authorization", f"Bearer {api.settings.token}"), *version])

    async def read(self, lookup: Lookup, claim: Claim) -> Reading:
        is_dispute = claim.state.kind == "dispute"
        if (answer := await lookup.get("dispute" if is_dispute else "intent", claim.state.id)) is None:
            return Reading()
        if other := self.reading_of_other_mode(answer.flag("livemode")):
            return other
        if is_dispute:
            return Reading((self._dispute(answer),))
        if (state := self._intent(answer)).settled and answer.get("latest_charge"):
            # Without the charge, a refunded payment would pass for a whole one.
            state = replace(
                state, version=await _changes(lookup, answer.require_child("latest_charge"), state)
            )
        return Reading((state,))

    def listings(self) -> Mapping[str, Listing]:
        return {"events": Listing(self._events, longest_span=86400)}

    async def _events(self, lookup: Lookup, span: Span) -> Page:
        period = {"created[gte]": int(span.since), "created[lte]": math.ceil(span.until)}
        after = {"starting_after": span.cursor} if span.cursor else {}
        answer = await lookup.search("events", {**period, "types[]": SWEPT, "limit": PAGE_SIZE, **after})
        events = answer.children("data")
        claims = [each for each in map(self._listed, events) if each and each.lookup]
        return Page(
            events, claims, bool(answer.flag("has_more")), events[-1].require_id("id") if events else ""
        )

    def _listed(self, event: Document) -> Claim | None:
        with suppress(Unreadable):
            claim = self._claim(event)
            if claim.outcome != "unrecognized":
                return claim
            # It is still looked up, by its id.
            return _look_again(claim.state, event)
        return None

    def _claim(self, event: Document) -> Claim:
        type = event.require_id("type")
        if type == "v2.core.event_destination.ping":
            return TEST
        if not type.removeprefix("v1.").startswith(FAMILIES):
            return IGNORED
        if other := self.claim_of_other_mode(event.flag("livemode")):
            return other
        if event.text("object") == "v2.core.event":
            raise Unreadable("it is a thin event; have Stripe send snapshot events")
        thing = event.require_child("data").require_child("object")
        if type.startswith("charge.dispute."):
            keys = State("dispute", thing.require_id("id"))
        elif intent := thing.id("id" if type.startswith("payment_intent.") else "payment_intent"):
            keys = State("payment", intent)
        elif type.startswith("checkout."):
            return IGNORED
        else:
            raise Unreadable("it names no PaymentIntent, and the older Charges API is not supported")
        return claim_or_unrecognized(keys, lambda: self._about(keys, type, event, thing))

    def _about(self, keys: State, type: str, event: Document, thing: Document) -> Claim:
        at = event.time("created")
        if keys.kind == "dispute":
            return Claim(replace(self._dispute(thing), occurred_at=at), "dispute")
        state = keys
        if type.startswith("payment_intent."):
            state = self._intent(thing)
        elif type in ("charge.succeeded", "charge.captured", "charge.refunded") and _is_whole(thing):
            paid = replace(keys, status="succeeded", amount=self._money(thing, "amount"))
            state = self._with_charge(replace(paid, currency=_currency(thing)), thing)
        if not self.confirm:
            return Claim(replace(state, occurred_at=at) if state.status else keys, "intent")
        # A failure is of one attempt, and the API may already show the next.
        if state.status is None or state.status in FAILED:
            return _look_again(keys, event)
        # Until it is paid, the merchant can change the amount.
        return Claim(replace(state, occurred_at=at, amount=state.amount if state.settled else None), "intent")

    def _intent(self, intent: Document) -> State:
        word, error = intent.text("status"), intent.child("last_payment_error")
        status, failure = self.status("payment", word), None
        if error and word == "requires_payment_method":
            status = "expired" if error.text("code") == EXPIRED else "failed"
            failure = Failure(error.text("decline_code", "code", "type"), error.text("message"))
        state = State(
            kind="payment",
            id=intent.require_id("id"),
            status=status,
            provider_status=word,
            occurred_at=intent.time("canceled_at") if status == "cancelled" else None,
            created_at=intent.time("created"),
            external_id=self._external_id(intent),
            amount=self._money(intent, "amount_received" if status == "succeeded" else "amount"),
            currency=_currency(intent),
            failure=failure,
        )
        charge = intent.child("latest_charge")
        return self._with_charge(state, charge) if charge and state.settled else state

    def _with_charge(self, paid: State, charge: Document) -> State:
        details, billing = charge.child("payment_method_details"), charge.child("billing_details")
        pix = details.child("pix") if details else None
        if refunded := self._money(charge, "amount_refunded"):
            status = "refunded" if refunded == paid.amount else "partially_refunded"
            paid = replace(paid, status=status, refunded_amount=refunded)
        return replace(
            paid,
            created_at=charge.time("created") or paid.created_at,
            occurred_at=None if refunded else charge.time("created"),
            end_to_end_id=pix.id("bank_transaction_id") if pix else None,
            method=details.text("type") if details else None,
            payer=party_if_any(billing.text("name"), billing.text("tax_id")) if billing else None,
        )

    def _dispute(self, dispute: Document) -> State:
        word, intent = dispute.text("status") or "", dispute.child("payment_intent")
        status, evidence = self.status("dispute", word or None), dispute.child("evidence_details")
        payment = self._intent(intent) if intent else State(id=dispute.id("payment_intent"))
        return State(
            kind="dispute",
            id=dispute.require_id("id"),
            status=status,
            provider_status=word,
            version=ROUNDS.get(word.partition("_")[0]),
            created_at=dispute.time("created"),
            payment_id=payment.id,
            external_id=payment.external_id,
            end_to_end_id=payment.end_to_end_id,
            amount=self._money(dispute, "amount"),
            reason=dispute.text("reason"),
            respond_by=(evidence.time("due_by") or None) if evidence else None,
            provider_result=word if status == "closed" else None,
            result=normalize(word) if normalize(word) in ("won", "lost") else None,
        )

    def _external_id(self, intent: Document) -> str | None:
        """Metadata is free text, and must not hold up a payment."""
        with suppress(Unreadable):
            return intent.require_child("metadata").id(self.metadata_key)
        return None

    def _money(self, thing: Document, name: str) -> Decimal | None:
        currency = _currency(thing)
        return thing.money(name, per_real=10 ** self.decimals.get(currency, DECIMALS.get(currency, 2)))


def _currency(thing: Document) -> str:
    return thing.require_id("currency").upper()


def _is_whole(charge: Document) -> bool:
    """Older API versions call what was never captured a refund."""
    return bool(charge.flag("captured")) and charge.get("amount_captured", "amount") == charge.get("amount")


def _look_again(keys: State, event: Document) -> Claim:
    """The event's time and id make its repeats free, and no other event a repeat."""
    at = event.time("created")
    state = replace(keys, version=at, occurred_at=at, reason=event.id("id"))
    return Claim(state, "dispute" if keys.kind == "dispute" else "intent")


async def _changes(lookup: Lookup, charge: Document, paid: State) -> int | None:
    """How often a refund was made or undone. It tells a refund that failed from a lagging answer."""
    if (listed := charge.child("refunds")) is None:
        return None
    if listed.flag("has_more"):
        listed = await lookup.search("refunds", {"payment_intent": paid.id, "limit": 100})
    return sum(1 + (each.text("status") in ("failed", "canceled")) for each in listed.children("data"))


PROVIDER = Stripe
