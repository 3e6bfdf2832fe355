"""Receipts: storing them, handing them to the worker, and the quota of rejected ones."""

import hashlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from msgspec import Struct
from sqlalchemy import ColumnElement, bindparam, func, literal, literal_column, select, text

from gateway.store import seals
from gateway.store.among import among
from gateway.store.columns import row_of
from gateway.store.database import Record, Transaction
from gateway.store.ids import searchable
from gateway.store.tables import receipts, rejections, requests

# Per source and reason. The oldest make room for the newest.
REJECTED_QUOTA = 5_000
REJECTED_QUOTA_BYTES = 16 * 2**20

UNPARSED = text("NOT parsed")
_receipt, _request = row_of(receipts), row_of(requests)


class Receipt(Struct, gc=False):
    """As the edge hands it over. What can change goes to `receipts`, and the request itself to `requests`."""

    id: int
    source: str
    received_at: float
    secret_fingerprint: str | None
    rejected_for: str | None
    socket_address: str
    client_address: str
    path: str
    query: bytes
    headers: bytes
    body: bytes
    reference: str | None
    # Of a rejection.
    detail: str = ""
    # Is it to be mapped, though it was rejected?
    look_up: bool = False

    @property
    def explanation(self) -> str:
        return f"{self.rejected_for}: {self.detail}"

    @property
    def size(self) -> int:
        return len(self.query) + len(self.headers) + len(self.body)


class Stored(Struct, gc=False):
    """What it takes to verify or map a receipt."""

    id: int
    received_at: float
    query: bytes
    headers: bytes
    body: bytes
    outcome: str


def join_headers(headers: Sequence[tuple[bytes, bytes]]) -> bytes:
    return b"\n".join(map(b": ".join, headers))


def split_headers(stored: bytes) -> list[tuple[bytes, bytes]]:
    return [line.partition(b": ")[::2] for line in stored.split(b"\n") if line]


def topic(source: str) -> str:
    return f"receipts/{source}"


def outcome_is(outcome: str) -> ColumnElement[bool]:
    # The second term is the index's own condition, spelled so that the planner sees it.
    condition = receipts.c.outcome == outcome
    return (
        condition
        if outcome == "forwarded"
        else condition & (receipts.c.outcome != literal_column("'forwarded'"))
    )


def add(tx: Transaction, batch: Sequence[Receipt]) -> None:
    tx.insert(receipts, list(map(_receipt_row, batch)))
    tx.insert(requests, list(map(_request_row, batch)))
    # This wakes `pipeline/intake.py`.
    tx.topics.update(
        topic(source) for source in {each.source for each in batch if each.look_up or not each.rejected_for}
    )


def _receipt_row(new: Receipt) -> Any:
    return _receipt(
        id=new.id,
        source=new.source,
        size=new.size,
        parsed=bool(new.rejected_for) and not new.look_up,
        outcome="rejected" if new.rejected_for else "pending",
        reason=new.rejected_for and new.explanation,
        reference=searchable(new.reference),
    )


def _request_row(new: Receipt) -> Any:
    return _request(
        receipt_id=new.id,
        received_at=new.received_at,
        body_sha256=hashlib.sha256(new.body).digest(),
        secret_fingerprint=new.secret_fingerprint,
        rejected_for=new.rejected_for,
        socket_address=new.socket_address,
        client_address=new.client_address,
        path=new.path,
        query=new.query,
        headers=new.headers,
        erased=False,
        body=new.body,
    )


def add_rejected(tx: Transaction, source: str, reason: str, batch: Sequence[Receipt], dropped: int) -> None:
    add(tx, batch)
    tx.tallies.count("webhooks", source, "401", len(batch) + dropped)
    tx.tallies.count("outcomes", source, "rejected", len(batch))
    mine = rejections.c.source == source, rejections.c.reason == reason
    quota = tx.run(select(rejections).where(*mine).with_for_update()).first()
    kept, kept_bytes = len(batch), sum(each.size for each in batch)
    if quota is None:
        tx.run(rejections.insert(), source=source, reason=reason, kept=0, kept_bytes=0, dropped=0)
    else:
        kept, kept_bytes, dropped = kept + quota.kept, kept_bytes + quota.kept_bytes, dropped + quota.dropped
    if kept > REJECTED_QUOTA or kept_bytes > REJECTED_QUOTA_BYTES:
        oldest = select(receipts.c.id, receipts.c.size).order_by(receipts.c.id)
        oldest = oldest.where(
            outcome_is("rejected"), receipts.c.source == source, receipts.c.reason.startswith(reason)
        )
        if kept_bytes <= REJECTED_QUOTA_BYTES:
            oldest = oldest.limit(kept - REJECTED_QUOTA)
        evicted: list[int] = []
        for id, size in tx.run(oldest).all():
            if kept - len(evicted) <= REJECTED_QUOTA and kept_bytes <= REJECTED_QUOTA_BYTES:
                break
            evicted.append(id)
            kept_bytes -= size
        tx.run(receipts.delete().where(among(receipts.c.id, evicted)))
        tx.run(requests.delete().where(among(requests.c.receipt_id, evicted)))
        kept, dropped = kept - len(evicted), dropped + len(evicted)
    tx.run(rejections.update().where(*mine), kept=kept, kept_bytes=kept_bytes, dropped=dropped)


