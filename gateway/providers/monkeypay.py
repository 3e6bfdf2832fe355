"""MonkeyPay: Pix in and out, and MED disputes."""

from dataclasses import dataclass
from typing import ClassVar

import msgspec

from gateway.config.settings import Api, Signature
from gateway.config.values import ApiUrl
from gateway.model.claim import Claim, Reading
from gateway.model.state import FAILED, Failure, Kind, Party, State
from gateway.providers.api import ApiClient, Grant, Lookup
from gateway.providers.document import Document, Unreadable, normalize, quote_word
from gateway.providers.provider import MED_RESULTS, TEST, Provider, claim_or_unrecognized, same_names
from gateway.providers.signature import Request

TEST_ID = "00000000-0000-4000-8000-000000000000"
KINDS: dict[str, Kind] = {"pixin": "payment", "pixout": "payout"}
OPPOSITE = {"won": "lost", "lost": "won"}


@dataclass(frozen=True, kw_only=True)
class MonkeyPayApi(Api):
    base_url: ApiUrl = "https://api.monkeypay.app/api/v2"
    organization_id: str | None = None
    wallet_id: str | None = None


@dataclass(frozen=True, kw_only=True)
class MonkeyPay(Provider):
    signature: Signature = Signature(header="x-webhook-signature", timestamp_header="x-webhook-timestamp")
    api: MonkeyPayApi | None = None

    PATHS: ClassVar = {
        "token": "/resource/auth/token",
        "external_id": "/resource/transactions/external-id/{id}",
        "transaction": "/resource/transactions/{id}",
        "infraction": None,
    }
    STATUSES: ClassVar = {
        "payment": {
            "created": "pending",
            "awaitingpayment": "pending",
            "completed": "succeeded",
            **same_names("pending", "processing", *FAILED, "partially_refunded", "refunded"),
        },
        "dispute": {"open": "opened", "acknowledged": "opened", **same_names("closed", "cancelled")},
    }
    FIELDS: ClassVar = (
        "data", "accessToken", "expiresIn", "transactionId", "externalId", "endToEnd", "type", "status",
        "amount", "refundedAmount", "createdAt", "updatedAt", "sender", "receiver", "analysisResult",
    )  # fmt: skip

    def claims(self, request: Request) -> list[Claim]:
        body = Document.parse(request.body, self.fields)
        if body.get("transactionId", "id") == TEST_ID:
            return [TEST]
        keys = State(id=body.id("transactionId", "id"), external_id=body.text("externalId"))
        disputed = body.get("infraction") is not None
        claims = [
            claim_or_unrecognized(
                keys, lambda: Claim(self._transaction(body), "transaction", incidental=disputed)
            )
        ]
        if disputed:
            claims.append(claim_or_unrecognized(keys, lambda: self._dispute_claim(body, keys)))
        return claims

    async def sign_in(self, api: ApiClient) -> Grant:
        credentials = {
            "clientId": str(api.settings.client_id),
            "clientSecret": str(api.settings.client_secret),
        }
        return await api.request_token(
            "application/json",
            msgspec.json.encode(credentials),
            lambda answer: Grant.bearer(answer.child("data") or answer, "accessToken", "expiresIn"),
        )

    async def read(self, lookup: Lookup, claim: Claim) -> Reading:
        wanted = claim.state
        if wanted.kind == "dispute":
            answer = await lookup.get("infraction", wanted.id)
            if answer is None:
                return Reading()
            return Reading((self._dispute(_data(answer), on_payout=claim.lookup == "payout_infraction"),))
        for path, key in (("external_id", wanted.external_id), ("transaction", wanted.id)):
            if answer := await lookup.get(path, key):
                data = _data(answer)
                keys = State(id=data.require_id("transactionId", "id"), end_to_end_id=data.id("endToEnd"))
                if keys.bears(wanted):
                    state = self._transaction(data)
                    if state.kind is None:
                        raise Unreadable("type is missing")
                    return Reading((state,))
        return Reading()

    def _transaction(self, body: Document) -> State:
        word = body.text("status")
        # "infraction" says that there is a dispute, and nothing about the money.
        status = None if word and normalize(word) == "infraction" else self.status("payment", word)
        updated_at, message = body.time("updatedAt"), body.text("errorMessage")
        return State(
            kind=_kind(body),
            id=body.require_id("transactionId", "id"),
            status=status,
            provider_status=word if status else None,
            version=updated_at,
            occurred_at=updated_at,
            created_at=body.time("createdAt"),
            external_id=body.text("externalId"),
            end_to_end_id=body.id("endToEnd"),
            method=body.text("method"),
            amount=body.money("amount"),
            refunded_amount=body.money("refundedAmount"),
            currency="BRL",
            payer=_party(body.child("sender")),
            payee=_party(body.child("receiver")),
            failure=Failure(message=message) if message and status in FAILED else None,
        )

    def _dispute_claim(self, body: Document, keys: State) -> Claim:
        kind = _kind(body)
        dispute = self._dispute(body.require_child("infraction"), on_payout=kind == "payout")
        payment = State(payment_id=keys.id, external_id=keys.external_id, end_to_end_id=body.id("endToEnd"))
        if self.api and "infraction" in self.api.paths:
            return Claim(dispute, f"{kind or 'payment'}_infraction", signed_facts=payment)
        return Claim(dispute.updated_by(payment))

    def _dispute(self, infraction: Document, on_payout: bool) -> State:
        word, verdict = infraction.text("status"), infraction.text("analysisResult")
        status = self.status("dispute", word)
        result = MED_RESULTS.get(normalize(verdict or "")) if status == "closed" else None
        updated_at = infraction.time("updatedAt")
        return State(
            kind="dispute",
            id=infraction.require_id("id"),
            status=status,
            provider_status=word,
            version=updated_at,
            occurred_at=updated_at,
            amount=infraction.money("amount"),
            reason=infraction.text("reason"),
            provider_result=verdict,
            result=OPPOSITE[result] if result and on_payout else result,
        )


def _data(answer: Document) -> Document:
    if answer.get("error"):
        raise Unreadable("it is marked as an error")
    return answer.require_child("data")


def _kind(body: Document) -> Kind | None:
    word = body.text("type")
    if word is not None and normalize(word) not in KINDS:
        raise Unreadable(f"unknown type {quote_word(word)}")
    return KINDS[normalize(word)] if word else None


def _party(party: Document | None) -> Party | None:
    if party is None:
        return None
    return Party(party.text("name"), party.text("document"), party.text("bankIspb"), party.text("bankName"))
