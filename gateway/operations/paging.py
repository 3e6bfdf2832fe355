"""Filters and cursors of lists."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from msgspec import Struct

from gateway.errors import BadRequest
from gateway.model.times import parse_time
from gateway.store.ids import format_id, parse_id
from gateway.store.records import Window

T = TypeVar("T")
LARGEST_PAGE = 1000


class Page(Struct, Generic[T]):
    items: list[T]
    next: str | None


def require_limit(limit: int) -> None:
    if not 1 <= limit <= LARGEST_PAGE:
        raise BadRequest(f"limit: use 1 to {LARGEST_PAGE}")


def window(
    source: str | None = None,
    since: str | None = None,
    until: str | None = None,
    after: str | None = None,
    limit: int = LARGEST_PAGE,
) -> Window:
    require_limit(limit)
    before = parse_id("cur", after) if after else None
    if after and before is None:
        raise BadRequest("after: use the `next` of an earlier page")
    # One more than asked shows whether another page follows.
    return Window(source, time_filter("since", since), time_filter("until", until), before, limit + 1)


def page(rows: Sequence[Any], asked: Window, view: Callable[[Any], T]) -> Page[T]:
    """Each row starts with its key."""
    shown = rows[: asked.limit - 1]
    return Page(
        [view(row) for row in shown], format_id("cur", shown[-1][0]) if len(rows) > len(shown) else None
    )


def time_filter(name: str, text: str | None) -> float | None:
    if not text:
        return None
    try:
        # Bare digits could be a year, a date or seconds.
        if not text.isdigit():
            return parse_time(text)
    except ValueError:
        pass
    raise BadRequest(f"{name}: write a time in ISO 8601, such as 2027-01-31 or 2027-01-31T12:00:00Z")
