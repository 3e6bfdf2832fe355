"""Opens the alerts that follow a condition, and closes those whose cause is gone."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from gateway.config.settings import Consumer
from gateway.errors import StoreUnavailable
from gateway.model.alert import Alert
from gateway.model.patience import LONGEST_UNCONFIRMED_WAIT
from gateway.store import alerts, health, sweeps
from gateway.store.database import Store, Transaction
from gateway.waiting import wait_up_to

REVIEW_EVERY = 2.0
# Nothing shows that these have ended, other than their not coming again.
QUIET_FOR = {"alert.rejected": 3600.0, "alert.internal": 600.0}


async def run_monitor(store: Store, consumers: Mapping[str, Consumer], stopping: asyncio.Event) -> None:
    while not stopping.is_set():
        with suppress(StoreUnavailable):
            if any(await store.read(_changes, consumers)):
                await store.write(_apply, consumers)
        await wait_up_to(REVIEW_EVERY, stopping)


def _apply(tx: Transaction, consumers: Mapping[str, Consumer]) -> None:
    new, cured = _changes(tx, consumers)
    alerts.close(tx, cured)
    alerts.raise_all(tx, new)


def _changes(tx: Transaction, consumers: Mapping[str, Consumer]) -> tuple[list[Alert], list[int]]:
    rows = health.all_consumers(tx)
    holding = {alert.key: alert for alert in _conditions(tx, rows, consumers)}
    paused = {row.name for row in rows if row.paused}
    # During a deploy, only the nodes that know a consumer can say whether it is overdue.
    strangers = {row.name for row in rows if row.pushed and row.name not in consumers}
    cured = []
    for alert in alerts.all_open(tx):
        if (
            holding.pop(alert.key, None) is None
            and alert.consumer not in strangers
            and _is_cured(tx, alert, paused)
        ):
            cured.append(alert.id)
    return list(holding.values()), cured


def _conditions(tx: Transaction, rows: Any, consumers: Mapping[str, Consumer]) -> Iterator[Alert]:
    left = "It left the configuration with work waiting; put it back to finish that"
    for source in health.all_sources(tx):
        if not source.configured and health.has_waiting_work(tx, source.name):
            yield Alert("alert.orphaned", left, source=source.name)
    for row in rows:
        if not row.pushed and health.has_undelivered(tx, row.name):
            yield Alert("alert.orphaned", left, consumer=row.name)
        elif row.name in consumers and health.has_overdue(
            tx, row.name, tx.now - sum(consumers[row.name].retry)
        ):
            message = f"Events are overdue, and still being retried: {health.last_failure(tx, row.name)}"
            yield Alert("alert.undelivered", message, consumer=row.name)


def _is_cured(tx: Transaction, alert: Any, paused: set[str]) -> bool:
    """Those not named here stay open until a person closes them."""
    match alert.type:
        case "alert.orphaned" | "alert.undelivered":
            return True
        case "alert.paused":
            return alert.consumer not in paused
        case "alert.api_unavailable":
            return not health.has_failing_checks(tx, alert.source)
        case "alert.unconfirmed":
            return not health.has_unconfirmed(tx, alert.source)
        case "alert.sweep_failed":
            return not sweeps.any_failing(tx, alert.source)
        case "alert.unrecognized" if alert.key.endswith("/reading"):
            # One that is still unreadable is asked about at least hourly.
            return bool(tx.now > alert.last_at + 2 * LONGEST_UNCONFIRMED_WAIT)
        case "alert.unrecognized":
            return not health.has_receipts(tx, alert.source, "unrecognized")
    return alert.type in QUIET_FOR and tx.now > alert.last_at + QUIET_FOR[alert.type]
