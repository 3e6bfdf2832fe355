"""The feed's route: pages, long polls and Server-Sent Events."""

from collections.abc import AsyncIterator
from contextlib import suppress

from litestar import Response, get
from litestar.di import NamedDependency
from litestar.openapi import ResponseSpec
from litestar.params import FromQuery, SkipValidation
from litestar.response import Stream
from msgspec import Struct

from gateway.admin.dependencies import AnyRequest
from gateway.errors import GatewayError
from gateway.model.event import Event
from gateway.operations.feed import Batch, Feed, cursor
from gateway.operations.paging import LARGEST_PAGE

# Proxies cut a connection that is silent for a minute.
HEARTBEAT = 15.0


class FeedPage(Struct):
    items: list[Event]
    next: str


@get(
    "/feed",
    summary="A consumer's events in commit order; with Accept: text/event-stream, as a stream",
    responses={200: ResponseSpec(FeedPage, generate_examples=False, description="A page")},
)
async def read_feed(
    feed: NamedDependency[SkipValidation[Feed]],
    request: AnyRequest,
    after: FromQuery[str | None] = None,
    limit: FromQuery[int] = 100,
    wait: FromQuery[float] = 0,
) -> Response[bytes] | Stream:
    name = request.state.actor
    if "text/event-stream" not in request.headers.get("accept", ""):
        batch = await feed.page(name, after, limit, wait)
        # The stored bytes, so that an event is the same however it is had.
        body = b'{"items":[%b],"next":"%b"}' % (
            b",".join(row.body for row in batch.rows),
            batch.next.encode(),
        )
        return Response(body, media_type="application/json")
    first = await feed.page(name, request.headers.get("last-event-id") or after, LARGEST_PAGE, 0)
    chunks = _as_events(feed.stream(name, first, LARGEST_PAGE, HEARTBEAT))
    return Stream(chunks, media_type="text/event-stream", headers={"x-accel-buffering": "no"})


async def _as_events(batches: AsyncIterator[Batch]) -> AsyncIterator[bytes]:
    # The stream just ends: the reader comes back with its last id, and then hears why.
    with suppress(GatewayError):
        async for batch in batches:
            yield (
                b"".join(
                    b"id: %b\nevent: %b\ndata: %b\n\n" % (cursor(position, at).encode(), type.encode(), body)
                    for position, type, at, body in batch.rows
                )
                or b": nothing new\n\n"
            )
