"""The `gateway` command. Each command imports what it needs as it runs, so that the others start quickly."""

import sys

import click

from gateway.cli import audit, database, deliveries, demo, receipts, run, sandbox, sources, status
from gateway.cli.terminal import printable
from gateway.errors import BadRequest, ConfigError, GatewayError


@click.group(
    commands=[
        *(demo.demo, run.init, run.check, run.serve, sandbox.sandbox),
        *(status.status, status.trace, status.alerts, receipts.receipts),
        *(deliveries.deliveries, deliveries.consumers, deliveries.replay),
        *(sources.sources, sources.reconcile, audit.audit, database.db),
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="gateway")
def gateway() -> None:
    """Turns payment providers' webhooks into confirmed, normalized events."""


def main() -> None:
    try:
        gateway(prog_name="gateway")
    except GatewayError as error:
        click.echo(f"gateway: {printable(error)}", err=True)
        sys.exit(2 if isinstance(error, ConfigError | BadRequest) else 1)
