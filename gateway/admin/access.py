"""Who is asking, and may they?"""

import hashlib
from typing import Any

from litestar.connection import ASGIConnection
from litestar.exceptions import NotAuthorizedException, PermissionDeniedException
from litestar.handlers import BaseRouteHandler
from litestar.types import Guard

from gateway.config.settings import Config, Source


def guard(config: Config[Source], *roles: str) -> Guard:
    """Lets those roles through, and leaves the token's name in the request's state as `actor`."""
    # Looked up by digest, so that timing says nothing about a token.
    holders = {_digest(entry.token): (name, str(entry.role)) for name, entry in config.admin.tokens.items()}
    holders |= {
        _digest(each.token): (name, "consumer") for name, each in config.consumers.items() if each.token
    }

    async def check(connection: ASGIConnection[Any, Any, Any, Any], handler: BaseRouteHandler) -> None:
        scheme, _, token = connection.headers.get("authorization", "").partition(" ")
        holder = holders.get(_digest(token.strip())) if scheme.lower() == "bearer" else None
        if holder is None:
            detail = "send a token from admin.tokens, as Authorization: Bearer <token>"
            raise NotAuthorizedException(detail, headers={"www-authenticate": "Bearer"})
        connection.state.actor, role = holder
        connection.state.consumer = config.consumers[holder[0]] if role == "consumer" else None
        if role not in roles:
            raise PermissionDeniedException(f"this needs the role {' or '.join(roles)}")

    return check


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()
