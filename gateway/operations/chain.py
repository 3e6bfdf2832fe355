"""Where the audit chain stands."""

from msgspec import Struct

from gateway.model.times import format_optional_time, format_time
from gateway.store import seals
from gateway.store.database import Transaction
from gateway.store.ids import time_of


class Chain(Struct):
    position: int
    head: str
    chained_at: str | None
    # When the oldest seal that is not chained yet was made.
    waiting_since: str | None


def chain(tx: Transaction) -> Chain:
    position, link, chained_at = seals.head(tx) or (0, seals.GENESIS, None)
    waiting_since = next((format_time(time_of(seal.id)) for seal in seals.unchained(tx, 1)), None)
    return Chain(position, link.hex(), format_optional_time(chained_at), waiting_since)
