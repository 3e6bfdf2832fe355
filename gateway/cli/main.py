"""The `gateway` command."""

import sys

import click

from gateway.cli import audit, database, deliveries, operate, run, sandbox, sources
from gateway.cli.common import printable
from gateway.errors import BadRequest, ConfigError, GatewayError


@click.group(
    commands=[
        *run.COMMANDS,
        *operate.COMMANDS,
        *deliveries.COMMANDS,
        *sources.COMMANDS,
        *audit.COMMANDS,
        *database.COMMANDS,
        *sandbox.COMMANDS,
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
