"""Finds a running sandbox, and tells it what to do."""

from typing import Any
from urllib.parse import SplitResult, quote, urlsplit

import httpx

from gateway.config.settings import Config, Source
from gateway.config.values import is_loopback
from gateway.errors import ConfigError, GatewayError


def base_urls(config: Config[Source]) -> dict[str, SplitResult]:
    """Of the sources that the sandbox plays. One with a real API is never among them."""
    urls = {name: urlsplit(source.api.base_url) for name, source in config.sources.items() if source.api}
    urls = {name: url for name, url in urls.items() if url.scheme == "http" and is_loopback(url.hostname)}
    if not urls:
        cure = "give a source an api.base_url on http://127.0.0.1, as `gateway init` does"
        raise ConfigError(f"{config.path}: sources: none points at the sandbox; {cure}")
    return urls


class Remote:
    def __init__(self, url: str) -> None:
        self._url = url
        self._client = httpx.Client(trust_env=False, timeout=60)

    def create(self, source: str, **options: object) -> Any:
        return self._ask("POST", "/payments", {"source": source, **options})

    def step(self, payment: str, action: str, **options: object) -> Any:
        return self._ask("POST", f"/payments/{quote(payment, safe='')}/{action}", options)

    def send_test(self, source: str) -> Any:
        return self._ask("POST", f"/sources/{quote(source, safe='')}/test", {})

    def break_api(self, source: str, **fault: object) -> Any:
        return self._ask("POST", f"/sources/{quote(source, safe='')}/break", fault)

    def counts(self, source: str) -> Any:
        return self._ask("GET", f"/sources/{quote(source, safe='')}", None)

    def close(self) -> None:
        self._client.close()

    def _ask(self, method: str, path: str, body: object) -> Any:
        try:
            response = self._client.request(method, f"{self._url}/sandbox{path}", json=body)
            answer = response.json()
        except (httpx.TransportError, ValueError):
            raise GatewayError(
                f"no sandbox answers at {self._url}; start it with `gateway sandbox`"
            ) from None
        if response.is_error:
            raise GatewayError(f"the sandbox refused: {answer.get('extra') or answer.get('detail')}")
        return answer
