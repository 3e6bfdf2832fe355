"""Ports and process trees, on Linux."""

import atexit
import itertools
import socket
from contextlib import suppress
from functools import cache
from pathlib import Path


@cache
def _block():
    """Ports below those of outgoing connections. Holding the first keeps other test runs off them."""
    for first in range(10_000, 32_000, 400):
        with suppress(OSError):
            held = socket.create_server(("127.0.0.1", first))
            atexit.register(held.close)
            return itertools.cycle(range(first + 1, first + 400))
    raise OSError("no block of ports is free")


def free_port():
    for port in itertools.islice(_block(), 400):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise OSError("no port is free")


def descendants(pid):
    """The process, its children, and so on."""
    try:
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:
        return []
    return [pid, *(each for child in children for each in descendants(int(child)))]


def peak_megabytes(pid):
    """Of the largest of the process and its descendants."""
    statuses = (Path(f"/proc/{each}/status").read_text() for each in descendants(pid))
    return max(int(status.partition("VmHWM:")[2].split()[0]) / 1024 for status in statuses)
