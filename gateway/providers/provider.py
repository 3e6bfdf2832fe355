"""What the gateway needs to know about a provider."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from gateway.config.reader import unknown
from gateway.config.settings import Source, require
from gateway.errors import BadRequest
from gateway.model.claim import Claim, Reading
from gateway.model.decision import Policy
from gateway.model.polling import Polling
from gateway.model.state import RANKS, Kind, Party, State
from gateway.pacer import Book
from gateway.providers.api import ApiClient, Grant, Lookup
from gateway.providers.certificates import CertificateVerifier
from gateway.providers.document import Unreadable, normalize, quote_word
from gateway.providers.listing import Listing
from gateway.providers.registrar import Registrar
from gateway.providers.signature import HmacVerifier, Request, StandardWebhooksVerifier, Verifier, fingerprint
from gateway.providers.tokens import TokenPlace, TokenVerifier

TEST = Claim(State("test", status="received"))
# An event that is not about money.
IGNORED = Claim(State(), outcome="ignored")
# The DICT's verdict on a MED, for whoever received the money.
MED_RESULTS = {"agreed": "lost", "disagreed": "won"}
# A dispute over a payout is one that the merchant opened.
OPPOSITE = {"won": "lost", "lost": "won"}


@dataclass(frozen=True, kw_only=True)
class Provider(Source, ABC):
    """A subclass is a provider, and an instance is one source at that provider."""

    # The API's paths by name. Only the configuration can supply one that is None, which takes an id, or "".
    PATHS: ClassVar[Mapping[str, str | None]]
    # The provider's status words, normalized, by kind. Payouts use those of payments.
    STATUSES: ClassVar[Mapping[Kind, Mapping[str, str]]]
    # The fields that a source's `fields` may move.
    FIELDS: ClassVar[tuple[str, ...]]
    # What the provider appends to the webhook's URL.
    SUFFIXES: ClassVar[tuple[str, ...]] = ()
    # A subclass can change what an HMAC covers.
    HMAC: ClassVar[type[HmacVerifier]] = HmacVerifier
    # The lookup that finds a payment, and the keys that it can go by.
    LOOKUP: ClassVar[str] = "transaction"
    KEYS: ClassVar[tuple[str, ...]] = ("id", "external_id")
    # What to do by hand, where the API can't: to register {url}, and to have a test sent.
    PORTAL_STEPS: ClassVar[tuple[str, ...]] = ()
    TEST_STEPS: ClassVar[str | None] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_fields(self.fields, "fields")
        known = list(dict.fromkeys(status for kind in self.STATUSES for status in RANKS[kind]))
        for word, status in self.statuses.items():
            require(status in known, f"statuses.{word}", unknown(status, known, "status"))
        for name, path in self.api.paths.items() if self.api else ():
            require(name in self.PATHS, f"api.paths.{name}", unknown(name, self.PATHS, "path"))
            takes_id = (default := self.PATHS[name]) is None or "{" in default
            slot, cure = (r"\{\w+\}[^{}\s]*", ", and put {id} where the id goes") if takes_id else ("", "")
            require(re.fullmatch(r"/[^{}\s]*" + slot, path), f"api.paths.{name}", f"start it with /{cure}")

    def require_fields(self, names: Iterable[str], table: str) -> None:
        for name in names:
            require(name in self.FIELDS, f"{table}.{name}", unknown(name, self.FIELDS, "field"))

    @abstractmethod
    def claims(self, request: Request) -> list[Claim]:
        """What an authentic webhook says. May raise Unreadable."""

    @abstractmethod
    async def sign_in(self, api: ApiClient) -> Grant:
        """The headers that authorize API calls."""

    @abstractmethod
    async def read(self, lookup: Lookup, claim: Claim) -> Reading:
        """What the API says of the claim's subject. May raise Unreadable."""

    def verifier(self, secrets: Sequence[str]) -> Verifier:
        if self.token_place:
            return TokenVerifier(self.token_place, secrets)
        verifier = self.HMAC if self.signature.scheme == "hmac" else StandardWebhooksVerifier
        return verifier(self.signature, secrets, self.tolerance)

    def authenticator(self) -> Verifier:
        """All that a webhook must pass today: its certificate, if the source asks for one, and a secret."""
        verify = self.verifier(self.secrets)
        if not self.client_ca:
            return verify
        certified = CertificateVerifier(self.client_ca, self.client_names)
        if self.by_certificate_alone:
            return certified
        return lambda request: verdict if (verdict := certified(request)).reason else verify(request)

    def audit_verifiers(self) -> Iterator[tuple[str | None, Verifier]]:
        """Each with the fingerprint that it leaves on a receipt."""
        for secret in (*self.secrets, *self.retired_secrets):
            yield fingerprint(secret), self.verifier([secret])
        certified = CertificateVerifier(self.client_ca, self.client_names)
        yield from ((each, certified) for each in certified.fingerprints)

    async def refresh(self, api: ApiClient) -> None:
        """Fetch the public keys that the verifier uses, where a provider publishes any."""

    @cached_property
    def token_place(self) -> TokenPlace | None:
        static = self.signature.scheme in ("token", "basic")
        return TokenPlace(self.signature, self.SUFFIXES) if static else None

    def event_reference(self, request: Request) -> str | None:
        """The provider's own id for a webhook. It is unsigned, so it only serves searches."""
        values = self.signature.event_id_header and request.header(
            self.signature.event_id_header.lower().encode()
        )
        return values[0].decode("latin-1") if values else None

    def listings(self) -> Mapping[str, Listing]:
        """What can be swept, by name."""
        return {}

    def registrar(self, api: ApiClient) -> Registrar:
        """A provider has this, or PORTAL_STEPS."""
        raise NotImplementedError

    def connect(self, calendar: Callable[[str], Book]) -> ApiClient:
        if self.api is None:
            raise BadRequest(f"this needs the provider's API; add [sources.{self.name}.api]")
        paths = {name: path for name, path in self.PATHS.items() if path} | dict(self.api.paths)
        return ApiClient(self.api, paths, self.fields, self.sign_in, calendar)

    def policy(self, first_run_at: float) -> Policy:
        start_at = first_run_at if self.start_at is None else self.start_at
        polling = Polling(self.poll_open_after, self.poll_settled)
        return Policy(self.name, self.provider, self.confirm_within, start_at, polling, self.scope)

    def status(self, kind: Kind, word: str | None) -> str:
        if word is None:
            raise Unreadable("the status is missing", "fields.status")
        if (status := self._statuses[kind].get(normalize(word))) is None:
            raise Unreadable(f"unknown status {quote_word(word)}; map it under statuses", "statuses")
        return status

    @cached_property
    def _statuses(self) -> dict[Kind, dict[str, str]]:
        return {
            kind: {
                **words,
                **{normalize(word): to for word, to in self.statuses.items() if to in RANKS[kind]},
            }
            for kind, words in self.STATUSES.items()
        }


