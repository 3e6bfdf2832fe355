"""What auditors and operators see."""

from typing import Any, get_args

from litestar import Response, get, post
from litestar.params import FromPath

from gateway.admin.console.session import read_form
from gateway.admin.console.view import render
from gateway.admin.dependencies import AnyRequest, TheConfig, TheStore
from gateway.audit.verify import verify
from gateway.model.claim import Outcome
from gateway.model.event import EVENT_TYPES
from gateway.model.state import RANKS
from gateway.operations import actions, chain, deliveries, events, receipts, status, trace, traffic
from gateway.operations.paging import window
from gateway.operations.timeline import timeline
from gateway.store.records import Window

ROWS = 50
# The rest of a longer body is in its download.
BODY_SHOWN = 2**16
TYPES = sorted([*EVENT_TYPES, *(f"{kind}.*" for kind in (*RANKS, "alert"))])


@get("/")
async def overview(request: AnyRequest, store: TheStore) -> Response[str]:
    found, charts = await store.read(lambda tx: (status.status(tx), traffic.traffic(tx)))
    return render(request, "overview", found=found, charts=charts)


@get("/search")
async def search(request: AnyRequest, store: TheStore) -> Response[str]:
    if not (reference := request.query_params.get("q", "").strip()):
        return render(request, "payment", reference=reference, moments=[], found=None)
    found = await store.read(trace.trace, reference)
    # A subject belongs to its provider, or to one source of it.
    latest = {
        (scope, event.subject): event.data
        for event in found.events
        for scope in (event.provider, f"{event.provider}/{event.source}")
    }
    return render(
        request, "payment", reference=reference, found=found, latest=latest, moments=timeline(found)
    )


@get("/receipts")
async def list_receipts(request: AnyRequest, store: TheStore, config: TheConfig) -> Response[str]:
    page = await store.read(receipts.list_receipts, _window(request), _given(request, "outcome"))
    choices = {"source": config.sources, "outcome": get_args(Outcome)}
    return render(request, "receipts", page=page, choices=choices)


@get("/receipts/{id:str}")
async def show_receipt(request: AnyRequest, store: TheStore, id: FromPath[str]) -> Response[str]:
    receipt, body = await store.read(receipts.show_receipt, id), None
    if _given(request, "body"):
        content = await store.write(receipts.receipt_body, id, request.state.actor)
        body = content[:BODY_SHOWN].decode(errors="backslashreplace")
    return render(request, "receipt", receipt=receipt, body=body, cut=receipt.body_size > BODY_SHOWN)


@get("/events")
async def list_events(request: AnyRequest, store: TheStore, config: TheConfig) -> Response[str]:
    page = await store.read(events.list_events, _window(request), _given(request, "type"))
    choices = {"source": config.sources, "type": TYPES}
    return render(request, "events", page=page, choices=choices, consumers=config.consumers)


@get("/deliveries")
async def list_deliveries(request: AnyRequest, store: TheStore, config: TheConfig) -> Response[str]:
    choices = {
        "consumer": config.consumers,
        "state": deliveries.STATES,
        "source": config.sources,
        "type": TYPES,
    }
    filters: dict[str, Any] = {name: _given(request, name) for name in (*choices, "since", "until")}
    page = await store.read(
        deliveries.list_deliveries, deliveries.Selection(**filters), _given(request, "after"), ROWS
    )
    return render(request, "deliveries", page=page, choices=choices)


@get("/audit")
async def show_audit(request: AnyRequest, store: TheStore, config: TheConfig) -> Response[str]:
    page = await store.read(actions.list_actions, _given(request, "after"), ROWS)
    return render(request, "audit", chain=await store.read(chain.chain), page=page, sources=config.sources)


@post("/audit/verify")
async def run_verify(request: AnyRequest, config: TheConfig) -> Response[str]:
    await read_form(request)
    return render(request, "verdict", verdict=await verify(config, None, None))


def _given(request: AnyRequest, name: str) -> str | None:
    """A form sends its empty fields too."""
    return request.query_params.get(name) or None


def _window(request: AnyRequest) -> Window:
    source, since, until, after = (_given(request, name) for name in ("source", "since", "until", "after"))
    return window(source, since, until, after, ROWS)


ROUTES = [overview, search, list_receipts, show_receipt, list_events, list_deliveries, show_audit, run_verify]
