"""`gateway serve`. The edge, the confirmer and the deliverer are processes, so none takes another's time."""

import asyncio
import gc
import socket
from functools import partial

import structlog
import uvloop

from gateway.admin.app import admin_app
from gateway.config.settings import Config
from gateway.config.values import Address
from gateway.edge.app import edge_app
from gateway.edge.burst import Burst
from gateway.edge.commit import GroupCommit
from gateway.edge.rejected import Rejected
from gateway.listener import bind, listen
from gateway.node.health import health_routes
from gateway.node.stages import Stage, run_stages
from gateway.operations.feed import Feed
from gateway.operations.public_keys import keep_fresh
from gateway.pipeline.worker import Pulse, confirm_all, deliver_all, enrol_sweeps
from gateway.providers.provider import Provider
from gateway.store import ids, roster, schema
from gateway.store.database import Store, Transaction

log = structlog.get_logger()


def serve(config: Config[Provider], role: str) -> None:
    # Binding comes first, so that a second start by mistake changes nothing under the running one.
    stages, confirmer, burst = [], Pulse(), Burst()
    if role != "worker":
        edge = bind(*config.server.listen, "server.listen")
        stages.append(Stage("edge", partial(_edge, config, edge, burst), edge))
    if role != "edge":
        admin = bind(*config.admin.listen, "admin.listen")
        stages.append(Stage("confirmer", partial(confirm_all, config, confirmer), None, burst.let_pass))
        stages.append(
            Stage("deliverer", partial(_deliverer, config, admin, confirmer), admin, burst.let_pass)
        )
    ids.number_node(uvloop.run(_prepare(config, role)))
    # What exists by now lives forever, and the steps make little cyclic garbage.
    gc.collect()
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)
    run_stages(stages, config.database.url)


async def _prepare(config: Config[Provider], role: str) -> int:
    def prepare(tx: Transaction) -> int:
        schema.migrate(tx)
        roster.add_sources(tx, config.sources.values())
        # An edge may be given a file with no consumers, and only some of the sources.
        if role != "edge":
            roster.enrol(tx, list(config.sources), config.consumers.values())
            enrol_sweeps(tx, config.sources.values())
        return roster.count(tx, "starts")

    async with Store(config.database.url, create=True) as store:
        return await store.write(prepare)


async def _edge(
    config: Config[Provider], sock: socket.socket, burst: Burst, store: Store, stopping: asyncio.Event
) -> None:
    rejected = Rejected(store, config.sources)
    app = edge_app(config, GroupCommit(store, burst), rejected, health_routes(store))
    log.info("the edge is listening", address=_address(sock), sources=list(config.sources))
    tls = config.server.tls([each for source in config.sources.values() for each in source.client_ca])
    refreshing = asyncio.create_task(keep_fresh(config.sources.values()))
    await asyncio.gather(
        listen(app, sock, stopping, config.server.request_timeout, tls), rejected.run(stopping)
    )
    refreshing.cancel()
    await rejected.flush()


async def _deliverer(
    config: Config[Provider], sock: socket.socket, confirmer: Pulse, store: Store, stopping: asyncio.Event
) -> None:
    """It has the most time to spare, so it serves the admin listener too."""
    deliverer, feed = Pulse(), Feed(store, stopping)
    app = admin_app(config, store, feed, health_routes(store, lambda: confirmer.alive and deliverer.alive))
    log.info("the admin API is listening", address=_address(sock), consumers=list(config.consumers))
    await asyncio.gather(
        listen(app, sock, stopping), deliver_all(config, deliverer, store, stopping), feed.run()
    )


def _address(sock: socket.socket) -> str:
    return str(Address(*sock.getsockname()[:2]))
