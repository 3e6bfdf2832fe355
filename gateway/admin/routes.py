"""The routes that read what is stored, or act on its delivery. Each is one operation."""

from typing import Annotated, Any

from litestar import Response, get, post
from litestar.di import NamedDependency
from litestar.params import FromPath, FromQuery, QueryParameter

from gateway.admin.dependencies import AnyRequest, TheStore
from gateway.model.event import Event
from gateway.model.event_schema import event_schema
from gateway.operations import alerts, consumers, deliveries, events, metrics, receipts, status, trace
from gateway.operations.paging import Page
from gateway.store.records import Window


@get("/receipts", summary="List receipts, newest first")
async def list_receipts(
    store: TheStore, window: NamedDependency[Window], outcome: FromQuery[str | None] = None
) -> Page[receipts.ReceiptSummary]:
    return await store.read(receipts.list_receipts, window, outcome)


@get("/receipts/{id:str}", summary="One receipt, with its headers")
async def show_receipt(store: TheStore, id: FromPath[str]) -> receipts.ReceiptDetail:
    return await store.read(receipts.show_receipt, id)


@get("/receipts/{id:str}/body", summary="A receipt's exact bytes", media_type="application/octet-stream")
async def receipt_body(store: TheStore, request: AnyRequest, id: FromPath[str]) -> Response[bytes]:
    body = await store.write(receipts.receipt_body, id, request.state.actor)
    return Response(body, headers={"content-disposition": f'attachment; filename="{id}.bin"'})


@get("/events", summary="List events, newest first")
async def list_events(
    store: TheStore,
    window: NamedDependency[Window],
    pattern: Annotated[str | None, QueryParameter(name="type")] = None,
) -> Page[Event]:
    return await store.read(events.list_events, window, pattern)


@get("/trace", summary="Everything about a payment, by any of its ids")
async def show_trace(store: TheStore, q: FromQuery[str]) -> trace.Trace:
    return await store.read(trace.trace, q)


@get("/status", summary="Open alerts and backlogs")
async def show_status(store: TheStore) -> status.Status:
    return await store.read(status.status)


@post("/alerts/{id:str}/close", summary="Close an alert", status_code=204)
async def close_alert(store: TheStore, request: AnyRequest, id: FromPath[str]) -> None:
    await store.write(alerts.close_alert, id, request.state.actor)


@post("/consumers/{name:str}/pause", summary="Hold a consumer's events", status_code=204)
async def pause_consumer(store: TheStore, request: AnyRequest, name: FromPath[str]) -> None:
    await store.write(consumers.set_paused, name, True, request.state.actor)


@post("/consumers/{name:str}/resume", summary="Send a paused consumer its events", status_code=204)
async def resume_consumer(store: TheStore, request: AnyRequest, name: FromPath[str]) -> None:
    await store.write(consumers.set_paused, name, False, request.state.actor)


@get("/deliveries", summary="List deliveries, newest first")
async def list_deliveries(
    store: TheStore,
    consumer: FromQuery[str | None] = None,
    in_state: Annotated[str | None, QueryParameter(name="state")] = None,
    source: FromQuery[str | None] = None,
    pattern: Annotated[str | None, QueryParameter(name="type")] = None,
    subject: FromQuery[str | None] = None,
    since: FromQuery[str | None] = None,
    until: FromQuery[str | None] = None,
    after: FromQuery[str | None] = None,
    limit: FromQuery[int] = 100,
) -> Page[deliveries.DeliverySummary]:
    selection = deliveries.Selection((), consumer, in_state, source, pattern, subject, since, until)
    return await store.read(deliveries.list_deliveries, selection, after, limit)


@post("/deliveries/retry", summary="Try deliveries again now", status_code=200)
async def retry(store: TheStore, request: AnyRequest, data: deliveries.Selection) -> deliveries.Done:
    return await deliveries.retry(store, data, request.state.actor)


@post("/deliveries/skip", summary="Give up on pending deliveries", status_code=200)
async def skip(store: TheStore, request: AnyRequest, data: deliveries.Selection) -> deliveries.Done:
    return await deliveries.skip(store, data, request.state.actor)


@post("/replay", summary="Send a consumer past events", status_code=200)
async def replay(store: TheStore, request: AnyRequest, data: deliveries.Selection) -> deliveries.Done:
    return await deliveries.replay(store, data, request.state.actor)


@get("/v1/events/schema", summary="The JSON Schema of events", media_type="application/schema+json")
async def show_schema() -> dict[str, Any]:
    return event_schema()


@get("/metrics", summary="Prometheus metrics, of all nodes together", media_type="text/plain")
async def show_metrics(store: TheStore) -> Response[bytes]:
    return Response(await store.read(metrics.metrics), media_type="text/plain; version=0.0.4")


PUBLIC = [show_schema]
READS = [list_deliveries, list_receipts, show_receipt, receipt_body, list_events, show_trace, show_status]
ACTIONS = [close_alert, pause_consumer, resume_consumer, retry, skip, replay]
