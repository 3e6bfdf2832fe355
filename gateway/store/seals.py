"""Seals: salted digests of records, made in the commit that stores them, and chained a moment later.

The bytes that are hashed are a stored format. Nothing here may change without a migration.
"""

import hashlib
import os
import struct
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Column, ColumnElement, Select, bindparam, func, select

from gateway.store.among import among
from gateway.store.columns import row_of
from gateway.store.database import Record, Transaction
from gateway.store.ids import format_id, new_id
from gateway.store.tables import actions, events, readings, receipts, requests, seals

GENESIS = bytes(32)
# In place of the salt of a record that was pruned or rewritten. Its digest then tells nothing of it.
PRUNED, REWRITTEN = bytes(16), b"\xff" * 16
CHAINED_AT_ONCE = 200

_ENTRY = struct.Struct(">q16s32s")
_pack = msgspec.msgpack.Encoder().encode


class Entry(NamedTuple):
    id: int
    salt: bytes
    digest: bytes


class Kind(NamedTuple):
    name: str
    prefix: str
    # What is sealed. The first is the record's key.
    columns: Sequence[Column[Any]]
    seal_id: Column[Any]

    def select(self) -> Select[*tuple[Any, ...]]:
        """The sealed columns, and then the seal's id."""
        query = select(*self.columns, self.seal_id)
        return query.join(receipts, receipts.c.id == requests.c.receipt_id) if self is RECEIPT else query

    def label(self, id: int) -> str:
        return f"{self.name} {format_id(self.prefix, id)}" if self.prefix else f"{self.name} number {id}"


def _columns(table: Any, names: str) -> list[Column[Any]]:
    return [table.c[name] for name in names.split()]


_REQUEST = "received_at body_sha256 secret_fingerprint rejected_for socket_address client_address"
RECEIPT = Kind(
    "receipt",
    "rcp",
    [*_columns(requests, f"receipt_id {_REQUEST} path query headers body erased"), receipts.c.source],
    receipts.c.seal_id,
)
READING = Kind(
    "reading",
    "rdg",
    _columns(readings, "id check_id subject_id source started_at path status body"),
    readings.c.seal_id,
)
EVENT = Kind(
    "event",
    "",
    _columns(events, "position id type source subject_id sequence reading_id created_at body"),
    events.c.seal_id,
)
ACTION = Kind("action", "act", _columns(actions, "id at actor action target"), actions.c.seal_id)
KINDS = {kind.name: kind for kind in (RECEIPT, READING, EVENT, ACTION)}

_seal = row_of(seals)
_UNCHAINED = seals.c.position.is_(None)
_UPDATE = seals.update().where(seals.c.id == bindparam("seal"))


def digest(salt: bytes, record: Sequence[object]) -> bytes:
    return hashlib.sha256(salt + _pack(record)).digest()


def is_well_formed(seal: Record) -> bool:
    packed = seal.entries
    return seal.kind in KINDS and isinstance(packed, bytes) and bool(packed) and not len(packed) % _ENTRY.size


def entries(seal: Record) -> Iterator[Entry]:
    return map(Entry._make, _ENTRY.iter_unpack(seal.entries))


def link(previous: bytes, seal: Record, position: int, chained_at: float) -> bytes:
    """It covers no salt, so that one can be destroyed."""
    listed = [(id, digest) for id, _, digest in _ENTRY.iter_unpack(seal.entries)]
    return hashlib.sha256(
        _pack((previous, position, chained_at, seal.id, seal.kind, seal.cause, listed))
    ).digest()


def seal(tx: Transaction, kind: Kind, records: Sequence[tuple[Any, ...]], cause: int | None = None) -> int:
    """Each record has the kind's columns. `cause` is the action that rewrote them. Returns the seal's id."""
    random, packed = os.urandom(16 * len(records)), bytearray()
    for number, record in enumerate(records):
        salt = random[16 * number : 16 * number + 16]
        packed += _ENTRY.pack(record[0], salt, digest(salt, record))
    tx.insert(seals, [_seal(id=(id := new_id()), kind=kind.name, entries=bytes(packed), cause=cause)])
    return id


