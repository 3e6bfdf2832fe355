"""Rate limits that hold over all nodes: each books its calls' time in a shared calendar."""

from collections.abc import Callable

from sqlalchemy import bindparam, case

from gateway.pacer import Book
from gateway.store.database import Store, Transaction
from gateway.store.tables import paces

_FREE_FROM = case((paces.c.booked_until > bindparam("now"), paces.c.booked_until), else_=bindparam("now"))
_BOOK = (
    paces.update()
    .where(paces.c.name == bindparam("pace"))
    .values(booked_until=_FREE_FROM + bindparam("seconds"))
    .returning(paces.c.booked_until)
)


def calendars(store: Store, owner: str) -> Callable[[str], Book]:
    """A source's or a consumer's, by name."""
    return lambda name: lambda seconds: store.write(_book, f"{name}/{owner}", seconds)


def _book(tx: Transaction, name: str, seconds: float) -> float:
    """Take the next free stretch of so many seconds. Returns how soon it begins."""
    until: float | None = tx.run(_BOOK, pace=name, now=tx.now, seconds=seconds).scalar()
    if until is None:
        tx.insert(paces, [(name, until := tx.now + seconds)])
    return until - seconds - tx.now
