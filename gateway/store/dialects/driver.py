"""aiosqlite, with fewer trips to its thread.

A statement makes four, and each then waits its turn in the event loop. A write would hold SQLite's one lock
through a hundred of them, while every other process waits.
"""

import sqlite3
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import aiosqlite

# For another connection's lock.
PATIENCE_MS = 1000
# These touch no file.
_INSTANT = ("Connection.cursor", "Cursor.close")

# Without these, the module searches each such value for a way to adapt it, which is slow.
sqlite3.register_adapter(bool, int)
sqlite3.register_adapter(bytes, bytes.__bytes__)
sqlite3.register_adapter(type(None), {None: None}.get)


class Driver(aiosqlite.Connection):
    """Syncing and every read go to the thread. A write's statements run in place."""

    def __init__(self, path: Path) -> None:
        # The module's own BEGIN comes too late, so `begin` sends it.
        connect = partial(
            sqlite3.connect, path, isolation_level=None, cached_statements=256, check_same_thread=False
        )
        super().__init__(connect, iter_chunk_size=64)
        self._thread.daemon = True
        self._writing = False
        self._patience: int | None = PATIENCE_MS
        # The thread may still be at a call, even a cancelled one, and nothing may overtake it.
        self._busy = False

    async def begin(self, writes: bool) -> None:
        # A write never waits here for another program's lock: it fails, and the store tries it again.
        await self.set_patience(0 if writes else PATIENCE_MS)
        self._writing = writes
        # Taking the write lock first means that nothing read in the transaction can change under it.
        await self.execute_fetchall("BEGIN IMMEDIATE" if writes else "BEGIN")

    async def set_patience(self, milliseconds: int) -> None:
        if milliseconds != self._patience:
            self._patience = None
            await self.execute_fetchall(f"PRAGMA busy_timeout = {milliseconds}")
            self._patience = milliseconds

    async def commit(self) -> None:
        self._writing = False
        await super().commit()

    async def rollback(self) -> None:
        self._writing = False
        await super().rollback()

    async def _execute(self, fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if not self._busy and (self._writing or fn.__qualname__ in _INSTANT):
            return fn(*args, **kwargs)
        self._busy = True
        result = await super()._execute(fn, *args, **kwargs)  # type: ignore[no-untyped-call]
        self._busy = False
        return result
