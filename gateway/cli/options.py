"""The options that several commands take."""

from pathlib import Path
from typing import Any

import click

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
ids_argument = click.argument("ids", metavar="[ID]...", nargs=-1)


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
