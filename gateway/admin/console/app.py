"""The console's app: who may see what, and what a browser may do with a page."""

from pathlib import Path
from urllib.parse import urlencode

from litestar import Litestar, Response, Router
from litestar.datastructures import CacheControlHeader
from litestar.di import Provide
from litestar.exceptions import HTTPException, NotAuthorizedException
from litestar.response import Redirect
from litestar.static_files import create_static_files_router

from gateway.admin import access, audit, routes
from gateway.admin.console import actions, pages, session
from gateway.admin.console.view import render
from gateway.admin.dependencies import AnyRequest
from gateway.admin.problems import problem_of
from gateway.config.settings import Config
from gateway.providers.provider import Provider

POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self';"
    " form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
# A URL may name a payment, so no other site is told it.
HEADERS = access.HEADERS | {"content-security-policy": POLICY, "referrer-policy": "same-origin"}
DOWNLOADS = [routes.receipt_body, audit.download_bundle, audit.show_checkpoint]


def console_app(config: Config[Provider], dependencies: dict[str, Provide]) -> Litestar:
    return Litestar(
        [
            *session.ROUTES,
            Router(
                "/",
                route_handlers=[*pages.ROUTES, *DOWNLOADS],
                guards=[session.guard(config, "auditor", "operator")],
            ),
            Router("/", route_handlers=[actions.act], guards=[session.guard(config, "operator")]),
            create_static_files_router(
                "/static",
                [Path(__file__).with_name("static")],
                cache_control=CacheControlHeader(no_cache=True),
            ),
        ],
        middleware=[session.cookie(config).middleware],
        dependencies=dependencies,
        exception_handlers={Exception: _problem, HTTPException: _problem},
        response_headers=HEADERS,
        request_max_body_size=2**16,
        logging_config=None,
        openapi_config=None,
    )


def _problem(request: AnyRequest, error: Exception) -> Response[str]:
    if isinstance(error, NotAuthorizedException):
        wanted = {"next": f"{request.url.path}?{request.url.query}"} if request.method == "GET" else {}
        return Redirect(f"/sign-in?{urlencode(wanted)}", status_code=303, headers=HEADERS)
    problem = problem_of(error)
    response = render(request, "problem", status=problem.status, problem=problem)
    response.headers.update(HEADERS)
    return response
