"""Runs each stage in a process. Each tells the next of new work, and when one ends, all do."""

import asyncio
import os
import signal
import socket
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import structlog
import uvloop

from gateway.errors import GatewayError
from gateway.store.database import Store

# Longer than a frozen node can hold a lock.
PATIENCE = 15.0

log = structlog.get_logger()


class Stage(NamedTuple):
    name: str
    run: Callable[[Store, asyncio.Event], Awaitable[None]]
    # Only its own process keeps it open.
    listener: socket.socket | None = None
    before_write: Callable[[], Awaitable[None]] | None = None


def run_stages(stages: Sequence[Stage], url: str, upstream: socket.socket | None = None) -> None:
    stage, *rest = stages
    if not rest:
        return uvloop.run(_run_stage(stage, url, upstream, None))
    downstream, theirs = socket.socketpair()
    if (child := os.fork()) == 0:
        _close(downstream, upstream, stage.listener)
        try:
            run_stages(rest, url, theirs)
        except GatewayError as error:
            log.error(str(error))
            os._exit(1)
        except BaseException:
            log.exception(f"the {rest[0].name} failed")
            os._exit(1)
        os._exit(0)
    _close(theirs, *(later.listener for later in rest))
    with downstream:
        uvloop.run(_run_stage(stage, url, upstream, downstream))
    if os.waitpid(child, 0)[1]:
        raise GatewayError(f"the {rest[0].name} process failed, so the gateway stopped; start it again")
    return None


async def _run_stage(
    stage: Stage, url: str, upstream: socket.socket | None, downstream: socket.socket | None
) -> None:
    stopping, loop = asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stopping.set)
    links = [link for link in (upstream, downstream) if link]
    async with Store(url, patience=PATIENCE) as store:
        store.before_write = stage.before_write
        for link in links:
            link.setblocking(False)
            loop.add_reader(link, _hear, link, store, stopping)
        if downstream:
            store.relay = lambda topic: _tell(downstream, topic)
        await asyncio.gather(stage.run(store, stopping), _pass_on(stopping, links))
    log.info(f"the {stage.name} has stopped")


async def _pass_on(stopping: asyncio.Event, links: Sequence[socket.socket]) -> None:
    await stopping.wait()
    for link in links:
        with suppress(OSError):
            link.shutdown(socket.SHUT_WR)


def _tell(link: socket.socket, topic: str) -> None:
    # Only a hint, so one that doesn't fit is dropped.
    with suppress(OSError):
        link.send(topic.encode() + b"\n")


def _hear(link: socket.socket, store: Store, stopping: asyncio.Event) -> None:
    heard = b""
    with suppress(ConnectionError):
        heard = link.recv(2**16)
    for topic in set(heard.decode().split()):
        store.ring(topic)
    if not heard:
        asyncio.get_running_loop().remove_reader(link)
        stopping.set()


def _close(*sockets: socket.socket | None) -> None:
    for each in sockets:
        if each:
            each.close()
