"""Sweeps: list the provider's recent activity, and ask about whatever is ahead of what is known."""

import time
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct

from gateway.model.alert import Alert
from gateway.model.claim import Claim
from gateway.model.patience import is_ahead
from gateway.model.subject import Subject
from gateway.pipeline.breaker import Health
from gateway.pipeline.lane import Lane
from gateway.providers.api import ApiClient, ApiFailure, Lookup
from gateway.providers.document import Unreadable
from gateway.providers.listing import Listing, Span
from gateway.providers.provider import Provider
from gateway.store import alerts, checks, claims, sweeps
from gateway.store.database import Store, Transaction
from gateway.store.queue import BULK
from gateway.store.subjects import Subjects

# A list that can't be had is tried so often, and so far apart, before it raises an alert.
TRIES, FIRST_WAIT = 3, 2.0

Job = tuple[Listing, Span]


class Turned(Struct, frozen=True):
    claims: Sequence[Claim] = ()
    rest: Span | None = None
    problem: str | None = None
    # Seconds after which the same page may be tried again; None if the sweep must start over.
    retry_after: float | None = None


def unheard_of(
    tx: Transaction, source: Provider, start_at: float, listed: Sequence[Claim]
) -> list[tuple[Claim, Subject | None]]:
    """The claims that say more than is known, each with what is."""
    known, found = Subjects(tx, source.scope, (claim.state for claim in listed)), []
    for claim in listed:
        state, subject = claim.state, known.find(claim.state)
        at = state.settled_at or state.occurred_at or state.created_at or start_at
        if at >= start_at if subject is None else state.status is None or is_ahead(state, subject):
            found.append((claim.as_hint(), subject))
    return found


def ask_about(tx: Transaction, source: Provider, hints: Sequence[Claim]) -> list[int | None]:
    checks.lock(tx, source.provider)
    return claims.add_hints(tx, source.name, source.scope, hints, BULK)


class Sweep(Lane[Job, Turned]):
    """Each call reads one page, so a sweep survives a restart, and any node can take it on."""

    def __init__(self, store: Store, source: Provider, start_at: float, api: ApiClient, every: float) -> None:
        self.source, self.start_at, self.api, self.every = source, start_at, api, every
        self.listings = source.listings()
        count = len(self.listings)
        super().__init__(store, sweeps.queue(source.name, self.listings), count, count, FIRST_WAIT)

    def load(self, tx: Transaction, rows: Sequence[Any]) -> list[Job]:
        return [
            (listing, msgspec.json.decode(row.span, type=Span))
            if row.span
            else (listing, listing.span(row.swept_until, self.start_at, tx.now))
            for row in rows
            for listing in [self.listings[row.listing]]
        ]

    async def call(self, job: Job) -> tuple[Turned, Health]:
        listing, span = job
        if span.since >= time.time():
            return Turned(), Health.OK
        try:
            page, rest = await listing.turn_page(Lookup(self.api, background=True), span)
        except Unreadable as error:
            return Turned(problem=str(error)), Health.OK
        except ApiFailure as failure:
            return Turned((), span, str(failure), failure.answer.retry_after or 0), Health.OK
        return Turned(page.claims, rest), Health.OK

    def record(self, tx: Transaction, done: Sequence[tuple[Any, Job, Turned]]) -> None:
        for row, (listing, span), turned in done:
            if hints := [claim for claim, _ in unheard_of(tx, self.source, self.start_at, turned.claims)]:
                ask_about(tx, self.source, hints)
            swept_until, due_at, failures = row.swept_until, tx.now, row.failures
            if turned.problem:
                failures += 1
                due_at += self._fail(tx, row.listing, turned, failures)
            elif turned.rest is None:
                swept_until, failures = span.until, 0
                behind = tx.now - span.until > listing.longest_span / 2
                due_at = tx.now if behind else max(span.until + self.every, tx.now + self.every / 2)
            sweeps.save(
                tx,
                row.id,
                swept_until,
                msgspec.json.encode(turned.rest) if turned.rest else None,
                due_at,
                failures,
            )
            if due_at <= tx.now:
                tx.topics.add(self.queue.topic)

    def _fail(self, tx: Transaction, listing: str, turned: Turned, failures: int) -> float:
        """Returns how long to wait."""
        if turned.retry_after is not None and failures < TRIES:
            return max(min(FIRST_WAIT * failures, self.every), turned.retry_after)
        message = f"Lost webhooks may go unnoticed, as the sweep of {listing} failed: {turned.problem}"
        alerts.raise_all(tx, [Alert("alert.sweep_failed", message, self.source.name, cause=listing)])
        return max(self.every, turned.retry_after or 0)
