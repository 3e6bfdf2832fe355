"""From events to consumers, signed as Standard Webhooks."""

import base64
import hmac
import random
import time
from collections.abc import Sequence
from contextlib import aclosing
from typing import Any

import httpx
import structlog

from gateway.config.settings import Consumer
from gateway.model.alert import Alert
from gateway.outbound import Answer, Client, Headers
from gateway.pacer import Pacer
from gateway.pipeline.breaker import Health
from gateway.pipeline.formats import FORMATS
from gateway.pipeline.lane import Lane
from gateway.store import alerts, deliveries, paces, roster
from gateway.store.database import Store, Transaction
from gateway.store.ids import new_id

BATCH = 256
MAX_ANSWER = 512

# An event's id and bytes.
Message = tuple[str, bytes]

log = structlog.get_logger()


def signed_headers(keys: Sequence[bytes], id: str, body: bytes, now: float) -> Headers:
    timestamp = str(int(now))
    content = f"{id}.{timestamp}.".encode() + body
    signatures = ("v1," + base64.b64encode(hmac.digest(key, content, "sha256")).decode() for key in keys)
    return [
        ("webhook-id", id),
        ("webhook-timestamp", timestamp),
        *([("webhook-signature", " ".join(signatures))] if keys else []),
    ]


def retry_wait(schedule: Sequence[float], failures: int) -> float:
    """The last wait repeats. Jitter spreads out what failed together."""
    return schedule[min(failures, len(schedule)) - 1] * random.uniform(1, 1.2)


class Deliver(Lane[Message, Answer]):
    def __init__(self, store: Store, consumer: Consumer) -> None:
        self.consumer = consumer
        self.url = httpx.URL(consumer.url or "")
        self.client = Client(consumer.timeout, MAX_ANSWER, consumer.tls())
        self.format = FORMATS[consumer.format]
        self.headers = [
            ("content-type", self.format.content_type),
            *((name, str(value)) for name, value in consumer.headers.items()),
        ]
        self.pacer = Pacer(consumer.rate_limit, paces.calendars(store, consumer.name)("deliveries"))
        capacity = max(consumer.concurrency, min(BATCH, consumer.concurrency * 8))
        if consumer.rate_limit:
            capacity = min(capacity, int(consumer.rate_limit) + 1)
        super().__init__(
            store, deliveries.queue(consumer.name), consumer.concurrency, capacity, consumer.retry[0]
        )

    def begin(self, tx: Transaction) -> None:
        self.paused = roster.consumer(tx, self.consumer.name)[0].paused

    def load(self, tx: Transaction, rows: Sequence[Any]) -> list[Message]:
        messages = deliveries.events_at(tx, [row.position for row in rows])
        return [messages[row.position] for row in rows]

    async def await_turn(self) -> None:
        await self.pacer.wait()

    async def call(self, job: Message) -> tuple[Answer, Health]:
        id, body = job[0], self.format.render(job[1])
        headers = self.headers + signed_headers(self.consumer.secrets, id, body, time.time())
        answer = await self.client.send("POST", self.url, headers, body)
        if answer.ok:
            return answer, Health.OK
        log.warning("a delivery failed", consumer=self.consumer.name, id=id, cause=answer.summary)
        if answer.status == 429 and answer.retry_after:
            self.pacer.hold(answer.retry_after)
        return answer, Health.AWAY if answer.unreachable or answer.status == 410 else Health.FAILED

    def note_calls(self, tx: Transaction, called: Sequence[tuple[Any, Message, Answer]]) -> None:
        deliveries.add_attempts(tx, [_attempt(row.id, answer) for row, _, answer in called])
        name = self.consumer.name
        lags = [answer.started_at + answer.seconds - row.created_at for row, _, answer in called if answer.ok]
        tx.tallies.count("attempts", name, "delivered", len(lags))
        tx.tallies.count("attempts", name, "failed", len(called) - len(lags))
        tx.tallies.observe("delivery", name, lags)

    def record(self, tx: Transaction, done: Sequence[tuple[Any, Message, Answer]]) -> None:
        name = self.consumer.name
        deliveries.mark_delivered(tx, name, {row.id: row.subject_id for row, _, answer in done if answer.ok})
        deliveries.retry_later(
            tx, [self._retry(row, answer, tx.now) for row, _, answer in done if not answer.ok]
        )
        if any(answer.status == 410 for _, _, answer in done):
            roster.set_paused(tx, name, True)
            message = f"It answered 410, so its events are held until `gateway consumers resume {name}`"
            alerts.raise_all(tx, [Alert("alert.paused", message, consumer=name)])

    async def run(self) -> None:
        async with aclosing(self.client):
            await super().run()

    def _retry(self, row: Any, answer: Answer, now: float) -> deliveries.Retry:
        not_before = now + (answer.retry_after or 0)
        due_at = max(now + retry_wait(self.consumer.retry, row.failures + 1), not_before)
        return deliveries.Retry(row.id, due_at, not_before, row.failures + 1)


def _attempt(delivery_id: int, answer: Answer) -> deliveries.Attempt:
    error, body = (
        (None, None) if answer.ok else (None if answer.status else answer.error, answer.body or None)
    )
    milliseconds = round(answer.seconds * 1000)
    return deliveries.Attempt(
        new_id(), delivery_id, answer.started_at, milliseconds, answer.status, error, body
    )
