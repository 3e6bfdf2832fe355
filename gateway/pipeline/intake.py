"""From receipts to claims."""

import asyncio
from collections.abc import Sequence
from typing import Any

import structlog
from msgspec.structs import replace

from gateway.errors import StoreUnavailable
from gateway.model.alert import Alert
from gateway.model.claim import Claim
from gateway.model.state import State
from gateway.providers.document import Unreadable
from gateway.providers.provider import IGNORED, Provider
from gateway.providers.signature import Request
from gateway.store import alerts, checks, claims, receipts
from gateway.store.database import Store, Transaction
from gateway.store.ids import format_id

BATCH = 500
BATCH_BYTES = 2 * 2**20

log = structlog.get_logger()


async def run_intake(store: Store, source: Provider, stopping: asyncio.Event) -> None:
    bell = store.bell(receipts.topic(source.name))
    while await bell.wait() and not stopping.is_set():
        bell.clear()
        try:
            if await _parse_batch(store, source):
                bell.set()
        except StoreUnavailable as error:
            log.error("the worker can't commit", topic=receipts.topic(source.name), cause=str(error))
            await asyncio.sleep(1)


async def _parse_batch(store: Store, source: Provider) -> bool:
    """Returns whether more may be waiting. A receipt whose claims can't be stored fails alone."""
    ids: list[int] = []

    def parse_oldest(tx: Transaction) -> None:
        ids[:] = receipts.oldest_unparsed(tx, source.name, BATCH, BATCH_BYTES)
        parse(tx, source, ids)

    def give_up(tx: Transaction, id: int, claim: Claim) -> None:
        taken = [each for each in receipts.take_and_seal(tx, [id]) if each.outcome != "rejected"]
        _record(tx, source, [claims.NewClaim(id, claim, None) for _ in taken])

    try:
        await store.write(parse_oldest)
    except StoreUnavailable:
        raise
    except Exception:
        if not ids:
            raise
        for id in ids:
            try:
                await store.write(parse, source, [id])
            except StoreUnavailable:
                raise
            except Exception:
                await store.write(give_up, id, _failed(id))
    return len(ids) > 1


def parse(tx: Transaction, source: Provider, ids: Sequence[int]) -> None:
    accepted: list[claims.NewClaim] = []
    late: list[claims.NewClaim] = []
    for receipt in receipts.take_and_seal(tx, ids):
        (late if receipt.outcome == "rejected" else accepted).extend(claims_of(source, receipt))
    _record(tx, source, accepted)
    # One that was signed correctly but came too late is not believed. It only names what to look up.
    hints = [each.claim.as_hint() for each in late if each.claim.lookup and each.claim.outcome == "pending"]
    if hints and source.confirm:
        checks.lock(tx, source.provider)
        claims.add_hints(tx, source.name, source.scope, hints)


def as_request(receipt: Any) -> Request:
    return Request(
        receipts.split_headers(receipt.headers), receipt.query, receipt.body, receipt.received_at, stored=True
    )


def _failed(receipt_id: int) -> Claim:
    log.exception("a receipt can't be mapped", receipt=format_id("rcp", receipt_id))
    return Claim(State(), outcome="unrecognized", reason="mapping it failed; see the log")


def claims_of(source: Provider, receipt: receipts.Stored) -> list[claims.NewClaim]:
    try:
        found = source.claims(as_request(receipt)) or [IGNORED]
    except Unreadable as error:
        found = [Claim(State(), outcome="unrecognized", reason=str(error))]
    except Exception:
        found = [_failed(receipt.id)]
    new = []
    for claim in found:
        if claim.state.kind == "test":
            # Tests all look alike, and whoever sends one wants to see it arrive.
            claim = replace(claim, state=replace(claim.state, id=format_id("rcp", receipt.id)))
        new.append(claims.NewClaim(receipt.id, claim, claim.fingerprint(source.scope)))
    return new


def _record(tx: Transaction, source: Provider, new: Sequence[claims.NewClaim]) -> None:
    if not new:
        return
    checks.lock(tx, source.provider)
    claims.add(tx, source.name, new)
    alerts.raise_all(
        tx,
        (
            Alert(
                "alert.unrecognized",
                f"An authentic webhook can't be mapped: {each.claim.reason}",
                source.name,
                cause="receipt",
                about=format_id("rcp", each.receipt_id),
            )
            for each in new
            if each.claim.outcome == "unrecognized"
        ),
    )
