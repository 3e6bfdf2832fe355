"""Large stores: copies of the rows that the gateway wrote for one payment, each signed and sealed anew."""

import asyncio
import hashlib
import sqlite3
import time
from contextlib import closing
from operator import itemgetter

import msgspec
from msgspec.structs import astuple

from gateway.model.claim import Claim
from gateway.model.event import event_id
from gateway.model.times import format_time
from gateway.pipeline.upkeep import chain_all
from gateway.store import seals
from gateway.store.database import Store
from gateway.store.ids import first_id_at, format_id
from gateway.store.tables import metadata
from tests.bench.load import monkeypay_headers
from tests.bench.receivers import Gateway
from tests.bench.report import require
from tests.bench.world import facts

DAY = 86400
# The payments came evenly over this long, up to when the store was built.
PERIOD = 30 * DAY
SEALED_TOGETHER = 100
MODEL = 987_654_321
# The tables in which a payment has a row while it waits for the API, and once it is delivered.
TABLES = {
    "waiting": ("receipts", "requests", "waiting_claims", "checks"),
    "delivered": (
        "receipts",
        "requests",
        "claims",
        "readings",
        "subjects",
        "events",
        "deliveries",
        "attempts",
    ),
}
SEALED = {"readings": seals.READING, "events": seals.EVENT, "receipts": seals.RECEIPT}
IDS = ("id", "receipt_id", "check_id", "subject_id", "reading_id", "delivery_id")
TIMES = ("received_at", "created_at", "started_at", "due_at")


def large_store(options, state, count=None):
    """The file of a store whose payments are all in that state. It is built unless it is there."""
    count = count or options.receipts
    file = options.store / f"{state}-{count}.db"
    if not file.exists():
        partial = file.with_suffix(".partial")
        partial.unlink(missing_ok=True)
        _build(partial, state, count)
        partial.rename(file)
        asyncio.run(_chain(file))
    with closing(sqlite3.connect(file)) as database, database:
        # What earlier runs added would come due for its polls, and be measured too.
        put_off = "UPDATE subjects SET poll_at = ? WHERE polled_by = 'shop' AND poll_at < ?"
        database.execute(put_off, (time.time() + 90 * DAY, time.time() + DAY))
    return file


async def _chain(file):
    async with Store(f"sqlite:///{file}") as store:
        await chain_all(store)


def _observe(file):
    """One real payment's rows, in each state. It leaves an empty store in the file."""

    def rows(state):
        with closing(sqlite3.connect(gateway.file)) as database:
            database.row_factory = sqlite3.Row
            return {
                name: dict(database.execute(f"SELECT * FROM {name}").fetchone()) for name in TABLES[state]
            }

    def await_row(statement):
        deadline = time.monotonic() + 30
        while not gateway.query(statement):
            require(time.monotonic() < deadline, f"nothing came of {statement}")
            time.sleep(0.02)

    with Gateway() as gateway:
        gateway.query(f"VACUUM INTO '{file}'")
        gateway.set_world(delay=0.5)
        gateway.send(gateway.payments([MODEL]))
        await_row("SELECT 1 FROM checks")
        waiting = rows("waiting")
        await_row("SELECT 1 FROM attempts")
        return {"waiting": waiting, "delivered": rows("delivered")}


