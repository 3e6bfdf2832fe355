"""The routes that reach a provider, or act on what it sent."""

from litestar import delete, get, post, put
from litestar.di import NamedDependency
from litestar.exceptions import PermissionDeniedException
from litestar.params import FromPath, FromQuery
from msgspec import Struct

from gateway.admin.dependencies import AnyRequest, TheConfig, TheStore
from gateway.errors import BadRequest
from gateway.operations import probe, receipts, reconcile, recovery, registration, sources, watches
from gateway.providers.registrar import Change, Registrations, Wanted
from gateway.store.actions import record_action
from gateway.store.database import Store
from gateway.store.together import Together


class Sweep(Struct, forbid_unknown_fields=True):
    source: str
    since: str | None = None


@post("/watches", summary="Follow a payment even if no webhook comes", status_code=202)
async def add_watch(
    together: NamedDependency[Together], config: TheConfig, request: AnyRequest, data: watches.Watch
) -> watches.Watch:
    consumer = request.state.consumer
    if consumer and consumer.sources and data.source not in consumer.sources:
        raise PermissionDeniedException("this consumer doesn't subscribe to that source")
    source = sources.confirming(config, data.source)
    await together.write(lambda tx: watches.watch(tx, source, data))
    return data


@post("/reconcile", summary="Sweep a source now, and report what was missing", status_code=200)
async def run_reconcile(
    store: TheStore, config: TheConfig, request: AnyRequest, data: Sweep
) -> reconcile.Report:
    return await reconcile.reconcile(
        store, sources.confirming(config, data.source), data.since, request.state.actor
    )


@post("/receipts/recheck", summary="Verify rejected receipts with today's secrets", status_code=200)
async def recheck(
    store: TheStore, config: TheConfig, request: AnyRequest, data: recovery.Selection
) -> recovery.Recovery:
    return await recovery.recheck(store, config, data, request.state.actor)


@post("/receipts/reprocess", summary="Run receipts through today's mapping", status_code=200)
async def reprocess(
    store: TheStore, config: TheConfig, request: AnyRequest, data: recovery.Selection
) -> recovery.Recovery:
    return await recovery.reprocess(store, config, data, request.state.actor)


@get("/sources/{name:str}/webhooks", summary="Where the provider sends its webhooks")
async def list_webhooks(config: TheConfig, name: FromPath[str]) -> Registrations:
    return await registration.registrations(sources.named(config, name))


@put("/sources/{name:str}/webhooks", summary="Register the gateway; without `confirm`, only show the changes")
async def register(
    store: TheStore,
    config: TheConfig,
    request: AnyRequest,
    name: FromPath[str],
    data: Wanted,
    confirm: FromQuery[bool] = False,
) -> registration.Plan:
    source = sources.named(config, name)
    approve = _approver(store, request.state.actor, "sources register", name, confirm)
    return await registration.register(config, source, data, approve)


@delete(
    "/sources/{name:str}/webhooks",
    summary="Stop the webhooks; without `confirm`, only show the changes",
    status_code=200,
)
async def remove(
    store: TheStore,
    config: TheConfig,
    request: AnyRequest,
    name: FromPath[str],
    webhook: FromQuery[str | None] = None,
    confirm: FromQuery[bool] = False,
) -> registration.Plan:
    source = sources.named(config, name)
    approve = _approver(store, request.state.actor, "sources remove", name, confirm)
    return await registration.remove(source, webhook, approve)


@post("/sources/{name:str}/test", summary="Wait for the provider's test webhook", status_code=200)
async def test(
    store: TheStore, config: TheConfig, name: FromPath[str], wait: FromQuery[float] = 30
) -> receipts.ReceiptSummary:
    if not 0 <= wait <= 300:
        raise BadRequest("wait: use 0 to 300 seconds")
    return await registration.test(store, sources.named(config, name), wait, lambda _: None)


@get("/sources/{name:str}/probe", summary="What the API answers for an id, and how it is read")
async def run_probe(config: TheConfig, name: FromPath[str], id: FromQuery[str]) -> probe.Probe:
    return await probe.probe(sources.named(config, name), id)


def _approver(store: Store, actor: str, action: str, name: str, confirm: bool) -> registration.Approve:
    async def approve(changes: list[Change]) -> bool:
        if confirm:
            await store.write(record_action, actor, action, name)
        return confirm

    return approve


WATCHES = [add_watch]
ACTIONS = [run_reconcile, recheck, reprocess, list_webhooks, register, remove, test, run_probe]
