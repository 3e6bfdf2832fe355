"""The admin listener's two apps: the API for programs, and the console for people."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from litestar import Litestar, Response, Router, get
from litestar.di import Provide
from litestar.exceptions import HTTPException
from litestar.openapi import OpenAPIConfig
from litestar.openapi.plugins import JsonRenderPlugin
from litestar.openapi.spec import Components, SecurityScheme
from litestar.types import ASGIApp, ControllerRouterHandler

from gateway.admin import audit, problems, routes, sources
from gateway.admin.access import HEADERS, guard
from gateway.admin.console.app import console_app
from gateway.admin.dependencies import AnyRequest, provide
from gateway.admin.feed import read_feed
from gateway.config.settings import Config
from gateway.operations.feed import Feed
from gateway.providers.provider import Provider
from gateway.store.database import Store

API_PATHS = ("/v1", "/metrics", "/openapi.json", "/healthz", "/readyz")


def admin_app(
    config: Config[Provider], store: Store, feed: Feed, health: Sequence[ControllerRouterHandler]
) -> ASGIApp:
    dependencies = provide(config, store, feed)
    api, console = _api_app(config, dependencies, health), console_app(config, dependencies)

    async def app(scope: Any, receive: Any, send: Any) -> None:
        await (api if scope["path"].startswith(API_PATHS) else console)(scope, receive, send)

    return app


def _api_app(
    config: Config[Provider], dependencies: dict[str, Provide], health: Sequence[ControllerRouterHandler]
) -> Litestar:
    def for_roles(handlers: Sequence[ControllerRouterHandler], *roles: str, under: str = "/v1") -> Router:
        return Router(
            under,
            route_handlers=handlers,
            guards=[guard(config, *roles)],
            security=[{"token": []}],
            tags=[roles[0]],
        )

    # Made when it is first asked for, so that it doesn't delay the start.
    @get("/openapi.json", include_in_schema=False)
    async def show_openapi(request: AnyRequest) -> dict[str, Any]:
        problems.describe_in(request.app.openapi_schema)
        return request.app.openapi_schema.to_schema()

    return Litestar(
        [
            show_openapi,
            for_roles([*routes.READS, *audit.READS], "auditor", "operator"),
            for_roles([*routes.ACTIONS, *sources.ACTIONS, *audit.ACTIONS], "operator"),
            for_roles(sources.WATCHES, "consumer", "operator"),
            for_roles([read_feed], "consumer"),
            for_roles([routes.show_metrics], "auditor", "operator", under="/"),
            *routes.PUBLIC,
            *health,
        ],
        dependencies=dependencies,
        exception_handlers={Exception: _problem, HTTPException: _problem},
        response_headers=HEADERS,
        request_max_body_size=2**20,
        logging_config=None,
        openapi_config=OpenAPIConfig(
            title="gateway",
            version=version("gateway"),
            description="A route's tag is the role that it needs. An operator may do what an auditor may.",
            render_plugins=[JsonRenderPlugin()],
            components=Components(security_schemes={"token": SecurityScheme(type="http", scheme="bearer")}),
        ),
    )


def _problem(request: AnyRequest, error: Exception) -> Response[problems.Problem]:
    problem, headers = problems.problem_of(error), HEADERS | (getattr(error, "headers", None) or {})
    return Response(problem, status_code=problem.status, media_type=problems.MEDIA_TYPE, headers=headers)
