"""Pausing and resuming a consumer. A pause holds its events, and discards none."""

from gateway.errors import BadRequest, GatewayError, NotFound
from gateway.store import health, roster
from gateway.store.actions import record_action
from gateway.store.database import Transaction


def require_consumer(tx: Transaction, name: str, error: type[GatewayError] = BadRequest) -> None:
    known = [row.name for row in health.all_consumers(tx)]
    if name not in known:
        raise error(f"consumer: there is no such one; there are: {', '.join(known) or 'none'}")


def set_paused(tx: Transaction, name: str, paused: bool, actor: str) -> None:
    require_consumer(tx, name, NotFound)
    roster.set_paused(tx, name, paused)
    record_action(tx, actor, "consumers pause" if paused else "consumers resume", name)
