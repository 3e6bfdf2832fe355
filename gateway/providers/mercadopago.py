"""Mercado Pago: a webhook signs an id and nothing else, so all that is known comes from the API."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Literal

from msgspec.structs import replace

from gateway.config.settings import Signature, TokenApi, require
from gateway.config.values import ApiUrl, Duration
from gateway.model.claim import Claim, Reading
from gateway.model.money import ZERO
from gateway.model.state import FAILED, Failure, Party, State
from gateway.model.times import format_time
from gateway.providers.api import ApiClient, ApiFailure, Grant, Lookup
from gateway.providers.document import Document, Unreadable, normalize, quote_word
from gateway.providers.listing import PAGE_SIZE, Listing, Page, Span, listed
from gateway.providers.provider import IGNORED, TEST, TwoModeProvider, same_names
from gateway.providers.signature import HmacVerifier, Request

CHARGEBACKS = ("chargebacks", "topic_chargebacks_wh")
# Those that concern a payment come with a webhook of that payment's own.
NOT_MONEY = (
    "delivery", "invoice", "merchant_order", "mp-connect", "plan", "point_integration", "shipments",
    "subscription", "topic_card_id", "topic_claims", "topic_merchant_order", "wallet_connect",
)  # fmt: skip
NO_SALE = ("card_validation", "investment", "money_exchange", "partition_transfer")
CHARGEBACK_RESULTS = {"reimbursed": "won", "settled": "lost"}
LAPSES = {"succeeded": "won", "refunded": "lost"}


class Manifest(HmacVerifier):
    def signed(self, request: Request, timestamp: bytes) -> Sequence[bytes]:
        ids, request_ids = request.parameter(b"data.id"), request.header(b"x-request-id")
        if len(ids) > 1 or len(request_ids) > 1:
            return ()
        id, request_id = b"".join(ids).strip(), b"".join(request_ids)
        rest = (request_id and b"request-id:%b;" % request_id) + b"ts:%b;" % timestamp
        # Its guides lower-case the id, and its SDKs no longer do.
        return [(each and b"id:%b;" % each) + rest for each in {id, id.lower()}]


@dataclass(frozen=True, kw_only=True)
class MercadoPagoApi(TokenApi):
    base_url: ApiUrl = "https://api.mercadopago.com"


@dataclass(frozen=True, kw_only=True)
class MercadoPago(TwoModeProvider):
    signature: Signature = Signature(
        header="x-signature",
        separator=",",
        prefix="v1=",
        timestamp_prefix="ts=",
        event_id_header="x-request-id",
    )
    api: MercadoPagoApi | None = None
    # Retries go on for days, and may keep their first timestamp.
    tolerance: Duration = 14 * 86400.0
    # Only one, as the same money may be in both lists.
    sweep: Literal["payments", "orders"] = "payments"
    uses_orders: bool = True

    HMAC: ClassVar = Manifest
    PATHS: ClassVar = {
        "payment": "/v1/payments/{id}",
        "order": "/v1/orders/{id}",
        "chargeback": "/v1/chargebacks/{id}",
        # Without the filter, it may also list what the merchant paid to others.
        "payments": "/v1/payments/search?collector.id=me",
        "orders": "/v1/orders",
    }
    LOOKUP: ClassVar = "payment"
    PORTAL_STEPS: ClassVar = (
        "In Your integrations, open your application's Webhooks, and set the production URL to {url}",
        "Choose Payments or Orders, whichever you create, and Chargebacks.",
        "Put the secret signature that it shows in this source's secrets.",
    )
    TEST_STEPS: ClassVar = "In the application's Webhooks, use Simulate with the event Test."
    STATUSES: ClassVar = {
        "payment": {
            **dict.fromkeys(("created", "actionrequired"), "pending"),
            **dict.fromkeys(("authorized", "inprocess"), "processing"),
            **dict.fromkeys(
                ("approved", "accredited", "processed", "inmediation", "chargedback"), "succeeded"
            ),
            "rejected": "failed",
            "canceled": "cancelled",
            **same_names("pending", "processing", *FAILED, "partially_refunded", "refunded"),
        }
    }
    FIELDS: ClassVar = (
        "status", "status_detail", "external_reference", "transaction_amount", "transaction_amount_refunded",
        "total_amount", "date_last_updated", "e2e_id", "order_id", "payments", "results", "data",
    )  # fmt: skip

    def __post_init__(self) -> None:
        require(self.confirm, "confirm", "Mercado Pago's webhooks have no status to believe; remove it")
        super().__post_init__()

    def claims(self, request: Request) -> list[Claim]:
        # Only the id is signed. The rest can stop a lookup or choose its kind, and no more.
        try:
            body = Document.parse(request.body, {})
        except Unreadable:
            body = Document({}, {})
        id, type = (b"".join(request.parameter(name)).decode("latin-1") for name in (b"data.id", b"type"))
        type = type or body.text("type") or "payment"
        if type == "test":
            return [TEST]
        if type.startswith(NOT_MONEY):
            return [IGNORED]
        if claim := self.claim_of_other_mode(False if body.get("live_mode") is False else None):
            return [claim]
        if type == "stop_delivery_op_wh":
            raise Unreadable("it is a fraud alert; hold back the order that its body names")
        if type not in ("payment", "order", *CHARGEBACKS):
            raise Unreadable(f"unknown type {quote_word(type)}")
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,100}", id := id.strip()):
            raise Unreadable("its query has no data.id, which is all that is signed")
        # The signature covers the request's id and time, so a replay has the same one.
        nonce = re.search(rb"(?:^|,)\s*ts=([^,\s]*)", b"".join(request.header(b"x-signature")))
        signed = f"{self.event_reference(request)} {nonce[1].decode('latin-1')}" if nonce else None
        if type in CHARGEBACKS:
            return [Claim(State("dispute", id), "chargeback", nonce=signed)]
        return [Claim(State("payment", id.upper()), "payment", nonce=signed)]

    async def sign_in(self, api: ApiClient) -> Grant:
        return Grant([("authorization", f"Bearer {api.settings.token}")])

    async def read(self, lookup: Lookup, claim: Claim) -> Reading:
        wanted = claim.state
        if wanted.kind == "dispute" and wanted.payment_id is None:
            return await self._read_chargeback(lookup, wanted)
        if wanted.id:
            return await self._read(lookup, wanted.id)
        query = {"external_reference": wanted.external_id, "sort": "date_created", "criteria": "desc"}
        attempts = map(self._state, (await lookup.search("payments", query)).children("results"))
        best = max(
            (each for each in attempts if each.bears(wanted)), key=lambda each: each.settled, default=None
        )
        return await self._read(lookup, best.id) if best and best.id else Reading()

    def listings(self) -> Mapping[str, Listing]:
        return {self.sweep: Listing(self._list, longest_span=86400)}

    async def _read(self, lookup: Lookup, id: str) -> Reading:
        record = await lookup.get("payment" if id.isdecimal() else "order", id)
        if record is None or record.require_id("id").upper() != id.upper():
            return Reading()
        if reading := self.reading_of_other_mode(_is_live(record)):
            return reading
        if record.text("operation_type") in NO_SALE:
            return Reading(ends="ignored", problem="it is no sale")
        state = self._state(record)
        # An order's payment has an id of its own. Both must be one subject, or it would be released twice.
        if id.isdecimal() and state.id:
            order_id = _order_of(record) or (self.uses_orders and await self._find_order(lookup, state))
            if order_id and not order_id.isdecimal():
                return replace(await self._read(lookup, order_id), known_as=order_id.upper())
        word, detail = normalize(record.text("status") or ""), record.text("status_detail")
        dispute = State("dispute", state.id, "opened", record.text("status"), state.version, state.version)
        if word not in ("chargedback", "inmediation"):
            lapsed = replace(dispute, status="closed", result=LAPSES.get(state.status or ""))
            return Reading((state,), lapsed=(lapsed,) if state.settled else ())
        if result := CHARGEBACK_RESULTS.get(detail or ""):
            dispute = replace(dispute, status="closed", provider_result=detail, result=result)
        about = State(payment_id=state.id, external_id=state.external_id, end_to_end_id=state.end_to_end_id)
        return Reading((state, dispute.updated_by(about)))

    async def _find_order(self, lookup: Lookup, payment: State) -> str | None:
        """The order that a payment may belong to, though it doesn't say so."""
        if not (payment.external_id and payment.created_at):
            return None
        period = _period(payment.created_at - 28 * 86400, payment.created_at + 60)
        try:
            answer = await lookup.search("orders", {**period, "external_reference": payment.external_id})
        except ApiFailure as failure:
            # An account that doesn't use orders may be refused them.
            if failure.answer.status in (403, 404):
                return None
            raise
        rows = answer.children_if_any("data")
        for order in (
            self._state(row) for row in rows if row.text("external_reference") == payment.external_id
        ):
            if order.amount == payment.amount and (order.status in FAILED) == (payment.status in FAILED):
                return order.id
        return None

    async def _read_chargeback(self, lookup: Lookup, wanted: State) -> Reading:
        if (chargeback := await lookup.get("chargeback", wanted.id)) is None:
            return Reading()
        if reading := self.reading_of_other_mode(chargeback.flag("live_mode")):
            return reading
        facts = State(
            amount=chargeback.money("amount"),
            reason=chargeback.text("reason", "reason_description"),
            respond_by=chargeback.time("date_documentation_deadline"),
        )
        if not isinstance(payments := chargeback.get("payments"), list) or not payments:
            return Reading((replace(facts, kind="dispute", id=chargeback.require_id("id"), status="opened"),))
        # Its payment's status tells of it too, so it is kept under the payment's id.
        id = chargeback.wrap(
            payments[0] if isinstance(payments[0], dict) else {"id": payments[0]}
        ).require_id("id")
        reading = await self._read(lookup, id)
        states = tuple(each if each.is_money else each.updated_by(facts) for each in reading.states)
        return replace(reading, states=states, known_as=reading.known_as or id)

    async def _list(self, lookup: Lookup, span: Span) -> Page:
        offset, by_change = int(span.cursor or 0), self.sweep == "payments"
        query = {**_period(span.since, span.until), "limit": PAGE_SIZE, "offset": offset}
        if by_change:
            query |= {"range": "date_last_updated", "sort": "date_last_updated", "criteria": "asc"}
        answer = await lookup.search(self.sweep, query)
        rows = answer.children("results" if by_change else "data")
        claims = [
            listed(State("payment", row.require_id("id").upper()), "payment", partial(self._listed, row))
            for row in rows
            if self.reading_of_other_mode(_is_live(row)) is None
        ]
        total = answer.require_child("paging").money("total") or 0
        return Page(rows, claims, offset + len(rows) < total, str(offset + len(rows)))

    def _listed(self, row: Document) -> State:
        state = self._state(row)
        # What befalls a payment later counts, even if it settled before start_at.
        untouched = state.status == "succeeded" and state.provider_status == "approved"
        return state if untouched else replace(state, settled_at=None)

    def _state(self, record: Document) -> State:
        word, detail = record.text("status"), record.text("status_detail")
        # A processed order may be paid or refunded, and an expired payment is called cancelled.
        by_detail = (
            word == "processed" or detail == "expired" or (word, detail) == ("approved", "partially_refunded")
        )
        status = self.status("payment", detail if by_detail else word)
        at = record.time("date_last_updated", "last_updated_date")
        state = State(
            kind="payment",
            id=record.require_id("id").upper(),
            status=status,
            provider_status=word,
            version=at,
            occurred_at=at,
            created_at=record.time("date_created", "created_date"),
            settled_at=record.time("date_approved"),
            external_id=record.text("external_reference"),
            amount=record.money("transaction_amount", "total_amount"),
            currency=record.text("currency_id", "currency") or "BRL",
            payer=_payer(record),
            failure=Failure(detail) if status == "failed" and detail else None,
        )
        state = state.updated_by(_of_order(record) if record.get("total_amount") else _of_payment(record))
        if not state.settled:
            return replace(state, refunded_amount=None, fee=None)
        return (
            replace(state, status="partially_refunded")
            if state.refunded_amount and status == "succeeded"
            else state
        )


