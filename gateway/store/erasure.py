"""Finding and rewriting every row that holds a person's data."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Column, Table, select

from gateway.model.person import ERASED, Person
from gateway.store import retention, seals, tables
from gateway.store.among import among
from gateway.store.database import Record, Transaction

BATCH = 200


class Place(NamedTuple):
    name: str
    table: Table
    # The columns that can hold outside text.
    texts: tuple[str, ...]
    kind: seals.Kind | None = None

    @property
    def key(self) -> Column[Any]:
        return next(iter(self.table.primary_key))


# Subjects and claims first: they tell which other records are about the person without naming the document.
PLACES = [
    Place("subjects", tables.subjects, ("known", "external_id")),
    Place("claims", tables.waiting_claims, ("content", "external_id")),
    Place("claims", tables.claims, ("external_id",)),
    Place("receipts", tables.requests, ("body", "headers", "query"), seals.RECEIPT),
    Place("readings", tables.readings, ("body", "path"), seals.READING),
    Place("events", tables.events, ("body",), seals.EVENT),
    Place("attempts", tables.attempts, ("answer",)),
    Place("alerts", tables.alerts, ("about",)),
    Place("actions", tables.actions, ("target",), seals.ACTION),
]


class Erasure:
    def __init__(self, person: Person) -> None:
        self.person = person
        # The person's roles, by subject id.
        self.roles: dict[int, tuple[str, ...]] = {}
        self.receipt_ids: set[int] = set()
        self.delivery_ids: set[int] = set()
        self.unprocessed = 0

    def search(self, tx: Transaction, place: Place, after: int | None) -> tuple[int, list[int], int] | None:
        """The next batch's end, the keys of its rows that must change, and how many it had."""
        query = select(place.table).where(place.key > (after or 0)).order_by(place.key).limit(BATCH)
        if not (rows := tx.run(query).all()):
            return None
        for row in rows:
            self._learn(place, row)
        keys = [row[0] for row in rows if self._concerns(place, row)]
        if place.kind is seals.RECEIPT and keys:
            receipts = tables.receipts.c
            unread = select(receipts.id).where(among(receipts.id, keys), ~receipts.parsed)
            left = set(tx.run(unread).scalars())
            keys, self.unprocessed = [key for key in keys if key not in left], self.unprocessed + len(left)
        if place.kind is seals.EVENT and keys:
            sent = select(tables.deliveries.c.id).where(among(tables.deliveries.c.position, keys))
            self.delivery_ids.update(tx.run(sent).scalars())
        return rows[-1][0], keys, len(rows)

    def _learn(self, place: Place, row: Record) -> None:
        if place.table is tables.subjects and self.person.is_in(row.known):
            if roles := self.person.roles_in(msgspec.json.decode(row.known)["state"]):
                self.roles[row.id] = roles
        elif place.name == "claims" and row.subject_id in self.roles:
            self.receipt_ids.add(row.receipt_id)

    def _concerns(self, place: Place, row: Record) -> bool:
        if any(self.person.is_in(getattr(row, name)) for name in place.texts):
            return True
        if place.kind is seals.RECEIPT:
            return row.receipt_id in self.receipt_ids and not row.erased
        if place.table is tables.attempts:
            # A consumer's answer may quote the event.
            return bool(row.answer) and row.delivery_id in self.delivery_ids
        by_subject = place.kind in (seals.READING, seals.EVENT) or place.table is tables.waiting_claims
        return by_subject and row.subject_id in self.roles and bool(self._changes(place, row))

    def rewrite(self, tx: Transaction, place: Place, keys: Sequence[int], cause: int) -> None:
        retention.lock(tx)
        for row in tx.run(select(place.table).where(among(place.key, keys))).all():
            if changes := self._changes(place, row):
                tx.run(place.table.update().where(place.key == row[0]), **changes)
        if place.kind and (sealed := [row for row in seals.records(tx, place.kind, keys) if row[-1]]):
            seals.release(tx, {row[0]: row[-1] for row in sealed}, seals.REWRITTEN)
            seal_id = seals.seal(tx, place.kind, [row[:-1] for row in sealed], cause)
            table = place.kind.seal_id.table
            tx.run(
                table.update().where(among(next(iter(table.primary_key)), [row[0] for row in sealed])),
                seal_id=seal_id,
            )

    def _changes(self, place: Place, row: Record) -> dict[str, object]:
        person, old = self.person, row._mapping
        new: dict[str, object] = {name: old[name] and person.blot(old[name]) for name in place.texts}
        # What others wrote can hold a name or an account anywhere, so it goes whole.
        if place.kind is seals.RECEIPT:
            new |= {"body": b"", "body_sha256": hashlib.sha256().digest(), "erased": True}
        elif place.kind is seals.READING:
            new["body"] = ERASED.encode()
        elif place.table is tables.attempts:
            new["answer"] = None
        for name in {"known", "content"}.union(["body"] if place.kind is seals.EVENT else ()) & new.keys():
            roles = self.roles.get(row.id if name == "known" else row.subject_id, ())
            content = person.without(msgspec.json.decode(old[name]), roles)
            if name == "known":
                # So that the next reading doesn't bring them back.
                gone = (*roles, "external_id") if person.is_in(row.external_id) else roles
                content["erased"] = sorted({*content.get("erased", ()), *gone})
            new[name] = msgspec.json.encode(content)
        return {name: value for name, value in new.items() if value != old[name]}

    def drop_cases(self, tx: Transaction) -> None:
        cases = tables.alert_cases
        named = [about for about in tx.run(select(cases.c.about)).scalars() if self.person.is_in(about)]
        tx.run(cases.delete().where(among(cases.c.about, named)))
