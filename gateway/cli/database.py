"""`gateway db`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from gateway.cli.context import load, with_store
from gateway.cli.options import config_option, json_option
from gateway.cli.terminal import printable, progress, show
from gateway.errors import BadRequest

if TYPE_CHECKING:
    from gateway.store.database import Store


@click.group()
def db() -> None:
    """Back up the database, or move it to PostgreSQL."""


@db.command()
@click.argument("to", metavar="FILE", type=click.Path(path_type=Path))
@config_option
def backup(to: Path, path: Path) -> None:
    """Write a consistent copy of the SQLite database, even while the gateway runs."""
    from gateway.store.transfer import back_up

    with_store(load(path), lambda store: back_up(store, to))
    click.echo(f"Wrote and checked {printable(to)} ({to.stat().st_size / 1e6:.1f} MB), readable only by you.")


@db.command()
@click.argument("url")
@config_option
@json_option
def copy(url: str, path: Path, as_json: bool) -> None:
    """Copy the SQLite database, waiting work included, into an empty PostgreSQL one.

    Stop the gateway first. URL may be env:NAME or file:PATH, to keep its password off the command line.
    """
    from gateway.config.values import database_url
    from gateway.store import transfer

    try:
        target = database_url(url, Path.cwd())
    except ValueError as error:
        raise BadRequest(f"URL: {error}") from None

    async def run(store: Store) -> dict[str, int]:
        with progress("Copying and verifying") as advance:
            return await transfer.copy(store, target, advance)

    def render(rows: dict[str, int]) -> None:
        click.echo(
            f"Copied and verified {sum(rows.values()):,} rows, with {rows['receipts']:,} receipts and"
            f" {rows['events']:,} events.\nNow set database.url to that URL, and start the gateway."
        )

    show(with_store(load(path), run), as_json, render)
