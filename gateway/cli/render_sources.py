"""What the provider's side answered, as text for a terminal."""

from collections.abc import Mapping

import click
import msgspec

from gateway.cli.render import escaped, table
from gateway.cli.terminal import printable
from gateway.operations.probe import Probe
from gateway.operations.reconcile import Report
from gateway.operations.registration import Plan
from gateway.providers.registrar import Registrations


def registrations(by_source: Mapping[str, Registrations]) -> None:
    for name, found in by_source.items():
        click.secho(name, bold=True)
        for each in found.webhooks:
            click.echo(
                printable(f"  {each.url}  {each.id or ''}  {'' if each.active else 'inactive'}".rstrip())
            )
            click.secho(printable(f"    {', '.join(each.events)}"), dim=True)
        for note in found.notes or ([] if found.webhooks else ["Nothing is registered."]):
            click.echo(printable(f"  {note}"))


def plan(found: Plan, source: str) -> None:
    if found.changes:
        click.echo("Done." if found.applied else "Nothing was changed.")
    elif not found.notes:
        click.echo("Nothing needs to change.")
    if found.secret_file:
        click.echo(
            f"The provider's secret is in {printable(found.secret_file)}, readable only by you.\nSee that"
            f' sources.{source}.secrets names that file with "file:", and restart the gateway.\nThen'
            " `gateway receipts recheck` recovers whatever was rejected in between."
        )
    for note in found.notes:
        click.echo(printable(note))


def probe(found: Probe) -> None:
    for call in found.calls:
        click.secho(printable(f"GET {call.path}: HTTP {call.status}"), bold=True)
        escaped(call.body.encode())
        click.echo()
    for subject, data in found.read_as.items():
        click.secho(printable(f"The gateway reads {subject}"), bold=True)
        for name, value in msgspec.to_builtins(data).items():
            shown = (
                ", ".join(str(each) for each in value.values() if each) if isinstance(value, dict) else value
            )
            click.echo(printable(f"  {name:17}{shown or '-'}"))
    for problem in found.problems:
        click.secho(printable(f"{problem.message}. Check {' and '.join(problem.settings)}."), fg="red")


def reconciliation(report: Report) -> None:
    if report.missing:
        rows = [
            (each.subject, each.external_id, each.was or "unknown", each.now, each.waiting)
            for each in report.missing
        ]
        table(("subject", "external id", "was", "is now", "still waiting, as"), rows)
        click.echo()
    click.echo(
        f"{report.source} listed {report.listed:,} since {report.since}:"
        f" {report.recovered:,} were missing and are now forwarded,"
        f" and {report.waiting:,} still wait for the API."
    )
