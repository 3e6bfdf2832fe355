"""Errors as RFC 9457 problem details, and their place in the OpenAPI document."""

from http import HTTPStatus

import structlog
from litestar.exceptions import HTTPException
from litestar.openapi.spec import OpenAPI, OpenAPIMediaType, OpenAPIResponse, OpenAPIType, Reference, Schema
from msgspec import Struct

from gateway.errors import BadRequest, ConfigError, GatewayError, Gone, NotFound, StoreUnavailable

MEDIA_TYPE = "application/problem+json"
STATUSES: dict[type[Exception], int] = {
    BadRequest: 400,
    NotFound: 404,
    ConfigError: 409,
    Gone: 410,
    GatewayError: 502,
    StoreUnavailable: 503,
}
MEANINGS = {
    "4XX": "The request, its token or its role is wrong, as `detail` says",
    "502": "A provider or an action failed",
    "503": "The database can't be used right now",
}

log = structlog.get_logger()


class Problem(Struct):
    type: str
    title: str
    status: int
    detail: str


def problem_of(error: Exception) -> Problem:
    if isinstance(error, HTTPException):
        status, detail = error.status_code, error.detail
        if isinstance(error.extra, list):
            detail = "; ".join(f"{each.get('key')}: {each.get('message')}" for each in error.extra)
    elif type(error) in STATUSES:
        status, detail = STATUSES[type(error)], str(error)
    else:
        log.error("a request failed", exc_info=error)
        status, detail = 500, "see the gateway's log"
    return Problem("about:blank", HTTPStatus(status).phrase, status, detail)


def describe_in(document: OpenAPI) -> None:
    """In place of the framework's own error format, which is never sent."""
    fields = {
        name: Schema(type=OpenAPIType.INTEGER if name == "status" else OpenAPIType.STRING)
        for name in Problem.__struct_fields__
    }
    document.components.schemas["ProblemDetails"] = Schema(
        type=OpenAPIType.OBJECT, properties=dict(fields), required=list(fields)
    )
    content = {MEDIA_TYPE: OpenAPIMediaType(schema=Reference("#/components/schemas/ProblemDetails"))}
    for path in (document.paths or {}).values():
        for operation in (path.get, path.post, path.put, path.delete):
            if operation and operation.security and operation.responses:
                operation.responses.pop("400", None)
                operation.responses |= {
                    status: OpenAPIResponse(meaning, content=content) for status, meaning in MEANINGS.items()
                }
