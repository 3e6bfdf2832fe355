"""Woovi's webhooks, lookups and list of transactions."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import ClassVar

from msgspec.structs import replace

from gateway.config.settings import Signature, TokenApi
from gateway.config.values import ApiUrl, Duration
from gateway.errors import ConfigError
from gateway.model.claim import Claim, Reading, Return
from gateway.model.money import ZERO
from gateway.model.state import Failure, Kind, State
from gateway.model.times import format_time
from gateway.providers.api import ApiClient, Grant, Lookup
from gateway.providers.document import Document, Unreadable, normalize, quote_word
from gateway.providers.listing import PAGE_SIZE, Listing, Page, Span, listed
from gateway.providers.provider import IGNORED, TEST, TwoModeProvider, claim_or_unrecognized
from gateway.providers.signature import Request, Verifier
from gateway.providers.tokens import TokenPlace, TokenVerifier
from gateway.providers.woovi import keys, states

NOT_MONEY = ("ACCOUNT_", "CUSTOMER_", "INVOICE_", "PIX_AUTOMATIC_", "SUBSCRIPTION_")
PAYOUTS = {"MOVEMENT_CONFIRMED": "succeeded", "MOVEMENT_FAILED": "failed", "MOVEMENT_REMOVED": "cancelled"}


@dataclass(frozen=True, kw_only=True)
class WooviApi(TokenApi):
    base_url: ApiUrl = "https://api.woovi.com"


@dataclass(frozen=True, kw_only=True)
class Woovi(TwoModeProvider):
    signature: Signature = Signature(
        header="x-openpix-signature", algorithm="sha1", encoding="base64", signed="{body}"
    )
    public_keys: tuple[str, ...] = (keys.PUBLISHED,)
    api: WooviApi | None = None
    # Its retries end within the hour, and a refund leaves a charge as it was.
    poll_settled: tuple[Duration, ...] = (86400, 7 * 86400, 30 * 86400, 90 * 86400)

    PATHS: ClassVar = {
        "charge": "/api/v1/charge/{id}",
        "refunds": "/api/v1/charge/{id}/refund",
        "transaction": "/api/v1/transaction/{id}",
        "transactions": "/api/v1/transaction",
        "dispute": "/api/v1/dispute/{id}",
        "public_keys": "/api/v1/webhook/public-keys",
    }
    KEYS: ClassVar = ("id", "external_id", "end_to_end_id")
    PORTAL_STEPS: ClassVar = (
        "With the gateway running, add in Woovi's API/Plugins one webhook to {url} for each event you need.",
        "Give each this source's secret as its Authorization header, or add each one's HMAC key to secrets.",
    )
    TEST_STEPS: ClassVar = "In Woovi's API/Plugins, open one of these webhooks and send its test."
    STATUSES: ClassVar = {
        "payment": {
            **dict.fromkeys(("active", "created"), "pending"),
            **dict.fromkeys(("completed", "confirmed"), "succeeded"),
            "inprocessing": "processing",
            "rejected": "failed",
            "expired": "expired",
            "partialrefund": "partially_refunded",
            "refunded": "refunded",
        },
        "dispute": {
            **dict.fromkeys(("opened", "created"), "opened"),
            **dict.fromkeys(("accepted", "rejected"), "closed"),
            "canceled": "cancelled",
        },
    }
    FIELDS: ClassVar = (
        "status",
        "value",
        "identifier",
        "correlationID",
        "endToEndId",
        "refunds",
        "transactions",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            self._keys.update(keys.load(self.public_keys))
        except ValueError:
            raise ConfigError("public_keys: each must be an RSA public key, in PEM") from None

    @cached_property
    def _keys(self) -> keys.Keys:
        """The verifiers share this, and `refresh` adds to it."""
        return {}

    @cached_property
    def token_place(self) -> TokenPlace:
        return TokenPlace(Signature(scheme="token", header="authorization"), ())

    def verifier(self, secrets: Sequence[str]) -> Verifier:
        own = self.HMAC(self.signature, secrets, self.tolerance), TokenVerifier(self.token_place, secrets)
        return partial(keys.verify, self._keys, own, self.tolerance)

    def audit_verifiers(self) -> Iterator[tuple[str | None, Verifier]]:
        yield from super().audit_verifiers()
        yield from ((fingerprint, self.verifier([])) for fingerprint in self._keys)

    async def refresh(self, api: ApiClient) -> None:
        published = (await Lookup(api).search("public_keys", {})).children("public_keys")
        try:
            self._keys.update(keys.load(each.text("key") or "" for each in published))
        except ValueError:
            raise Unreadable("a listed public key is not RSA in PEM", "public_keys") from None

    def claims(self, request: Request) -> list[Claim]:
        if keys.ping_time(request.body) is not None:
            return [TEST]
        body = Document.parse(request.body, self.fields)
        event = re.sub(r"(?i)^(openpix|woovi):", "", body.text("event") or "")
        if event.startswith(NOT_MONEY):
            return [IGNORED]
        live = {"PRODUCTION": True, "TESTING": False}.get(str(body.at("/account/environment")))
        if claim := self.claim_of_other_mode(live):
            return [claim]
        charge, pix = body.child("charge"), body.child("pix")
        named = State(
            id=states.charge_id(charge) if charge else None,
            end_to_end_id=pix.id("endToEndId") if pix else None,
        )
        return [claim_or_unrecognized(named, lambda: self._claim(body, event, charge, pix))]

    async def sign_in(self, api: ApiClient) -> Grant:
        return Grant([("authorization", str(api.settings.token))])

    async def read(self, lookup: Lookup, claim: Claim) -> Reading:
        wanted = claim.state
        if wanted.kind == "dispute":
            found = await _get(lookup, "dispute", wanted.id)
            return Reading((states.dispute(self.status, found),) if found else ())
        charge, pix = await _charge_and_pix(lookup, wanted)
        if charge:
            return await self._with_refunds(lookup, claim, states.money(self.status, charge, pix))
        if pix is None:
            return Reading()
        if states.is_refund(pix) or pix.text("type") not in (None, "PAYMENT", "WITHDRAW"):
            return Reading(problem="the API shows a transaction of another type")
        credit = claim.signed_return and claim.signed_return.is_credit
        # A sweep says "payment" also where its list doesn't show the way.
        told = None if (claim.origin, wanted.kind) == ("sweep", "payment") else wanted.kind
        kind = states.direction(pix) or told or ("payout" if credit else None)
        if kind is None and states.may_be_outgoing(pix):
            return Reading(problem="the API doesn't show which way the money went")
        state = states.money(self.status, None, pix, kind or "payment")
        # Only its webhook has a payout's correlationID.
        return Reading((replace(state, external_id=wanted.external_id) if kind == "payout" else state,))

    def listings(self) -> Mapping[str, Listing]:
        return {"transactions": Listing(self._transactions)}

    async def _with_refunds(self, lookup: Lookup, claim: Claim, state: State) -> Reading:
        # Neither a charge nor its Pix need show that it was refunded.
        answer = await lookup.get("refunds", state.external_id or state.id) if state.settled else None
        done = [each for each in (answer.children("refunds") if answer else ()) if _is_done(each)]
        amounts = [states.cents(each) for each in done]
        if None in amounts:
            raise Unreadable("a refund has no value", "fields.value")
        if state.settled and (claimed := claim.signed_return):
            ids = [each.id("endToEndId") for each in done if states.is_refund(each)]
            if not (claimed.id in ids if ids else claimed.amount in amounts):
                own = await _get(lookup, "transaction", claimed.id)
                if not (own and _is_done(own) and states.cents(own) == claimed.amount):
                    return Reading(problem="the API doesn't show the refund")
        return Reading((replace(state, refunded_amount=sum(filter(None, amounts), ZERO) or None),))

    async def _transactions(self, lookup: Lookup, span: Span) -> Page:
        skip = int(span.cursor or 0)
        period = {"start": format_time(span.since), "end": format_time(span.until)}
        answer = await lookup.search("transactions", {**period, "skip": skip, "limit": PAGE_SIZE})
        # Its specification shows one transaction where the list should be.
        rows = [one] if (one := answer.child("transactions")) else answer.children("transactions")
        claims = [claim for row in rows if (claim := self._listed(row))]
        return Page(rows, claims, answer.at("/pageInfo/hasNextPage") is True, str(skip + len(rows)))

    def _listed(self, pix: Document) -> Claim | None:
        charge = pix.child("charge")
        if states.is_refund(pix):
            if not (charge and (id := states.charge_id(charge)) and _is_done(pix)):
                return None
            named = State(
                "payment", id, external_id=charge.text("correlationID"), version=pix.time("time") or 0
            )
            return Claim(named, "transaction")
        kind: Kind | None = states.direction(pix) or (None if states.may_be_outgoing(pix) else "payment")
        if kind is None or pix.text("type") not in (None, "PAYMENT", "WITHDRAW"):
            return None
        named = State(kind, end_to_end_id=pix.require_id("endToEndId"))
        return listed(named, "transaction", partial(states.money, self.status, charge, pix, kind))

    def _claim(self, body: Document, event: str, charge: Document | None, pix: Document | None) -> Claim:
        if event.startswith("DISPUTE_"):
            return Claim(states.dispute(self.status, body.require_child("dispute")), "dispute")
        if event in PAYOUTS:
            return _payout(body, PAYOUTS[event])
        if event.startswith("PIX_TRANSACTION_REFUND_"):
            credit = "_RECEIVED_" in event
            original = body.require_child("originalTransaction").require_id("endToEndId")
            named = State(None if credit else "payment", end_to_end_id=original)
            if not event.endswith("_CONFIRMED"):
                return Claim(named, "transaction")
            return _refund(named, body.require_child("refundTransaction"), credit)
        # A static QR code's webhook may have no event.
        known = event.startswith(("CHARGE_", "TRANSACTION_", "BOLETO_")) or not event
        if not (known and (charge or pix)):
            raise Unreadable(f"event {quote_word(event)} is unknown, or names no charge or Pix")
        charge = charge or (pix and pix.child("charge"))
        if pix and (states.is_refund(pix) or "REFUND" in event):
            if not charge:
                raise Unreadable("a refund names no original; use the PIX_TRANSACTION_REFUND events instead")
            named = State("payment", states.charge_id(charge), external_id=charge.text("correlationID"))
            return _refund(named, pix, False)
        if pix and not (charge or pix.get("status")):
            pix = pix.wrap({**pix.at(""), "status": "CONFIRMED"})
        state = states.money(self.status, charge, pix)
        if self.confirm:
            # So that the two webhooks of one payment are one claim. Interest may change an unpaid amount.
            same = {name: getattr(state, name) for name in ("external_id", "end_to_end_id", "status")}
            state = State("payment", state.id, amount=state.amount if state.settled else None, **same)
        return Claim(state, "transaction")


async def _get(lookup: Lookup, name: str, key: str | None) -> Document | None:
    return (answer := await lookup.get(name, key)) and answer.require_child(name)


async def _charge_and_pix(lookup: Lookup, wanted: State) -> tuple[Document | None, Document | None]:
    """A Pix comes without a charge only if it has none. Otherwise it would be a second payment."""
    is_pix = wanted.kind == "payout" or re.fullmatch(r"E[0-9A-Za-z]{31,32}", wanted.id or "")
    pix = await _get(lookup, "transaction", wanted.end_to_end_id or (wanted.id if is_pix else None))
    if pix and (charge := pix.child("charge")):
        if not (states.charge_id(charge) and pix.get("status")):
            charge = await _get(lookup, "charge", charge.id("correlationID"))
        return (charge, pix) if charge else (None, None)
    # This may also be a static QR code's, which many payments share.
    txid = pix.id("transactionID") if pix and wanted.kind != "payout" else None
    if pix and (charge := await _get(lookup, "charge", txid)) and states.pays(pix, charge):
        return charge, pix
    if wanted.kind == "payout" or is_pix or wanted.best_key == wanted.end_to_end_id:
        return None, pix
    charge = await _get(lookup, "charge", wanted.external_id or wanted.id)
    if charge is None or normalize(charge.text("status") or "") != "completed":
        return charge, None
    # Only the Pix has the end-to-end id, and what was really paid.
    pix = await _get(lookup, "transaction", charge.id("transactionID") or states.charge_id(charge))
    return charge, pix if pix and states.pays(pix, charge) else None


def _is_done(refund: Document) -> bool:
    return normalize(refund.text("status") or "") == "confirmed"


def _refund(original: State, refund: Document, is_credit: bool) -> Claim:
    id, amount = refund.require_id("endToEndId"), states.cents(refund)
    if not (amount and original.best_key):
        raise Unreadable("a refund has no value, or no original", "fields.value")
    # With a lookup of its own, a refund that the API doesn't show holds up no other claim.
    lookup, returned = f"refund-{id[-16:]}", Return(id, amount, is_credit)
    return Claim(replace(original, status="succeeded"), lookup, signed_return=returned, incidental=True)


def _payout(body: Document, status: str) -> Claim:
    payment, error = body.require_child("payment"), body.child("error")
    pix = body.child_or_empty("transaction")
    end_to_end_id = pix.id("endToEndId")
    state = State(
        kind="payout",
        id=end_to_end_id or payment.require_id("correlationID"),
        status=status,
        provider_status=payment.text("status"),
        occurred_at=pix.time("time"),
        external_id=payment.text("correlationID"),
        end_to_end_id=end_to_end_id,
        method="pix",
        amount=states.cents(payment),
        currency="BRL",
        failure=Failure(error.text("code"), error.text("description")) if error else None,
    )
    # One that never left has no transaction to look up.
    return Claim(state, "transaction" if status == "succeeded" else None)