_OLDEST_UNPARSED = (
    select(receipts.c.id, receipts.c.size)
    .where(receipts.c.source == bindparam("source"), UNPARSED)
    .order_by(receipts.c.id)
    .limit(bindparam("limit"))
    .with_for_update(skip_locked=True)
)
_REQUESTS = (
    seals.RECEIPT.select()
    .add_columns(receipts.c.outcome)
    .where(among(requests.c.receipt_id, "ids"))
    .order_by(requests.c.receipt_id)
)
_MARK_SEALED = receipts.update().where(among(receipts.c.id, "ids"))
_MARK_PARSED = (
    receipts.update()
    .where(among(receipts.c.id, "ids"), receipts.c.parsed.is_(False))
    .values(parsed=True)
    .returning(receipts.c.id)
)


def oldest_unparsed(tx: Transaction, source: str, limit: int, limit_bytes: int) -> list[int]:
    """Of those that no other node is working on."""
    return up_to(limit_bytes, tx.run(_OLDEST_UNPARSED, source=source, limit=limit))


def up_to(limit_bytes: int, ids_and_sizes: Iterable[Any]) -> list[int]:
    ids, total = [], 0
    for id, size in ids_and_sizes:
        if total < limit_bytes:
            ids.append(id)
            total += size
    return ids


def take_and_seal(tx: Transaction, ids: Sequence[int]) -> list[Stored]:
    """Marks them as parsed, and returns those that were not yet."""
    rows = _load(tx, tx.run(_MARK_PARSED, ids=ids).scalars().all() if ids else ())
    # Here rather than at the edge, which thus does no work for it.
    if new := [tuple(sealed) for *sealed, seal_id, outcome in rows if not seal_id and outcome != "rejected"]:
        tx.run(_MARK_SEALED, ids=[id for id, *_ in new], seal_id=seals.seal(tx, seals.RECEIPT, new))
    return list(map(_stored, rows))


def load(tx: Transaction, ids: Sequence[int]) -> list[Stored]:
    return list(map(_stored, _load(tx, ids)))


def _load(tx: Transaction, ids: Sequence[int]) -> Sequence[Record]:
    return tx.run(_REQUESTS, ids=ids).all() if ids else ()


def _stored(row: Record) -> Stored:
    return Stored(row.receipt_id, row.received_at, row.query, row.headers, row.body, row.outcome)


def reopen(tx: Transaction, ids: Sequence[int]) -> None:
    """They are to be mapped again, and remember how they first ended."""
    row, chosen = receipts.c, receipts.update().where(among(receipts.c.id, ids))
    tx.run(
        chosen.where(row.first_outcome.is_(None)).values(first_outcome=row.outcome, first_reason=row.reason)
    )
    tx.run(chosen.values(parsed=False, outcome="pending", reason=None))


def accept(tx: Transaction, fingerprints: Mapping[int, str | None]) -> list[int]:
    """Give rejected receipts the secret that matches. Returns those that are still there."""
    ids = leave_quota(tx, fingerprints.keys())
    for id in ids:
        tx.run(requests.update().where(requests.c.receipt_id == id), secret_fingerprint=fingerprints[id])
    return ids


def leave_quota(tx: Transaction, ids: Collection[int]) -> list[int]:
    """Returns those of them that were in it."""
    found = (
        select(receipts.c.id, receipts.c.source, receipts.c.size, requests.c.rejected_for)
        .join(requests, requests.c.receipt_id == receipts.c.id)
        .where(among(receipts.c.id, ids), receipts.c.outcome.concat("") == "rejected")
    )
    # First, as in add_rejected, so that none of them is being evicted.
    tx.run(select(rejections).order_by(rejections.c.source, rejections.c.reason).with_for_update())
    rows, quota = tx.run(found).all(), rejections.c
    for _, source, size, reason in rows:
        freed = rejections.update().values(kept=quota.kept - 1, kept_bytes=quota.kept_bytes - size)
        tx.run(freed.where(quota.source == source, quota.reason == reason))
    return [row.id for row in rows]


def count_outcomes(tx: Transaction, ids: Sequence[int]) -> dict[str, int]:
    query = (
        select(receipts.c.outcome, func.count()).where(among(receipts.c.id, ids)).group_by(receipts.c.outcome)
    )
    return {outcome: count for outcome, count in tx.run(query)}  # noqa: C416


def next_due(source: str) -> list[ColumnElement[Any]]:
    """Due since forever if anything is unparsed."""
    anything = select(literal(0)).select_from(receipts).where(receipts.c.source == source, UNPARSED)
    return [anything.limit(1).scalar_subquery()]
