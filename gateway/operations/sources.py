"""Finding a source by the name that a person gave, and reaching its API."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from gateway.config.settings import Config
from gateway.errors import BadRequest, GatewayError, NotFound
from gateway.pacer import Book
from gateway.providers.api import ApiClient, ApiFailure
from gateway.providers.document import Unreadable
from gateway.providers.provider import Provider
from gateway.store import health, paces
from gateway.store.database import Store, Transaction


def named(config: Config[Provider], name: str) -> Provider:
    if name not in config.sources:
        raise NotFound(f"there is no such source; there are: {', '.join(config.sources) or 'none'}")
    return config.sources[name]


def require_known_source(tx: Transaction, name: str | None) -> None:
    """As a filter, one that has left the configuration will do."""
    if name and name not in (known := [row.name for row in health.all_sources(tx)]):
        raise BadRequest(f"source: use one of {', '.join(known)}")


def confirming(config: Config[Provider], name: str) -> Provider:
    if not (source := named(config, name)).confirm:
        raise BadRequest(f"source: {name} has confirm = false, so its provider is never asked")
    return source


@asynccontextmanager
async def connected(source: Provider, store: Store | None = None) -> AsyncIterator[ApiClient]:
    """With a store, calls count against the rate limit that the nodes share. A handful needs none."""
    async with aclosing(source.connect(paces.calendars(store, source.name) if store else _unshared)) as api:
        try:
            yield api
        except ApiFailure as failure:
            raise GatewayError(f"{source.name}: {failure}") from None
        except Unreadable as error:
            raise GatewayError(f"{source.name}: the provider's answer can't be read: {error}") from None


def _unshared(name: str) -> Book:
    async def at_once(seconds: float) -> float:
        return 0

    return at_once
