"""An HTTP listener on uvicorn, with the limits on slow and endless requests that it lacks."""

import asyncio
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import uvicorn
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from gateway.errors import GatewayError

# Everything in a request but its body.
MAX_HEAD = 64 * 2**10
DRAIN_SECONDS = 5
# Longer than the minute for which proxies keep a connection, so that they never lose the race.
KEEP_ALIVE = 75


def bind(host: str, port: int, key: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=2048, dualstack_ipv6=host == "::")
    except OSError as error:
        reason = str(error.strerror).partition(" (while")[0]
        raise GatewayError(
            f"{key}: can't listen on {host}:{port} ({reason}); free it or use another"
        ) from None


async def listen(
    app: Any,
    sock: socket.socket,
    stopping: asyncio.Event,
    request_timeout: float = 10,
    tls: ssl.SSLContext | None = None,
) -> None:
    """Serve until `stopping` is set, then finish the requests under way."""
    config = uvicorn.Config(
        app,
        http=type("Limited", (_Limited,), {"request_timeout": request_timeout}),
        interface="asgi3",
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )
    config.load()
    config.ssl = tls
    server = _Server(config)
    server.stopping = stopping
    await server.serve([sock])


class _Server(uvicorn.Server):
    stopping: asyncio.Event

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # the process handles them, for all its parts

    async def on_tick(self, counter: int) -> bool:
        return await super().on_tick(counter) or self.stopping.is_set()


class _Joined:
    """Sends a 200's head with its body: uvicorn writes them apart, at twice the system calls."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._head = b""
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if not self._head and data.startswith(STATUS_LINE[200]):
            self._head = data
        else:
            self._transport.write(self._head + data)
            self._head = b""

    def flush(self) -> None:
        if self._head:
            self.write(b"")

    def close(self) -> None:
        self.flush()
        self._transport.close()


class _Limited(HttpToolsProtocol):
    request_timeout: float

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        # When the request now arriving began; None between requests.
        self._since: float | None = self.loop.time()
        self._idle_since = self._since
        self._overhead = 0
        self._joined = _Joined(transport)
        tls = transport.get_extra_info("ssl_object")
        self._client_cert = tls.getpeercert(binary_form=True) if tls else None
        self._check_time()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        self._since = self._since or self.loop.time()
        self._overhead += len(data)
        super().data_received(data)
        if self._overhead > MAX_HEAD:
            self._refuse(431)

    def on_message_begin(self) -> None:
        self._since = self._since or self.loop.time()
        super().on_message_begin()
        self.scope["client_cert"] = self._client_cert  # type: ignore[typeddict-unknown-key]

    def on_headers_complete(self) -> None:
        # A whole head can come in one read, before data_received has its say.
        if (
            self._overhead > MAX_HEAD
            and len(self.url) + sum(len(k) + len(v) + 4 for k, v in self.headers) > MAX_HEAD
        ):
            self._refuse(431)
            raise ValueError("the head is too large")
        super().on_headers_complete()
        self.cycle.transport = self._joined  # type: ignore[assignment]

    def on_body(self, body: bytes) -> None:
        # A chunk's framing is allowed for, so that a body may come in small pieces.
        self._overhead -= len(body) + 10
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._since, self._overhead = None, 0
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self._joined.flush()
        if self.pipeline:
            super().on_response_complete()
        else:
            # uvicorn would start a timer for each request, where _check_time needs one in all.
            self.flow.resume_reading()
            self._idle_since = self.loop.time()

    def send_400_response(self, msg: str) -> None:
        if not self.transport.is_closing():
            super().send_400_response(msg)

    def _check_time(self) -> None:
        now = self.loop.time()
        left = self.request_timeout - (now - self._since if self._since else 0)
        if left <= 0:
            self._refuse(408)
        elif not self._since and self.cycle.response_complete and now > self._idle_since + KEEP_ALIVE:
            self.transport.close()
        else:
            self._timer = self.loop.call_later(left + 0.01, self._check_time)

    def _refuse(self, status: int) -> None:
        if not self.transport.is_closing():
            self.transport.write(STATUS_LINE[status] + b"content-length: 0\r\nconnection: close\r\n\r\n")
            self.transport.close()
