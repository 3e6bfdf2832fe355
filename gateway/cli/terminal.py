"""Showing results and progress, with nothing in them that a terminal would obey."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import click

T = TypeVar("T")


@contextmanager
def progress(label: str) -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal. What it yields takes how much more is done, and how much there is in all."""
    with click.progressbar(length=1, label=label, file=sys.stderr, hidden=not sys.stderr.isatty()) as bar:

        def advance(done: int, total: int) -> None:
            bar.length, bar.finished = total, False
            bar.update(done)

        yield advance


@contextmanager
def status_line() -> Iterator[Callable[[str], None]]:
    """Progress with no known end: one line on a terminal, rewritten in place."""

    def tell(text: str) -> None:
        if sys.stderr.isatty():
            click.echo(f"\r\033[K{text}", nl=False, err=True)

    try:
        yield tell
    finally:
        tell("")


def show(value: T, as_json: bool, render: Callable[[T], None]) -> None:
    import json

    import msgspec

    if as_json:
        # In ASCII, so that no control character reaches a terminal.
        click.echo(json.dumps(msgspec.to_builtins(value), indent=2))
    else:
        render(value)


def printable(value: object) -> str:
    """Outside text, with whatever a terminal would obey escaped."""
    text = str(value)
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
