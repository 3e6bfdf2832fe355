"""The public app: webhooks and health, nothing else."""

from collections.abc import Sequence
from typing import Any

from litestar import Litestar
from litestar.types import ASGIApp, ControllerRouterHandler

from gateway.config.settings import Config
from gateway.edge.commit import GroupCommit
from gateway.edge.rejected import Rejected
from gateway.edge.webhook import BodyReader, Webhook
from gateway.providers.provider import Provider


def edge_app(
    config: Config[Provider],
    accepted: GroupCommit,
    rejected: Rejected,
    health: Sequence[ControllerRouterHandler],
) -> ASGIApp:
    bodies = BodyReader(config.server.max_body)
    webhooks = {}
    for name, source in config.sources.items():
        webhook = Webhook(source, config.server, bodies, accepted, rejected)
        for suffix in ("", *source.SUFFIXES):
            webhooks[f"/webhooks/{name}{suffix}"] = webhooks[f"/webhooks/{name}{suffix}/"] = webhook
    others = Litestar(health, openapi_config=None, logging_config=None)

    async def app(scope: Any, receive: Any, send: Any) -> None:
        await webhooks.get(scope["path"], others)(scope, receive, send)

    return app
