"""Celcoin ITP: an Open Finance payment initiation, which is one consent and one Pix."""

from dataclasses import dataclass
from typing import ClassVar, Literal
from urllib.parse import urlencode

from gateway.config.settings import Api, Signature
from gateway.config.values import ApiUrl, Pointer
from gateway.model.claim import Claim, Reading
from gateway.model.state import Failure, Kind, State
from gateway.providers.api import ApiClient, Grant, Lookup
from gateway.providers.document import Document, Unreadable, normalize, one_or_many, quote_word
from gateway.providers.provider import Provider, claim_or_unrecognized, same_names
from gateway.providers.signature import Request

# Each event's subject, and the status that its name implies.
EVENTS = {
    "paymentstatusupdated": ("payment", None),
    "paymentcompleted": ("payment", "ACSC"),
    "paymentrejected": ("payment", "RJCT"),
    "consentstatusupdated": ("consent", None),
    "consentauthorised": ("consent", "AUTHORISED"),
    "consentrejected": ("consent", "REJECTED"),
    "consentconsumed": ("consent", "CONSUMED"),
    "consentexpired": ("consent", "EXPIRED"),
}
RETRIABLE = ("SALDO_INSUFICIENTE", "FALHA_INFRAESTRUTURA", "NAO_INFORMADO")
FINAL = (
    "CONSENTIMENTO_INVALIDO",
    "VALOR_INVALIDO",
    "PAGAMENTO_DIVERGENTE_CONSENTIMENTO",
    "CONTA_DESTINO_INVALIDA",
)


@dataclass(frozen=True, kw_only=True)
class CelcoinApi(Api):
    base_url: ApiUrl = "https://api.openfinance.celcoin.com.br"
    payment_at: Pointer = "/ofPayments"
    consent_at: Pointer = "/ofConsent"


@dataclass(frozen=True, kw_only=True)
class Celcoin(Provider):
    signature: Signature = Signature(
        header="x-celcoin-signature",
        prefix="sha256=",
        signed="{body}",
        timestamp_header="x-celcoin-timestamp",
        event_id_header="x-celcoin-event-id",
    )
    api: CelcoinApi | None = None
    direction: Literal["in", "out"] = "in"

    PATHS: ClassVar = {"token": "/v5/token", "initiation": "/baas/v1/open/itp/payment-initiation/{id}"}
    LOOKUP: ClassVar = "initiation"
    KEYS: ClassVar = ("id",)
    PORTAL_STEPS: ClassVar = (
        "In Celcoin's portal, or through its support, set your ITP application's webhook URL to {url}",
        "Ask for the payment and the consent events, and for the secret that signs them.",
        "Ask for a client certificate, and for this machine's address to be allowed.",
    )
    STATUSES: ClassVar = {
        "payment": {
            **dict.fromkeys(("rcvd", "pdng", "schd"), "pending"),
            **dict.fromkeys(("accp", "acpd", "acsp"), "processing"),
            "acsc": "succeeded",
            "rjct": "failed",
            "canc": "cancelled",
        },
        "consent": {
            **dict.fromkeys(("awaitingauthorisation", "partiallyaccepted"), "pending"),
            **same_names("authorised", "consumed", "rejected", "expired"),
        },
    }
    FIELDS: ClassVar = (
        "access_token", "expires_in", "id", "status", "statusUpdateDateTime", "endToEndId", "payment",
        "amount", "rejectionReason",
    )  # fmt: skip

    def claims(self, request: Request) -> list[Claim]:
        body = Document.parse(request.body, self.fields)
        data = body.require_child("data")
        initiation = data.require_id("paymentInitiationId")
        return [claim_or_unrecognized(State(id=initiation), lambda: self._claim(body, data, initiation))]

    async def sign_in(self, api: ApiClient) -> Grant:
        form = {
            "client_id": api.settings.client_id,
            "client_secret": api.settings.client_secret,
            "grant_type": "client_credentials",
        }
        return await api.request_token(
            "application/x-www-form-urlencoded",
            urlencode(form).encode(),
            lambda answer: Grant.bearer(answer, "access_token", "expires_in"),
        )

    async def read(self, lookup: Lookup, claim: Claim) -> Reading:
        answer = await lookup.get("initiation", claim.state.id)
        if answer is None or self.api is None:
            return Reading()
        initiation = answer.require_id("id", "paymentInitiationId")
        if initiation != claim.state.id:
            return Reading()
        states, payments, problem, setting = [], [], None, None
        # The two are read apart, so that a strange consent doesn't hold up a payment.
        try:
            if (consent := answer.at(self.api.consent_at)) is not None:
                states.append(self._consent(initiation, answer.wrap(consent)))
        except Unreadable as error:
            problem, setting = f"the consent: {error}", error.setting or "api.consent_at"
        try:
            payments = self._payments(initiation, answer, answer.at(self.api.payment_at))
        except Unreadable as error:
            problem, setting = f"the payment: {error}", error.setting or "api.payment_at"
        settled = [payment for payment in payments if payment.settled]
        if payments:
            states.append(settled[0] if settled else payments[-1])
        return Reading(
            tuple(states),
            problem=problem or "the answer has nothing at api.payment_at or api.consent_at",
            setting=setting or "api.payment_at",
            incomplete=[state.status for state in states] == ["consumed"],
            unreadable=problem is not None,
            mismatch="One initiation has several settled payments" if len(settled) > 1 else None,
        )

    def _claim(self, body: Document, data: Document, initiation: str) -> Claim:
        event = body.text("event") or ""
        if normalize(event) not in EVENTS:
            raise Unreadable(f"unknown event {quote_word(event)}")
        about, implied = EVENTS[normalize(event)]
        word = implied or data.text("currentStatus")
        read = self._consent if about == "consent" else self._payment
        return Claim(read(initiation, data, word), "initiation")

    def _consent(self, initiation: str, consent: Document, word: str | None = None) -> State:
        word = word or consent.text("status")
        at = consent.time("statusUpdateDateTime")
        return State("consent", initiation, self.status("consent", word), word, at, at, payment_id=initiation)

    def _payments(self, initiation: str, answer: Document, found: object) -> list[State]:
        payments = [self._payment(initiation, answer.wrap(entry)) for entry in one_or_many(found)]
        return sorted(payments, key=lambda payment: payment.version or 0)

    def _payment(self, initiation: str, entry: Document, word: str | None = None) -> State:
        word = word or entry.text("status")
        status = self.status("payment", word)
        kind: Kind = "payout" if self.direction == "out" else "payment"
        money = entry.child("payment") or entry
        at = entry.time("statusUpdateDateTime")
        return State(
            kind=kind,
            id=initiation,
            status=status,
            provider_status=word,
            version=at,
            occurred_at=at,
            settled_at=at if status == "succeeded" else None,
            end_to_end_id=entry.id("endToEndId"),
            method="pix",
            amount=money.money("amount"),
            currency=money.text("currency") or "BRL",
            failure=_failure(entry) if status == "failed" else None,
        )


def _failure(entry: Document) -> Failure | None:
    reason = entry.child("rejectionReason")
    code = reason.text("code") if reason else entry.text("rejectionReason")
    message = reason.text("detail") if reason else None
    if code is None:
        return Failure(message=message) if message else None
    return Failure(code, message, True if code.startswith(RETRIABLE) else False if code in FINAL else None)


PROVIDER = Celcoin
