"""Commands over the operations."""

import os
import pwd
from pathlib import Path

import click

from gateway.cli.common import config_option, json_option, perform, show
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
def receipts() -> None:
    """Read the requests that providers sent."""


@receipts.command("list")
@config_option
@json_option
@click.option("--source", help="Only this source's.")
@click.option("--outcome", help="Only those that ended so, such as forwarded, unconfirmed or rejected.")
@click.option("--since", metavar="TIME", help="From this time on, in ISO 8601; UTC if it has no zone.")
@click.option("--until", metavar="TIME", help="Before this time.")
@click.option("--after", metavar="CURSOR", help="Go on from an earlier page.")
@click.option("--limit", default=50, show_default=True, help="How many, up to 1000.")
def list_receipts(path: Path, as_json: bool, outcome: str | None, limit: int, **filters: str | None) -> None:
    """List receipts, newest first."""
    from gateway.cli import render
    from gateway.operations.paging import window
    from gateway.operations.receipts import list_receipts

    asked = window(limit=limit, **filters)
    show(perform(path, lambda tx: list_receipts(tx, asked, outcome)), as_json, render.receipts)


@receipts.command("show")
@click.argument("id")
@config_option
@json_option
@click.option("--body", "body_only", is_flag=True, help="Write the body's exact bytes, and nothing else.")
def show_receipt(id: str, path: Path, as_json: bool, body_only: bool) -> None:
    """Show one receipt, with its headers and body."""
    from gateway.cli import render
    from gateway.operations.receipts import receipt_body, show_receipt

    receipt, body = perform(path, lambda tx: (show_receipt(tx, id), receipt_body(tx, id)))
    if body_only:
        render.body(body)
    else:
        show(receipt, as_json, lambda found: render.receipt(found, body))


@click.group()
def alerts() -> None:
    """Act on alerts. `gateway status` lists the open ones."""


@alerts.command("close")
@click.argument("id")
@config_option
def close_alert(id: str, path: Path) -> None:
    """Close an alert that a person has dealt with."""
    from gateway.operations.alerts import close_alert

    perform(path, lambda tx: close_alert(tx, id, _actor()), writes=True)
    click.echo(f"Closed {id}.")


@click.group()
def consumers() -> None:
    """Pause and resume consumers."""


@consumers.command()
@click.argument("name")
@config_option
def pause(name: str, path: Path) -> None:
    """Hold a consumer's events. None is discarded."""
    _set_paused(path, name, True)


@consumers.command()
@click.argument("name")
@config_option
def resume(name: str, path: Path) -> None:
    """Send a paused consumer its events."""
    _set_paused(path, name, False)


def _set_paused(path: Path, name: str, paused: bool) -> None:
    from gateway.operations.consumers import set_paused

    perform(path, lambda tx: set_paused(tx, name, paused, _actor()), writes=True)
    click.echo(f"{'Paused' if paused else 'Resumed'} {name}.")


def _actor() -> str:
    try:
        return f"cli:{pwd.getpwuid(os.getuid()).pw_name}"
    except KeyError:  # containers often run as a user with no name
        return f"cli:{os.getuid()}"


COMMANDS = [status, trace, receipts, alerts, consumers]
