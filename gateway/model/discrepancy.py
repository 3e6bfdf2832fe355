"""What should not happen to a subject, and so needs a person."""

from collections.abc import Iterable, Iterator

from gateway.model.alert import AlertType
from gateway.model.money import format_money
from gateway.model.state import FAILED, State

# An alert's type, its message, and the cause that it is grouped by.
Discrepancy = tuple[AlertType, str, str]


def discrepancies(before: State, seen: State, now: State, claims: Iterable[State]) -> Iterator[Discrepancy]:
    """`seen` is the reading, and `before` and `now` are what was known around it."""
    undone = before.settled and now.progress < before.progress
    if undone or (now.kind == "payout" and before.status in FAILED and now.settled):
        yield (
            "alert.reversed",
            f"A {now.kind} went from {before.status} to {now.status}",
            f"{now.kind}/{now.id}",
        )
    refunded, amount = seen.refunded_amount, seen.amount
    if refunded and amount and (refunded > amount or (seen.status == "refunded" and refunded < amount)):
        yield "alert.mismatch", "A whole refund differs from the amount paid", "refund"
    for claimed in claims:
        if claimed.amount is not None and amount is not None and claimed.amount != amount:
            message = f"A webhook says {format_money(claimed.amount)}, and the API {format_money(amount)}"
            yield "alert.mismatch", message, "amount"
        if claimed.status == "succeeded" and len({claimed.end_to_end_id, now.end_to_end_id} - {None}) > 1:
            yield "alert.mismatch", "One payment has two end-to-end ids", "end_to_end_id"
        if now.settled and claimed.status == seen.status in FAILED and seen.compare_version(now) == 0:
            yield (
                "alert.mismatch",
                f"A settled {now.kind} is called {seen.status}, with no later version",
                "status",
            )
