"""From receipts to claims."""

import asyncio
from collections.abc import Sequence

import structlog
from msgspec.structs import replace

from gateway.errors import StoreUnavailable
from gateway.model.alert import Alert
from gateway.model.claim import Claim
from gateway.model.state import State
from gateway.providers.document import Unreadable
from gateway.providers.provider import Provider
from gateway.providers.signature import Request
from gateway.store import alerts, claims, receipts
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
            if batch := await store.read(receipts.unparsed, source.name, BATCH, BATCH_BYTES):
                new = [claim for receipt in batch for claim in _claims_of(source, receipt)]
                await _commit(store, source.name, new)
                if len(batch) == BATCH or sum(len(receipt.body) for receipt in batch) > BATCH_BYTES / 2:
                    bell.set()
        except StoreUnavailable as error:
            log.error("the worker can't commit", topic=receipts.topic(source.name), cause=str(error))
            await asyncio.sleep(1)


async def _commit(store: Store, source: str, new: Sequence[claims.NewClaim]) -> None:
    """A receipt whose claims can't be stored fails alone."""
    try:
        await store.write(_record, source, new)
    except StoreUnavailable:
        raise
    except Exception:
        receipt_ids = dict.fromkeys(each.receipt_id for each in new)
        for id in receipt_ids:
            if len(receipt_ids) > 1:
                await _commit(store, source, [each for each in new if each.receipt_id == id])
            else:
                await store.write(_record, source, [claims.NewClaim(id, _failed(id), None)])


def _failed(receipt_id: int) -> Claim:
    log.exception("a receipt can't be mapped", receipt=format_id("rcp", receipt_id))
    return Claim(State(), outcome="unrecognized", reason="mapping it failed; see the log")


def _claims_of(source: Provider, receipt: receipts.Unparsed) -> list[claims.NewClaim]:
    request = Request(
        receipts.split_headers(receipt.headers), receipt.query, receipt.body, receipt.received_at
    )
    try:
        found = source.claims(request) or [Claim(State(), outcome="ignored")]
    except Unreadable as error:
        found = [Claim(State(), outcome="unrecognized", reason=str(error))]
    except Exception:
        found = [_failed(receipt.id)]
    new = []
    for claim in found:
        if claim.state.kind == "test":
            # Tests all look alike, and whoever sends one wants to see it arrive.
            claim = replace(claim, state=replace(claim.state, id=format_id("rcp", receipt.id)))
        new.append(claims.NewClaim(receipt.id, claim, claim.fingerprint(source.provider)))
    return new


def _record(tx: Transaction, source: str, new: Sequence[claims.NewClaim]) -> None:
    ours = receipts.mark_parsed(tx, [each.receipt_id for each in new])
    new = [each for each in new if each.receipt_id in ours]
    claims.add(tx, source, new)
    alerts.raise_all(
        tx,
        (
            Alert(
                "alert.unrecognized",
                f"An authentic webhook can't be mapped: {each.claim.reason}",
                source,
                cause="receipt",
                about=format_id("rcp", each.receipt_id),
            )
            for each in new
            if each.claim.outcome == "unrecognized"
        ),
    )
