"""Following a payment that no webhook may ever mention."""

from msgspec import Struct

from gateway.errors import BadRequest
from gateway.model.claim import Claim
from gateway.model.state import State
from gateway.providers.document import LONGEST_ID
from gateway.providers.provider import Provider
from gateway.store import checks, claims
from gateway.store.database import Transaction


class Watch(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    source: str
    external_id: str | None = None
    id: str | None = None


def watch(tx: Transaction, source: Provider, asked: Watch) -> None:
    keys = {name: value for name in ("id", "external_id") if (value := getattr(asked, name)) is not None}
    for name, value in keys.items():
        if not (0 < len(value) <= LONGEST_ID and value.isprintable()):
            raise BadRequest(f"{name}: use 1 to {LONGEST_ID} printable characters")
    usable = [name for name in ("id", "external_id") if name in source.KEYS]
    if not keys.keys() & usable:
        raise BadRequest(f"give {' or '.join(usable)}, by which {source.provider} finds a payment")
    checks.lock(tx, source.provider)
    claims.add_hints(tx, source.name, source.scope, [Claim(State(**keys), source.LOOKUP, origin="watch")])
