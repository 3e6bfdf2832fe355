"""Commands for when something looks wrong: status, trace and alerts."""

from pathlib import Path

import click

from gateway.cli.context import actor, perform
from gateway.cli.options import config_option, json_option
from gateway.cli.terminal import show
from gateway.errors import NotFound


@click.command()
@config_option
@json_option
def status(path: Path, as_json: bool) -> None:
    """Show open alerts, and each source's and consumer's backlog."""
    from gateway.cli import render
    from gateway.operations.status import status

    show(perform(path, status), as_json, render.status)


@click.command()
@click.argument("reference", metavar="REF")
@config_option
@json_option
def trace(reference: str, path: Path, as_json: bool) -> None:
    """Show everything about a payment, by any of its ids.

    REF is a provider id, an external id, an end-to-end id, a receipt id or an event id.
    """
    from gateway.cli import render
    from gateway.operations.trace import trace

    found = perform(path, lambda tx: trace(tx, click.format_filename(reference)))
    show(found, as_json, render.trace)
    if not (found.subjects or found.receipts or found.events):
        raise NotFound("nothing has that id; `gateway receipts list` shows what came")


@click.group()
def alerts() -> None:
    """Act on alerts. `gateway status` lists the open ones."""


@alerts.command("close")
@click.argument("id")
@config_option
def close_alert(id: str, path: Path) -> None:
    """Close an alert that a person has dealt with."""
    from gateway.operations.alerts import close_alert

    perform(path, lambda tx: close_alert(tx, id, actor()), writes=True)
    click.echo(f"Closed {id}.")
