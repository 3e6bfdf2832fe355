"""Any other provider, described in the configuration. Nothing is read that it doesn't name."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC
from fnmatch import fnmatchcase
from functools import partial
from typing import ClassVar, Literal, TypeVar

import msgspec
from msgspec.structs import replace

from gateway.config.settings import HEADER_NAME, require
from gateway.config.values import Pointer
from gateway.model.claim import Claim, Reading
from gateway.model.state import FAILED, Failure, Kind, State
from gateway.model.times import BRASILIA, format_time
from gateway.providers.api import ApiClient, Grant, Lookup
from gateway.providers.document import Document, Unreadable, normalize, one_or_many, quote_word
from gateway.providers.listing import Listing, Page, Span, listed
from gateway.providers.oauth import OAuthApi
from gateway.providers.provider import IGNORED, TEST, TwoModeProvider, party_if_any
from gateway.providers.signature import Request

T = TypeVar("T")

UNITS = (1, 10, 100, 1000, 10_000)
PARTY = ("name", "document", "ispb", "bank")
# These may be on the envelope around a webhook's entries.
OUTER = ("event", "live")


@dataclass(frozen=True, kw_only=True)
class List:
    """Where a page's entries are, and the names of the query's parameters."""

    at: Pointer = ""
    since: str
    until: str = ""
    times: Literal["iso", "unix"] = "iso"
    page: str
    first_page: int = 1


@dataclass(frozen=True, kw_only=True)
class CustomApi(OAuthApi):
    rate_limit: float = 10.0
    token_header: str = "authorization"
    token_prefix: str = "Bearer "
    at: Pointer = ""
    # Where an answer differs from a webhook.
    fields: Mapping[str, Pointer] = field(default_factory=dict)
    list: List | None = None

    CREDENTIALS: ClassVar = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.client_id or self.client_secret:
            require(not self.token, "token", "give this, or client_id and client_secret, but not both")
            for key in ("client_id", "client_secret"):
                require(getattr(self, key), key, "missing; add it")
            require(self.token_url or "token" in self.paths, "token_url", "missing; client_id needs it")
        else:
            signs_in = self.token or self.headers or self.client_cert
            require(signs_in, "token", "missing; add it, or client_id and client_secret")
        require(
            self.token_header and HEADER_NAME.fullmatch(self.token_header),
            "token_header",
            "use letters, digits and hyphens",
        )
        require(self.token_prefix.isascii() and self.token_prefix.isprintable(), "token_prefix", "use ASCII")
        require("transaction" in self.paths, "paths.transaction", 'missing; add one such as "/payments/{id}"')
        require(self.list or "list" not in self.paths, "list", "missing; paths.list needs it")
        require("list" in self.paths or not self.list, "paths.list", "missing; list needs it")


@dataclass(frozen=True, kw_only=True)
class Custom(TwoModeProvider):
    api: CustomApi | None = None
    # The webhook's entry, or its list of them.
    at: Pointer = ""
    # No default: a wrong guess would book a hundred times the amount.
    units_per_real: int
    currency: str = "BRL"
    currency_units: Mapping[str, int] = field(default_factory=dict)
    time_zone: Literal["UTC", "Brasilia"] = "UTC"
    kinds: Mapping[str, Literal["payment", "payout", "dispute"]] = field(default_factory=dict)
    results: Mapping[str, Literal["won", "lost"]] = field(default_factory=dict)
    ignore_events: tuple[str, ...] = ()
    test_events: tuple[str, ...] = ()

    PATHS: ClassVar = {"token": "", "transaction": None, "external_id": None, "dispute": None, "list": ""}
    PORTAL_STEPS: ClassVar = ("In the provider's portal, set the webhook's URL to {url}",)
    STATUSES: ClassVar = {"payment": {}, "dispute": {}}
    FIELDS: ClassVar = (
        *OUTER, "kind", "id", "status", "external_id", "end_to_end_id", "method", "amount",
        "refunded_amount", "fee", "currency", "created_at", "updated_at", "settled_at",
        *(f"{party}_{name}" for party in ("payer", "payee") for name in PARTY),
        "failure_code", "failure_message", "payment_id", "reason", "respond_by", "result",
        "access_token", "expires_in",
    )  # fmt: skip

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_fields(self.api.fields if self.api else (), "api.fields")
        require("id" in self.fields, "fields.id", 'missing; point at the payment\'s id, such as "/id"')
        believed = self._answer_fields if self.confirm else self.fields
        for name in ("status", "amount"):
            require(name in believed, f"fields.{name}", f'missing; point at it, such as "/{name}"')
        require(self.statuses, "statuses", 'missing; map each word, such as PAID = "succeeded"')
        require(
            self.kinds or "kind" not in {**self.fields, **believed}, "kinds", "missing; fields.kind needs it"
        )
        require("kind" in believed or not self.kinds, "fields.kind", "missing; kinds needs it")
        named = "event" in self.fields or not (self.ignore_events or self.test_events)
        require(named, "fields.event", "missing; ignore_events and test_events need it")
        require(self.units_per_real in UNITS, "units_per_real", "use 1, 10, 100, 1000 or 10000")
        for currency, units in self.currency_units.items():
            cure = "name it in capitals, and use 1, 10, 100, 1000 or 10000"
            require(currency.isupper() and units in UNITS, f"currency_units.{currency}", cure)

    @property
    def scope(self) -> str:
        """Two custom sources may be two providers, whose ids collide."""
        return f"{self.provider}/{self.name}"

    def claims(self, request: Request) -> list[Claim]:
        bodies = Document.entries(request.body, "", {})
        return [claim for body in bodies for claim in self._claims(body)]

    async def sign_in(self, api: ApiClient) -> Grant:
        assert self.api
        if self.api.client_id:
            return await self.api.grant(api)
        return Grant(
            [(self.api.token_header, self.api.token_prefix + self.api.token)] if self.api.token else []
        )

    async def read(self, lookup: Lookup, claim: Claim) -> Reading:
        assert self.api
        wanted = claim.state
        keys = {"transaction": wanted.id, "external_id": wanted.external_id}
        for path, key in {"dispute": wanted.id}.items() if wanted.kind == "dispute" else keys.items():
            if path not in self.api.paths or (answer := await lookup.get(path, key)) is None:
                continue
            entries = (_pick(entry, self._answer_fields) for entry in _entries(answer, self.api.at, "api.at"))
            # One order may have several attempts, of which a later one was paid.
            if bearing := [found for found in entries if _keys(found).bears(wanted)]:
                ours = [found for found in bearing if not self.claim_of_other_mode(found.flag("live"))]
                kind = wanted.kind if path == "dispute" else None
                other = None if ours else self.reading_of_other_mode(bearing[0].flag("live"))
                return other or Reading(tuple(self._answered(found, kind) for found in ours))
        return Reading()

    def listings(self) -> Mapping[str, Listing]:
        return {"the list": Listing(partial(self._page, self.api.list))} if self.api and self.api.list else {}

    @property
    def _answer_fields(self) -> Mapping[str, str]:
        return {**self.fields, **(self.api.fields if self.api else {})}

    async def _page(self, listing: List, lookup: Lookup, span: Span) -> Page:
        query: dict[str, object] = {listing.page: listing.first_page + span.pages}
        for name, at in ((listing.since, span.since), (listing.until, span.until + 1)):
            if name:
                query[name] = int(at) if listing.times == "unix" else format_time(at)
        entries = _entries(await lookup.search("list", query), listing.at, "api.list.at")
        claims = [
            listed(_keys(found), self.LOOKUP, partial(self._answered, found))
            for found in (_pick(entry, self._answer_fields) for entry in entries)
            if not self.claim_of_other_mode(found.flag("live"))
        ]
        return Page(entries, [claim for claim in claims if self._lookup(claim.state)], more=bool(entries))

    def _claims(self, body: Document) -> list[Claim]:
        outer = _pick(body, {name: at for name, at in self.fields.items() if name in OUTER})
        # An event about something else may have nothing where the entries would be.
        if claim := self._not_money(outer):
            return [claim]
        # What changed may be in a field that the source doesn't read, such as a refund under one status.
        nonce = hashlib.sha256(msgspec.json.encode(body.at(""))).hexdigest()[:32]
        return [self._claim(_pick(entry, self.fields), nonce) for entry in _entries(body, self.at, "at")]

    def _not_money(self, found: Document) -> Claim | None:
        if event := found.text("event"):
            for patterns, claim in ((self.test_events, TEST), (self.ignore_events, IGNORED)):
                if any(fnmatchcase(event, pattern) for pattern in patterns):
                    return claim
        return self.claim_of_other_mode(found.flag("live"))

    def _claim(self, found: Document, nonce: str) -> Claim:
        keys = State()
        try:
            if claim := self._not_money(found):
                return claim
            keys = _keys(found)
            state = self._state(found)
            if not (self.confirm and self._lookup(state)):
                self._answered(found)
        except Unreadable as error:
            return Claim(keys, outcome="unrecognized", reason=str(error))
        # A bare id reads the same for every change, so it is never a repeat.
        return Claim(state, self._lookup(state), nonce=nonce if state.status or state.version else None)

    def _lookup(self, state: State) -> str | None:
        if state.is_money:
            return self.LOOKUP
        return "dispute" if self.api and "dispute" in self.api.paths else None

    def _answered(self, found: Document, kind: Kind | None = None) -> State:
        """What is believed must be whole, where a claim may be only an id."""
        state = self._state(found, kind)
        for name in ("kind", "status", *(("amount",) if state.settled else ())):
            if getattr(state, name) is None:
                raise Unreadable(f"{name} is missing", f"fields.{name}")
        return state

    def _state(self, found: Document, kind: Kind | None = None) -> State:
        kind, word = kind or self._kind(found), found.text("status")
        status = word and self.status("dispute" if kind == "dispute" else "payment", word)
        currency = (found.text("currency") or self.currency).upper()
        money = partial(found.money, per_real=self.currency_units.get(currency, self.units_per_real))
        time = partial(found.time, zone=BRASILIA if self.time_zone == "Brasilia" else UTC)
        updated_at = time("updated_at")
        state = replace(
            _keys(found),
            kind=kind,
            status=status,
            provider_status=word,
            version=updated_at,
            occurred_at=updated_at or time("settled_at") or time("created_at"),
            amount=money("amount"),
        )
        if kind == "dispute":
            verdict = found.text("result")
            return replace(
                state,
                payment_id=found.id("payment_id"),
                reason=found.text("reason"),
                respond_by=time("respond_by"),
                provider_result=verdict,
                result=_meaning(self.results, verdict) if status == "closed" else None,
            )
        failure = Failure(found.text("failure_code"), found.text("failure_message"))
        return replace(
            state,
            created_at=time("created_at"),
            settled_at=time("settled_at") if state.settled else None,
            method=found.text("method"),
            refunded_amount=money("refunded_amount"),
            fee=money("fee"),
            currency=currency,
            payer=party_if_any(*(found.text(f"payer_{name}") for name in PARTY)),
            payee=party_if_any(*(found.text(f"payee_{name}") for name in PARTY)),
            failure=failure if status in FAILED and failure != Failure() else None,
        )

    def _kind(self, found: Document) -> Kind | None:
        if not self.kinds:
            return "payment"
        if (word := found.text("kind")) and not _meaning(self.kinds, word):
            raise Unreadable(f"unknown kind {quote_word(word)}; map it under kinds", "kinds")
        return _meaning(self.kinds, word)


def _entries(holder: Document, pointer: str, setting: str) -> list[Document]:
    if not isinstance(found := holder.at(pointer), list | dict):
        raise Unreadable(f"there is no object or list where `{setting}` points", setting)
    return [holder.wrap(each) for each in one_or_many(found)]


def _pick(entry: Document, fields: Mapping[str, str]) -> Document:
    return Document({name: entry.at(pointer) for name, pointer in fields.items()}, {})


def _keys(found: Document) -> State:
    return State(
        id=found.require_id("id"),
        external_id=found.text("external_id"),
        end_to_end_id=found.id("end_to_end_id"),
    )


def _meaning(words: Mapping[str, T], word: str | None) -> T | None:
    return next((to for each, to in words.items() if word and normalize(each) == normalize(word)), None)


PROVIDER = Custom
