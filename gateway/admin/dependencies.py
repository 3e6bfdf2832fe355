"""What a route of the API or the console can ask for, by its parameter's name."""

from typing import Any

from litestar import Request
from litestar.di import NamedDependency, Provide
from litestar.params import FromQuery, SkipValidation

from gateway.config.settings import Config
from gateway.operations.feed import Feed
from gateway.operations.paging import window
from gateway.providers.provider import Provider
from gateway.store.database import Store
from gateway.store.records import Window
from gateway.store.together import Together

AnyRequest = Request[Any, Any, Any]
TheStore = NamedDependency[Store]
TheConfig = NamedDependency[SkipValidation[Config[Provider]]]


def provide(config: Config[Provider], store: Store, feed: Feed) -> dict[str, Provide]:
    return {
        "store": _constant(store),
        "config": _constant(config),
        "feed": _constant(feed),
        "together": _constant(Together(store)),
        "window": Provide(_window),
    }


def _constant(value: object) -> Provide:
    return Provide(lambda: value, sync_to_thread=False)


async def _window(
    source: FromQuery[str | None] = None,
    since: FromQuery[str | None] = None,
    until: FromQuery[str | None] = None,
    after: FromQuery[str | None] = None,
    limit: FromQuery[int] = 100,
) -> Window:
    return window(source, since, until, after, limit)
