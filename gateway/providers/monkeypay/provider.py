"""MonkeyPay's webhooks, lookups and history of sends."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import msgspec

from gateway.config.settings import Api, Signature
from gateway.config.values import ApiUrl, Duration
from gateway.errors import ConfigError
from gateway.model.claim import Claim, Reading
from gateway.model.state import FAILED, Failure, Kind, Party, State
from gateway.providers.api import ApiClient, ApiFailure, Grant, Lookup
from gateway.providers.document import Document, Unreadable, normalize, quote_word
from gateway.providers.listing import PAGE_SIZE, Listing, Page, Span, listed, more_follow
from gateway.providers.monkeypay.registrar import TEST_ID, MonkeyPayRegistrar, why_forbidden
from gateway.providers.provider import (
    MED_RESULTS,
    OPPOSITE,
    TEST,
    Provider,
    claim_or_unrecognized,
    same_names,
)
from gateway.providers.registrar import Registrar
from gateway.providers.signature import Request

KINDS: dict[str, Kind] = {"pixin": "payment", "pixout": "payout"}


@dataclass(frozen=True, kw_only=True)
class MonkeyPayApi(Api):
    base_url: ApiUrl = "https://api.monkeypay.app/api/v2"
    organization_id: str | None = None
    wallet_id: str | None = None


@dataclass(frozen=True, kw_only=True)
class MonkeyPay(Provider):
    signature: Signature = Signature(header="x-webhook-signature", timestamp_header="x-webhook-timestamp")
    api: MonkeyPayApi | None = None
    # A partial refund sends no webhook.
    poll_settled: tuple[Duration, ...] = (3600, 86400, 7 * 86400, 30 * 86400, 90 * 86400)

    PATHS: ClassVar = {
        "token": "/resource/auth/token",
        "external_id": "/resource/transactions/external-id/{id}",
        "transaction": "/resource/transactions/{id}",
        "infraction": None,
        "send_events": "/webhook/resource/send-events",
        "events": "/webhook/resource/events",
        "organization_events": "/webhook/resource/organization-events",
        "test_send": "/webhook/resource/test-send",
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
        "items", "payload",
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
            claims.append(claim_or_unrecognized(keys, lambda: self._dispute_claim(body)))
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
        if claim.lookup == "sends":
            return await self._read_sent_dispute(lookup, wanted)
        if wanted.kind == "dispute":
            answer = await lookup.get("infraction", wanted.id)
            if answer is None:
                return Reading()
            return Reading((self._dispute(_data(answer), on_payout=claim.lookup == "payout_infraction"),))
        for path, key in (("external_id", wanted.external_id), ("transaction", wanted.id)):
            if answer := await lookup.get(path, key):
                data = _data(answer)
                id, external_id = data.require_id("transactionId", "id"), data.text("externalId")
                keys = State(id=id, external_id=external_id, end_to_end_id=data.id("endToEnd"))
                if keys.bears(wanted):
                    state = self._transaction(data)
                    if state.kind is None:
                        raise Unreadable("type is missing", "fields.type")
                    return Reading((state,))
        return Reading()

    def warnings(self) -> Iterator[tuple[str, str]]:
        yield from super().warnings()
        if self.confirm and self.sweep_every and not self.listings():
            yield (
                "api.organization_id",
                "without it, webhooks that MonkeyPay failed to send are not looked for",
            )

    def listings(self) -> Mapping[str, Listing]:
        return {"failed sends": Listing(self._failed_sends)} if self.api and self.api.organization_id else {}

    def registrar(self, api: ApiClient) -> Registrar:
        if not (self.api and self.api.organization_id):
            raise ConfigError(f"sources.{self.name}.api.organization_id: missing; add that of your wallets")
        wallet = {"walletId": self.api.wallet_id} if self.api.wallet_id else {}
        return MonkeyPayRegistrar(api, self.name, {"organizationId": self.api.organization_id, **wallet})

    async def _sends(self, lookup: Lookup, **query: object) -> tuple[Document, list[Document]]:
        """What tells of further pages, and this one's sends."""
        query = {"organizationId": self.api and self.api.organization_id, **query, "limit": PAGE_SIZE}
        try:
            answer = await lookup.search("send_events", query)
        except ApiFailure as failure:
            raise ApiFailure(why_forbidden(failure.answer) or str(failure), failure.answer) from None
        body = answer.child("data") or answer
        return body.child("meta") or body.child("pagination") or body, body.children("items", "data")

    async def _failed_sends(self, lookup: Lookup, span: Span) -> Page:
        paging, sends = await self._sends(lookup, page=span.pages + 1)
        times = [send.time("createdAt") or span.until for send in sends]
        claims = [
            claim
            for send, at in zip(sends, times, strict=True)
            if at >= span.since and normalize(send.text("status") or "") != "completed"
            for claim in self._unsent(send, at)
        ]
        # It has no filter by time, so this is the only way to stop early.
        past = bool(times) and times[-1] < min(span.since, times[0]) and times == sorted(times, reverse=True)
        return Page(sends, claims, more_follow(paging, len(sends), span) and not past)

    def _unsent(self, send: Document, at: float) -> Iterator[Claim]:
        body = send.child_or_empty("payload")
        id = body.id("transactionId") or send.id("transactionId")
        keys = State(id=id, external_id=body.text("externalId") or send.text("externalId"), version=at)
        if keys.best_key is None:
            raise Unreadable("a send names no transaction; see fields.transactionId")
        if id != TEST_ID:
            yield listed(keys, "transaction", partial(self._transaction, body))
            if infraction := body.child("infraction"):
                dispute = State("dispute", infraction.require_id("id"), payment_id=id, version=at)
                yield listed(dispute, "sends", partial(self._sent_dispute, body))

    async def _read_sent_dispute(self, lookup: Lookup, wanted: State) -> Reading:
        """With no known lookup for a dispute, the provider's record of what it sent has to do."""
        _, sends = await self._sends(lookup, transactionId=wanted.payment_id)
        bodies = (body for send in sends if (body := send.child("payload")) and body.child("infraction"))
        states = [state for state in map(self._sent_dispute, bodies) if state.id == wanted.id]
        return Reading(tuple(sorted(states, key=lambda state: (state.version or 0, state.rank))[-1:]))

    def _sent_dispute(self, body: Document) -> State:
        dispute = self._dispute(body.require_child("infraction"), on_payout=_kind(body) == "payout")
        return dispute.updated_by(_disputed(body))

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

    def _dispute_claim(self, body: Document) -> Claim:
        dispute = self._sent_dispute(body)
        if self.api and "infraction" in self.api.paths:
            return Claim(dispute, f"{_kind(body) or 'payment'}_infraction", signed_facts=_disputed(body))
        return Claim(dispute)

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


def _disputed(body: Document) -> State:
    return State(
        payment_id=body.id("transactionId", "id"),
        external_id=body.text("externalId"),
        end_to_end_id=body.id("endToEnd"),
    )


def _kind(body: Document) -> Kind | None:
    word = body.text("type")
    if word is not None and normalize(word) not in KINDS:
        raise Unreadable(f"unknown type {quote_word(word)}")
    return KINDS[normalize(word)] if word else None


def _party(party: Document | None) -> Party | None:
    if party is None:
        return None
    return Party(party.text("name"), party.text("document"), party.text("bankIspb"), party.text("bankName"))
