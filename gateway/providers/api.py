"""A source's API: tokens, rate limit and failures, the same for every provider."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Mapping
from urllib.parse import quote, urlencode

import httpx
from msgspec import Struct
from tenacity import retry, retry_if_exception, stop_after_attempt, wait_fixed

from gateway.config.settings import Api
from gateway.outbound import Answer, Client, Headers
from gateway.pacer import Book, Pacer
from gateway.providers.document import Document, Unreadable

MAX_ANSWER = 2**20
# Of the rate limit, for polls, sweeps and watches.
BACKGROUND_SHARE = 0.2
JSON = ("accept", "application/json")


class ApiFailure(Exception):
    def __init__(self, message: str, answer: Answer, refused: bool = False) -> None:
        super().__init__(message)
        self.answer = answer
        # Our credentials were refused, so no other call will work either.
        self.refused = refused


class Grant(Struct, frozen=True):
    headers: Headers
    lasts: float = math.inf

    @classmethod
    def bearer(cls, answer: Document, token_field: str, lifetime_field: str) -> "Grant":
        token = answer.text(token_field)
        if not token or not (token.isascii() and token.isprintable()):
            raise Unreadable(f"{token_field} is missing", f"fields.{token_field}")
        return cls([("authorization", f"Bearer {token}")], float(answer.money(lifetime_field) or 1800))


class Exchange(Struct, frozen=True):
    path: str
    answer: Answer


class ApiClient:
    def __init__(
        self,
        settings: Api,
        paths: Mapping[str, str],
        fields: Mapping[str, str],
        sign_in: Callable[["ApiClient"], Awaitable[Grant]],
        calendar: Callable[[str], Book],
    ) -> None:
        self.settings = settings
        self.paths = paths
        self.fields = fields
        self._sign_in = sign_in
        self._client = Client(settings.timeout, MAX_ANSWER, settings.tls())
        self._pacer = Pacer(settings.rate_limit, calendar("api"))
        self.background_rate = settings.rate_limit * BACKGROUND_SHARE
        self._background = Pacer(self.background_rate, calendar("background"))
        self._grant: asyncio.Task[Grant] | None = None
        self._renew_at = math.inf

    async def make_way(self) -> None:
        """Before a call in the background."""
        await self._background.wait()
        await self._pacer.let_queue_pass()

    async def call(
        self, method: str, path: str, body: bytes | None = None, headers: Headers | None = None
    ) -> Answer:
        """A 401 is tried once more, with a new token."""
        headers = [*(headers or ()), *([("content-type", "application/json")] if body else ())]
        for _ in range(2):
            if self._grant is None or time.monotonic() >= self._renew_at:
                self._renew_at = math.inf
                self._grant = asyncio.create_task(self._fetch_grant())
            task = self._grant
            grant = task.result() if task.done() else await asyncio.shield(task)
            answer = await self._send(method, self.settings.base_url + path, grant.headers + headers, body)
            if answer.status != 401 or grant.lasts == math.inf:
                break
            if self._grant is task:
                self._grant = None
        return answer

    @retry(
        retry=retry_if_exception(lambda error: isinstance(error, ApiFailure) and error.answer.status is None),
        stop=stop_after_attempt(2),
        wait=wait_fixed(0.1),
        reraise=True,
    )
    async def request_token(
        self,
        content_type: str,
        body: bytes,
        read: Callable[[Document], Grant],
        headers: Headers | None = None,
    ) -> Grant:
        url = self.settings.token_url or self.settings.base_url + self.paths["token"]
        answer = await self._send("POST", url, [("content-type", content_type), *(headers or ())], body)
        if not answer.ok:
            raise ApiFailure(f"the token request failed: {answer.summary}", answer, refused=True)
        try:
            return read(Document.parse(answer.body, self.fields))
        except Unreadable as error:
            raise ApiFailure(f"the token answer can't be read: {error}", answer, refused=True) from None

    async def aclose(self) -> None:
        if self._grant:
            self._grant.cancel()
        await self._client.aclose()

    async def _fetch_grant(self) -> Grant:
        try:
            grant = await self._sign_in(self)
        except Exception:
            self._grant = None
            raise
        self._renew_at = time.monotonic() + grant.lasts * 0.9
        return grant

    async def _send(self, method: str, url: str, headers: Headers, body: bytes | None = None) -> Answer:
        await self._pacer.wait()
        answer = await self._client.send(
            method, httpx.URL(url), [JSON, *self.settings.headers.items(), *headers], body
        )
        if answer.status == 429 or (answer.status == 503 and answer.retry_after):
            self._pacer.hold(answer.retry_after or 1)
        return answer


class Lookup:
    """The calls behind one reading. Their answers are kept as evidence."""

    def __init__(self, api: ApiClient, background: bool = False) -> None:
        self._api = api
        self._background = background
        self.exchanges: list[Exchange] = []

    async def get(
        self, path_name: str, key: str | None, query: Mapping[str, object] | None = None
    ) -> Document | None:
        """None if the provider has no such thing."""
        # Dots alone would climb the path, however they are encoded.
        if key is None or key in (".", "..") or len(key) > 1000:
            return None
        before, _, rest = self._api.paths[path_name].partition("{")
        answer = await self._get(before + quote(key, safe="") + rest.partition("}")[2], query)
        return None if answer.status in self._api.settings.not_found else self._read(answer)

    async def search(self, path_name: str, query: Mapping[str, object]) -> Document:
        answer = await self._get(self._api.paths[path_name], query)
        if answer.status in self._api.settings.not_found:
            raise ApiFailure(f"{answer.summary}; see api.paths.{path_name}", answer)
        return self._read(answer)

    async def _get(self, path: str, query: Mapping[str, object] | None) -> Answer:
        if query:
            path += ("&" if "?" in path else "?") + urlencode(query, doseq=True)
        if self._background:
            await self._api.make_way()
        answer = await self._api.call("GET", path)
        if answer.status is not None:
            self.exchanges.append(Exchange(path, answer))
        return answer

    def _read(self, answer: Answer) -> Document:
        if answer.status in (401, 403):
            raise ApiFailure(f"the credentials were refused: {answer.summary}", answer, answer.status == 401)
        if not answer.ok or answer.error:
            raise ApiFailure(answer.error or answer.summary, answer)
        return Document.parse(answer.body, self._api.fields)
