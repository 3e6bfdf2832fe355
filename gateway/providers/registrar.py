"""The provider's side of a source: where it sends its webhooks."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from msgspec import Struct

from gateway.errors import GatewayError
from gateway.outbound import Answer
from gateway.providers.document import Document, Unreadable

# Stores a secret that the provider shows.
KeepSecret = Callable[[str], None]


class Wanted(Struct, frozen=True, forbid_unknown_fields=True):
    url: str
    regenerate_secret: bool = False
    allow_insecure: bool = False


class Registered(Struct):
    id: str | None
    url: str
    events: list[str]
    active: bool = True


class Registrations(Struct):
    webhooks: list[Registered] = []
    # What a person should know, or must do in the provider's portal.
    notes: list[str] = []


class Change(Struct, frozen=True):
    what: str
    before: str | None
    after: str | None


class Registrar(ABC):
    @abstractmethod
    async def registrations(self) -> Registrations: ...

    @abstractmethod
    async def plan(self, wanted: Wanted) -> list[Change]:
        """What `register` would change."""

    @abstractmethod
    async def register(self, wanted: Wanted, keep: KeepSecret) -> None: ...

    @abstractmethod
    async def plan_removal(self, target: str | None) -> list[Change]:
        """`target` is a webhook's id or URL. By default, it is whatever points at this source."""

    @abstractmethod
    async def remove(self, changes: list[Change]) -> None: ...

    async def send_test(self, marker: str) -> None:
        """Ask for a test webhook that holds the marker. A provider that can't has TEST_STEPS."""
        raise NotImplementedError


def refusal(answer: Answer, explanation: str | None = None) -> GatewayError:
    if answer.status is None:
        return GatewayError(f"the provider's API didn't answer: {answer.error}")
    if explanation is None:
        try:
            explanation = str(Document.parse(answer.body, {}).get("detail", "message", "errors") or "")[:300]
        except Unreadable:
            explanation = ""
    return GatewayError(f"the provider answered {answer.summary}{explanation and ': '}{explanation}")


def points_at(url: str, source: str) -> bool:
    return url.partition("?")[0].rstrip("/").endswith(f"/webhooks/{source}")
