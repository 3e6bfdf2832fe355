"""Pausing and resuming a consumer. A pause holds its events, and discards none."""

from gateway.errors import NotFound
from gateway.store import health, roster
from gateway.store.database import Transaction


def set_paused(tx: Transaction, name: str, paused: bool, actor: str) -> None:
    known = [row.name for row in health.all_consumers(tx)]
    if name not in known:
        raise NotFound(f"there is no such consumer; there are: {', '.join(known) or 'none'}")
    roster.set_paused(tx, name, paused)
    roster.record_action(tx, actor, "consumers pause" if paused else "consumers resume", name)
