"""Events as consumers get them."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, Literal, get_args

import msgspec
from msgspec import Struct

from gateway.model.alert import AlertType
from gateway.model.event_data import Time
from gateway.model.state import RANKS

ConfirmedBy = Literal["api", "signature"]

EVENT_TYPES: tuple[str, ...] = (
    *(f"{kind}.{status}" for kind, ranks in RANKS.items() for status in ranks),
    *(f"{kind}.updated" for kind in RANKS if kind != "test"),
    *get_args(AlertType),
)


class Event(Struct, gc=False):
    id: str
    type: str
    timestamp: Time
    source: str | None
    provider: str | None
    subject: str
    sequence: int
    confirmed_by: ConfirmedBy | None
    receipts: list[str]
    data: Mapping[str, Any]


decode_event = msgspec.json.Decoder(Event).decode


def event_id(*parts: object) -> str:
    """Consumers deduplicate on this, so the derivation must never change."""
    return "evt_" + hashlib.sha256("\n".join(map(str, parts)).encode()).hexdigest()[:28]


def types_matching(patterns: Sequence[str] | None) -> list[str]:
    """With no patterns: everything but alerts."""
    if patterns is None:
        return [name for name in EVENT_TYPES if not name.startswith("alert.")]
    return [name for name in EVENT_TYPES if any(fnmatchcase(name, pattern) for pattern in patterns)]


class Subscription(Struct, frozen=True):
    """Which events a consumer gets."""

    events: tuple[str, ...] | None = None
    sources: tuple[str, ...] | None = None

    def matcher(self) -> Callable[[str, str | None], bool]:
        """Takes an event's type and source. An alert about no source passes any list of sources."""
        types, sources = set(types_matching(self.events)), self.sources
        return lambda type, source: type in types and (sources is None or source is None or source in sources)
