"""POST /webhooks/{source}: verify, store, answer."""

import time
from typing import Any

from gateway.config.settings import Server
from gateway.edge.commit import GroupCommit
from gateway.edge.evidence import Redactor, client_address, with_certificate
from gateway.edge.rejected import Rejected
from gateway.providers.provider import Provider
from gateway.providers.signature import Request
from gateway.store.ids import new_id
from gateway.store.receipts import Receipt

MOST_STREAMING_BYTES = 64 * 2**20

Reply = tuple[dict[str, Any], dict[str, Any]]


def _reply(status: int, body: bytes, *headers: tuple[bytes, bytes]) -> Reply:
    headers = ((b"content-type", b"application/json"), (b"content-length", b"%d" % len(body)), *headers)
    start = {"type": "http.response.start", "status": status, "headers": headers}
    return start, {"type": "http.response.body", "body": body}


CLOSE = (b"connection", b"close")
RECEIVED = _reply(200, b'{"received": true}')
PONG = _reply(200, b"")
UNAUTHORIZED = _reply(401, b'{"error": "unauthorized"}')
NOT_ALLOWED = _reply(405, b'{"error": "use POST"}', (b"allow", b"POST"))
TOO_LARGE = _reply(413, b'{"error": "the body is too large"}', CLOSE)
UNAVAILABLE = _reply(503, b'{"error": "not stored; send it again"}', (b"retry-after", b"1"), CLOSE)


class BodyReader:
    """Bounds each body, and all half-arrived bodies together."""

    def __init__(self, max_body: int) -> None:
        self._max_body = max_body
        self._streaming = 0

    async def read(self, scope: Any, receive: Any) -> bytes | Reply:
        for name, value in scope["headers"]:
            if name == b"content-length" and int(value.lstrip(b"0") or 0) > self._max_body:
                return TOO_LARGE
        body, counted = bytearray(), 0
        try:
            while (message := await receive())["type"] == "http.request":
                body += message["body"]
                if len(body) > self._max_body:
                    return TOO_LARGE
                if not message["more_body"]:
                    return bytes(body)
                self._streaming += len(body) - counted
                counted = len(body)
                # Webhooks of a usual size get through even while large ones are refused.
                if self._streaming > MOST_STREAMING_BYTES and counted > 16_384:
                    break
            return UNAVAILABLE
        finally:
            self._streaming -= counted


class Webhook:
    """Plain ASGI: a framework's request object would cost more than all the work here."""

    def __init__(
        self, source: Provider, server: Server, bodies: BodyReader, accepted: GroupCommit, rejected: Rejected
    ) -> None:
        self._source = source
        self._trusted = server.trusted_proxies
        self._bodies = bodies
        self._accepted = accepted
        self._rejected = rejected
        self._verify = source.authenticator()
        self._redact = Redactor(source)

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        start, body = await self._handle(scope, receive)
        await send(start)
        await send(body)

    async def _handle(self, scope: Any, receive: Any) -> Reply:
        if scope["method"] != "POST":
            return NOT_ALLOWED
        body = await self._bodies.read(scope, receive)
        if not isinstance(body, bytes):
            return body
        client = peer = scope["client"][0] if scope["client"] else ""
        headers = with_certificate(scope["headers"], scope.get("client_cert"), peer, self._trusted)
        request = Request(headers, scope["query_string"], body, time.time())
        verification = self._verify(request)
        if self._trusted:
            client = client_address(peer, request.header(b"x-forwarded-for"), self._trusted)
        receipt = Receipt(
            id=new_id(),
            source=self._source.name,
            received_at=request.received_at,
            secret_fingerprint=verification.fingerprint,
            rejected_for=verification.reason,
            socket_address=peer,
            client_address=client,
            path=scope["path"],
            query=self._redact.query(request.query),
            headers=self._redact.headers(request.headers),
            body=body,
            reference=self._source.event_reference(request),
        )
        if verification.reason:
            self._rejected.add(receipt, request, verification)
            return UNAUTHORIZED
        if not await self._accepted.add(receipt):
            return UNAVAILABLE
        return PONG if verification.ping else RECEIVED
