"""Asaas: payments that have no version, on an API whose quota is the merchant's too."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import partial
from typing import ClassVar

from msgspec.structs import replace

from gateway.config.settings import Signature, TokenApi
from gateway.config.values import ApiUrl, Interval
from gateway.model.claim import Claim, Reading
from gateway.model.money import ZERO
from gateway.model.state import State
from gateway.model.times import BRASILIA
from gateway.providers.api import ApiClient, Grant, Lookup
from gateway.providers.document import Document, Unreadable, normalize, quote_word
from gateway.providers.listing import PAGE_SIZE, Listing, Page, Span, listed
from gateway.providers.provider import IGNORED, Provider, claim_or_unrecognized
from gateway.providers.signature import Request

NOT_MONEY = (
    "ACCESS_TOKEN_", "ACCOUNT_", "CHECKOUT_", "CUSTOMER_", "INVOICE_", "PIX_AUTOMATIC_", "SUBSCRIPTION_",
    "PAYMENT_BANK_SLIP_VIEWED", "PAYMENT_CHECKOUT_VIEWED", "PAYMENT_SPLIT_", "RECEIVABLE_ANTICIPATION_",
)  # fmt: skip
HOLDS = {"BALANCE_VALUE_BLOCKED": "placed", "BALANCE_VALUE_UNBLOCKED": "closed"}
PAID = ("PAYMENT_CONFIRMED", "PAYMENT_RECEIVED", "PAYMENT_DUNNING_RECEIVED")
# The events that take a payment back, and from which statuses.
UNDOES = {
    "PAYMENT_RESTORED": ("cancelled",),
    "PAYMENT_UPDATED": ("expired",),
    "PAYMENT_REPROVED_BY_RISK_ANALYSIS": ("processing",),
    "PAYMENT_CREDIT_CARD_CAPTURE_REFUSED": ("processing",),
    "PAYMENT_RECEIVED_IN_CASH_UNDONE": ("succeeded",),
    "PAYMENT_REFUND_DENIED": ("refunded",),
}
# With these, CONFIRMED is paid, though the credit comes later. A Pix in CONFIRMED is held, and may go back.
CREDITED_LATER = ("boleto", "credit_card", "debit_card")
# A dispute's status and result, by the chargeback's status or else the payment's.
DISPUTES = {
    "chargebackrequested": ("opened", None),
    "chargebackdispute": ("defended", None),
    "awaitingchargebackreversal": ("closed", "won"),
    "reversed": ("closed", "won"),
    "disputelost": ("closed", "lost"),
    "done": ("closed", "lost"),
}
LAPSES = {"confirmed": "won", "received": "won", "refunded": "lost"}
REFUNDS_WITHIN = 90 * 86400


@dataclass(frozen=True, kw_only=True)
class AsaasApi(TokenApi):
    base_url: ApiUrl = "https://api.asaas.com"
    rate_limit: float = 5.0
    # Half of what an account may have at once.
    concurrency: int = 25


@dataclass(frozen=True, kw_only=True)
class Asaas(Provider):
    signature: Signature = Signature(scheme="token", header="asaas-access-token")
    api: AsaasApi | None = None
    # Asaas keeps unsent webhooks for 14 days, and frowns on polling.
    poll_open_after: Interval = None
    sweep_every: Interval = 3600.0

    PATHS: ClassVar = {
        "payment": "/v3/payments/{id}",
        "payments": "/v3/payments",
        "pix": "/v3/pix/transactions/{id}",
    }
    LOOKUP: ClassVar = "payment"
    PORTAL_STEPS: ClassVar = (
        "In Asaas, under Integrações > Webhooks, add a webhook to {url}",
        "Give it this source's secret as its token, the payment and balance events, and sequential sending.",
    )
    STATUSES: ClassVar = {
        "payment": {
            "pending": "pending",
            # While a refund is under way, it is too late to release and too early to book.
            **dict.fromkeys(
                ("awaitingriskanalysis", "authorized", "refundrequested", "refundinprogress"), "processing"
            ),
            **dict.fromkeys(("overdue", "dunningrequested"), "expired"),
            **dict.fromkeys(("confirmed", "received", "receivedincash", "dunningreceived"), "succeeded"),
            **dict.fromkeys(
                ("chargebackrequested", "chargebackdispute", "awaitingchargebackreversal"), "succeeded"
            ),
            "refunded": "refunded",
        }
    }
    FIELDS: ClassVar = (
        "payment", "status", "value", "netValue", "externalReference", "billingType", "deleted", "refunds",
        "chargeback", "balance", "paymentId", "data", "effectiveDate",
    )  # fmt: skip

    def claims(self, request: Request) -> list[Claim]:
        body = Document.parse(request.body, self.fields)
        event = body.text("event") or ""
        if event.startswith(NOT_MONEY):
            return [IGNORED]
        if event in HOLDS:
            return [Claim(_hold(body, HOLDS[event]))]
        if not event.startswith("PAYMENT_"):
            raise Unreadable(f"unknown event {quote_word(event)}")
        payment = body.require_child("payment")
        claim = claim_or_unrecognized(_keys(payment), lambda: self._claim(body, event, payment))
        if dispute := _dispute(payment):
            dispute = replace(dispute, occurred_at=claim.state.occurred_at)
            return [claim, Claim(dispute, "payment", nonce=claim.nonce)]
        return [claim]

    def event_reference(self, request: Request) -> str | None:
        try:
            return Document.parse(request.body, {}).id("id") if len(request.body) < 2**14 else None
        except Unreadable:
            return None

    async def sign_in(self, api: ApiClient) -> Grant:
        # Asaas refuses a call that names no client.
        return Grant([("access_token", str(api.settings.token)), ("user-agent", "gateway")])

    async def read(self, lookup: Lookup, claim: Claim) -> Reading:
        wanted = claim.state
        if wanted.id:
            found = [payment] if (payment := await lookup.get("payment", wanted.id)) else []
        else:
            answer = await lookup.search("payments", {"externalReference": wanted.external_id})
            found = [each for each in answer.children("data") if _keys(each).bears(wanted)]
        states, lapsed = [], []
        for payment in found:
            state, dispute = self._payment(payment), _dispute(payment)
            # Whose payment this is may turn on the hour, unless a claim settles that or it is known.
            undecided = claim.origin == "sweep" or not (
                claim.origin or claim.asks_for_release or state.settled_at
            )
            if state.settled and undecided:
                state = await _with_time(lookup, payment, state)
            # The API has only days, so the time is the webhook's, if that shows the same.
            agreed = not claim.origin and wanted.provider_status == state.provider_status
            when = State(occurred_at=wanted.occurred_at if agreed else None)
            states += [each.updated_by(when) for each in (state, dispute) if each]
            # A lagging API shows no dispute either, so a win takes a webhook too.
            result = LAPSES.get(normalize(state.provider_status or ""))
            if not dispute and (result == "lost" or (result and agreed)):
                lapsed.append(replace(when, kind="dispute", id=state.id, status="closed", result=result))
        return Reading(tuple(states), lapsed=tuple(lapsed))

    def listings(self) -> Mapping[str, Listing]:
        # Nothing lists what changed, and a card has no paymentDate until it is credited.
        return {
            "received payments": Listing(partial(self._list, "paymentDate", 0, {})),
            "new payments": Listing(partial(self._list, "dateCreated", 0, {})),
            "refunds": Listing(partial(self._list, "dateCreated", REFUNDS_WITHIN, {"status": "REFUNDED"})),
            "chargebacks": Listing(
                partial(self._list, "dateCreated", 6 * REFUNDS_WITHIN, {"status": "CHARGEBACK_REQUESTED"})
            ),
        }

    async def _list(self, day: str, back: float, only: Mapping[str, str], lookup: Lookup, span: Span) -> Page:
        since, offset = datetime.fromtimestamp(span.since - back, BRASILIA).date(), int(span.cursor or 0)
        query = {**only, f"{day}[ge]": since, "offset": offset, "limit": PAGE_SIZE}
        answer = await lookup.search("payments", query)
        rows = answer.children("data")
        claims = [listed(_keys(row), "payment", partial(self._listed, row)) for row in rows]
        # Each costs a call, which an unpaid one is not worth.
        claims = [each for each in claims if each.state.status not in ("pending", "expired", "cancelled")]
        claims += [Claim(dispute, "payment") for row in rows if (dispute := _dispute(row))]
        return Page(rows, claims, bool(answer.flag("hasMore")), str(offset + len(rows)))

    def _listed(self, row: Document) -> State:
        state = self._payment(row)
        # A Pix of start_at's own day is worth asking about, as its time can be had.
        timed = state.created_at and row.get("pixTransaction")
        return replace(state, settled_at=(state.created_at or 0) + 86400) if timed else state

    def _claim(self, body: Document, event: str, payment: Document) -> Claim:
        # Nothing more is sent when a partial refund that is pending gets done, so the claim waits for that.
        state = self._payment(payment, ("done", "pending") if event.endswith("_REFUNDED") else ("done",))
        state = replace(state, occurred_at=body.time("dateCreated", zone=BRASILIA))
        if self.confirm and not state.settled:
            # Interest or a discount may yet change it.
            state = replace(state, amount=None)
        # The credit of a card comes weeks after its order was released, perhaps by the former handler.
        confirmed_on, credited_on = payment.text("confirmedDate"), payment.text("paymentDate")
        late_credit = state.method in CREDITED_LATER and (confirmed_on or "9") < (credited_on or "")
        undoes = UNDOES.get(event, ())
        goes_back = not state.settled or "refunded" in undoes
        return Claim(
            state,
            "payment",
            incidental=event not in PAID or late_credit,
            nonce=body.id("id"),
            undoes=undoes if goes_back and state.status not in undoes else (),
        )

    def _payment(self, payment: Document, counted: tuple[str, ...] = ("done",)) -> State:
        word, method = payment.text("status"), (payment.text("billingType") or "undefined").lower()
        status, amount = self.status("payment", word), payment.money("value")
        if payment.get("pixTransaction"):
            method = "pix"
        if normalize(word or "") == "receivedincash":
            method = "cash"
        if normalize(word or "") == "confirmed" and method not in CREDITED_LATER:
            status = "processing"
        if payment.flag("deleted") and status in ("pending", "processing", "expired"):
            status = "cancelled"
        state = replace(
            _keys(payment),
            status=status,
            provider_status=word,
            method=None if method == "undefined" else method,
            amount=amount,
            currency="BRL",
        )
        first = "confirmedDate" if method in CREDITED_LATER else "paymentDate"
        day = payment.time(first, "paymentDate", "confirmedDate", "dateCreated", zone=BRASILIA)
        if not state.settled:
            return replace(state, created_at=day)
        net = payment.money("netValue")
        refunded = _refunded(payment, ("done", "pending") if status == "refunded" else counted)
        return replace(
            state,
            status="partially_refunded" if refunded and status == "succeeded" else status,
            created_at=day,
            # Today's first moment could put a payment that we saw unpaid before start_at.
            settled_at=day if day and day < time.time() - 86400 else None,
            refunded_amount=refunded or None,
            fee=amount - net if amount and net is not None and net <= amount else None,
        )


def _keys(payment: Document) -> State:
    return State("payment", payment.require_id("id"), external_id=payment.text("externalReference"))


async def _with_time(lookup: Lookup, payment: Document, state: State) -> State:
    """The Pix's own time tells on which side of start_at it came."""
    if (pix := await lookup.get("pix", payment.text("pixTransaction"))) is None:
        return state
    if (at := pix.time("effectiveDate", "dateCreated", zone=BRASILIA)) is None:
        raise Unreadable("the Pix has no effectiveDate", "fields.effectiveDate")
    # It is cut to the second.
    return replace(state, settled_at=at + 1, occurred_at=at)


