"""Monetarie's webhooks, lookups and lists."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import ClassVar

from msgspec.structs import replace

from gateway.config.settings import Api, Signature, require
from gateway.config.values import ApiUrl
from gateway.model.claim import Claim, Reading, Return
from gateway.model.state import FAILED, Failure, Kind, State
from gateway.model.times import format_time
from gateway.providers.api import ApiClient, Grant, Lookup
from gateway.providers.document import Document, Unreadable, normalize, quote_word
from gateway.providers.listing import PAGE_SIZE, Listing, Page, Span, listed, more_follow
from gateway.providers.monetarie.registrar import MonetarieRegistrar
from gateway.providers.provider import (
    MED_RESULTS,
    TEST,
    Provider,
    claim_or_unrecognized,
    party_if_any,
    same_names,
)
from gateway.providers.registrar import Registrar
from gateway.providers.signature import Request

TRANSACTION_EVENTS: dict[str, tuple[Kind, str]] = {
    "pix.charge.created": ("payment", "pending"),
    "pix.charge.paid": ("payment", "succeeded"),
    "pix.charge.expired": ("payment", "expired"),
    "pix.charge.cancelled": ("payment", "cancelled"),
    "pix.payout.queued": ("payout", "pending"),
    "pix.payout.processing": ("payout", "processing"),
    "pix.payout.confirmed": ("payout", "succeeded"),
    "pix.payout.failed": ("payout", "failed"),
    "tef.transfer.received": ("payment", "succeeded"),
    "tef.transfer.sent": ("payout", "succeeded"),
    "tef.transfer.failed": ("payout", "failed"),
}
RETURN_EVENTS = ("pix.payout.returned", "pix.return.received")
HOLD_EVENTS = {"pix.refund.requested": "placed", "pix.refund.completed": "closed"}
DISPUTE_EVENTS = ("pix.infraction.created", "pix.infraction.defensesubmitted", "pix.infraction.resolved")
DIRECTIONS: dict[str, Kind] = {"inbound": "payment", "outbound": "payout"}

TRANSACTION_ID = ("transaction_id", "tx_id")
ORIGINAL_END_TO_END_ID = ("original_end_to_end_id", "original_e2e_id", "e2e_id", "end_to_end_id")


@dataclass(frozen=True, kw_only=True)
class MonetarieApi(Api):
    base_url: ApiUrl = "https://api.monetarie.com"


@dataclass(frozen=True, kw_only=True)
class Monetarie(Provider):
    signature: Signature = Signature(
        header="x-monetarie-signature",
        prefix="sha256=",
        timestamp_header="x-monetarie-timestamp",
        event_id_header="x-monetarie-event-id",
    )
    api: MonetarieApi | None = None
    units_per_real: int = 10_000

    PATHS: ClassVar = {
        "transaction": "/api/external/transactions/{id}",
        "end_to_end_id": "/api/external/transactions/e2e/{id}",
        "external_id": "/api/external/transactions/ref/{id}",
        "infraction": "/api/external/med/{id}",
        "statement": "/api/external/statement",
        "meds": "/api/external/med",
        "webhooks": "/api/external/webhooks",
    }
    KEYS: ClassVar = ("id", "external_id", "end_to_end_id")
    TEST_STEPS: ClassVar = "In Monetarie's portal, open this webhook and send its test."
    STATUSES: ClassVar = {
        "payment": {
            **dict.fromkeys(("created", "active", "queued"), "pending"),
            **dict.fromkeys(("paid", "settled", "completed"), "succeeded"),
            "rejected": "failed",
            **same_names("pending", "processing", *FAILED),
        },
        "dispute": {"acknowledged": "opened", **same_names("closed", "cancelled")},
    }
    FIELDS: ClassVar = (
        "data", "med", "event_type", "transaction_id", "end_to_end_id", "external_id", "direction",
        "status", "amount", "fee_amount", "created_at", "completed_at", "original_transaction_id",
        "original_end_to_end_id", "return_id", "return_amount", "infraction_id", "block_id",
        "analysis_result", "meds",
    )  # fmt: skip

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.units_per_real in (1, 100, 10_000), "units_per_real", "use 1, 100 or 10000")

    def claims(self, request: Request) -> list[Claim]:
        body = Document.parse(request.body, self.fields)
        return [claim_or_unrecognized(_keys(body), lambda: self._claim(body))]

    async def sign_in(self, api: ApiClient) -> Grant:
        return Grant([("authorization", f"ApiKey {api.settings.client_id}:{api.settings.client_secret}")])

    async def read(self, lookup: Lookup, claim: Claim) -> Reading:
        wanted = claim.state
        if wanted.kind == "dispute":
            med = _found(await lookup.get("infraction", wanted.id), "med")
            return Reading((self._med(med),) if med else ())
        keys = {
            "transaction": wanted.id,
            "end_to_end_id": wanted.end_to_end_id,
            "external_id": wanted.external_id,
        }
        for path, key in keys.items():
            data = _found(await lookup.get(path, key), "data")
            if data and _keys(data).bears(wanted):
                return Reading((self._read_transaction(data, wanted),))
        return Reading()

    def listings(self) -> Mapping[str, Listing]:
        return {
            "the statement": Listing(self._statement, longest_span=86400),
            "the MED list": Listing(self._meds),
        }

    def registrar(self, api: ApiClient) -> Registrar:
        return MonetarieRegistrar(api, self.name, self.secrets)

    async def _statement(self, lookup: Lookup, span: Span) -> Page:
        # Its days may be those of Brasília or of UTC.
        days = {"date_from": format_time(span.since - 3 * 3600)[:10], "date_to": format_time(span.until)[:10]}
        answer = await lookup.search("statement", {**days, "page": span.pages + 1, "per_page": PAGE_SIZE})
        rows = answer.children("data")
        claims = [
            listed(_named(_keys(row)), "transaction", partial(self._read_transaction, row, State()))
            for row in rows
            # A return is a movement of its own here, but it is no new payment.
            if row.text("type") in (None, "pix", "internal")
            and not (_keys(row).end_to_end_id or "").startswith("D")
        ]
        return Page(rows, claims, more_follow(answer, len(rows), span))

    async def _meds(self, lookup: Lookup, span: Span) -> Page:
        meds = (await lookup.search("meds", {})).children("meds")
        claims = [
            listed(State("dispute", med.require_id("id")), "infraction", partial(self._med, med))
            for med in meds
        ]
        return Page(meds, claims, more=False)

    def _claim(self, body: Document) -> Claim:
        event = normalize(body.text("event_type") or "")
        if event in TRANSACTION_EVENTS:
            method = "internal" if event.startswith("tef.") else "pix"
            return Claim(_named(self._transaction(body, *TRANSACTION_EVENTS[event], method)), "transaction")
        if event in RETURN_EVENTS:
            return self._return(body, is_credit=event == "pix.return.received")
        if event in HOLD_EVENTS:
            return Claim(self._hold(body, HOLD_EVENTS[event]))
        if event in DISPUTE_EVENTS:
            return self._dispute(body, event.rpartition(".")[2])
        if event == "webhook.test":
            return TEST
        raise Unreadable(f"unknown event {quote_word(body.text('event_type') or '')}")

    def _read_transaction(self, data: Document, wanted: State) -> State:
        data.require_id(*TRANSACTION_ID)
        status = self.status("payment", data.text("status"))
        kind = DIRECTIONS.get(normalize(data.text("direction") or ""))
        # The shapes of unsettled transactions are not documented, and no money rests on them.
        if kind is None and data.get("direction") is None and status in ("pending", "processing", *FAILED):
            kind = wanted.kind
        if kind is None:
            raise Unreadable("direction is neither inbound nor outbound", "fields.direction")
        return self._transaction(data, kind, status, data.text("type") or wanted.method)

    def _transaction(self, body: Document, kind: Kind, status: str, method: str | None) -> State:
        name = body.text("counterparty_name")
        ended_at, created_at = body.time("completed_at", "paid_at", "expired_at"), body.time("created_at")
        payer = party_if_any(
            name if kind == "payment" else None,
            body.text("payer_document"),
            body.text("payer_ispb"),
            body.text("payer_bank_name"),
        )
        payee = party_if_any(name if kind == "payout" else None, body.text("recipient_document"))
        code = body.text("failure_reason") if status in FAILED else None
        return replace(
            _keys(body),
            kind=kind,
            status=status,
            provider_status=body.text("status"),
            occurred_at=ended_at or created_at,
            created_at=created_at,
            settled_at=ended_at if status == "succeeded" else None,
            method=method,
            amount=self._money(body, "amount"),
            fee=self._money(body, "fee_amount"),
            currency="BRL",
            payer=payer,
            payee=payee,
            failure=Failure(code) if code else None,
        )

    def _return(self, body: Document, is_credit: bool) -> Claim:
        amount = self._money(body, "return_amount", "amount", "refunded_amount")
        if not amount:
            raise Unreadable("amount is missing")
        if body.get("return_amount") is None and self._money(body, "refunded_amount") not in (None, amount):
            raise Unreadable(
                "amount and refunded_amount differ; say which is this return's in fields.return_amount"
            )
        # A return's own end-to-end id starts with D, and the original's with E.
        ids = [found for name in ORIGINAL_END_TO_END_ID if (found := body.id(name))]
        own = next((each for each in ids if each.startswith("D")), None)
        end_to_end_id = next((each for each in ids if not each.startswith("D")), None)
        # Beside the original's end-to-end id, a plain transaction_id may be the return's own.
        plain_id = None if body.get("original_end_to_end_id", "original_e2e_id") else body.id(*TRANSACTION_ID)
        original = State(
            id=body.id("original_transaction_id") or plain_id,
            status="succeeded",
            external_id=body.text("external_id"),
            end_to_end_id=end_to_end_id,
        )
        if original.id is None and original.end_to_end_id is None:
            raise Unreadable("it names no original transaction; see fields.original_transaction_id")
        return Claim(
            original,
            "transaction",
            signed_facts=State(provider_status=body.text("status"), occurred_at=body.time("returned_at")),
            signed_return=Return(body.id("return_id", "return_e2e_id", "rtr_id") or own, amount, is_credit),
            incidental=True,
        )

    def _hold(self, body: Document, status: str) -> State:
        return State(
            kind="hold",
            id=body.require_id(
                "block_id", "infraction_id", "med_id", "id", *ORIGINAL_END_TO_END_ID, *TRANSACTION_ID
            ),
            status=status,
            provider_status=body.text("status"),
            occurred_at=body.time("completed_at", "created_at"),
            end_to_end_id=body.id(*ORIGINAL_END_TO_END_ID),
            payment_id=body.id("original_transaction_id", *TRANSACTION_ID),
            amount=self._money(body, "amount"),
        )

    def _dispute(self, body: Document, step: str) -> Claim:
        word, verdict = body.text("status"), body.text("analysis_result")
        status = self.status("dispute", word) if step == "resolved" else "opened"
        state = State(
            kind="dispute",
            id=body.require_id("infraction_id", "med_id", "id"),
            status=status,
            provider_status=word,
            end_to_end_id=body.id(*ORIGINAL_END_TO_END_ID),
            amount=self._money(body, "amount"),
        )
        facts = State(external_id=body.text("external_id"), respond_by=body.time("defense_deadline"))
        if step == "defensesubmitted":
            facts = replace(facts, status="defended", provider_status=word)
        elif status == "closed":
            result = MED_RESULTS.get(normalize(verdict or ""))
            facts = replace(facts, status=status, provider_result=verdict, result=result)
        return Claim(state, "infraction", signed_facts=facts)

    def _med(self, med: Document) -> State:
        status = self.status("dispute", med.text("status"))
        return State(
            kind="dispute",
            id=med.require_id("id"),
            status=status,
            provider_status=med.text("status"),
            occurred_at=med.time("created_at"),
            end_to_end_id=med.id(*ORIGINAL_END_TO_END_ID),
            amount=self._money(med, "amount"),
            reason=med.text("reason"),
        )

    def _money(self, body: Document, *names: str) -> Decimal | None:
        return body.money(*names, per_real=self.units_per_real)


def _keys(body: Document) -> State:
    return State(
        id=body.id(*TRANSACTION_ID),
        external_id=body.text("external_id"),
        end_to_end_id=body.id("end_to_end_id", "e2e_id"),
    )


def _named(state: State) -> State:
    if not (state.id or state.end_to_end_id or state.external_id):
        raise Unreadable("it names no transaction; see fields.transaction_id")
    return state


def _found(answer: Document | None, name: str) -> Document | None:
    return None if answer is None or answer.get("worked") is False else answer.require_child(name)
