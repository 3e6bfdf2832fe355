"""A bundle's records, as JSON lines."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from gateway.audit.signatures import Signatures
from gateway.model.times import format_time
from gateway.store import evidence, seals
from gateway.store.database import Record, Transaction
from gateway.store.ids import format_id
from gateway.store.receipts import split_headers

_encode = msgspec.json.Encoder().encode_lines


class Lines:
    def __init__(self, signatures: Signatures) -> None:
        self._signatures = signatures
        # Of what was written, by kind, and of those that don't match their seals.
        self.counts: Counter[str] = Counter()

    def receipts(self, tx: Transaction, rows: Sequence[Record]) -> bytes:
        outcomes = evidence.outcomes(tx, [row[0] for row in rows])
        return _encode(
            {
                "id": format_id("rcp", row[0]),
                "source": row.source,
                "received_at": format_time(row.received_at),
                "outcome": outcomes[row[0]],
                "rejected_for": row.rejected_for,
                "signature": self._signatures.check(row),
                "secret_fingerprint": row.secret_fingerprint,
                "seal": state,
                "socket_address": row.socket_address,
                "client_address": row.client_address,
                "path": row.path,
                "query": row.query.decode("latin-1"),
                "headers": [[each.decode("latin-1") for each in pair] for pair in split_headers(row.headers)],
                "body_sha256": row.body_sha256.hex(),
                "body_base64": row.body,
            }
            for row, state in self._sealed(tx, "receipts", rows)
        )

    def readings(self, tx: Transaction, rows: Sequence[Record]) -> bytes:
        return _encode(
            {
                "id": format_id("rdg", row.id),
                "source": row.source,
                "started_at": format_time(row.started_at),
                "seal": state,
                "path": row.path,
                "status": row.status,
                "body_base64": row.body,
            }
            for row, state in self._sealed(tx, "readings", rows)
        )

    def events(self, tx: Transaction, rows: Sequence[Record]) -> bytes:
        return _encode(
            {
                "position": row.position,
                "reading": row.reading_id and format_id("rdg", row.reading_id),
                "seal": state,
                "event": msgspec.Raw(row.body),
            }
            for row, state in self._sealed(tx, "events", rows)
        )

    def attempts(self, tx: Transaction, rows: Sequence[Record]) -> bytes:
        ids = {row.position: row.id for row in rows}
        found = evidence.attempts_of(tx, ids.keys())
        self.counts["attempts"] += len(found)
        return _encode(
            {
                "event": ids[position],
                "consumer": consumer,
                "started_at": format_time(started_at),
                "milliseconds": milliseconds,
                "status": status,
                "error": error,
                "answer_base64": answer,
            }
            for position, consumer, started_at, milliseconds, status, error, answer in found
        )

    def _sealed(self, tx: Transaction, name: str, rows: Sequence[Record]) -> Iterable[tuple[Any, str]]:
        states = seals.states(tx, rows)
        self.counts.update({name: len(rows), "broken": states.count("broken")})
        return zip(rows, states, strict=True)
