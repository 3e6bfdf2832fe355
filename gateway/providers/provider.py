"""What the gateway needs to know about a provider."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from gateway.config.reader import unknown
from gateway.config.settings import Source, require
from gateway.errors import BadRequest
from gateway.model.claim import Claim, Reading
from gateway.model.decision import Policy
from gateway.model.polling import Polling
from gateway.model.state import RANKS, Kind, State
from gateway.pacer import Book
from gateway.providers.api import ApiClient, Grant, Lookup
from gateway.providers.document import Unreadable, normalize, quote_word
from gateway.providers.listing import Listing
from gateway.providers.registrar import Registrar
from gateway.providers.signature import HmacVerifier, Request, Verifier

TEST = Claim(State("test", status="received"))
# The DICT's verdict on a MED, for whoever received the money.
MED_RESULTS = {"agreed": "lost", "disagreed": "won"}


@dataclass(frozen=True, kw_only=True)
class Provider(Source, ABC):
    """A subclass is a provider, and an instance is one source at that provider."""

    # The API's paths by name. None is one that only the configuration can supply.
    PATHS: ClassVar[Mapping[str, str | None]]
    # The provider's status words, normalized, by kind. Payouts use those of payments.
    STATUSES: ClassVar[Mapping[Kind, Mapping[str, str]]]
    # The fields that a source's `fields` may move.
    FIELDS: ClassVar[tuple[str, ...]]
    # What the provider appends to the webhook's URL.
    SUFFIXES: ClassVar[tuple[str, ...]] = ()
    # The lookup that finds a payment, and the keys that it can go by.
    LOOKUP: ClassVar[str] = "transaction"
    KEYS: ClassVar[tuple[str, ...]] = ("id", "external_id")
    # What to do by hand, where the API can't: to register {url}, and to have a test sent.
    PORTAL_STEPS: ClassVar[tuple[str, ...]] = ()
    TEST_STEPS: ClassVar[str | None] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in self.fields:
            require(name in self.FIELDS, f"fields.{name}", unknown(name, self.FIELDS, "field"))
        known = list(dict.fromkeys(status for kind in self.STATUSES for status in RANKS[kind]))
        for word, status in self.statuses.items():
            require(status in known, f"statuses.{word}", unknown(status, known, "status"))
        for name, path in self.api.paths.items() if self.api else ():
            require(name in self.PATHS, f"api.paths.{name}", unknown(name, self.PATHS, "path"))
            takes_id = "{" in (self.PATHS[name] or "{id}")
            slot, cure = (r"\{\w+\}[^{}\s]*", ", and put {id} where the id goes") if takes_id else ("", "")
            require(re.fullmatch(r"/[^{}\s]*" + slot, path), f"api.paths.{name}", f"start it with /{cure}")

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
        return HmacVerifier(self.signature, secrets, self.tolerance)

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
        return Policy(self.name, self.provider, self.confirm_within, start_at, polling)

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


def same_names(*statuses: str) -> dict[str, str]:
    return {normalize(status): status for status in statuses}


def claim_or_unrecognized(keys: State, build: Callable[[], Claim]) -> Claim:
    """A part that can't be mapped keeps its ids, to be found by, and spares the body's other claims."""
    try:
        return build()
    except Unreadable as error:
        return Claim(keys, outcome="unrecognized", reason=str(error))
