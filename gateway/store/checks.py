"""Checks: one row for each thing that the provider must be asked about, and the answers it gave."""

from collections.abc import Iterable, Sequence
from enum import IntEnum

from msgspec import Struct
from msgspec.structs import asdict, astuple
from sqlalchemy import bindparam, case, select

from gateway.model.claim import Claim
from gateway.store import seals
from gateway.store.among import among
from gateway.store.columns import row_of
from gateway.store.database import Transaction
from gateway.store.ids import new_id
from gateway.store.queue import FRESH, Queue, fresh
from gateway.store.tables import checks


class Via(IntEnum):
    """A source has a lane for each, so that none waits behind another."""

    # The provider has no lookup for it.
    SIGNATURE = 0
    API = 1
    # Polls, sweeps' finds and watches.
    BACKGROUND = 2


class NextLook(Struct, gc=False):
    check: int
    priority: int
    due_at: float
    not_before: float
    failures: int
    last_answers: bytes | None


class StoredReading(Struct, gc=False):
    id: int
    check_id: int
    subject_id: int | None
    source: str
    started_at: float
    path: str
    status: int
    body: bytes


_check = row_of(checks)
_BY_KEY = select(checks.c.key, checks.c.id).where(
    checks.c.source == bindparam("source"), among(checks.c.key, "keys")
)
_IDLE = checks.c.lease.is_(None) & (checks.c.not_before <= bindparam("now"))
_JOIN = (
    checks.update()
    .where(among(checks.c.id, "ids"))
    .values(
        again=checks.c.lease.is_not(None),
        priority=FRESH,
        due_at=case((_IDLE & (checks.c.due_at > bindparam("now")), bindparam("now")), else_=checks.c.due_at),
    )
)
_LOOK_AGAIN = checks.update().where(checks.c.id == bindparam("check")).values(lease=None, again=False)
_END = checks.delete().where(among(checks.c.id, "ids"))


def queue(source: str, via: Via) -> Queue:
    return Queue(_topic(source, via), checks, checks.c.source == source, checks.c.via == int(via))


def _topic(source: str, via: Via) -> str:
    return f"{via.name.lower()}/{source}"


def lock(tx: Transaction, provider: str) -> None:
    """A provider's claims and decisions commit one batch at a time, on however many nodes.

    Row locks would not do: two checks can turn out to be about one subject that has no row yet.
    """
    tx.lock(f"gateway/decisions/{provider}")


def join(tx: Transaction, source: str, claims: Iterable[Claim], priority: int = FRESH) -> dict[str, int]:
    """Make each claim's check due, or run again if it is running. Returns the checks' ids by key."""
    vias = {
        claim.check_key: Via.BACKGROUND if claim.origin else Via.API if claim.lookup else Via.SIGNATURE
        for claim in claims
    }
    if not vias:
        return {}
    ids = {key: id for key, id in tx.run(_BY_KEY, source=source, keys=list(vias))}  # noqa: C416
    if ids:
        tx.run(_JOIN, ids=list(ids.values()), now=tx.now)
    new = {key: new_id() for key in vias if key not in ids}
    queued = {"source": source, "again": False, **fresh(tx.now, priority)}
    tx.insert(checks, [_check(id=id, key=key, via=int(vias[key]), **queued) for key, id in new.items()])
    tx.topics.update(_topic(source, via) for via in set(vias.values()))
    return ids | new


def look_again(tx: Transaction, looks: Sequence[NextLook]) -> None:
    tx.run_many(_LOOK_AGAIN, [asdict(look) for look in looks])


def end(tx: Transaction, ids: Sequence[int]) -> None:
    if ids:
        tx.run(_END, ids=ids)


def add_readings(tx: Transaction, new: Sequence[StoredReading]) -> None:
    seals.insert_sealed(tx, seals.READING, [astuple(reading) for reading in new])
