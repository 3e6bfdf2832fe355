"""Fair turns at SQLite's one write lock, between the gateway's processes.

SQLite's own waiting is a sleep with back-off, so a busy process can shut the others out for seconds.
These locks only order the waiting: SQLite's still protects the data.
"""

import asyncio
import fcntl
import os
import time
from pathlib import Path

# After this, whoever has the turn is taken to be stuck.
LONGEST_WAIT = 2.0


def open_beside(database: Path, name: str) -> int:
    """An empty file to lock. Closing the database's own would drop SQLite's locks."""
    return os.open(f"{database}-{name}", os.O_CREAT | os.O_RDONLY, 0o600)


class Turns:
    def __init__(self, database: Path) -> None:
        # Whoever is next holds the first, which stops the last writer from going twice.
        self._next, self._turn = open_beside(database, "next"), open_beside(database, "turn")

    async def take(self) -> None:
        deadline = time.monotonic() + LONGEST_WAIT
        try:
            await _lock(self._next, deadline)
            await _lock(self._turn, deadline)
        finally:
            fcntl.flock(self._next, fcntl.LOCK_UN)

    def give(self) -> None:
        fcntl.flock(self._turn, fcntl.LOCK_UN)

    def close(self) -> None:
        os.close(self._next)
        os.close(self._turn)


async def _lock(file: int, deadline: float) -> None:
    while time.monotonic() < deadline:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        except BlockingIOError:
            await asyncio.sleep(0.001)
