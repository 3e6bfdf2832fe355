"""Calls to providers and consumers: bounded in time and size, never redirected."""

import asyncio
import ssl
import time
from email.utils import parsedate_to_datetime
from functools import cache

import aiohttp
import httpx
from httpx_aiohttp import AiohttpTransport
from msgspec import Struct

LONGEST_RETRY_AFTER = 86400.0

Headers = list[tuple[str, str]]


class Answer(Struct, frozen=True):
    started_at: float
    seconds: float
    # None if no answer came.
    status: int | None = None
    body: bytes = b""
    # Why there is no answer, or only part of one. It never quotes the URL, which may hold a secret.
    error: str | None = None
    unreachable: bool = False
    retry_after: float | None = None

    @property
    def ok(self) -> bool:
        return self.status is not None and 200 <= self.status < 300

    @property
    def summary(self) -> str:
        return f"HTTP {self.status}" if self.status else str(self.error)


class Client:
    def __init__(self, timeout: float, max_answer: int, tls: ssl.SSLContext | None = None):
        self._timeout = timeout
        self._max_answer = max_answer
        # Idle connections are dropped before the five seconds at which many servers drop theirs.
        limits = httpx.Limits(max_connections=None, keepalive_expiry=4)
        # httpx's own pool slows to a tenth at 64 connections, and its client adds only cookies here.
        self._transport = AiohttpTransport(verify=tls or _default_tls(), limits=limits)

    async def send(self, method: str, url: httpx.URL, headers: Headers, body: bytes | None = None) -> Answer:
        if all(name.lower() != "user-agent" for name, _ in headers):
            headers = [*headers, ("user-agent", "gateway")]
        request = httpx.Request(method, url, headers=headers, content=body)
        started_at = time.time()
        response, received, error, unreachable = None, bytearray(), None, False
        try:
            async with asyncio.timeout(self._timeout):
                response = await self._transport.handle_async_request(request)
                async for chunk in response.stream:  # type: ignore[union-attr]
                    received += chunk
                    if len(received) > self._max_answer:
                        error = f"an answer over {self._max_answer} bytes"
                        break
        except TimeoutError:
            error = f"no whole answer within {self._timeout:g} s"
        except (httpx.TransportError, aiohttp.ClientError, OSError) as failure:
            error, unreachable = _describe(failure.__cause__ or failure)
        finally:
            if response is not None:
                await response.aclose()
        seconds = time.time() - started_at
        if response is None:
            return Answer(started_at, seconds, error=error, unreachable=unreachable)
        retry_after = None if response.is_success else _retry_after(response)
        kept = bytes(received[: self._max_answer])
        return Answer(started_at, seconds, response.status_code, kept, error, False, retry_after)

    async def aclose(self) -> None:
        await self._transport.aclose()


@cache
def _default_tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()


def _describe(failure: BaseException) -> tuple[str, bool]:
    if isinstance(failure, aiohttp.ClientConnectorCertificateError):
        return "its TLS certificate is not trusted", True
    if isinstance(failure, aiohttp.ClientSSLError):
        return "the TLS handshake failed", True
    if isinstance(failure, aiohttp.ClientConnectorDNSError):
        return "its host name doesn't resolve", True
    if isinstance(failure, aiohttp.ClientConnectorError):
        return "can't connect", True
    return "the connection broke, or the answer was not HTTP", False


def _retry_after(response: httpx.Response) -> float | None:
    # Asaas tells only when its limit's window ends.
    reset = response.headers.get("ratelimit-reset", "") if response.status_code == 429 else ""
    header = response.headers.get("retry-after", reset)
    try:
        seconds = (
            float(header) if header[:1].isdigit() else parsedate_to_datetime(header).timestamp() - time.time()
        )
    except (ValueError, OverflowError):
        return None
    return min(max(seconds, 0), LONGEST_RETRY_AFTER)
