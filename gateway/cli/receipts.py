"""`gateway receipts`."""

from pathlib import Path
from typing import Any

import click

from gateway.cli.context import actor, load, perform, with_store
from gateway.cli.options import (
    config_option,
    dry_run_option,
    ids_argument,
    json_option,
    page_options,
    window_options,
)
from gateway.cli.terminal import show, status_line


@click.group()
def receipts() -> None:
    """Read the requests that providers sent, or give them a second chance."""


@receipts.command("list")
@config_option
@json_option
@window_options
@click.option("--outcome", help="Only those that ended so, such as forwarded, unconfirmed or rejected.")
@page_options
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

    def read(tx: Any) -> tuple[Any, bytes]:
        receipt = show_receipt(tx, id)
        needed = body_only or not (as_json or receipt.erased)
        return receipt, receipt_body(tx, id, actor()) if needed else b""

    receipt, body = perform(path, read, writes=True)
    if body_only:
        render.body(body)
    else:
        show(receipt, as_json, lambda found: render.receipt(found, body))


@receipts.command()
@ids_argument
@window_options
@dry_run_option
@config_option
@json_option
def recheck(path: Path, as_json: bool, **selection: Any) -> None:
    """Verify rejected receipts with today's secrets, and accept those that were authentic and on time."""
    from gateway.operations.recovery import recheck

    _recover(recheck, "accepted", path, as_json, selection)


@receipts.command()
@ids_argument
@window_options
@click.option("--outcome", help="Those that ended so. Default, with no ID: unrecognized.")
@dry_run_option
@config_option
@json_option
def reprocess(path: Path, as_json: bool, **selection: Any) -> None:
    """Run receipts through today's mapping. Nothing is forwarded twice."""
    from gateway.operations.recovery import reprocess

    _recover(reprocess, "mapped", path, as_json, selection)


def _recover(operation: Any, past_tense: str, path: Path, as_json: bool, selection: dict[str, Any]) -> None:
    from gateway.cli import render
    from gateway.operations.recovery import Selection

    config = load(path)
    with status_line() as tell:
        found = with_store(
            config,
            lambda store: operation(
                store, config, Selection(**selection), actor(), lambda done: tell(f"{done:,} examined")
            ),
        )
    show(found, as_json, lambda _: render.recovery(found, past_tense))
