"""Webhooks and delivery attempts over the last hour and day."""

from msgspec import Struct

from gateway.model.times import format_time
from gateway.store import tallies
from gateway.store.database import Transaction

# Each span's steps, and a step's minutes.
SPANS = {"hour": (60, 1), "day": (48, 30)}
GOOD = ("200", "delivered")


class Step(Struct):
    begins_at: str
    good: int = 0
    bad: int = 0


def traffic(tx: Transaction) -> dict[tuple[str, str], list[Step]]:
    """By metric and span, oldest first. The last step is still under way."""
    now = int(tx.now // 60)
    rows, found = tallies.by_minute(tx, now - 24 * 60), {}
    for span, (count, width) in SPANS.items():
        first = (now // width - count + 1) * width
        for metric in tallies.CHARTED:
            found[metric, span] = [Step(format_time((first + at * width) * 60)) for at in range(count)]
        for minute, metric, label, value in rows:
            if first <= minute <= now:
                step = found[metric, span][(minute - first) // width]
                if label in GOOD:
                    step.good += int(value)
                else:
                    step.bad += int(value)
    return found
