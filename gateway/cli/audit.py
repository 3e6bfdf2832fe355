"""`gateway audit`."""

from __future__ import annotations

import os
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gateway.cli.context import actor, load, with_store
from gateway.cli.options import config_option, dry_run_option, json_option, window_options
from gateway.cli.terminal import progress, show, status_line
from gateway.errors import BadRequest, GatewayError

if TYPE_CHECKING:
    from gateway.audit.checkpoint import Checkpoint
    from gateway.store.database import Store

File = click.Path(path_type=Path, dir_okay=False)


@click.group()
def audit() -> None:
    """Prove what was sent, hand it over, or erase a person's data."""


@audit.command()
@click.argument("bundle", required=False, type=File)
@click.option("--checkpoint", "kept", type=File, help="A checkpoint that the chain must still hold.")
@click.option("--key", help="The public key that must have signed: ed25519:…, or a PEM file.")
@config_option
@json_option
def verify(bundle: Path | None, kept: Path | None, key: str | None, path: Path, as_json: bool) -> None:
    """Check every record against the chain. With BUNDLE, check that instead, with no configuration."""
    from gateway.audit.bundle import check
    from gateway.audit.verify import verify
    from gateway.cli import render_audit

    key = key if key is None or key.startswith("ed25519:") else _read("--key", Path(key))
    if bundle:
        if kept:
            raise BadRequest("--checkpoint: it is for the database; a bundle needs only --key")
        with progress("Checking") as advance:
            checked = check(bundle, key, advance)
        show(checked, as_json, render_audit.bundle)
        sys.exit(bool(checked.manifest.counts.get("broken")))
    config, checkpoint = load(path), _checkpoint(kept) if kept else None
    with progress("Verifying") as advance:
        verdict = with_store(config, lambda _: verify(config, checkpoint, key, advance))
    show(verdict, as_json, render_audit.verdict)
    sys.exit(bool(verdict.problem))


@audit.command()
@config_option
@json_option
def checkpoint(path: Path, as_json: bool) -> None:
    """Print the chain's head, signed, as JSON. Keep it where this machine can't change it."""
    from gateway.audit.checkpoint import checkpoint

    config = load(path)
    show(with_store(config, lambda store: checkpoint(store, config.audit.key_file)), True, print)


@audit.command()
@click.argument("q", metavar="[REF]", required=False)
@window_options
@click.option(
    "-o",
    "--output",
    type=File,
    default="evidence.zip",
    show_default=True,
    help="A new file; - for standard output.",
)
@config_option
@json_option
def export(output: Path, path: Path, as_json: bool, **chosen: Any) -> None:
    """Write a signed zip of one payment's evidence, or a period's."""
    from gateway.audit.export import Selection, begin
    from gateway.cli import render_audit

    config, piped = load(path), str(output) == "-"
    if piped and sys.stdout.isatty():
        raise GatewayError("a terminal is no place for a zip; name a new file with -o")
    if not piped and output.exists():
        raise GatewayError(f"{output} exists already; name a new file with -o")

    async def write(store: Store, file: Any) -> dict[str, int]:
        export = await begin(store, config, Selection(**chosen), actor())
        with status_line() as tell:
            async for chunk in export.chunks():
                file.write(chunk)
                tell(f"{export.counts.total():,} records")
        file.flush()
        return export.manifest.counts

    try:
        if piped:
            counts = with_store(config, lambda store: write(store, sys.stdout.buffer))
        else:
            # Private from the start, and named only once it is whole.
            with tempfile.NamedTemporaryFile(dir=output.parent, prefix=f".{output.name}-") as file:
                counts = with_store(config, lambda store: write(store, file))
                os.link(file.name, output)
            show(counts, as_json, lambda _: render_audit.export(counts, output))
    except OSError as error:
        raise GatewayError(f"can't write {output} ({error.strerror})") from None
    if counts.get("broken"):
        raise GatewayError("some of its records don't match their seals; run `gateway audit verify`")


@audit.command()
@click.option("--document", required=True, help="The person's CPF or CNPJ, with or without punctuation.")
@click.option("--reference", help="Goes on record, such as the number of the request.")
@dry_run_option
@config_option
@json_option
def erase(path: Path, as_json: bool, **request: Any) -> None:
    """Remove a person's data wherever it is stored. It can't be undone."""
    from gateway.audit.erase import Request, erase
    from gateway.cli import render_audit

    with status_line() as tell:
        erased = with_store(
            load(path),
            lambda store: erase(
                store, Request(**request), actor(), lambda rows: tell(f"{rows:,} rows searched")
            ),
        )
    show(erased, as_json, render_audit.erasure)
    if erased.unprocessed:
        raise GatewayError(
            f"{erased.unprocessed} receipts have yet to be processed, and were left; run this again later"
        )


def _read(option: str, path: Path) -> str:
    from gateway.config.values import read_text

    try:
        return read_text(path)
    except ValueError as error:
        raise BadRequest(f"{option}: {path} {error}") from None


def _checkpoint(path: Path) -> Checkpoint:
    import msgspec

    from gateway.audit.checkpoint import Checkpoint

    try:
        return msgspec.json.decode(_read("--checkpoint", path), type=Checkpoint)
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadRequest(
            f"--checkpoint: {path} is not one output of `gateway audit checkpoint`: {error}"
        ) from None
