"""Is all well?"""

from typing import Any

from msgspec import Struct

from gateway.model.times import format_optional_time
from gateway.operations.alerts import AlertSummary, summarize
from gateway.store import alerts, feed, health, roster
from gateway.store.database import Transaction
from gateway.store.ids import time_of


class SourceStatus(Struct):
    name: str
    configured: bool
    last_received_at: str | None
    backlog: int
    backlog_age_seconds: float | None
    unconfirmed: int
    unrecognized: int
    rejected: int
    # Rejected requests that the quota had no room for.
    dropped: int
    # Up to when all of the provider's lists have been swept.
    swept_until: str | None


class ConsumerStatus(Struct):
    name: str
    configured: bool
    paused: bool
    # Does it read the feed? Then its backlog is what lies after its last cursor.
    pulls: bool
    backlog: int
    backlog_age_seconds: float | None
    last_failure: str | None

    @property
    def state(self) -> str:
        if not self.configured:
            return "removed"
        return (
            "paused"
            if self.paused
            else "failing"
            if self.last_failure
            else "pulling"
            if self.pulls
            else "active"
        )


class Status(Struct):
    alerts: list[AlertSummary]
    sources: list[SourceStatus]
    consumers: list[ConsumerStatus]


def status(tx: Transaction) -> Status:
    sources = [_source(tx, row) for row in health.all_sources(tx)]
    consumers = [_consumer(tx, row) for row in health.all_consumers(tx)]
    return Status(
        [summarize(tx, row) for row in sorted(alerts.all_open(tx), key=lambda row: row.id)],
        [source for source in sources if source.configured or source.backlog],
        [consumer for consumer in consumers if consumer.configured or consumer.backlog],
    )


def _source(tx: Transaction, row: Any) -> SourceStatus:
    figures = health.source_figures(tx, row.name)
    latest, oldest = (id and time_of(id) for id in (figures.latest_id, figures.oldest_pending_id))
    return SourceStatus(
        name=row.name,
        configured=row.configured,
        last_received_at=format_optional_time(latest),
        backlog=figures.pending,
        backlog_age_seconds=_age(tx, oldest),
        unconfirmed=figures.unconfirmed,
        unrecognized=figures.unrecognized,
        rejected=figures.rejected,
        dropped=int(figures.dropped or 0),
        swept_until=format_optional_time(figures.swept_until),
    )


def _consumer(tx: Transaction, row: Any) -> ConsumerStatus:
    backlog, oldest = health.count_undelivered(tx, row.name)
    if pulls := row.configured and not row.pushed:
        backlog, oldest = feed.count_unread(tx, roster.subscription_of(row), row.read_until)
    failure = health.last_failure(tx, row.name)
    return ConsumerStatus(row.name, row.configured, row.paused, pulls, backlog, _age(tx, oldest), failure)


def _age(tx: Transaction, since: float | None) -> float | None:
    return None if since is None else round(max(tx.now - since, 0), 3)


def show_age(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    units = ((86400, "d"), (3600, "h"), (60, "m"))
    return next(
        (f"{seconds / size:.0f}{unit}" for size, unit in units if seconds >= 2 * size), f"{seconds:.0f}s"
    )
