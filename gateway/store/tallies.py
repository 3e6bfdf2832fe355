"""Counts and timings. Each process adds its own to the database, so any node can tell the sum."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Literal

from sqlalchemy import func, select, text

from gateway.store.tables import tallies

if TYPE_CHECKING:
    from gateway.store.database import Record, Transaction

Count = Literal["webhooks", "outcomes", "attempts"]
Timing = Literal["acknowledgement", "confirmation", "delivery"]

# The upper bounds of a timing's buckets, in seconds.
BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 15.0, 60.0, 300.0, 3600.0)
BUCKETS = (*map(str, BOUNDS), "+Inf")
SUM = "sum"
# These are also kept by the minute, for a while.
CHARTED = ("webhooks", "attempts")
MINUTES_KEPT = 2 * 24 * 60
EVER = 0

_ADD = text(
    "INSERT INTO tallies (minute, metric, owner, label, value)"
    " VALUES (:minute, :metric, :owner, :label, :value)"
    " ON CONFLICT (minute, metric, owner, label) DO UPDATE SET value = tallies.value + excluded.value"
)


class Tallies:
    """Those not stored yet. The owner is a source or a consumer."""

    def __init__(self) -> None:
        self.values: defaultdict[tuple[str, str, str], float] = defaultdict(float)

    def count(self, metric: Count, owner: str, label: str, times: int = 1) -> None:
        self.values[metric, owner, label] += times

    def observe(self, metric: Timing, owner: str, seconds: Iterable[float]) -> None:
        ordered, below = sorted(seconds), 0
        for bucket, bound in zip(BUCKETS, (*BOUNDS, math.inf), strict=True):
            if (within := bisect_right(ordered, bound)) > below:
                self.values[metric, owner, bucket] += within - below
                below = within
        if ordered:
            # Another node's clock may be ahead.
            self.values[metric, owner, SUM] += sum(ordered[bisect_right(ordered, 0) :])

    def absorb(self, other: "Tallies") -> None:
        for key, value in other.values.items():
            self.values[key] += value


def add(tx: "Transaction", new: Tallies) -> None:
    now = int(tx.now // 60)
    # In one order on every node, so that none waits for another that waits for it.
    rows = [
        {"minute": minute, "metric": metric, "owner": owner, "label": label, "value": value}
        for (metric, owner, label), value in sorted(new.values.items())
        for minute in ((EVER, now) if metric in CHARTED else (EVER,))
    ]
    tx.run_many(_ADD, rows)
    tx.run(tallies.delete().where(tallies.c.minute > EVER, tallies.c.minute < now - MINUTES_KEPT))


def totals(tx: "Transaction") -> dict[tuple[str, str, str], float]:
    rows = tx.run(select(tallies).where(tallies.c.minute == EVER))
    return {(row.metric, row.owner, row.label): row.value for row in rows}


def by_minute(tx: "Transaction", since: int) -> Sequence["Record"]:
    """Each minute, metric and label, with its sum over all owners."""
    keys = tallies.c["minute", "metric", "label"]
    query = select(*keys, func.sum(tallies.c.value)).where(tallies.c.minute >= since)
    return tx.run(query.group_by(*keys)).all()
