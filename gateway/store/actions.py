"""Who did what, sealed like any other evidence."""

import logging
from collections.abc import Sequence

import msgspec
from msgspec.structs import asdict
from sqlalchemy import select

from gateway.store import seals
from gateway.store.database import Record, Transaction
from gateway.store.ids import new_id
from gateway.store.tables import actions

ERASE, PRUNE = "audit erase", "prune"


def record_action(tx: Transaction, actor: str, action: str, target: str | msgspec.Struct) -> int:
    """A bulk action's target is its filters."""
    if not isinstance(target, str):
        target = msgspec.json.encode({key: value for key, value in asdict(target).items() if value}).decode()
    seals.insert_sealed(tx, seals.ACTION, [(id := new_id(), tx.now, actor, action, target)])
    # A filter may be someone's document, so the log goes without.
    tx.logs.append(
        (logging.INFO, action, {"actor": actor} | ({} if target[:1] == "{" else {"target": target}))
    )
    return id


def named(tx: Transaction, *names: str) -> Sequence[Record]:
    return tx.run(select(actions).where(actions.c.action.in_(names))).all()


def latest(
    tx: Transaction, limit: int, before: int | None = None, name: str | None = None
) -> Sequence[Record]:
    query = select(actions).order_by(actions.c.id.desc()).limit(limit)
    query = query if before is None else query.where(actions.c.id < before)
    return tx.run(query if name is None else query.where(actions.c.action == name)).all()
