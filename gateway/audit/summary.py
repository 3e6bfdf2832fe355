"""A bundle's summary, as Excel in Brazil reads it: semicolons, decimal commas, day first."""

import csv
import io
import re
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from gateway.model.event import decode_event
from gateway.model.times import BRASILIA

HEADER = (
    "time (UTC-3)", "event", "type", "source", "subject", "external_id", "end_to_end_id", "currency",
    "amount", "refunded_amount", "balance_change", "fee", "confirmed_by", "receipts",
)  # fmt: skip
# Excel would run the first kind, and turn the second into a number or a date.
_NOT_TEXT = re.compile(r"\s*[=+\-@＝＋－＠]|[\d\s.,/:%eE+-]+$")  # noqa: RUF001


def header() -> bytes:
    # The mark is how Excel knows that it is UTF-8.
    return "\ufeff".encode() + _lines([HEADER])


def rows(events: Iterable[Any]) -> bytes:
    return _lines(map(_row, events))


def _row(stored: Any) -> tuple[str, ...]:
    event = decode_event(stored.body)
    data = event.data
    names = (
        event.source,
        event.subject,
        data.get("external_id"),
        data.get("end_to_end_id"),
        data.get("currency"),
    )
    amounts = (data.get(name) or "" for name in ("amount", "refunded_amount", "balance_change", "fee"))
    return (
        datetime.fromtimestamp(stored.created_at, BRASILIA).strftime("%d/%m/%Y %H:%M:%S"),
        event.id,
        event.type,
        *map(_as_text, names),
        *(amount.replace(".", ",") for amount in amounts),
        event.confirmed_by or "",
        " ".join(event.receipts),
    )


def _as_text(value: str | None) -> str:
    text = value or ""
    text = text if text.isprintable() else "".join(each if each.isprintable() else " " for each in text)
    # Where the separator is a comma, a cell would begin after one.
    text = re.sub(r",(?=[\s\"]*[=+\-@])", ",'", text) if "," in text else text
    return f"'{text}" if _NOT_TEXT.match(text) else text


def _lines(cells: Iterable[Iterable[str]]) -> bytes:
    csv.writer(text := io.StringIO(), delimiter=";").writerows(cells)
    return text.getvalue().encode()
