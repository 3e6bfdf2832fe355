"""Commands that control delivery."""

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

consumer_option = click.option("--consumer", help="Only this consumer's.")


def event_options(command: Any) -> Any:
    for option in (
        json_option,
        config_option,
        click.option("--subject", help="Such as payment/ID, or any id of a payment."),
        click.option("--type", help="Such as payment.succeeded or 'dispute.*'."),
        window_options,
    ):
        command = option(command)
    return command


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


@click.group()
def deliveries() -> None:
    """See, retry and skip events on their way to consumers."""


@deliveries.command("list")
@consumer_option
@click.option("--state", help="pending, delivered or skipped.")
@page_options
@event_options
def list_deliveries(path: Path, as_json: bool, after: str | None, limit: int, **filters: Any) -> None:
    """List deliveries, newest first."""
    from gateway.cli import render
    from gateway.operations.deliveries import Selection, list_deliveries

    show(
        perform(path, lambda tx: list_deliveries(tx, Selection(**filters), after, limit)),
        as_json,
        render.deliveries,
    )


@deliveries.command()
@ids_argument
@consumer_option
@click.option("--state", help="pending, which is the default, or skipped.")
@dry_run_option
@event_options
def retry(**options: Any) -> None:
    """Try deliveries again now, with a clean slate."""
    _bulk("retry", "retried", **options)


@deliveries.command()
@ids_argument
@consumer_option
@dry_run_option
@event_options
def skip(**options: Any) -> None:
    """Give up on pending deliveries, so that their subjects' later events can go."""
    _bulk("skip", "skipped", **options)


@click.command()
@click.option("--consumer", required=True, help="Who gets them.")
@dry_run_option
@event_options
def replay(**options: Any) -> None:
    """Send a consumer past events: in order, with the same ids and bytes."""
    _bulk("replay", "replayed", **options)


def _bulk(name: str, past_tense: str, path: Path, as_json: bool, **filters: Any) -> None:
    from gateway.operations import deliveries

    operation, selection = getattr(deliveries, name), deliveries.Selection(**filters)
    with status_line() as tell:
        done: deliveries.Done = with_store(
            load(path),
            lambda store: operation(store, selection, actor(), lambda count: tell(f"{count:,} so far")),
        )
    line = f"{done.count:,} {'would be' if done.dry_run else 'were'} {past_tense}. {done.note or ''}"
    show(done, as_json, lambda _: click.echo(line.strip()))


def _set_paused(path: Path, name: str, paused: bool) -> None:
    from gateway.operations.consumers import set_paused

    perform(path, lambda tx: set_paused(tx, name, paused, actor()), writes=True)
    click.echo(f"{'Paused' if paused else 'Resumed'} {name}.")
