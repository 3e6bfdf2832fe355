"""The sandbox's commands, and the demo."""

from __future__ import annotations

import select
import signal
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gateway.cli.common import config_option, json_option, load, printable, show
from gateway.errors import GatewayError

if TYPE_CHECKING:
    from gateway.sandbox.remote import Remote
    from gateway.sandbox.stage import Stage

Decorator = Callable[[Any], Any]

TROUBLE: list[Decorator] = [
    click.option(
        "--repeat", type=click.IntRange(1, 1000), default=1, help="Send each webhook this many times."
    ),
    click.option("--drop", is_flag=True, help="Send no webhook."),
    click.option("--late", is_flag=True, help="Send the webhooks after those of the payment's next step."),
    click.option(
        "--lag", default=0.0, metavar="SECONDS", help="Let the API show the earlier state for so long."
    ),
    click.option("--forge", is_flag=True, help="Sign with a wrong secret, and change nothing."),
    click.option("--lie", is_flag=True, help="Sign correctly, but change nothing."),
]
NEW_PAYMENT: list[Decorator] = [
    click.argument("source"),
    click.option("--amount", default="10.50", show_default=True, help="In reais."),
    click.option("--external-id", help="Your own id for it."),
    click.option("--payout", is_flag=True, help="Money out."),
    click.option("--internal", is_flag=True, help="A transfer between Monetarie accounts."),
]
STEPS: dict[str, tuple[str, list[Decorator]]] = {
    "process": ("Start to process a payment.", []),
    "succeed": ("Settle a payment.", []),
    "fail": ("Have a payment refused.", []),
    "expire": ("Let a payment expire.", []),
    "cancel": ("Cancel a payment.", []),
    "refund": ("Refund a payment.", [click.option("--amount", help="In reais. Default: all that is left.")]),
    "dispute": ("Open a dispute of a payment.", []),
    "defend": ("Defend a payment's dispute.", []),
    "resolve": (
        "End a payment's dispute.",
        [click.option("--result", type=click.Choice(["won", "lost", "cancelled"]), default="won")],
    ),
}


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


@click.group(invoke_without_command=True)
@config_option
@click.pass_context
def sandbox(context: click.Context, path: Path) -> None:
    """Run stand-ins for the providers, to develop against.

    With no command, it plays every source whose api.base_url is on this machine. The commands
    tell the running sandbox what happens next. PAYMENT is an id or an external id.
    """
    if context.invoked_subcommand:
        context.default_map = {context.invoked_subcommand: {"path": path}}
        return
    import uvloop

    from gateway import logs
    from gateway.sandbox import remote, server

    config = load(path)
    logs.configure("info")
    lines = [f"  {name}: its API is at {url.geturl()}" for name, url in remote.base_urls(config).items()]
    greeting = "\n".join([f"The sandbox sends webhooks to {config.server.listen.local_url}.", *lines])
    uvloop.run(server.run(config, on_ready=lambda: click.echo(greeting)))


def _command(name: str, *options: Decorator, help: str | None = None) -> Decorator:
    def register(function: Any) -> Any:
        for option in reversed([*options, config_option, json_option]):
            function = option(function)
        return sandbox.command(name, help=help)(function)

    return register


@_command("create", *NEW_PAYMENT, *TROUBLE)
def create(path: Path, as_json: bool, **options: Any) -> None:
    """Create a payment that waits to be paid."""
    _report(_remote(path).create(**options), as_json)


@_command("pay", *NEW_PAYMENT, *TROUBLE)
def pay(path: Path, as_json: bool, **options: Any) -> None:
    """Create a payment, and settle it at once."""
    remote = _remote(path)
    new = {name: options.pop(name) for name in ("source", "amount", "external_id", "payout", "internal")}
    _report(remote.step(remote.create(**new, drop=True)["payment"]["id"], "succeed", **options), as_json)


def _step(path: Path, as_json: bool, **options: Any) -> None:
    _report(_remote(path).step(action=str(click.get_current_context().info_name), **options), as_json)


for _name, (_help, _options) in STEPS.items():
    _command(_name, click.argument("payment"), *_options, *TROUBLE, help=_help)(
        lambda **given: _step(**given)
    )


@sandbox.command("source")
@click.argument("provider")
@config_option
def print_source(provider: str, path: Path) -> None:
    """Print a source for the sandbox to play, to add to the configuration."""
    from gateway.config.reader import unknown
    from gateway.sandbox.dotted import as_toml
    from gateway.sandbox.registry import STAND_INS

    if provider not in STAND_INS:
        raise click.BadParameter(unknown(provider, STAND_INS, "provider"), param_hint="PROVIDER")
    table = STAND_INS[provider].settings(provider, f"{_url(path)}/{provider}")
    click.echo(f"\n[sources.{provider}]\n{as_toml(table)}", nl=False)


@_command("test", click.argument("source"))
def send_test(source: str, path: Path, as_json: bool) -> None:
    """Send the provider's test webhook."""
    _report(_remote(path).send_test(source), as_json)


@_command(
    "break",
    click.argument("source"),
    click.option("--calls", default=1, show_default=True, help="How many lookups go wrong; 0 mends the API."),
    click.option("--status", default=500, show_default=True, help="Their status; 200 answers properly."),
    click.option("--retry-after", type=int, metavar="SECONDS", help="Their Retry-After."),
    click.option("--garbage", is_flag=True, help="Answer 200, but not with JSON."),
    click.option("--delay", default=0.0, metavar="SECONDS", help="Wait before answering."),
)
def break_api(source: str, path: Path, as_json: bool, **fault: Any) -> None:
    """Make a provider's API fail."""
    answer = _remote(path).break_api(source, **fault)
    show(
        answer,
        as_json,
        lambda set_to: click.echo(f"The next {set_to['calls']} lookups at {source} go wrong."),
    )


def _url(path: Path) -> str:
    from gateway.sandbox.remote import base_urls

    return f"http://{next(iter(base_urls(load(path)).values())).netloc}"


def _remote(path: Path) -> Remote:
    from gateway.sandbox.remote import Remote

    remote = Remote(_url(path))
    click.get_current_context().call_on_close(remote.close)
    return remote


def _report(sent: Any, as_json: bool) -> None:
    def render(_: object) -> None:
        if payment := sent["payment"]:
            click.echo(
                printable(
                    f"{payment['external_id']} ({payment['id']}): R$ {payment['amount']}, {payment['status']}"
                )
            )
        answers = ", ".join(str(status or "nothing") for status in sent["webhooks"])
        click.echo(f"The gateway answered {answers}." if answers else "No webhook was sent.")

    show(sent, as_json, render)
    if None in sent["webhooks"]:
        raise GatewayError("a webhook didn't reach the gateway, and is lost; is `gateway serve` running?")


COMMANDS = [demo, sandbox]
