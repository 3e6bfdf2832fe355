"""Commands for the provider's side."""

from __future__ import annotations

import sys
from collections.abc import Coroutine
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from gateway.cli.context import actor, load, opened, with_store
from gateway.cli.options import config_option, dry_run_option, json_option
from gateway.cli.terminal import printable, show, status_line
from gateway.errors import GatewayError

if TYPE_CHECKING:
    from gateway.config.settings import Config
    from gateway.operations.registration import Approve
    from gateway.providers.provider import Provider
    from gateway.providers.registrar import Change

T = TypeVar("T")

yes_option = click.option("--yes", is_flag=True, help="Don't ask before changing anything.")


@click.group()
def sources() -> None:
    """Set up and try the provider's side of a source."""


@sources.command()
@click.argument("name")
@click.option("--url", required=True, help="The gateway's public URL. With no path, /webhooks/NAME is added.")
@click.option("--regenerate-secret", is_flag=True, help="Have the provider replace the signing secret.")
@click.option(
    "--secret-file", type=click.Path(path_type=Path), help="A new file for a secret that the provider gives."
)
@click.option("--allow-insecure", is_flag=True, help="Accept an http:// URL.")
@yes_option
@dry_run_option
@config_option
@json_option
def register(
    name: str, path: Path, as_json: bool, yes: bool, dry_run: bool, secret_file: Path | None, **wanted: Any
) -> None:
    """Have the provider send all its webhooks to the gateway."""
    from gateway.cli import render_sources
    from gateway.operations.registration import register
    from gateway.providers.registrar import Wanted

    config, source = _source(path, name)
    approve = _approver(config, "sources register", name, yes, dry_run)
    plan = _run(register(config, source, Wanted(**wanted), approve, secret_file))
    show(plan, as_json, lambda _: render_sources.plan(plan, name))


@sources.command("list")
@click.argument("name", required=False)
@config_option
@json_option
def list_webhooks(name: str | None, path: Path, as_json: bool) -> None:
    """Show where the provider sends its webhooks. Without NAME, for every source."""
    from gateway.cli import render_sources
    from gateway.operations.registration import registrations

    chosen = [_source(path, name)[1]] if name else load(path, registering=True).sources.values()
    show(
        {source.name: _run(registrations(source)) for source in chosen}, as_json, render_sources.registrations
    )


@sources.command()
@click.argument("name")
@click.argument("webhook", required=False)
@yes_option
@dry_run_option
@config_option
@json_option
def remove(name: str, webhook: str | None, path: Path, as_json: bool, yes: bool, dry_run: bool) -> None:
    """Stop the provider's webhooks.

    WEBHOOK is an id or a URL that `list` shows. By default, it is whatever ends in /webhooks/NAME.
    """
    from gateway.cli import render_sources
    from gateway.operations.registration import remove

    config, source = _source(path, name)
    plan = _run(remove(source, webhook, _approver(config, "sources remove", name, yes, dry_run)))
    show(plan, as_json, lambda _: render_sources.plan(plan, name))


@sources.command()
@click.argument("name")
@click.option("--wait", type=click.FloatRange(0), default=30, show_default=True, metavar="SECONDS")
@config_option
@json_option
def test(name: str, wait: float, path: Path, as_json: bool) -> None:
    """Have the provider send its test webhook, and wait until it arrives."""
    from gateway.operations.registration import test

    config, source = _source(path, name)
    receipt = with_store(
        config, lambda store: test(store, source, wait, lambda step: click.echo(step, err=True))
    )
    show(
        receipt,
        as_json,
        lambda found: click.echo(f"The test came, correctly signed, and is stored as {found.id}."),
    )


@sources.command()
@click.argument("name")
@click.argument("id")
@config_option
@json_option
def probe(name: str, id: str, path: Path, as_json: bool) -> None:
    """Show what the API answers for a payment, and how the gateway reads it. It stores nothing.

    ID is a provider id, an external id or an end-to-end id.
    """
    from gateway.cli import render_sources
    from gateway.operations.probe import probe

    show(found := _run(probe(_source(path, name)[1], id)), as_json, render_sources.probe)
    sys.exit(bool(found.problems))


@click.command()
@click.option("--source", "name", required=True, help="Whose provider to ask.")
@click.option("--since", metavar="TIME", help="In ISO 8601; UTC if it has no zone. Default: a day ago.")
@config_option
@json_option
def reconcile(name: str, since: str | None, path: Path, as_json: bool) -> None:
    """Sweep the provider's lists now, forward what was missing, and report it."""
    from gateway.cli import render_sources
    from gateway.operations.reconcile import reconcile
    from gateway.operations.sources import confirming

    source = confirming(config := load(path), name)
    with status_line() as tell:

        def progress(listed: int, found: int, done: int) -> None:
            tell(f"{listed:,} listed, {done:,} of {found:,} looked up")

        report = with_store(config, lambda store: reconcile(store, source, since, actor(), progress))
    show(report, as_json, render_sources.reconciliation)
    sys.exit(bool(report.waiting))


def _source(path: Path, name: str) -> tuple[Config[Provider], Provider]:
    from gateway.operations.sources import named

    return (config := load(path, registering=True)), named(config, name)


def _run(work: Coroutine[Any, Any, T]) -> T:
    import asyncio

    return asyncio.run(work)


def _approver(config: Config[Provider], action: str, name: str, yes: bool, dry_run: bool) -> Approve:
    from gateway.store.actions import record_action

    async def approve(changes: list[Change]) -> bool:
        for each in changes:
            click.echo(
                printable(f"  {each.what}: {each.before or '(none)'} -> {each.after or '(none)'}"), err=True
            )
        if dry_run:
            return False
        if not yes and any(each.before for each in changes):
            _require_yes()
        # Before the first start, there is no database to record it in.
        with suppress(GatewayError):
            async with opened(config) as store:
                await store.write(record_action, actor(), action, name)
        return True

    return approve


def _require_yes() -> None:
    with suppress(click.Abort):
        if click.confirm("This changes what is live. Go on?", err=True):
            return
    raise GatewayError("nothing was changed; answer y, or say --yes")
