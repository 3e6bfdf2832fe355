"""What the commands share."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import click

if TYPE_CHECKING:
    from gateway.config.settings import Config
    from gateway.providers.provider import Provider
    from gateway.store.database import Transaction

T = TypeVar("T")

config_option = click.option(
    "--config",
    "path",
    type=click.Path(path_type=Path),
    envvar="GATEWAY_CONFIG",
    default="config/gateway.toml",
    help="The configuration file. Default: $GATEWAY_CONFIG, else config/gateway.toml.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def load(path: Path) -> Config[Provider]:
    from gateway.config import file
    from gateway.providers.registry import PROVIDERS

    return file.load(path, PROVIDERS)


def perform(path: Path, operation: Callable[[Transaction], T], writes: bool = False) -> T:
    """Run an operation on the database itself, so that it works while the gateway is down."""
    import asyncio

    from gateway import logs
    from gateway.store import schema
    from gateway.store.database import Store

    async def run(url: str) -> T:
        async with Store(url) as store:
            await store.read(schema.require_current)
            return await (store.write if writes else store.read)(operation)

    logs.configure("warning")
    return asyncio.run(run(load(path).database.url))


def show(value: T, as_json: bool, render: Callable[[T], None]) -> None:
    import json

    import msgspec

    if as_json:
        # In ASCII, so that no control character reaches a terminal.
        click.echo(json.dumps(msgspec.to_builtins(value), indent=2))
    else:
        render(value)


def printable(value: object) -> str:
    """Outside text, with whatever a terminal would obey escaped."""
    text = str(value)
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
