"""`gateway serve`. The edge and the worker are two processes, so that neither takes the other's time."""

import asyncio
import gc
import os
import signal
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import structlog
import uvloop

from gateway.admin.app import admin_app
from gateway.config.settings import Config
from gateway.config.values import Address
from gateway.edge.app import edge_app
from gateway.edge.rejected import Rejected
from gateway.errors import GatewayError
from gateway.listener import bind, listen
from gateway.node.health import health_routes
from gateway.pipeline.worker import Worker
from gateway.providers.provider import Provider
from gateway.store import roster, schema
from gateway.store.database import Store

log = structlog.get_logger()


def serve(config: Config[Provider], role: str) -> None:
    # Binding comes first, so that a second start by mistake changes nothing under the running one.
    edge = bind(*config.server.listen, "server.listen") if role != "worker" else None
    admin = bind(*config.admin.listen, "admin.listen") if role != "edge" else None
    uvloop.run(_prepare(config))
    # What exists by now lives forever, and the steps make little cyclic garbage.
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)
    if edge and admin:
        _serve_both(config, edge, admin)
    elif edge:
        uvloop.run(_run_edge(config, edge, None))
    elif admin:
        uvloop.run(_run_worker(config, admin, None))


def _serve_both(config: Config[Provider], edge: socket.socket, admin: socket.socket) -> None:
    edge_link, worker_link = socket.socketpair()
    if (worker := os.fork()) == 0:
        edge.close()
        edge_link.close()
        try:
            uvloop.run(_run_worker(config, admin, worker_link))
        except BaseException:
            log.exception("the worker failed")
            os._exit(1)
        os._exit(0)
    admin.close()
    worker_link.close()
    with edge_link:
        uvloop.run(_run_edge(config, edge, edge_link))
    if os.waitpid(worker, 0)[1]:
        raise GatewayError("the worker died, so the gateway stopped; start it again")


async def _prepare(config: Config[Provider]) -> None:
    async with Store(config.database.url, create=True) as store:
        await store.write(schema.migrate)
        await store.write(roster.enrol, list(config.sources), config.consumers.values())


async def _run_edge(config: Config[Provider], sock: socket.socket, link: socket.socket | None) -> None:
    async with _process(config, link, relays=True) as (store, stopping):
        rejected = Rejected(store)
        app = edge_app(config, store, rejected, health_routes(store))
        log.info("the edge is listening", address=_address(sock), sources=list(config.sources))
        await asyncio.gather(
            listen(app, sock, stopping, config.server.request_timeout), rejected.run(stopping)
        )
        await rejected.flush()
    log.info("the edge has stopped")


async def _run_worker(config: Config[Provider], sock: socket.socket, link: socket.socket | None) -> None:
    async with _process(config, link, relays=False) as (store, stopping):
        worker = Worker(store, config)
        app = admin_app(config, store, health_routes(store, worker.alive))
        log.info("the worker is running", admin=_address(sock), consumers=list(config.consumers))
        await asyncio.gather(listen(app, sock, stopping), worker.run(stopping))
    log.info("the worker has stopped")


@asynccontextmanager
async def _process(
    config: Config[Provider], link: socket.socket | None, relays: bool
) -> AsyncIterator[tuple[Store, asyncio.Event]]:
    """A store, and the event that a signal or the other process's end sets."""
    stopping, loop = asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stopping.set)
    async with Store(config.database.url) as store:
        if link:
            link.setblocking(False)
            loop.add_reader(link, _hear, link, store, stopping)
            store.relay = (lambda topic: _tell(link, topic)) if relays else None
        yield store, stopping


def _tell(link: socket.socket, topic: str) -> None:
    # Only a hint, so one that doesn't fit is dropped.
    with suppress(OSError):
        link.send(topic.encode() + b"\n")


def _hear(link: socket.socket, store: Store, stopping: asyncio.Event) -> None:
    heard = b""
    with suppress(ConnectionError):
        heard = link.recv(2**16)
    for topic in set(heard.decode().split()):
        store.bell(topic).set()
    if not heard:
        asyncio.get_running_loop().remove_reader(link)
        stopping.set()


def _address(sock: socket.socket) -> str:
    return str(Address(*sock.getsockname()[:2]))