def _refunded(payment: Document, counted: tuple[str, ...]) -> Decimal:
    refunds = payment.children_if_any("refunds")
    amounts = [each.money("value") for each in refunds if normalize(each.text("status") or "") in counted]
    if None in amounts:
        raise Unreadable("a refund has no value", "fields.value")
    return sum(filter(None, amounts), ZERO)


def _dispute(payment: Document) -> State | None:
    chargeback, keys = payment.child_or_empty("chargeback"), _keys(payment)
    for word in (chargeback.text("status"), payment.text("status")):
        if ending := DISPUTES.get(normalize(word or "")):
            return replace(
                keys,
                kind="dispute",
                payment_id=keys.id,
                status=ending[0],
                provider_status=payment.text("status"),
                amount=chargeback.money("value"),
                reason=chargeback.text("reason"),
                respond_by=chargeback.time("deadlineToSendDisputeDocuments", zone=BRASILIA),
                provider_result=word if ending[1] else None,
                result=ending[1],
            )
    return None


def _hold(body: Document, status: str) -> State:
    balance = body.child("balance") or body.require_child("balanceData")
    payment_id, at = balance.id("paymentId"), body.time("dateCreated", zone=BRASILIA)
    return State(
        kind="hold",
        id=payment_id or balance.id("id") or body.require_id("id"),
        status=status,
        provider_status=balance.text("type"),
        # A payment can be blocked anew. Within one second, the release comes last.
        version=at and at + (status == "closed") / 2,
        occurred_at=at,
        payment_id=payment_id,
        amount=balance.money("value"),
    )


PROVIDER = Asaas
