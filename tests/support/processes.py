"""Ports and process trees, on Linux."""

import itertools
import os
import socket
from contextlib import suppress
from pathlib import Path

# Below those that the kernel hands to outgoing connections, and apart from other test processes'.
_FIRST = 10_000 + os.getpid() % 55 * 400
_ports = itertools.cycle(range(_FIRST, _FIRST + 400))


def free_port():
    for port in itertools.islice(_ports, 400):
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
