"""What the commands share."""

from __future__ import annotations

import os
import pwd
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from gateway.config.settings import Config
    from gateway.providers.provider import Provider
    from gateway.store.database import Store, Transaction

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
dry_run_option = click.option("--dry-run", is_flag=True, help="Only show what would be done.")


def page_options(command: Any) -> Any:
    command = click.option("--limit", default=50, show_default=True, help="How many, up to 1000.")(command)
    return click.option("--after", metavar="CURSOR", help="Go on from an earlier page.")(command)


def window_options(command: Any) -> Any:
    for option in (
        click.option("--until", metavar="TIME", help="Before this time."),
        click.option(
            "--since", metavar="TIME", help="From this time on, in ISO 8601; UTC if it has no zone."
        ),
        click.option("--source", help="Only this source's."),
    ):
        command = option(command)
    return command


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


@contextmanager
def progress(label: str) -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal. What it yields takes how much more is done, and how much there is in all."""
    with click.progressbar(length=1, label=label, file=sys.stderr, hidden=not sys.stderr.isatty()) as bar:

        def advance(done: int, total: int) -> None:
            bar.length, bar.finished = total, False
            bar.update(done)

        yield advance


@contextmanager
def status_line() -> Iterator[Callable[[str], None]]:
    """Progress with no known end: one line on a terminal, rewritten in place."""

    def tell(text: str) -> None:
        if sys.stderr.isatty():
            click.echo(f"\r\033[K{text}", nl=False, err=True)

    try:
        yield tell
    finally:
        tell("")


def actor() -> str:
    try:
        return f"cli:{pwd.getpwuid(os.getuid()).pw_name}"
    except KeyError:  # containers often run as a user with no name
        return f"cli:{os.getuid()}"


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
