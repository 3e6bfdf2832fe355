"""What a command works with: the configuration, the database, and the name of whoever runs it."""

from __future__ import annotations

import os
import pwd
from collections.abc import Awaitable, Callable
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


def with_store(config: Config[Provider], work: Callable[[Store], Awaitable[T]]) -> T:
    """Commands use the database itself, so that they work while the gateway is down."""
    import asyncio

    from gateway import logs
    from gateway.store import schema
    from gateway.store.database import Store

    async def run() -> T:
        async with Store(config.database.url) as store:
            await store.read(schema.require_current)
            return await work(store)

    logs.configure("warning")
    return asyncio.run(run())


def perform(path: Path, operation: Callable[[Transaction], T], writes: bool = False) -> T:
    return with_store(load(path), lambda store: store.write(operation) if writes else store.read(operation))


def actor() -> str:
    try:
        return f"cli:{pwd.getpwuid(os.getuid()).pw_name}"
    except KeyError:  # containers often run as a user with no name
        return f"cli:{os.getuid()}"
