"""`gateway sandbox`."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gateway.cli.context import load
from gateway.cli.options import config_option, json_option
from gateway.cli.terminal import printable, show
from gateway.errors import GatewayError

if TYPE_CHECKING:
    from gateway.sandbox.remote import Remote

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


def _add_step(action: str, help: str, *options: Decorator) -> None:
    @_command(action, click.argument("payment"), *options, *TROUBLE, help=help)
    def step(path: Path, as_json: bool, **given: Any) -> None:
        _report(_remote(path).step(action=action, **given), as_json)


_add_step("process", "Start to process a payment.")
_add_step("succeed", "Settle a payment.")
_add_step("fail", "Have a payment refused.")
_add_step("expire", "Let a payment expire.")
_add_step("cancel", "Cancel a payment.")
_add_step(
    "refund", "Refund a payment.", click.option("--amount", help="In reais. Default: all that is left.")
)
_add_step("dispute", "Open a dispute of a payment.")
_add_step("defend", "Defend a payment's dispute.")
_add_step(
    "resolve",
    "End a payment's dispute.",
    click.option("--result", type=click.Choice(["won", "lost", "cancelled"]), default="won"),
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
            click.echo(printable(f"{payment['external_id']} ({payment['id']}): {_describe(payment)}"))
        answers = ", ".join(str(status or "nothing") for status in sent["webhooks"])
        click.echo(f"The gateway answered {answers}." if answers else "No webhook was sent.")

    show(sent, as_json, render)
    if None in sent["webhooks"]:
        raise GatewayError("a webhook didn't reach the gateway, and is lost; is `gateway serve` running?")


def _describe(payment: Any) -> str:
    from gateway.model.money import show_money

    words = [f"{show_money(payment['amount'])}, {payment['status']}"]
    words += [f"{show_money(amount)} refunded" for _, amount in payment["refunds"]]
    if dispute := payment["dispute"]:
        words.append(f"dispute {dispute['stage']}")
    return ", ".join(words)
