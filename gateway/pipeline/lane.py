"""Runs one queue: lease due rows, make their calls outside any transaction, commit the results."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, Generic, TypeVar

import structlog
from msgspec import Struct

from gateway.errors import StoreUnavailable
from gateway.model.alert import Alert
from gateway.pipeline.breaker import Breaker, Health
from gateway.store import alerts
from gateway.store.database import Store, Transaction
from gateway.store.queue import BULK, FRESH, LEASE_SECONDS, RETRY, Queue

Job = TypeVar("Job")
Result = TypeVar("Result")

RENEW_EVERY = LEASE_SECONDS / 3
# How long results may wait for others to share their commit.
GATHER_SECONDS = 0.05
DRAIN_SECONDS = 7.0
LOOK_FOR_NUDGES_EVERY = 1.0

log = structlog.get_logger()


class Leased(Struct, Generic[Job, Result]):
    row: Any
    job: Job
    # By this process's clock, the lease holds at least until then.
    until: float
    # None if the call was never made.
    result: Result | None = None


class _Turn(Struct, Generic[Job]):
    leased: list[tuple[Any, Job]]
    renewed: Collection[int]
    hastened_all: bool


class Lane(ABC, Generic[Job, Result]):
    """Each source and each consumer has its own, so that none waits for another."""

    def __init__(
        self, store: Store, queue: Queue, concurrency: int, capacity: int, first_wait: float
    ) -> None:
        self.store = store
        self.queue = queue
        self.breaker = Breaker(first_wait)
        self.bell = store.bell(queue.topic)
        self._slots = asyncio.Semaphore(concurrency)
        # Rows are leased ahead of their call, in batches. Retries and bulk work get a small share.
        self._capacity = capacity
        self._share = max(1, min(concurrency // 2, capacity // 4))
        self._running: dict[asyncio.Task[None], Leased[Job, Result]] = {}
        self._finished: list[Leased[Job, Result]] = []
        self._crashes: list[asyncio.Task[None]] = []
        self._renewed_at = self._turned_at = 0.0
        self._stopping = False
        # While it is set, what is in hand is handed back.
        self.paused = False

    def begin(self, tx: Transaction) -> None:
        """Runs first in each transaction."""

    def supply(self, tx: Transaction, room: int) -> None:
        """Runs when the queue has fewer due rows than there is room for."""

    def note_calls(self, tx: Transaction, called: Sequence[tuple[Any, Job, Result]]) -> None:
        """Runs before `record`, and also for the rows whose lease was lost."""

    async def await_turn(self) -> None:
        """Runs before each call."""

    @abstractmethod
    def load(self, tx: Transaction, rows: Sequence[Any]) -> list[Job]:
        """What each row's call needs."""

    @abstractmethod
    async def call(self, job: Job) -> tuple[Result, Health]: ...

    @abstractmethod
    def record(self, tx: Transaction, done: Sequence[tuple[Any, Job, Result]]) -> None:
        """Commit each row's result, and the next step's work with it."""

    @property
    def needs_turn(self) -> bool:
        """Is there something to do that no bell would announce?"""
        return self._must_renew() or self.breaker.recovered or (self.breaker.down and self._has_room())

    def stop(self) -> None:
        self._stopping = True
        self.bell.set()

    async def run(self) -> None:
        while not self._stopping:
            await self.bell.wait()
            await self._gather()
            self.bell.clear()
            try:
                await self._turn()
            except StoreUnavailable as error:
                log.error("the worker can't commit", topic=self.queue.topic, cause=str(error))
                await asyncio.sleep(1)
                self.bell.set()
        await self._drain()

    async def _gather(self) -> None:
        """While results keep coming, let them: one commit then serves many."""
        deadline = time.monotonic() + GATHER_SECONDS
        seen = 0
        while self._running and len(self._finished) > seen and time.monotonic() < deadline:
            seen = len(self._finished)
            await asyncio.sleep(0.002)

    async def _turn(self) -> None:
        while self._crashes:
            await self._report_bug(self._crashes.pop().exception())
        finished = list(self._finished)
        renew, recovered, began = self._must_renew(), self.breaker.recovered, time.monotonic()
        if not (finished or renew or recovered or self._has_room()):
            return
        try:
            turn = await self.store.write(self._commit, finished, renew, recovered)
        except StoreUnavailable:
            raise
        except Exception:
            if not finished:
                raise
            await self._commit_one_by_one(finished)
            self.bell.set()
            return
        del self._finished[: len(finished)]
        if turn.hastened_all:
            self.breaker.recovered = False
        if renew or not self._running:
            self._note_renewal(began, turn.renewed)
        self._turned_at = began
        for row, job in turn.leased:
            each: Leased[Job, Result] = Leased(row, job, began + LEASE_SECONDS)
            task = asyncio.create_task(
                self._run_one(each, probing=self.breaker.down and len(turn.leased) == 1)
            )
            self._running[task] = each
            task.add_done_callback(self._on_done)

    def _must_renew(self) -> bool:
        return bool(self._running) and time.monotonic() > self._renewed_at + RENEW_EVERY

    def _note_renewal(self, began: float, held: Collection[int]) -> None:
        self._renewed_at = time.monotonic()
        for each in self._running.values():
            each.until = began + LEASE_SECONDS if each.row.id in held else 0

    def _has_room(self) -> bool:
        if self._stopping:
            return False
        if self.breaker.down:
            # Between probes, it still looks for what a person has asked to be tried.
            due = (
                self.breaker.probe_priorities() or time.monotonic() > self._turned_at + LOOK_FOR_NUDGES_EVERY
            )
            return not self._running and bool(due)
        return len(self._running) < self._capacity

    def _commit(
        self, tx: Transaction, finished: list[Leased[Job, Result]], renew: bool, recovered: bool
    ) -> _Turn[Job]:
        self._record(tx, finished)
        in_hand = [*self._running.values(), *self._finished[len(finished) :]]
        renewed = self.queue.renew(tx, _leases(in_hand)) if renew else ()
        hastened_all = recovered and self.queue.hasten(tx)
        rows = sorted(self._lease(tx), key=lambda row: row.id) if self._has_room() else []
        return _Turn(list(zip(rows, self.load(tx, rows), strict=True)) if rows else [], renewed, hastened_all)

    def _record(self, tx: Transaction, finished: list[Leased[Job, Result]]) -> None:
        self.begin(tx)
        self.queue.release(tx, _leases([each for each in finished if each.result is None]))
        if called := [(each.row, each.job, each.result) for each in finished if each.result is not None]:
            held = self.queue.still_held(tx, {row.id: row.lease for row, _, _ in called})
            self.note_calls(tx, called)
            self.record(tx, [(held[row.id], job, result) for row, job, result in called if row.id in held])

    def _lease(self, tx: Transaction) -> list[Any]:
        if self.breaker.down:
            probes = (self.queue.lease_probe(tx, priority) for priority in self.breaker.probe_priorities())
            return list(self.queue.lease_nudged(tx) or next(filter(None, probes), []))
        room = self._capacity - len(self._running)
        running = Counter(each.row.priority for each in self._running.values())
        rows = list(self.queue.lease(tx, RETRY, min(room, self._share - running[RETRY])))
        rows += self.queue.lease(tx, FRESH, room - len(rows))
        if len(rows) < room:
            self.supply(tx, room - len(rows))
            rows += self.queue.lease(tx, BULK, min(room - len(rows), 2 * self._share - running[BULK]))
        return rows

    async def _run_one(self, leased: Leased[Job, Result], probing: bool) -> None:
        async with self._slots:
            try:
                if not self._may_call(leased, probing):
                    return
                await self.await_turn()
                if not self._may_call(leased, probing):
                    return
                leased.result, health = await self.call(leased.job)
            except StoreUnavailable:
                return  # its turn could not be booked
        self.breaker.note(health, first_try=leased.row.failures == 0)

    def _may_call(self, leased: Leased[Job, Result], probing: bool) -> bool:
        # After a freeze, another node may have finished the row, and those after it.
        held = time.monotonic() < leased.until
        return held and not (self._stopping or self.paused) and (probing or not self.breaker.down)

    def _on_done(self, task: asyncio.Task[None]) -> None:
        leased = self._running.pop(task)
        if task.cancelled() or task.exception() is None:
            self._finished.append(leased)
        else:
            self._crashes.append(task)
        self.bell.set()

    async def _commit_one_by_one(self, finished: list[Leased[Job, Result]]) -> None:
        """A row that can't be committed fails alone."""
        for each in finished:
            try:
                await self.store.write(self._record, [each])
            except StoreUnavailable:
                raise
            except Exception as error:
                await self._report_bug(error)
            self._finished.pop(0)

    async def _report_bug(self, error: BaseException | None) -> None:
        """The row is left to its lease, and is tried again when that runs out."""
        topic = self.queue.topic
        log.error("a step failed", topic=topic, exc_info=error)
        message = f"A step failed in {topic} and will be tried again; see the log"
        await self.store.write(alerts.raise_all, [Alert("alert.internal", message, cause=topic)])

    async def _drain(self) -> None:
        if self._running:
            _, late = await asyncio.wait(self._running, timeout=DRAIN_SECONDS)
            for task in late:
                task.cancel()
            await asyncio.gather(*late, return_exceptions=True)
        try:
            await self._turn()
        except StoreUnavailable as error:
            log.error("stopping with results not committed", topic=self.queue.topic, cause=str(error))


def _leases(leased: Sequence[Leased[Any, Any]]) -> dict[int, int]:
    return {each.row.id: each.row.lease for each in leased}
