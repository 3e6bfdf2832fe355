"""A sweep on request, with a report of what was missing."""

import asyncio
import time
from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct

from gateway.errors import BadRequest
from gateway.model.claim import Claim
from gateway.model.subject import Subject
from gateway.model.times import format_time
from gateway.operations.paging import time_filter
from gateway.operations.sources import connected
from gateway.pipeline.background import Background
from gateway.pipeline.sweep import ask_about, unheard_of
from gateway.pipeline.worker import Pulse, run_lanes
from gateway.providers.api import ApiClient, Lookup
from gateway.providers.listing import Listing, Span
from gateway.providers.provider import Provider
from gateway.store import claims, roster
from gateway.store.actions import record_action
from gateway.store.database import Store, Transaction
from gateway.store.subjects import Subjects

# The report is made once no lookup has ended for so long. The workers go on with the rest.
PATIENCE = 5.0
SHOWN = 1000
BATCH = 500

# Takes how many entries were listed, how many of them need a lookup, and how many of those have ended.
Progress = Callable[[int, int, int], None]


class Missing(Struct):
    subject: str
    external_id: str | None
    # Its status as it was known, and as it is now.
    was: str | None
    now: str | None
    # Why the API hasn't confirmed it yet.
    waiting: str | None


class Report(Struct):
    source: str
    since: str
    listed: int = 0
    recovered: int = 0
    waiting: int = 0
    # The first thousand.
    missing: list[Missing] = []


class _Find(NamedTuple):
    claim: Claim
    known: Subject | None


async def reconcile(
    store: Store, source: Provider, since: str | None, actor: str, progress: Progress = lambda *_: None
) -> Report:
    if not source.listings():
        reason = "; ".join(f"{key}: {warning}" for key, warning in source.warnings())
        raise BadRequest(f"source: {source.name} has no list to sweep; {reason or 'use watches instead'}")
    asked = time_filter("since", since)
    policy = source.policy((await store.read(roster.first_runs)).get(source.name, time.time()))
    run = _Run(
        store,
        source,
        max(time.time() - 86400 if asked is None else asked, policy.start_at),
        policy.start_at,
        progress,
    )
    await store.write(record_action, actor, "reconcile", f"{source.name} since {run.report.since}")
    async with connected(source, store) as api:
        # A lane of its own, so that it works while the gateway is down.
        stopping = asyncio.Event()
        asking = asyncio.create_task(
            run_lanes(store, [Background(store, source, policy, api)], stopping, Pulse())
        )
        try:
            for listing in source.listings().values():
                await run.list_all(api, listing)
            await run.await_lookups()
        finally:
            stopping.set()
            await asking
    return await store.read(run.conclude)


class _Run:
    def __init__(
        self, store: Store, source: Provider, since: float, start_at: float, progress: Progress
    ) -> None:
        self.store, self.source, self.progress = store, source, progress
        self.since, self.start_at = since, start_at
        self.report = Report(source.name, format_time(since))
        # By claim id.
        self.finds: dict[int, _Find] = {}

    async def list_all(self, api: ApiClient, listing: Listing) -> None:
        since, now = self.since, time.time()
        while since < now:
            until = min(now, since + listing.longest_span)
            span: Span | None = Span(since, until)
            while span:
                page, span = await listing.turn_page(Lookup(api, background=True), span)
                self.finds |= await self.store.write(self._ask, page.claims)
                self.report.listed += len(page.items)
                self.progress(self.report.listed, len(self.finds), 0)
            since = until

    def _ask(self, tx: Transaction, listed: list[Claim]) -> dict[int, _Find]:
        finds = [_Find(*each) for each in unheard_of(tx, self.source, self.start_at, listed)]
        ids = ask_about(tx, self.source, [find.claim for find in finds])
        return {id: find for id, find in zip(ids, finds, strict=True) if id}

    async def await_lookups(self) -> None:
        waiting, deadline = list(self.finds), time.monotonic() + PATIENCE
        while waiting and time.monotonic() < deadline:
            await asyncio.sleep(0.1 + len(waiting) / 20_000)
            before, waiting = len(waiting), list(await self.store.read(claims.still_waiting, waiting))
            if len(waiting) < before:
                deadline = time.monotonic() + PATIENCE
            self.progress(self.report.listed, len(self.finds), len(self.finds) - len(waiting))

    def conclude(self, tx: Transaction) -> Report:
        reasons, finds = claims.still_waiting(tx, self.finds.keys()), list(self.finds.items())
        missing: dict[str, Missing] = {}
        for start in range(0, len(finds), BATCH):
            batch = finds[start : start + BATCH]
            known = Subjects(tx, self.source.scope, (find.claim.state for _, find in batch))
            for id, (claim, before) in batch:
                now = known.find(claim.state)
                if id in reasons or (now and now.sequence > (before.sequence if before else 0)):
                    state = now.state if now else claim.state
                    name = f"{state.kind or 'payment'}/{state.best_key}"
                    waiting = (reasons[id] or "it has not been asked yet") if id in reasons else None
                    was, status = (each.state.status if each else None for each in (before, now))
                    missing.setdefault(name, Missing(name, state.external_id, was, status, waiting))
        report = self.report
        report.waiting = sum(each.waiting is not None for each in missing.values())
        report.recovered, report.missing = len(missing) - report.waiting, list(missing.values())[:SHOWN]
        return report
