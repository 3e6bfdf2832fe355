"""Listing deliveries, and retrying, skipping or replaying them in bulk."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from gateway.errors import BadRequest, NotFound
from gateway.model.times import format_optional_time, format_time
from gateway.operations.consumers import require_consumer
from gateway.operations.events import event_types
from gateway.operations.paging import LARGEST_PAGE, Page, page, window
from gateway.operations.sources import require_known_source
from gateway.store import backlog, feed, records, roster
from gateway.store.actions import record_action
from gateway.store.database import Record, Store, Transaction
from gateway.store.ids import format_id, parse_id

STATES = ("pending", "delivered", "skipped")

# Takes how many have been dealt with.
Progress = Callable[[int], None]


class Selection(Struct, frozen=True, forbid_unknown_fields=True):
    ids: tuple[str, ...] = ()
    consumer: str | None = None
    state: str | None = None
    # These describe the event.
    source: str | None = None
    type: str | None = None
    subject: str | None = None
    since: str | None = None
    until: str | None = None
    dry_run: bool = False


class DeliverySummary(Struct):
    id: str
    consumer: str
    event: str
    type: str
    source: str | None
    state: str
    created_at: str
    failures: int
    # None unless it is the next of its subject to be sent.
    due_at: str | None


class Done(Struct):
    count: int
    dry_run: bool
    note: str | None = None


def list_deliveries(
    tx: Transaction, selection: Selection, after: str | None, limit: int
) -> Page[DeliverySummary]:
    choice = _choice(tx, selection, after, limit)
    return page(backlog.list_deliveries(tx, choice), choice.window, _summarize)


async def retry(store: Store, selection: Selection, actor: str, progress: Progress = lambda _: None) -> Done:
    """Pending ones go at once. Those that were skipped or delivered go again, if they are asked for."""

    def act(tx: Transaction, consumer: str, rows: Sequence[Record]) -> None:
        backlog.replay(tx, consumer, [row for row in reversed(rows) if row.state != "pending"])
        backlog.retry(tx, consumer, [row.id for row in rows])

    if selection.state == "delivered":
        raise BadRequest("state: to send delivered events again, replay them")
    state = selection.state or (None if selection.ids else "pending")
    return await _in_batches(store, replace(selection, state=state), act, "deliveries retry", actor, progress)


async def skip(store: Store, selection: Selection, actor: str, progress: Progress = lambda _: None) -> Done:
    """Gives up on pending ones, so that their subjects' later events can go."""
    if not (selection.ids or selection.consumer):
        raise BadRequest("consumer: name one, or give deliveries' ids; a skipped event is not sent")
    if selection.state not in (None, "pending"):
        raise BadRequest("state: only pending deliveries can be skipped")
    return await _in_batches(
        store, replace(selection, state="pending"), backlog.skip, "deliveries skip", actor, progress
    )


async def replay(store: Store, selection: Selection, actor: str, progress: Progress = lambda _: None) -> Done:
    """Sends a consumer the past events that it subscribes to, whether or not it had them."""
    if selection.ids or selection.state or not selection.consumer:
        raise BadRequest("consumer: name one, and choose its events by source, type, subject, since or until")
    name, choice = selection.consumer, await store.read(_choice, selection)
    consumer, subscription = await store.read(roster.consumer, name)
    if not consumer.configured:
        raise BadRequest("consumer: it has left the configuration")
    if not consumer.pushed:
        return await (store.read if selection.dry_run else store.write)(_rewind, selection, choice, actor)
    wants, head, after, count = subscription.matcher(), await store.read(feed.head), 0, 0

    def next_batch(tx: Transaction) -> tuple[int, int]:
        rows = backlog.events_to_replay(tx, choice, after, head)
        wanted = [row for row in rows if wants(row.type, row.source)]
        if not selection.dry_run:
            backlog.replay(tx, name, wanted)
        return rows[-1].position if rows else head, len(wanted)

    await _record(store, selection, "replay", actor)
    while after < head:
        after, found = await (store.read if selection.dry_run else store.write)(next_batch)
        progress(count := count + found)
    return Done(count, selection.dry_run)


def _rewind(tx: Transaction, selection: Selection, choice: backlog.Choice, actor: str) -> Done:
    if selection.source or selection.type or selection.subject or selection.until:
        raise BadRequest("since: it is the only filter for a consumer that reads the feed")
    name, head = str(selection.consumer), feed.head(tx)
    after = next((row.position - 1 for row in backlog.events_to_replay(tx, choice, 0, head)), head)
    consumer, subscription = roster.consumer(tx, name)
    # Never forwards: that would hide events that it has yet to read.
    after = min(after, consumer.read_until)
    if not selection.dry_run:
        feed.rewind(tx, name, after)
        record_action(tx, actor, "replay", selection)
    note = "Its feed begins there: have it read again with no cursor."
    return Done(feed.count_unread(tx, subscription, after)[0], selection.dry_run, note)


async def _in_batches(
    store: Store,
    selection: Selection,
    act: Callable[[Transaction, str, Sequence[Record]], None],
    action: str,
    actor: str,
    progress: Progress,
) -> Done:
    def next_batch(tx: Transaction, choice: backlog.Choice) -> Sequence[Record]:
        rows, by_consumer = backlog.list_deliveries(tx, choice), defaultdict(list)
        for row in () if selection.dry_run else rows:
            by_consumer[row.consumer].append(row)
        for consumer, theirs in by_consumer.items():
            act(tx, consumer, theirs)
        return rows

    choice, count = await store.read(_choice, selection), 0
    await _record(store, selection, action, actor)
    while rows := await (store.read if selection.dry_run else store.write)(next_batch, choice):
        choice = replace(choice, window=replace(choice.window, before=rows[-1].id))
        progress(count := count + len(rows))
    if selection.ids and not count:
        raise NotFound("no such delivery is in a state for that; `gateway deliveries list` shows them")
    return Done(count, selection.dry_run)


async def _record(store: Store, selection: Selection, action: str, actor: str) -> None:
    if not selection.dry_run:
        await store.write(record_action, actor, action, selection)


def _choice(
    tx: Transaction, selection: Selection, after: str | None = None, limit: int = LARGEST_PAGE
) -> backlog.Choice:
    # An empty filter is more likely an unset variable than a wish for everything.
    for name in selection.__struct_fields__:
        if getattr(selection, name) == "":
            raise BadRequest(f"{name}: it is empty; give it a value, or leave it out")
    if selection.consumer:
        require_consumer(tx, selection.consumer)
    require_known_source(tx, selection.source)
    if selection.state not in (None, *STATES):
        raise BadRequest(f"state: use one of {', '.join(STATES)}")
    ids = [parse_id("dlv", text) or 0 for text in selection.ids]
    if not all(ids):
        raise BadRequest("ids: a delivery's is dlv_ and 16 hex digits")
    subject_ids = records.subjects_named(tx, selection.subject) if selection.subject else None
    if subject_ids is not None and not subject_ids:
        raise BadRequest("subject: none has that name or id")
    span = window(selection.source, selection.since, selection.until, after, limit)
    return backlog.Choice(
        span, event_types(selection.type), subject_ids, selection.consumer, selection.state, ids or None
    )


def _summarize(row: Any) -> DeliverySummary:
    return DeliverySummary(
        id=format_id("dlv", row.id),
        consumer=row.consumer,
        event=row.event,
        type=row.type,
        source=row.source,
        state=row.state,
        created_at=format_time(row.created_at),
        failures=row.failures,
        due_at=format_optional_time(row.due_at and max(row.due_at, row.created_at)),
    )
