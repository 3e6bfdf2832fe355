"""Sweeping a provider's list of recent activity, a page at a time."""

import hashlib
import math
from collections.abc import Awaitable, Callable

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gateway.model.claim import Claim
from gateway.model.state import State
from gateway.providers.api import Lookup
from gateway.providers.document import Document, Unreadable

PAGE_SIZE = 100
MOST_PAGES = 2000
# Providers list some things late, and their clocks are not ours.
OVERLAP = 3600.0


class Span(Struct, frozen=True):
    """The time that is being swept, and how far the sweep has got in it."""

    since: float
    until: float
    # How many pages were read, and the last one's `next`.
    pages: int = 0
    cursor: str = ""
    # Of the first page and the latest.
    digests: tuple[bytes, ...] = ()


class Page(Struct, frozen=True):
    # All of them, as the provider gave them.
    items: list[Document]
    # What those that matter say.
    claims: list[Claim]
    more: bool
    next: str = ""


class Listing(Struct, frozen=True):
    fetch: Callable[[Lookup, Span], Awaitable[Page]]
    # Where the provider filters by time, a long absence is swept in spans of this many seconds.
    longest_span: float = math.inf

    def span(self, swept_until: float, start_at: float, now: float) -> Span:
        since = max(swept_until - OVERLAP, start_at)
        return Span(since, min(now, max(swept_until, since) + self.longest_span))

    async def turn_page(self, lookup: Lookup, span: Span) -> tuple[Page, Span | None]:
        """The next page, and what is left after it. Odd paging raises Unreadable."""
        page = await self.fetch(lookup, span)
        digest = hashlib.sha256(msgspec.json.encode([item.at("") for item in page.items])).digest()
        if page.more and not page.items:
            raise Unreadable(f"page {span.pages + 1} is empty, but more are announced")
        if digest in span.digests:
            raise Unreadable(f"page {span.pages + 1} repeats an earlier one")
        if not page.more:
            return page, None
        if span.pages + 1 >= MOST_PAGES:
            raise Unreadable(f"the list has not ended after {MOST_PAGES} pages")
        return page, replace(
            span, pages=span.pages + 1, cursor=page.next, digests=(*span.digests[:1], digest)
        )


def listed(keys: State, lookup: str, read: Callable[[], State]) -> Claim:
    """An entry that can't be read is still looked up, by its keys."""
    try:
        return Claim(read(), lookup)
    except Unreadable:
        # With a version it counts as a repeat in the next sweep.
        return Claim(replace(keys, version=keys.version or 0), lookup)


def more_follow(paging: Document, count: int, span: Span) -> bool:
    """For numbered pages whose markers are not documented."""
    for name in ("has_more", "hasMore", "hasNextPage"):
        if isinstance(more := paging.get(name), bool):
            return more
    if isinstance(pages := paging.get("total_pages", "totalPages"), int):
        return span.pages + 1 < pages
    size, total = paging.get("per_page", "limit"), paging.get("total")
    if isinstance(size, int) and size > 0:
        return (span.pages + 1) * size < total if isinstance(total, int) else count >= size
    # A page of a round size may have been cut by a limit of the provider's own.
    return count > 0 and count % 5 == 0
