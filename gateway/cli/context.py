"""What a command works with: the configuration, the database, and the name of whoever runs it."""

from __future__ import annotations

import os
import pwd
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from gateway.config.settings import Config
    from gateway.providers.provider import Provider
    from gateway.store.database import Store, Transaction

T = TypeVar("T")


def load(path: Path, registering: bool = False) -> Config[Provider]:
    from gateway.config import file
    from gateway.providers.registry import PROVIDERS

    return file.load(path, PROVIDERS, registering)


@asynccontextmanager
async def opened(config: Config[Provider]) -> AsyncIterator[Store]:
    """Commands use the database itself, so that they work while the gateway is down."""
    from gateway import logs
    from gateway.store import schema
    from gateway.store.database import Store

    logs.configure("warning")
    async with Store(config.database.url) as store:
        await store.read(schema.require_current)
        yield store


def with_store(config: Config[Provider], work: Callable[[Store], Awaitable[T]]) -> T:
    import asyncio

    async def run() -> T:
        async with opened(config) as store:
            return await work(store)

    return asyncio.run(run())


def perform(path: Path, operation: Callable[[Transaction], T], writes: bool = False) -> T:
    return with_store(load(path), lambda store: store.write(operation) if writes else store.read(operation))


def actor() -> str:
    try:
        return f"cli:{pwd.getpwuid(os.getuid()).pw_name}"
    except KeyError:  # containers often run as a user with no name
        return f"cli:{os.getuid()}"
