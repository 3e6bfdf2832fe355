"""The routes for evidence."""

from litestar import get, post
from litestar.params import FromQuery
from litestar.response import Stream
from msgspec import Struct

from gateway.admin.dependencies import AnyRequest, TheConfig, TheStore
from gateway.audit import erase, export, verify
from gateway.audit.checkpoint import Checkpoint, checkpoint
from gateway.errors import BadRequest, GatewayError
from gateway.operations import actions
from gateway.operations.paging import Page


class Expected(Struct, forbid_unknown_fields=True):
    checkpoint: Checkpoint | None = None
    key: str | None = None


@get("/export", summary="An evidence bundle, by `q` or by period", media_type="application/zip")
async def download_bundle(
    store: TheStore,
    config: TheConfig,
    request: AnyRequest,
    q: FromQuery[str | None] = None,
    source: FromQuery[str | None] = None,
    since: FromQuery[str | None] = None,
    until: FromQuery[str | None] = None,
) -> Stream:
    bundle = await export.begin(store, config, export.Selection(q, source, since, until), request.state.actor)
    return Stream(bundle.chunks(), headers={"content-disposition": 'attachment; filename="evidence.zip"'})


@get("/audit/checkpoint", summary="The chain's head, signed")
async def show_checkpoint(store: TheStore, config: TheConfig) -> Checkpoint:
    return await checkpoint(store, config.audit.key_file)


@post("/audit/verify", summary="Check every record against the chain", status_code=200)
async def run_verify(config: TheConfig, data: Expected | None = None) -> verify.Verdict:
    expected = data or Expected()
    try:
        return await verify.verify(config, expected.checkpoint, expected.key)
    except GatewayError as error:
        # A broken chain is a verdict, so what is left is a wrong checkpoint or key.
        raise (BadRequest(str(error)) if type(error) is GatewayError else error) from None


@get("/actions", summary="Who did what, newest first")
async def list_actions(
    store: TheStore, after: FromQuery[str | None] = None, limit: FromQuery[int] = 100
) -> Page[actions.Action]:
    return await store.read(actions.list_actions, after, limit)


@post("/audit/erase", summary="Remove a person's data", status_code=200)
async def run_erase(store: TheStore, request: AnyRequest, data: erase.Request) -> erase.Erased:
    return await erase.erase(store, data, request.state.actor)


READS = [download_bundle, show_checkpoint, run_verify, list_actions]
ACTIONS = [run_erase]
