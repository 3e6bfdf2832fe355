"""What an audit found, as text for a terminal."""

from pathlib import Path

import click

from gateway.audit.bundle import Checked
from gateway.audit.erase import Erased
from gateway.audit.verify import Verdict
from gateway.cli.terminal import printable


def verdict(found: Verdict) -> None:
    if found.problem:
        click.secho(printable(f"Not intact: {found.problem}."), fg="red", bold=True)
        return
    click.secho(
        f"Intact: {_listed({f'{kind}s': count for kind, count in found.records.items()})}.", fg="green"
    )
    click.echo(f"Providers' signatures: {_listed(found.signatures)}.")
    if found.missing_secrets:
        missing = ", ".join(found.missing_secrets)
        click.echo(f"To check the rest, add to retired_secrets those with the fingerprints {missing}.")
    if found.pruned or found.rewritten:
        click.echo(f"On record as removed: {_listed({'pruned': found.pruned, 'erased': found.rewritten})}.")
    click.echo(f"The chain has {found.position:,} seals, and its head is {found.head}.")


def bundle(checked: Checked) -> None:
    manifest = checked.manifest
    click.secho(f"Its {checked.files} files are as they were signed: {_listed(manifest.counts)}.", fg="green")
    click.echo(
        printable(
            f"Made at {manifest.created_at} by {manifest.created_by}, and signed with {checked.signed_by}"
        )
    )
    if not checked.key_given:
        click.echo("Anyone can sign a bundle: compare that key with the merchant's, or give it as --key.")
    if manifest.counts.get("broken"):
        click.secho("Some of its records did not match their seals when it was made.", fg="red", bold=True)


def erasure(erased: Erased) -> None:
    click.echo(f"{'Would erase' if erased.dry_run else 'Erased'} from: {_listed(erased.counts)}.")
    if erased.action:
        click.echo(
            f"It is on record as {erased.action}. Backups, bundles and consumers keep their own copies."
        )


def export(counts: dict[str, int], output: Path) -> None:
    click.echo(f"Wrote {printable(output)}, readable only by you: {_listed(counts)}.")


def _listed(counts: dict[str, int]) -> str:
    return printable(
        ", ".join(f"{name.replace('_', ' ')} {count:,}" for name, count in counts.items() if count)
        or "nothing"
    )
