"""The admin app: tokens, routes, and errors as RFC 9457 problem details."""

from collections.abc import Sequence
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

import structlog
from litestar import Litestar, Response, Router
from litestar.di import Provide
from litestar.exceptions import HTTPException
from litestar.openapi import OpenAPIConfig
from litestar.openapi.plugins import JsonRenderPlugin
from litestar.openapi.spec import Components, SecurityScheme
from litestar.types import ControllerRouterHandler

from gateway.admin import audit, routes, sources
from gateway.admin.access import guard
from gateway.admin.feed import read_feed
from gateway.config.settings import Config
from gateway.errors import BadRequest, ConfigError, GatewayError, Gone, NotFound, StoreUnavailable
from gateway.operations.feed import Feed
from gateway.providers.provider import Provider
from gateway.store.database import Store

STATUSES: dict[type[Exception], int] = {
    BadRequest: 400,
    NotFound: 404,
    ConfigError: 409,
    Gone: 410,
    GatewayError: 502,
    StoreUnavailable: 503,
}
HEADERS = {"cache-control": "no-store", "x-content-type-options": "nosniff"}

log = structlog.get_logger()


def admin_app(
    config: Config[Provider], store: Store, feed: Feed, health: Sequence[ControllerRouterHandler]
) -> Litestar:
    def for_roles(handlers: Sequence[ControllerRouterHandler], *roles: str, under: str = "/v1") -> Router:
        return Router(
            under, route_handlers=handlers, guards=[guard(config, *roles)], security=[{"token": []}]
        )

    return Litestar(
        [
            for_roles([*routes.READS, *audit.READS], "auditor", "operator"),
            for_roles([*routes.ACTIONS, *sources.ACTIONS, *audit.ACTIONS], "operator"),
            for_roles(sources.WATCHES, "consumer", "operator"),
            for_roles([read_feed], "consumer"),
            for_roles([routes.show_metrics], "auditor", "operator", under="/"),
            *routes.PUBLIC,
            *health,
        ],
        dependencies={
            "store": _constant(store),
            "config": _constant(config),
            "feed": _constant(feed),
            "window": Provide(routes.provide_window),
        },
        exception_handlers={Exception: _problem, HTTPException: _problem},
        response_headers=HEADERS,
        request_max_body_size=2**20,
        logging_config=None,
        openapi_config=OpenAPIConfig(
            title="gateway",
            version=version("gateway"),
            path="/",
            render_plugins=[JsonRenderPlugin()],
            components=Components(security_schemes={"token": SecurityScheme(type="http", scheme="bearer")}),
        ),
    )


def _constant(value: object) -> Provide:
    return Provide(lambda: value, sync_to_thread=False)


def _problem(request: routes.AnyRequest, error: Exception) -> Response[dict[str, Any]]:
    headers = HEADERS
    if isinstance(error, HTTPException):
        status, detail, headers = error.status_code, error.detail, HEADERS | (error.headers or {})
        if isinstance(error.extra, list):
            detail = "; ".join(f"{each.get('key')}: {each.get('message')}" for each in error.extra)
    elif type(error) in STATUSES:
        status, detail = STATUSES[type(error)], str(error)
    else:
        log.error("a request failed", exc_info=error)
        status, detail = 500, "see the gateway's log"
    problem = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status, "detail": detail}
    return Response(problem, status_code=status, media_type="application/problem+json", headers=headers)
