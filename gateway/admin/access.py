"""Who is asking, and may they?"""

import hashlib
from collections.abc import Callable
from typing import Any, NamedTuple

from litestar.connection import ASGIConnection
from litestar.exceptions import NotAuthorizedException, PermissionDeniedException
from litestar.handlers import BaseRouteHandler
from litestar.types import Guard

from gateway.config.settings import Config, Source

# What only a token's holder may see, no cache may keep.
HEADERS = {"cache-control": "no-store", "x-content-type-options": "nosniff"}

Connection = ASGIConnection[Any, Any, Any, Any]


class Holder(NamedTuple):
    name: str
    role: str


def holders(config: Config[Source]) -> Callable[[str], Holder | None]:
    """Whose token is this?"""
    # Looked up by digest, so that timing says nothing about a token.
    known = {_digest(entry.token): Holder(name, entry.role) for name, entry in config.admin.tokens.items()}
    known |= {
        _digest(each.token): Holder(name, "consumer") for name, each in config.consumers.items() if each.token
    }
    return lambda token: known.get(_digest(token.strip()))


def guard(config: Config[Source], *roles: str) -> Guard:
    holder_of = holders(config)

    async def check(connection: Connection, handler: BaseRouteHandler) -> None:
        scheme, _, token = connection.headers.get("authorization", "").partition(" ")
        holder = holder_of(token) if scheme.lower() == "bearer" else None
        if holder is None:
            detail = "send a token from admin.tokens, as Authorization: Bearer <token>"
            raise NotAuthorizedException(detail, headers={"www-authenticate": "Bearer"})
        connection.state.consumer = config.consumers[holder.name] if holder.role == "consumer" else None
        admit(connection, holder, roles)

    return check


def admit(connection: Connection, holder: Holder, roles: tuple[str, ...]) -> None:
    """Lets those roles through, and leaves the token's name in the request's state as `actor`."""
    connection.state.actor, connection.state.role = holder
    if holder.role not in roles:
        raise PermissionDeniedException(f"this needs the role {' or '.join(roles)}")


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()
