"""`gateway demo`."""

from __future__ import annotations

import select
import signal
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gateway.cli.terminal import printable

if TYPE_CHECKING:
    from gateway.sandbox.stage import Stage


@click.command()
def demo() -> None:
    """Tell the whole story against the sandbox, with no configuration."""
    from gateway.sandbox.demo import Story
    from gateway.sandbox.stage import Stage

    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with (
        tempfile.TemporaryDirectory(prefix="gateway-demo-") as folder,
        (stage := Stage(Path(folder))).running(),
    ):
        click.echo("The gateway, three stand-in providers and a shop are running on this machine.")
        Story(
            stage,
            scene=lambda title: click.secho(f"\n{title}", bold=True),
            tell=lambda line: click.echo(f"  {click.style('ok', fg='green')}  {line}"),
        ).play()
        click.echo(f"\nThe console is at {stage.admin_url}/\nSign in with the token {stage.token}")
        if sys.stdin.isatty():
            with suppress(KeyboardInterrupt):
                _stay_up(stage)


def _stay_up(stage: Stage) -> None:
    gateway = sys.argv[0] if Path(sys.argv[0]).name == "gateway" else f"{sys.executable} -m gateway"
    click.echo(
        f"\nIt stays up until Enter or Ctrl-C. In another terminal:\n\n"
        f"  export GATEWAY_CONFIG={stage.config}\n"
        f"  {gateway} status\n  {gateway} trace order-1\n  {gateway} sandbox refund order-3 --amount 5\n"
        f"  curl -H 'Authorization: Bearer {stage.token}' {stage.admin_url}/v1/events\n"
    )
    told = len(stage.shop.events)
    while not select.select([sys.stdin], [], [], 0.1)[0]:
        for event in stage.shop.events[told:]:
            click.echo(f"  the shop got {event['type']} for {printable(event['subject'])}")
            told += 1
    # Or the shell would get the line.
    sys.stdin.readline()
