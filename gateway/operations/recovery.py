"""Giving stored receipts a second chance: with today's secrets, or today's mapping."""

from collections import Counter
from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from gateway.config.settings import Config
from gateway.errors import BadRequest, NotFound
from gateway.operations.paging import window
from gateway.operations.public_keys import refresh_once
from gateway.operations.receipts import require_outcome
from gateway.operations.sources import named
from gateway.pipeline import intake
from gateway.providers.provider import Provider
from gateway.store import checks, claims, receipts, records
from gateway.store.actions import record_action
from gateway.store.database import Store, Transaction
from gateway.store.ids import parse_id

BATCH = 200
BATCH_BYTES = 4 * 2**20
REASONS_SHOWN = 21

# Takes how many receipts were looked at.
Progress = Callable[[int], None]


class Selection(Struct, frozen=True, forbid_unknown_fields=True):
    ids: tuple[str, ...] = ()
    source: str | None = None
    outcome: str | None = None
    since: str | None = None
    until: str | None = None
    dry_run: bool = False


class Recovery(Struct):
    examined: int
    # Those that are authentic now, or that can be mapped now.
    recovered: int
    # Why the others are not, and how many for each reason.
    remaining: dict[str, int]
    dry_run: bool


# Takes a batch, and returns each receipt's remaining problem, by its id.
Step = Callable[[Transaction, Provider, Sequence[receipts.Stored], bool], dict[int, str | None]]


async def recheck(
    store: Store,
    config: Config[Provider],
    selection: Selection,
    actor: str,
    progress: Progress = lambda _: None,
) -> Recovery:
    """Verify rejected receipts again, against their arrival time."""
    if selection.outcome not in (None, "rejected"):
        raise BadRequest("outcome: only rejected receipts can be rechecked")
    await refresh_once(config.sources.values())
    return await _recover(
        store, config, replace(selection, outcome="rejected"), _recheck, "recheck", actor, progress
    )


async def reprocess(
    store: Store,
    config: Config[Provider],
    selection: Selection,
    actor: str,
    progress: Progress = lambda _: None,
) -> Recovery:
    """Map authentic receipts again: by default, the unrecognized ones."""
    require_outcome(selection.outcome)
    if selection.outcome == "rejected":
        raise BadRequest("outcome: a rejected receipt is not authentic; recheck it instead")
    if not selection.ids:
        selection = replace(selection, outcome=selection.outcome or "unrecognized")
    return await _recover(store, config, selection, _reprocess, "reprocess", actor, progress)


def _recheck(
    tx: Transaction, source: Provider, batch: Sequence[receipts.Stored], dry_run: bool
) -> dict[int, str | None]:
    verify = source.authenticator()
    verdicts = {receipt.id: verify(intake.as_request(receipt)) for receipt in batch}
    authentic = {id: verdict.fingerprint for id, verdict in verdicts.items() if verdict.reason is None}
    if authentic and not dry_run:
        receipts.reopen(tx, ids := receipts.accept(tx, authentic))
        intake.parse(tx, source, ids)
    return {id: verdict.reason for id, verdict in verdicts.items()}


def _reprocess(
    tx: Transaction, source: Provider, batch: Sequence[receipts.Stored], dry_run: bool
) -> dict[int, str | None]:
    if not dry_run:
        checks.lock(tx, source.provider)
        receipts.reopen(tx, ids := [receipt.id for receipt in batch if receipt.outcome != "rejected"])
        claims.forget_unanswered(tx, ids)
        intake.parse(tx, source, ids)
    return {receipt.id: _problem(source, receipt) for receipt in batch}


def _problem(source: Provider, receipt: receipts.Stored) -> str | None:
    if receipt.outcome == "rejected":
        return "it is not authentic; recheck it instead"
    mapped = (each.claim for each in intake.claims_of(source, receipt))
    return next((claim.reason for claim in mapped if claim.outcome == "unrecognized"), None)


async def _recover(
    store: Store,
    config: Config[Provider],
    selection: Selection,
    step: Step,
    action: str,
    actor: str,
    progress: Progress,
) -> Recovery:
    span = window(selection.source, selection.since, selection.until, limit=BATCH)
    ids = await store.read(_existing, selection.ids) if selection.ids else None
    problems: Counter[str | None] = Counter()

    def next_batch(tx: Transaction, source: Provider, after: int) -> dict[int, str | None]:
        chosen = records.receipts_after(tx, replace(span, source=source.name), selection.outcome, ids, after)
        batch = receipts.load(tx, receipts.up_to(BATCH_BYTES, chosen))
        return step(tx, source, batch, selection.dry_run) if batch else {}

    sources = [named(config, selection.source)] if selection.source else config.sources.values()
    if not selection.dry_run:
        await store.write(record_action, actor, f"receipts {action}", selection)
    for source in sources:
        after = 0
        while found := await (store.read if selection.dry_run else store.write)(next_batch, source, after):
            after = max(found)
            problems.update(found.values())
            progress(problems.total())
    remaining = {problem: count for problem, count in problems.most_common(REASONS_SHOWN) if problem}
    return Recovery(problems.total(), problems[None], remaining, selection.dry_run)


def _existing(tx: Transaction, texts: Sequence[str]) -> list[int]:
    ids = [parse_id("rcp", text) or 0 for text in texts]
    if sum(receipts.count_outcomes(tx, ids).values()) < len(set(ids)):
        raise NotFound("one of those is no receipt; an id is rcp_ and 16 hex digits")
    return ids
