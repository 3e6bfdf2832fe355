import pytest

from gateway.providers.document import Document, Unreadable
from gateway.providers.listing import MOST_PAGES, Listing, Page, Span, more_follow


async def test_a_list_with_no_end_is_given_up():
    async def endless(lookup, span):
        return Page([Document({"id": span.pages}, {})], [], more=True)

    span = Span(0, 1)
    for _ in range(MOST_PAGES - 1):
        _, span = await Listing(endless).turn_page(None, span)
    with pytest.raises(Unreadable, match="has not ended"):
        await Listing(endless).turn_page(None, span)


def test_a_long_absence_is_covered_in_overlapping_spans_from_start_at():
    listing, swept_until, spans = Listing(None, longest_span=86400), 0, []
    while swept_until < 300_000:
        span = listing.span(swept_until, start_at=100_000, now=300_000)
        spans.append((span.since, swept_until := span.until))
    assert spans == [(100_000, 186_400), (182_800, 272_800), (269_200, 300_000)]


@pytest.mark.parametrize(
    ("markers", "count", "more"),
    [
        ({"hasMore": False}, 100, False),
        ({"totalPages": 2}, 3, True),
        ({"per_page": 20}, 20, True),
        ({"per_page": 20}, 15, False),
        ({"limit": 20, "total": 20}, 20, False),
        ({}, 50, True),
        ({}, 7, False),
    ],
)
def test_whether_more_pages_follow(markers, count, more):
    assert more_follow(Document(markers, {}), count, Span(0, 1)) is more