@dataclass(frozen=True, kw_only=True)
class TwoModeProvider(Provider, ABC):
    """One that marks each thing as live or test. A source takes those of one mode only."""

    test_mode: bool = False

    def warnings(self) -> Iterator[tuple[str, str]]:
        yield from super().warnings()
        if self.test_mode:
            yield "test_mode", "this source's events are about test payments, and no money moves"

    def claim_of_other_mode(self, live: bool | None) -> Claim | None:
        """What to return instead of the webhook's claims, if it is of the other mode."""
        if live is None or live != self.test_mode:
            return None
        if live:
            return Claim(State(), outcome="unrecognized", reason="it is live, but the source has test_mode")
        return Claim(State(), outcome="test", reason="it is of the provider's test mode")

    def reading_of_other_mode(self, live: bool | None) -> Reading | None:
        if (claim := self.claim_of_other_mode(live)) is None:
            return None
        return Reading(
            problem=claim.reason, setting="test_mode", unreadable=bool(live), ends=None if live else "test"
        )


def same_names(*statuses: str) -> dict[str, str]:
    return {normalize(status): status for status in statuses}


def party_if_any(*details: str | None) -> Party | None:
    """In the order of Party's fields. An event has null for a party of whom nothing is said."""
    return None if (party := Party(*details)) == Party() else party


def claim_or_unrecognized(keys: State, build: Callable[[], Claim]) -> Claim:
    """A part that can't be mapped keeps its ids, to be found by, and spares the body's other claims."""
    try:
        return build()
    except Unreadable as error:
        return Claim(keys, outcome="unrecognized", reason=str(error))
