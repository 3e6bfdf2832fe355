"""What is known of each subject."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec.structs import replace
from sqlalchemy import ColumnElement, bindparam, func, select, union_all

from gateway.model.person import PARTIES
from gateway.model.polling import Polling
from gateway.model.state import State
from gateway.model.subject import Subject
from gateway.store.among import among
from gateway.store.database import Transaction
from gateway.store.ids import new_id, searchable
from gateway.store.tables import subjects

_encode = msgspec.json.Encoder().encode
decode_subject = msgspec.json.Decoder(Subject).decode

_NAMED = union_all(
    *(
        select(subjects.c.id, subjects.c.provider, subjects.c.known).where(*conditions)
        for conditions in (
            [among(subjects.c.provider_id, "ids")],
            [among(subjects.c.end_to_end_id, "unnamed")],
            [
                among(subjects.c.end_to_end_id, "end_to_end_ids"),
                among(subjects.c.external_id.concat(""), "external_ids"),
            ],
        )
    )
)
_DUE = (
    select(subjects.c.id, subjects.c.known)
    .where(subjects.c.polled_by == bindparam("source"), subjects.c.poll_at <= bindparam("now"))
    .order_by(subjects.c.poll_at)
    .limit(bindparam("limit"))
)
_CHANGING = "external_id", "end_to_end_id", "payment_id", "known", "polled_by", "poll_at"
_UPDATE = subjects.update().where(subjects.c.id == bindparam("subject"))


class Subjects:
    """The subjects that a batch may touch: loaded once, and saved once."""

    def __init__(self, tx: Transaction, scope: str, states: Iterable[State]) -> None:
        self._tx = tx
        self.ids: dict[str, int] = {}
        self._stored: dict[str, Subject] = {}
        self._current: dict[str, Subject] = {}
        self._names: defaultdict[str, set[str]] = defaultdict(set)
        states = list(states)
        ids = {searchable(key) for state in states for key in (state.best_key, state.end_to_end_id) if key}
        # Those that can find their payment by nothing else.
        unnamed = [state for state in states if not (state.id if state.is_money else state.payment_id)]
        found = tx.run(
            _NAMED,
            ids=list(ids),
            unnamed=[state.end_to_end_id for state in unnamed if state.end_to_end_id],
            end_to_end_ids=[state.end_to_end_id for state in states if state.end_to_end_id],
            external_ids=[searchable(state.external_id) for state in states if state.external_id],
        )
        for id, stored_scope, known in sorted(set(map(tuple, found))):
            if stored_scope == scope:
                subject = decode_subject(known)
                self.ids[subject.name], self._stored[subject.name] = id, subject
                self.put(subject)

    def related_to(self, states: Iterable[State]) -> list[Subject]:
        keys = {key for state in states for key in (state.best_key, state.end_to_end_id) if key}
        names = {name for key in keys for name in self._names.get(key, ())}
        return [self._current[name] for name in sorted(names)]

    def find(self, claimed: State) -> Subject | None:
        return next((each for each in self.related_to([claimed]) if each.state.is_subject_of(claimed)), None)

    def put(self, subject: Subject) -> None:
        name = subject.name
        if name not in self.ids:
            self.ids[name] = new_id()
        self._current[name] = subject
        for key in (subject.state.id, subject.state.end_to_end_id):
            if key:
                self._names[key].add(name)

    def save(self, source: str) -> None:
        new, changed = [], []
        for name, subject in self._current.items():
            if subject == self._stored.get(name):
                continue
            state = subject.state
            row: tuple[object, ...] = (
                searchable(state.external_id),
                state.end_to_end_id,
                state.payment_id,
                _encode(subject),
            )
            row += (source if subject.poll_at else None, subject.poll_at)
            if name in self._stored:
                changed.append(dict(zip(_CHANGING, row, strict=True), subject=self.ids[name]))
            else:
                new.append((self.ids[name], subject.provider, state.kind, searchable(state.id), *row))
        self._tx.insert(subjects, new)
        self._tx.run_many(_UPDATE, changed)


def forget_parties(tx: Transaction, ids: set[int | None]) -> None:
    rows = tx.run(select(subjects.c.id, subjects.c.known).where(among(subjects.c.id, ids - {None})))
    found = ((id, decode_subject(content)) for id, content in rows)
    known = {id: subject for id, subject in found if not {*PARTIES} <= {*subject.erased}}
    for subject in known.values():
        subject.state = replace(subject.state, payer=None, payee=None)
        subject.erased = tuple(sorted({*subject.erased, *PARTIES}))
    tx.run_many(_UPDATE, [{"subject": id, "known": _encode(subject)} for id, subject in known.items()])


def next_poll(source: str) -> ColumnElement[Any]:
    polled = subjects.c.polled_by == source, subjects.c.poll_at.is_not(None)
    return select(func.min(subjects.c.poll_at)).where(*polled).scalar_subquery()


def take_due(tx: Transaction, source: str, polling: Polling, limit: int) -> list[Subject]:
    """Each moves on to its next poll, whatever this one finds."""
    due = {id: decode_subject(known) for id, known in tx.run(_DUE, source=source, now=tx.now, limit=limit)}
    for subject in due.values():
        subject.poll_at = polling.next_at(subject.state, subject.quiet_since, tx.now)
    tx.run_many(
        _UPDATE,
        [{"subject": id, "known": _encode(each), "poll_at": each.poll_at} for id, each in due.items()],
    )
    # The source may have stopped polling since these were set.
    return [each for each in due.values() if (polling.settled if each.state.settled else polling.open_after)]
