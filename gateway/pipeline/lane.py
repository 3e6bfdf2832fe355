"""Runs one queue: lease due rows, make their calls outside any transaction, commit the results."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, TypeVar

import structlog
from msgspec import Struct

from gateway.errors import StoreUnavailable
from gateway.model.alert import Alert
from gateway.pipeline.breaker import Breaker, Health
from gateway.store import alerts
from gateway.store.database import Store, Transaction
from gateway.store.queue import FRESH, LEASE_SECONDS, RETRY, Queue

Job = TypeVar("Job")
Result = TypeVar("Result")

RENEW_EVERY = LEASE_SECONDS / 3
# How long results may wait for others to share their commit.
GATHER_SECONDS = 0.05
DRAIN_SECONDS = 7.0

log = structlog.get_logger()


class Leased(Struct, Generic[Job, Result]):
    row: Any
    job: Job
    # By this process's clock, the lease holds at least until then.
    until: float
    # None if the call was never made.
    result: Result | None = None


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
        # Rows are leased ahead of their call, in batches. Retries get a small share, to starve nothing.
        self._capacity = capacity
        self._retry_share = max(1, min(concurrency // 2, capacity // 4))
        self._running: dict[asyncio.Task[None], Leased[Job, Result]] = {}
        self._finished: list[Leased[Job, Result]] = []
        self._crashes: list[asyncio.Task[None]] = []
        self._renewed_at = 0.0
        self._stopping = False

    def lock(self, tx: Transaction) -> None:
        """Runs first in each transaction."""

    def supply(self, tx: Transaction, room: int) -> None:
        """Runs when the queue has fewer due rows than there is room for."""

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
        renewal = self._running and time.monotonic() > self._renewed_at + RENEW_EVERY
        return bool(renewal or (self.breaker.down and not self._running and self.breaker.probe_priorities()))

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
        renew = bool(self._running) and time.monotonic() > self._renewed_at + RENEW_EVERY
        if not (finished or renew or self._has_room()):
            return
        recovered, began = self.breaker.recovered, time.monotonic()
        try:
            leased = await self.store.write(self._commit, finished, renew, recovered)
        except StoreUnavailable:
            raise
        except Exception:
            if not finished:
                raise
            await self._commit_one_by_one(finished)
            self.bell.set()
            return
        del self._finished[: len(finished)]
        if recovered:
            self.breaker.recovered = False
        if renew or not self._running:
            self._note_renewal(began)
        for row, job in leased:
            each: Leased[Job, Result] = Leased(row, job, began + LEASE_SECONDS)
            task = asyncio.create_task(self._run_one(each, probing=self.breaker.down and len(leased) == 1))
            self._running[task] = each
            task.add_done_callback(self._on_done)

    def _note_renewal(self, began: float) -> None:
        self._renewed_at = now = time.monotonic()
        for each in self._running.values():
            if now < each.until:
                each.until = began + LEASE_SECONDS

    def _has_room(self) -> bool:
        if self._stopping:
            return False
        if self.breaker.down:
            return not self._running and bool(self.breaker.probe_priorities())
        return len(self._running) < self._capacity

    def _commit(
        self, tx: Transaction, finished: list[Leased[Job, Result]], renew: bool, recovered: bool
    ) -> list[tuple[Any, Job]]:
        self._record(tx, finished)
        if renew:
            self.queue.renew(tx, _leases([*self._running.values(), *self._finished[len(finished) :]]))
        if recovered:
            self.queue.hasten(tx)
        rows = sorted(self._lease(tx), key=lambda row: row.id) if self._has_room() else []
        return list(zip(rows, self.load(tx, rows), strict=True)) if rows else []

    def _record(self, tx: Transaction, finished: list[Leased[Job, Result]]) -> None:
        self.lock(tx)
        self.queue.release(tx, _leases([each for each in finished if each.result is None]))
        if called := [each for each in finished if each.result is not None]:
            held = self.queue.still_held(tx, _leases(called))
            done = [(held[each.row.id], each.job, each.result) for each in called if each.row.id in held]
            self.record(tx, done)  # type: ignore[arg-type]

    def _lease(self, tx: Transaction) -> list[Any]:
        if self.breaker.down:
            probes = (self.queue.lease_probe(tx, priority) for priority in self.breaker.probe_priorities())
            return list(next(filter(None, probes), []))
        room = self._capacity - len(self._running)
        retrying = sum(each.row.priority == RETRY for each in self._running.values())
        retries = self.queue.lease(tx, RETRY, min(room, self._retry_share - retrying))
        rows = [*retries, *self.queue.lease(tx, FRESH, room - len(retries))]
        if len(rows) < room:
            self.supply(tx, room - len(rows))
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
        return held and not self._stopping and (probing or not self.breaker.down)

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
