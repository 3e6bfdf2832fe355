"""Commands that set up and run the gateway."""

import shlex
from pathlib import Path

import click

from gateway.cli.context import load
from gateway.cli.options import config_option, json_option
from gateway.cli.terminal import printable, show


@click.command()
@config_option
def init(path: Path) -> None:
    """Write a configuration that works with the sandbox."""
    from gateway.config.template import Ports, write_template

    write_template(path, Ports())
    named = click.get_current_context().get_parameter_source("path") == click.core.ParameterSource.COMMANDLINE
    flag = f" --config {shlex.quote(str(path))}" if named else ""
    click.echo(
        f"Wrote {path}, readable only by you. Set consumers.orders.url to your service, then:\n\n"
        f"  gateway sandbox{flag} &\n  gateway serve{flag} &\n  gateway sandbox pay monkeypay{flag}"
    )


@click.command()
@config_option
@json_option
def check(path: Path, as_json: bool) -> None:
    """Validate the configuration, and say what it sets up."""
    from gateway.config.file import warnings
    from gateway.providers.signature import fingerprint

    config = load(path)
    sources = {
        name: {
            "provider": source.provider,
            "secret_fingerprints": [fingerprint(each) for each in source.secrets],
        }
        for name, source in config.sources.items()
    }

    def render(_: object) -> None:
        click.echo(f"{path} is valid.")
        for name, source in config.sources.items():
            prints = ", ".join(sources[name]["secret_fingerprints"])
            proofs = [f"secret fingerprint {prints}"] if prints else []
            proofs += (
                [f"client certificate of {' or '.join(source.client_names)}"] if source.client_ca else []
            )
            click.echo(f"  source {name}: {source.provider} at POST /webhooks/{name}, {', '.join(proofs)}")
        for name, consumer in config.consumers.items():
            click.echo(
                f"  consumer {name}: {printable(', '.join(consumer.events or ['everything but alerts']))}"
            )
        for warning in warnings(config):
            click.echo(f"  warning: {printable(warning)}")

    show(
        {"sources": sources, "consumers": list(config.consumers), "warnings": list(warnings(config))},
        as_json,
        render,
    )


@click.command()
@config_option
@click.option(
    "--role",
    type=click.Choice(["all", "edge", "worker"]),
    default="all",
    help="The edge takes webhooks. The worker confirms, delivers and serves the admin API.",
)
@click.option(
    "--log-level", type=click.Choice(["info", "warning", "error"]), default="info", show_default=True
)
def serve(path: Path, role: str, log_level: str) -> None:
    """Run the gateway until SIGTERM or Ctrl-C."""
    import structlog

    from gateway import logs
    from gateway.config.file import warnings

    config = load(path)
    logs.configure(log_level)
    for warning in warnings(config):
        structlog.get_logger().warning(warning)

    from gateway.node.serve import serve

    serve(config, role)
