"""Operations' results as text for a terminal. Lines are never wrapped, so that ids can be copied."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from gateway.cli.terminal import printable
from gateway.model.money import show_money
from gateway.operations.deliveries import DeliverySummary
from gateway.operations.paging import Page
from gateway.operations.receipts import ReceiptDetail, ReceiptSummary
from gateway.operations.status import Status, show_age
from gateway.operations.timeline import Moment, timeline
from gateway.operations.trace import Trace

if TYPE_CHECKING:
    from gateway.operations.recovery import Recovery

COLOURS = {
    **dict.fromkeys(("forwarded", "delivered"), "green"),
    **dict.fromkeys(("pending", "paused", "waiting", "skipped"), "yellow"),
    **dict.fromkeys(("rejected", "unconfirmed", "unrecognized", "failed", "failing", "removed"), "red"),
}


def status(found: Status) -> None:
    if not found.alerts:
        click.secho("No open alerts.", fg="green")
    for alert in found.alerts:
        scope = alert.source or alert.consumer or "the gateway"
        click.echo(f"{click.style(alert.type, fg='red', bold=True)}  {scope}  {printable(alert.message)}")
        about = f", about {printable(', '.join(alert.about[:3]))}" if alert.about else ""
        times = "once" if alert.count == 1 else f"{alert.count} times"
        click.secho(f"  {alert.id}: {times} since {alert.opened_at}{about}", dim=True)
        click.echo(f"  {alert.cure}")
    click.echo()
    table(
        ("source", "waiting", "oldest", "unconfirmed", "unrecognized", "rejected", "dropped", "last webhook"),
        [
            (
                each.name,
                each.backlog,
                show_age(each.backlog_age_seconds),
                each.unconfirmed,
                each.unrecognized,
                each.rejected,
                each.dropped,
                each.last_received_at if each.configured else "removed",
            )
            for each in found.sources
        ],
    )
    click.echo()
    table(
        ("consumer", "state", "waiting", "oldest", "last failure"),
        [
            (each.name, each.state, each.backlog, show_age(each.backlog_age_seconds), each.last_failure)
            for each in found.consumers
        ],
    )


def trace(found: Trace) -> None:
    for subject in found.subjects:
        ids = [each for each in (subject.provider, subject.external_id, subject.end_to_end_id) if each]
        click.echo(f"{click.style(printable(subject.subject), bold=True)}  {subject.status}")
        click.secho("  " + printable("  ".join(ids)), dim=True)
    if found.subjects:
        click.echo()
    if lines := [(*moment[:3], _details(moment)) for moment in timeline(found)]:
        table(("time (UTC)", "what", "result", "details"), lines)
    if found.truncated:
        click.echo("Only the latest 1000 of each are shown.")


def receipts(page: Page[ReceiptSummary]) -> None:
    rows = [(each.id, each.received_at, each.source, each.outcome, each.reason) for each in page.items]
    table(("receipt", "received (UTC)", "source", "outcome", "reason"), rows)
    _more(page)


def deliveries(page: Page[DeliverySummary]) -> None:
    rows = [
        (each.id, each.consumer, each.state, each.type, each.event, each.failures, each.due_at)
        for each in page.items
    ]
    table(("delivery", "consumer", "state", "type", "event", "failures", "next (UTC)"), rows)
    _more(page)


def _more(page: Page[Any]) -> None:
    if page.next:
        click.secho(f"More with --after {page.next}", dim=True)


def receipt(found: ReceiptDetail, content: bytes) -> None:
    for name in found.__struct_fields__:
        if name != "headers" and (value := getattr(found, name)) not in (None, ""):
            click.echo(f"{click.style(name.ljust(19), dim=True)}{_cell(printable(value), 0)}")
    click.echo()
    for name, value in found.headers.items():
        click.echo(printable(f"{name}: {value}"))
    click.echo()
    escaped(content)


def recovery(found: "Recovery", past_tense: str) -> None:
    verb = "would be" if found.dry_run else "were"
    click.echo(f"Of {found.examined:,} receipts, {found.recovered:,} {verb} {past_tense}.")
    for reason, count in found.remaining.items():
        click.echo(printable(f"  {count:,} not: {reason}"))


def body(content: bytes) -> None:
    """Exact, unless a terminal would obey what it holds."""
    if sys.stdout.isatty():
        escaped(content)
    else:
        click.echo(content, nl=False)


def escaped(content: bytes) -> None:
    click.echo("\n".join(map(printable, content.decode(errors="backslashreplace").split("\n"))))


def _details(moment: Moment) -> str:
    each = moment.record
    match moment.what:
        case "receipt":
            return f"{each.id} {each.reason or ''}"
        case "reading":
            return f"GET {each.path}"
        case "event":
            change = show_money(each.data.get("balance_change"), each.data.get("currency"))
            return str(each.id) + (f" balance {change}" if change else "")
        case "attempt":
            return f"{each.event} to {each.consumer}: {each.error or f'HTTP {each.status}'}"
        case "alert":
            return f"{each.id} {'closed' if each.closed_at else 'open'}"
        case "delivery":
            held = ", after an earlier event" if each.state == "pending" and not each.due_at else ""
            return f"{each.event} to {each.consumer}, as {each.id}{held}"


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    cells = [["-" if value is None else printable(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(header, *cells, strict=True)]
    widths[-1] = 0
    lines = [click.style("  ".join(map(str.ljust, header, widths)), bold=True)]
    click.echo("\n".join(lines + ["  ".join(map(_cell, row, widths)).rstrip() for row in cells]))


def _cell(text: str, width: int) -> str:
    return click.style(text.ljust(width), fg=COLOURS[text]) if text in COLOURS else text.ljust(width)
