"""Copying the whole store: to a backup, and from SQLite to PostgreSQL."""

import hashlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec
from sqlalchemy import Table, func, select
from sqlalchemy.util import await_

from gateway.errors import BadRequest, GatewayError
from gateway.store import schema
from gateway.store.database import Store, Transaction
from gateway.store.dialects.sqlite import Sqlite
from gateway.store.tables import counters, metadata, readings, requests

# Takes how many rows more are done, and how many there are in all.
Progress = Callable[[int, int], None]


async def back_up(store: Store, to: Path) -> None:
    if not isinstance(store.backend, Sqlite):
        raise GatewayError(
            "PostgreSQL has its own tools: use `pg_dump --format=custom`, or continuous archiving"
        )
    await store.backend.back_up(to)


async def copy(source: Store, target_url: str, progress: Progress) -> dict[str, int]:
    """In one transaction, which commits only once it reads back the same. Returns each table's rows."""
    if not isinstance(source.backend, Sqlite) or target_url.startswith("sqlite:"):
        raise BadRequest("this copies from the SQLite file in database.url to a postgresql:// URL")
    source.backend.keep_others_out()
    counts = await source.read(_count_rows)
    # Each row is written, and then read back.
    total = 2 * sum(counts.values())

    def fill(into: Transaction) -> None:
        schema.migrate(into)
        into.run(counters.delete())
        if any(into.run(select(1).select_from(table).limit(1)).first() for table in metadata.sorted_tables):
            raise GatewayError("a gateway has used that database already; copy into a new one")
        for table in metadata.sorted_tables:
            await_(source.read(_copy_table, into, table, lambda rows: progress(rows, total)))

    async with Store(target_url) as target:
        await target.write(fill)
    return counts


def _count_rows(tx: Transaction) -> dict[str, int]:
    return {
        table.name: tx.run(select(func.count()).select_from(table)).scalar_one()
        for table in metadata.sorted_tables
    }


def _copy_table(tx: Transaction, into: Transaction, table: Table, done: Callable[[int], None]) -> None:
    difference = 0
    for rows in _batches(tx, table):
        into.insert(table, rows)
        difference += _digest(rows)
        done(len(rows))
    for rows in _batches(into, table):
        difference -= _digest(rows)
        done(len(rows))
    if difference:
        raise GatewayError(f"the table {table.name} read back changed, so nothing was copied")


def _batches(tx: Transaction, table: Table) -> Iterator[list[tuple[Any, ...]]]:
    size = 50 if table in (requests, readings) else 1000
    for rows in tx.run(select(table).execution_options(yield_per=size)).partitions():
        yield [tuple(row) for row in rows]


def _digest(rows: list[tuple[Any, ...]]) -> int:
    """A sum, so that the rows' order doesn't matter."""
    return sum(int.from_bytes(hashlib.sha256(msgspec.msgpack.encode(row)).digest()) for row in rows)
