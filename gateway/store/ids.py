"""Ids that sort by time and need no round trip: 52 bits of microseconds, 11 of the process."""

import os
import re
import secrets
import time

PROCESS_BITS = 11
PROCESSES_PER_NODE = 4
LARGEST = 2**63 - 1


class _Ids:
    def __init__(self) -> None:
        self._process = secrets.randbits(PROCESS_BITS)
        self._last = 0

    def number_node(self, start: int) -> None:
        """Nodes count their starts in the database, so that no two running processes share a number."""
        self._process = start * PROCESSES_PER_NODE % 2**PROCESS_BITS

    def after_fork(self) -> None:
        self._process = (self._process + 1) % 2**PROCESS_BITS

    def next(self) -> int:
        self._last = max(time.time_ns() // 1000, self._last + 1)
        return self._last << PROCESS_BITS | self._process


_ids = _Ids()
os.register_at_fork(after_in_child=_ids.after_fork)
new_id, number_node = _ids.next, _ids.number_node


def first_id_at(at: float) -> int:
    return min(int(at * 1_000_000) << PROCESS_BITS, LARGEST)


def time_of(id: int) -> float:
    return (id >> PROCESS_BITS) / 1_000_000


def format_id(prefix: str, id: int) -> str:
    return f"{prefix}_{id:016x}"


def parse_id(prefix: str, text: str) -> int | None:
    match = re.fullmatch(prefix + r"_([0-7][0-9a-f]{15})", text)
    return int(match[1], 16) if match else None


def searchable(text: str | None) -> str | None:
    """Outside text as an index holds it. PostgreSQL refuses a NUL, and a long key."""
    return text and text[:200].replace("\0", "\ufffd")
