"""Reading receipts."""

from typing import Any, get_args

from msgspec import Struct
from msgspec.structs import asdict

from gateway.errors import BadRequest, Gone, NotFound
from gateway.model.claim import Outcome
from gateway.model.times import format_time
from gateway.operations.paging import Page, page
from gateway.store import records
from gateway.store.actions import record_action
from gateway.store.database import Transaction
from gateway.store.ids import format_id, parse_id
from gateway.store.receipts import split_headers


class ReceiptSummary(Struct):
    id: str
    source: str
    received_at: str
    outcome: Outcome
    reason: str | None
    body_sha256: str


class ReceiptDetail(ReceiptSummary):
    path: str
    query: str
    # A repeated header's values are joined by commas.
    headers: dict[str, str]
    body_size: int
    erased: bool
    socket_address: str
    client_address: str
    secret_fingerprint: str | None
    # How it had ended before it was rechecked or reprocessed.
    first_outcome: Outcome | None
    first_reason: str | None


def require_outcome(outcome: str | None) -> None:
    if outcome and outcome not in get_args(Outcome):
        raise BadRequest(f"outcome: use one of {', '.join(get_args(Outcome))}")


def list_receipts(tx: Transaction, window: records.Window, outcome: str | None) -> Page[ReceiptSummary]:
    require_outcome(outcome)
    return page(records.list_receipts(tx, window, outcome), window, summarize)


def show_receipt(tx: Transaction, id: str) -> ReceiptDetail:
    row = _find(tx, id)
    headers: dict[str, list[str]] = {}
    for name, value in split_headers(row.headers):
        headers.setdefault(name.decode("latin-1"), []).append(value.decode("latin-1"))
    return ReceiptDetail(
        **asdict(summarize(row)),
        path=row.path,
        query=row.query.decode("latin-1"),
        headers={name: ", ".join(values) for name, values in headers.items()},
        body_size=len(row.body),
        erased=row.erased,
        socket_address=row.socket_address,
        client_address=row.client_address,
        secret_fingerprint=row.secret_fingerprint,
        first_outcome=row.first_outcome,
        first_reason=row.first_reason,
    )


def receipt_body(tx: Transaction, id: str, actor: str) -> bytes:
    """It holds a payer's details, so reading it goes on record."""
    if (row := _find(tx, id)).erased:
        raise Gone("its body was erased at the request of a person whom it named")
    record_action(tx, actor, "receipts body", id)
    return bytes(row.body)


def summarize(row: Any) -> ReceiptSummary:
    id, received_at = format_id("rcp", row.id), format_time(row.received_at)
    return ReceiptSummary(id, row.source, received_at, row.outcome, row.reason, row.body_sha256.hex())


def _find(tx: Transaction, id: str) -> Any:
    number = parse_id("rcp", id)
    if number is None or (row := records.get_receipt(tx, number)) is None:
        raise NotFound("there is no such receipt; an id is rcp_ and 16 hex digits")
    return row
