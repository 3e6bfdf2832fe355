"""Signing in. The session is an encrypted cookie, so it holds on every node, and it never holds the token."""

import hashlib
import re
import secrets
import time
from typing import Any

from litestar import Response, get, post
from litestar.exceptions import NotAuthorizedException, PermissionDeniedException, SerializationException
from litestar.handlers import BaseRouteHandler
from litestar.middleware.session.client_side import ClientSideSessionBackend, CookieBackendConfig
from litestar.response import Redirect
from litestar.types import Guard

from gateway.admin.access import Connection, Holder, admit, holders
from gateway.admin.console.view import render
from gateway.admin.dependencies import AnyRequest, TheConfig
from gateway.config.settings import Config, Source

LASTS = 12 * 3600


class _Backend(ClientSideSessionBackend):
    def load_data(self, data: list[bytes]) -> dict[str, Any]:
        """A damaged cookie is no session. The library parses a part of it before it checks it."""
        try:
            return super().load_data(data)
        except (SerializationException, LookupError, TypeError, ValueError):
            return {}


class _Cookie(CookieBackendConfig):
    _backend_class = _Backend


def cookie(config: Config[Source]) -> CookieBackendConfig:
    # From all the tokens: nobody holds them all to forge another's session, and changing one ends all.
    tokens = sorted(entry.token for entry in config.admin.tokens.values())
    key = hashlib.sha256("\n".join(["gateway console", *tokens]).encode()).digest()
    return _Cookie(
        secret=key, key="gateway", max_age=LASTS, httponly=True, samesite="lax", exclude="^/static/"
    )


def guard(config: Config[Source], *roles: str) -> Guard:
    async def check(connection: Connection, handler: BaseRouteHandler) -> None:
        name = connection.session.get("name", "")
        if name not in config.admin.tokens or connection.session["until"] < time.time():
            raise NotAuthorizedException
        admit(connection, Holder(name, config.admin.tokens[name].role), roles)

    return check


async def read_form(request: AnyRequest) -> dict[str, str]:
    """Its filled fields, if it came from one of this session's pages."""
    form = {name: value for name, value in (await request.form()).items() if value and isinstance(value, str)}
    given, expected = form.pop("csrf", ""), request.session.get("csrf")
    if not expected or not secrets.compare_digest(given.encode(), expected.encode()):
        raise PermissionDeniedException("this form is from another session; reload its page, and try again")
    return form


def own_page(path: str | None) -> str:
    """A form may only lead to one of the console's pages."""
    return path if path and re.fullmatch(r"/(?![/\\])[!-~]*", path) else "/"


def go_to(path: str | None) -> Redirect:
    return Redirect(own_page(path), status_code=303)


@get("/sign-in")
async def ask_for_token(request: AnyRequest, config: TheConfig) -> Response[str]:
    request.session.setdefault("csrf", secrets.token_urlsafe())
    return render(
        request, "sign-in", next=request.query_params.get("next"), any_token=bool(config.admin.tokens)
    )


@post("/sign-in")
async def sign_in(request: AnyRequest, config: TheConfig) -> Response[str]:
    form = await read_form(request)
    holder = holders(config)(form.get("token", ""))
    if holder is None or holder.role == "consumer":
        return render(request, "sign-in", status=403, next=form.get("next"), any_token=True, refused=True)
    request.set_session({"name": holder.name, "until": time.time() + LASTS, "csrf": secrets.token_urlsafe()})
    return go_to(form.get("next"))


@post("/sign-out")
async def sign_out(request: AnyRequest) -> Redirect:
    await read_form(request)
    request.clear_session()
    return go_to("/sign-in")


ROUTES = [ask_for_token, sign_in, sign_out]
