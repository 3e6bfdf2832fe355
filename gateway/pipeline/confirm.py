"""From claims to events: ask the provider, decide, and commit the decision."""

import hashlib
from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from gateway.model.alert import Alert
from gateway.model.claim import Claim, Reading, WaitingClaim
from gateway.model.decision import Decision, Policy, decide
from gateway.model.state import State
from gateway.pipeline.breaker import Health
from gateway.pipeline.lane import Lane
from gateway.providers.api import ApiClient, ApiFailure, Exchange, Lookup
from gateway.providers.document import Unreadable
from gateway.providers.provider import Provider
from gateway.store import alerts, checks, claims, events
from gateway.store.database import Store, Transaction
from gateway.store.ids import new_id
from gateway.store.queue import FRESH, RETRY
from gateway.store.subjects import Subjects

BATCH = 256

Claims = list[WaitingClaim]


class Asked(Struct, frozen=True):
    # None where there is nobody to ask.
    reading: Reading | None
    exchanges: Sequence[Exchange] = ()
    failure: ApiFailure | None = None


class Confirm(Lane[Claims, Asked]):
    def __init__(
        self, store: Store, source: Provider, policy: Policy, api: ApiClient | None, via: checks.Via
    ) -> None:
        self.source, self.policy, self.api = source, policy, api
        self.background = via is checks.Via.BACKGROUND
        concurrency, capacity = self.limits(api) if api else (BATCH, BATCH)
        super().__init__(store, checks.queue(source.name, via), concurrency, capacity, first_wait=0.5)

    def limits(self, api: ApiClient) -> tuple[int, int]:
        """How many calls may run at once, and how many checks may be in hand."""
        concurrency, rate = api.settings.concurrency, api.settings.rate_limit
        # Under a rate limit, a fresh claim queues behind a second's worth of calls at most.
        return concurrency, min(max(concurrency, BATCH), int(rate) + 1 if rate else 1000)

    def begin(self, tx: Transaction) -> None:
        checks.lock(tx, self.source.provider)

    def load(self, tx: Transaction, rows: Sequence[Any]) -> list[Claims]:
        # These arrived before the call begins, so its answer counts for them.
        waiting = claims.waiting(tx, [row.id for row in rows])
        return [waiting[row.id] for row in rows]

    async def call(self, job: Claims) -> tuple[Asked, Health]:
        # A check whose receipts were reprocessed may have no claim left.
        if self.api is None or not job:
            return Asked(None), Health.OK
        lookup = Lookup(self.api, self.background)
        try:
            reading = await self.source.read(lookup, _merged(job))
        except Unreadable as error:
            reading = Reading(problem=str(error), unreadable=True)
        except ApiFailure as failure:
            away = failure.refused or failure.answer.unreachable
            reading = Reading(problem=f"the API failed: {failure}", api_failed=True)
            return Asked(reading, lookup.exchanges, failure), Health.AWAY if away else Health.FAILED
        return Asked(reading, lookup.exchanges), Health.OK

    def record(self, tx: Transaction, done: Sequence[tuple[Any, Claims, Asked]]) -> None:
        states = (state for _, waiting, asked in done for state in _states(waiting, asked))
        batch = _Batch(tx, self.source.name, Subjects(tx, self.source.scope, states))
        joined = claims.waiting(tx, [check.id for check, _, _ in done if check.again])
        for check, waiting, asked in done:
            # What came during the call needs another, unless it only repeats what this one answers.
            ids, fingerprints = {each.id for each in waiting}, {each.fingerprint for each in waiting} - {None}
            late = [each for each in joined.get(check.id, ()) if each.id not in ids]
            repeats = [each for each in late if each.fingerprint in fingerprints]
            known = batch.subjects.related_to(_states(waiting, asked))
            decision = decide(known, waiting + repeats, asked.reading, self.policy, tx.now)
            batch.add(check, waiting + repeats, asked, decision, again=len(late) > len(repeats))
            if asked.failure and (
                check.failures or self.breaker.down or asked.failure.answer.status in (403, 429)
            ):
                message = f"Work waits, as the API can't be asked: {asked.failure}"
                batch.alerts.append(Alert("alert.api_unavailable", message, self.source.name))
        batch.save()


class _Batch:
    """Gathers the decisions of many checks into a few statements."""

    def __init__(self, tx: Transaction, source: str, subjects: Subjects) -> None:
        self.tx = tx
        self.source = source
        self.subjects = subjects
        self.readings: list[checks.StoredReading] = []
        self.events: list[events.NewEvent] = []
        self.alerts: list[Alert] = []
        self.judged: list[claims.Judged] = []
        self.looks: list[checks.NextLook] = []
        self.ended: list[int] = []

    def add(self, check: Any, waiting: Claims, asked: Asked, decision: Decision, again: bool) -> None:
        for subject in decision.subjects.values():
            self.subjects.put(subject)
        digest = _digest(asked)
        # A poll that finds nothing is no evidence of anything.
        telling = digest != check.last_answers and (decision.alerts or any(each.receipt for each in waiting))
        reading_id = self._keep(check, asked, decision) if decision.events or telling else None
        self.events += [
            events.NewEvent(each, self.subjects.ids[each.subject], reading_id) for each in decision.events
        ]
        self.alerts += decision.alerts
        for each in waiting:
            verdict = decision.verdicts[each.id]
            self.judged.append(
                claims.Judged(each, check.id, verdict, self.subjects.ids.get(verdict.subject or ""))
            )
        priority, due_at = (FRESH, self.tx.now) if again else (RETRY, decision.look_again_at)
        if due_at is None:
            self.ended.append(check.id)
            return
        failures, not_before = 0, 0.0
        if asked.failure:
            failures, not_before = check.failures + 1, self.tx.now + (asked.failure.answer.retry_after or 0)
        self.looks.append(
            checks.NextLook(check.id, priority, max(due_at, not_before), not_before, failures, digest)
        )

    def save(self) -> None:
        self.subjects.save(self.source)
        checks.add_readings(self.tx, self.readings)
        claims.record_verdicts(self.tx, self.judged)
        checks.look_again(self.tx, self.looks)
        checks.end(self.tx, self.ended)
        events.publish(self.tx, self.events)
        alerts.raise_all(self.tx, self.alerts)

    def _keep(self, check: Any, asked: Asked, decision: Decision) -> int | None:
        """Returns the id of the last answer, which is the reading."""
        id, subject_id = None, next((self.subjects.ids[name] for name in reversed(decision.subjects)), None)
        for exchange in asked.exchanges:
            id, answer = new_id(), exchange.answer
            body = answer.body if answer.ok else answer.body[:2048]
            self.readings.append(
                checks.StoredReading(
                    id,
                    check.id,
                    subject_id,
                    self.source,
                    answer.started_at,
                    exchange.path,
                    answer.status or 0,
                    body,
                )
            )
        return id


def _merged(waiting: Claims) -> Claim:
    """One claim with every key that any of them has."""
    merged = waiting[0].claim
    for each in waiting[1:]:
        merged = replace(merged, state=merged.state.updated_by(each.claim.state))
    return merged


def _states(waiting: Claims, asked: Asked) -> Sequence[State]:
    return [each.claim.state for each in waiting] if asked.reading is None else asked.reading.states


def _digest(asked: Asked) -> bytes:
    # Errors often carry a fresh request id, so only their status counts.
    answers = (exchange.answer for exchange in asked.exchanges)
    return hashlib.sha256(
        b"".join(each.body if each.ok else b"%d" % (each.status or 0) for each in answers)
    ).digest()