class _Copier:
    def __init__(self, model, state):
        self.rows = model[state]
        self.claim = model["waiting"]["waiting_claims"]["content"]
        event, receipt = model["delivered"]["events"], model["delivered"]["receipts"]
        found = (
            *facts(MODEL),
            event["id"],
            format_id("rcp", receipt["id"]),
            format_time(event["created_at"]),
        )
        # An amount is told from a time's digits by what precedes it.
        self.marks = [(text, f"%({number})s") for number, text in enumerate(found) if number != 3]
        self.marks += [(before + found[3], before + "%(3)s") for before in ':"']
        self.claim = self._pattern(self.claim)
        self.patterns = [
            (table, column, pattern, isinstance(value, bytes))
            for table, row in self.rows.items()
            for column, value in row.items()
            if "%(" in (pattern := self._pattern(value))
        ]
        self.ids = [
            (table, column)
            for table, row in self.rows.items()
            for column in IDS
            if isinstance(row.get(column), int)
        ]
        self.times = [
            (table, column) for table, row in self.rows.items() for column in TIMES if row.get(column)
        ]

    def _pattern(self, value):
        text = value.decode("latin-1") if isinstance(value, bytes) else str(value)
        marked = text.replace("%", "%%")
        for old, new in self.marks:
            marked = marked.replace(old, new)
        return marked if any(old in text for old, _ in self.marks) else ""

    def copy(self, number, at):
        """Every row of one payment has the same id."""
        id, rows = first_id_at(at), {table: row.copy() for table, row in self.rows.items()}
        new = (*facts(number), event_id("bench", number), format_id("rcp", id), format_time(at))
        values = dict(zip("0123456", new, strict=True))
        for table, column, pattern, is_bytes in self.patterns:
            rows[table][column] = (pattern % values).encode() if is_bytes else pattern % values
        for table, column in self.ids:
            rows[table][column] = id
        for table, column in self.times:
            rows[table][column] = at
        request, body = rows["requests"], rows["requests"]["body"]
        headers = {
            "content-type": "application/json",
            **monkeypay_headers(body, at),
            "content-length": len(body),
        }
        request["headers"] = "\n".join(f"{name}: {value}" for name, value in headers.items()).encode()
        request["body_sha256"] = hashlib.sha256(body).digest()
        claim = msgspec.json.decode(self.claim % values, type=Claim)
        fingerprint = claim.fingerprint("monkeypay")
        if "events" in rows:
            rows["claims"]["fingerprint"] = fingerprint
            rows["events"]["position"] = rows["deliveries"]["position"] = number + 1
            # So that a store that is kept has no polls due.
            rows["subjects"]["poll_at"] = at + 90 * DAY
        else:
            rows["waiting_claims"]["fingerprint"] = fingerprint
            rows["checks"] |= {"key": claim.check_key, "lease": None}
        return rows


class _Writer:
    """As much of a transaction as sealing needs, with no journal and no sync."""

    def __init__(self, database):
        self.database = database

    def insert(self, table, rows):
        columns = ",".join(f'"{column.name}"' for column in table.c)
        values = [astuple(row) if isinstance(row, msgspec.Struct) else row for row in rows]
        self.database.executemany(
            f"INSERT INTO {table.name} ({columns}) VALUES ({','.join('?' * len(table.c))})", values
        )

    def add(self, payments):
        for table, kind in SEALED.items():
            if table in payments[0]:
                columns = [(column.table.name, column.name) for column in kind.columns]
                records = [
                    tuple(False if name == "erased" else rows[of][name] for of, name in columns)
                    for rows in payments
                ]
                seal_id = seals.seal(self, kind, records)
                for rows in payments:
                    rows[table]["seal_id"] = seal_id
        for name in payments[0]:
            table = metadata.tables[name]
            values = itemgetter(*table.c.keys())
            self.insert(table, [values(rows[name]) for rows in payments])


def _build(file, state, count):
    copier, began = _Copier(_observe(file), state), time.time() - PERIOD
    with closing(sqlite3.connect(file)) as database:
        database.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -500000"
        )
        indexes = database.execute(
            "SELECT name, sql FROM sqlite_master WHERE type = 'index' AND sql NOT NULL"
        ).fetchall()
        for name, _ in indexes:
            database.execute(f"DROP INDEX {name}")
        for first in range(0, count, SEALED_TOGETHER):
            numbers = range(first, min(first + SEALED_TOGETHER, count))
            _Writer(database).add(
                [copier.copy(number, began + PERIOD * number / count) for number in numbers]
            )
        database.execute("UPDATE counters SET value = (SELECT count(*) FROM events) WHERE name = 'events'")
        database.commit()
        for _, create in indexes:
            database.execute(create)
        database.execute("PRAGMA journal_mode = WAL")
