"""Fetching the keys that a provider signs with. Without them, the keys already known go on serving."""

import asyncio
from collections.abc import Iterable

import structlog

from gateway.errors import GatewayError
from gateway.operations.sources import connected
from gateway.providers.provider import Provider

FIRST_WAIT, EVERY = 2.0, 3600.0

log = structlog.get_logger()


async def refresh_once(sources: Iterable[Provider]) -> None:
    await asyncio.gather(*map(_refresh, _publishing(sources)))


async def keep_fresh(sources: Iterable[Provider]) -> None:
    """Until cancelled."""

    async def keep(source: Provider) -> None:
        wait = FIRST_WAIT
        while True:
            if problem := await _refresh(source):
                log.warning("the provider's public keys can't be fetched", source=source.name, cause=problem)
            await asyncio.sleep(wait if problem else EVERY)
            wait = min(wait * 2, EVERY) if problem else FIRST_WAIT

    await asyncio.gather(*map(keep, _publishing(sources)))


def _publishing(sources: Iterable[Provider]) -> list[Provider]:
    return [each for each in sources if each.api and type(each).refresh is not Provider.refresh]


async def _refresh(source: Provider) -> str | None:
    """Returns what went wrong."""
    try:
        async with connected(source) as api:
            await source.refresh(api)
    except GatewayError as error:
        return str(error)
    return None
