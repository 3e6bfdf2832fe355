"""The sandbox's HTTP server: each stand-in's API at its source's base URL, and the controls at /sandbox."""

import asyncio
import signal
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any
from urllib.parse import SplitResult

import httpx
from litestar import Litestar, Request, Response, get, post, route
from litestar.params import FromPath

from gateway.config.settings import Config, Source
from gateway.errors import BadRequest, NotFound
from gateway.listener import bind, listen
from gateway.sandbox.payment import Action, NewPayment, Step
from gateway.sandbox.registry import STAND_INS
from gateway.sandbox.remote import base_urls
from gateway.sandbox.standin import Call, Fault, Sent, StandIn, encode

AnyRequest = Request[Any, Any, Any]


async def run(config: Config[Source], on_ready: Callable[[], None]) -> None:
    urls, stopping = base_urls(config), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    addresses = {(url.hostname or "", url.port or 80): name for name, url in urls.items()}
    sockets = [bind(*address, f"sources.{name}.api.base_url") for address, name in addresses.items()]
    async with httpx.AsyncClient(trust_env=False) as client:
        stand_ins = {
            name: STAND_INS[source.provider](
                source,
                source.api,
                partial(_post, client, f"{config.server.listen.local_url}/webhooks/{name}"),
            )
            for name, source in config.sources.items()
            if name in urls and source.api
        }
        app = Litestar(
            [*_controls(stand_ins), _apis(stand_ins, urls)],
            exception_handlers={BadRequest: _refusal, NotFound: _refusal},
            openapi_config=None,
            logging_config=None,
        )
        on_ready()
        await asyncio.gather(*(listen(app, sock, stopping) for sock in sockets))


async def _post(
    client: httpx.AsyncClient, url: str, body: bytes, headers: dict[str, str], address: str
) -> int | None:
    try:
        return (await client.post(url + address, content=body, headers=headers)).status_code
    except httpx.TransportError:
        return None


def _apis(stand_ins: Mapping[str, StandIn], urls: Mapping[str, SplitResult]) -> Any:
    @route("/{path:path}", http_method=["GET", "POST", "PUT", "PATCH", "DELETE"], status_code=200)
    async def provider_api(request: AnyRequest) -> Response[bytes]:
        path, (_, port) = request.scope["raw_path"].decode(), request.scope["server"] or ("", 0)
        for name, url in urls.items():
            if (url.port or 80) != port or not path.startswith(url.path + "/"):
                continue
            call = Call(
                request.method,
                path.removeprefix(url.path),
                dict(request.query_params),
                dict(request.headers),
                await request.body(),
            )
            if answer := await stand_ins[name].answer(call):
                status, content = answer
                fault = await stand_ins[name].misbehave() if call.method == "GET" else None
                status, body, headers = fault or (status, b"" if content is None else encode(content), {})
                return Response(body, status_code=status, headers=headers, media_type="application/json")
        raise NotFound("no stand-in has this path")

    return provider_api


def _controls(stand_ins: Mapping[str, StandIn]) -> list[Any]:
    def playing(source: str) -> StandIn:
        if source not in stand_ins:
            raise NotFound(f"the sandbox plays only these sources: {', '.join(stand_ins)}")
        return stand_ins[source]

    @post("/sandbox/payments")
    async def create(data: NewPayment) -> Sent:
        return await playing(data.source).create(data)

    @post("/sandbox/payments/{reference:str}/{action:str}", status_code=200)
    async def step(reference: FromPath[str], action: FromPath[Action], data: Step) -> Sent:
        for stand_in in stand_ins.values():
            if id := stand_in.find(reference):
                return await stand_in.step(id, action, data)
        raise NotFound("no payment has this id or external id; the sandbox forgets them when it stops")

    @post("/sandbox/sources/{source:str}/test", status_code=200)
    async def send_test(source: FromPath[str]) -> Sent:
        return await playing(source).send_test()

    @post("/sandbox/sources/{source:str}/break", status_code=200)
    async def break_api(source: FromPath[str], data: Fault) -> Fault:
        if not 200 <= data.status <= 599:
            raise BadRequest("the status must be from 200 to 599")
        playing(source).fault = data
        return data

    @get("/sandbox/sources/{source:str}")
    async def counts(source: FromPath[str]) -> dict[str, int]:
        return {"lookups": playing(source).calls, "tokens": len(playing(source).tokens)}

    return [create, step, send_test, break_api, counts]


def _refusal(request: AnyRequest, error: Exception) -> Response[dict[str, str]]:
    return Response({"detail": str(error)}, status_code=404 if isinstance(error, NotFound) else 400)