def _of_payment(payment: Document) -> State:
    fees = payment.children_if_any("fee_details")
    ours = [fee.money("amount") or ZERO for fee in fees if fee.text("fee_payer") in (None, "collector")]
    pix = str(payment.at("/point_of_interaction/transaction_data/transaction_id")).removeprefix("PIX")
    return State(
        end_to_end_id=payment.id("e2e_id") or (pix if re.fullmatch(r"E[0-9A-Za-z]{31}", pix) else None),
        method=_method(payment.text("payment_method_id"), payment.text("payment_type_id")),
        refunded_amount=payment.money("transaction_amount_refunded") or None,
        fee=sum(ours, ZERO) if ours else None,
    )


def _of_order(order: Document) -> State:
    moves = order.child_or_empty("transactions")
    payments, refunds = (moves.children_if_any(name) for name in ("payments", "refunds"))
    method = (payments and payments[-1].child("payment_method")) or order.wrap({})
    done = [each.money("amount") or ZERO for each in refunds if each.text("status") == "processed"]
    return State(
        end_to_end_id=method.id("e2e_id"),
        method=_method(method.text("id"), method.text("type")),
        refunded_amount=sum(done, ZERO) or None,
    )


def _method(brand: str | None, type: str | None) -> str | None:
    return "pix" if brand == "pix" else "boleto" if type == "ticket" else type


def _payer(record: Document) -> Party | None:
    payer = record.child_or_empty("payer")
    name = " ".join(filter(None, (payer.text("first_name"), payer.text("last_name"))))
    document = payer.child_or_empty("identification").text("number")
    return Party(name or None, document) if name or document else None


def _order_of(payment: Document) -> str | None:
    references = payment.at("/point_of_interaction/references")
    named = [payment.at("/order"), *(references if isinstance(references, list) else ())]
    ids = (str(each.get("id")) for each in named if isinstance(each, dict))
    return payment.id("order_id") or next((id for id in ids if id.startswith("ORD")), None)


def _is_live(record: Document) -> bool | None:
    return False if record.require_id("id").upper().startswith("ORDTST") else record.flag("live_mode")


def _period(since: float, until: float) -> dict[str, object]:
    return {"begin_date": format_time(since), "end_date": format_time(until)}


PROVIDER = MercadoPago