def insert_sealed(tx: Transaction, kind: Kind, records: Sequence[tuple[Any, ...]]) -> None:
    if records:
        id = seal(tx, kind, records)
        tx.insert(kind.seal_id.table, [(*record, id) for record in records])


def release(tx: Transaction, seal_ids: dict[int, int | None], why: bytes) -> list[bytes]:
    """Destroy the salts of these records, given with their seals' ids. Returns their digests."""
    digests, changed = [], []
    for row in by_id(tx, set(filter(None, seal_ids.values()))):
        kept = []
        for entry in entries(row):
            if released := seal_ids.get(entry.id) == row.id:
                digests.append(entry.digest)
            kept.append(_ENTRY.pack(entry.id, why if released else entry.salt, entry.digest))
        changed.append({"seal": row.id, "entries": b"".join(kept)})
    tx.run_many(_UPDATE, changed)
    return digests


def rewrites(tx: Transaction) -> dict[tuple[str, int], int]:
    """The latest seal that an erasure made of each record, by kind and key."""
    rows = tx.run(select(seals).where(seals.c.cause.is_not(None)).order_by(seals.c.id))
    return {(row.kind, entry.id): row.id for row in filter(is_well_formed, rows) for entry in entries(row)}


def checksum(digests: Collection[bytes]) -> int:
    return sum(map(int.from_bytes, digests)) % 2**256


def by_id(tx: Transaction, ids: Collection[int]) -> Sequence[Record]:
    return tx.run(select(seals).where(among(seals.c.id, ids))).all()


def records(tx: Transaction, kind: Kind, ids: Collection[int]) -> Sequence[Record]:
    return tx.run(kind.select().where(among(kind.columns[0], ids))).all()


def records_after(
    tx: Transaction, kind: Kind, after: int, limit: int, *conditions: ColumnElement[bool]
) -> Sequence[Record]:
    key = kind.columns[0]
    return tx.run(kind.select().where(key > after, *conditions).order_by(key).limit(limit)).all()


def states(tx: Transaction, rows: Sequence[Record]) -> list[str]:
    """Is each of these records of one kind intact, broken, or not sealed?"""
    known = {
        (row.id, entry.id): entry
        for row in filter(is_well_formed, by_id(tx, {row[-1] for row in rows} - {None}))
        for entry in entries(row)
    }
    found = (known.get((row[-1], row[0])) for row in rows)
    return [
        "none"
        if row[-1] is None
        else "intact"
        if entry and digest(entry.salt, row[:-1]) == entry.digest
        else "broken"
        for row, entry in zip(rows, found, strict=True)
    ]


def head(tx: Transaction) -> Record | None:
    chained = select(seals.c.position, seals.c.link, seals.c.chained_at).where(seals.c.position.is_not(None))
    return tx.run(chained.order_by(seals.c.position.desc()).limit(1)).first()


def unchained(tx: Transaction, limit: int, after: int = 0) -> Sequence[Record]:
    return tx.run(select(seals).where(_UNCHAINED, seals.c.id > after).order_by(seals.c.id).limit(limit)).all()


def chained(tx: Transaction, after: int, limit: int) -> Sequence[Record]:
    return tx.run(select(seals).where(seals.c.position > after).order_by(seals.c.position).limit(limit)).all()


def extend_chain(tx: Transaction) -> int:
    """Returns how many seals it took."""
    tx.lock("gateway/chain")
    position, previous = last[:2] if (last := head(tx)) else (0, GENESIS)
    links = []
    for row in unchained(tx, CHAINED_AT_ONCE):
        previous = link(previous, row, position := position + 1, tx.now)
        links.append({"seal": row.id, "position": position, "link": previous, "chained_at": tx.now})
    tx.run_many(_UPDATE, links)
    return len(links)


def count_sealed(tx: Transaction, kind: Kind) -> int:
    """Of the records that must have a seal."""
    return int(
        tx.run(select(func.count()).select_from(kind.seal_id.table).where(*must_be_sealed(kind))).scalar_one()
    )


def must_be_sealed(kind: Kind) -> list[ColumnElement[bool]]:
    accepted = receipts.c.parsed & (receipts.c.outcome != "rejected")
    return [receipts.c.seal_id.is_not(None) | accepted] if kind is RECEIPT else []
