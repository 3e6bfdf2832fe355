"""What operators do. A bulk action first shows how many it would touch."""

import time
from typing import Any, TypeVar

import msgspec
from litestar import Response, post
from litestar.params import FromPath

from gateway.admin.console.session import go_to, own_page, read_form
from gateway.admin.console.view import render
from gateway.admin.dependencies import AnyRequest, TheConfig, TheStore
from gateway.errors import BadRequest, NotFound
from gateway.model.times import format_time
from gateway.operations import alerts, consumers, deliveries, recovery

T = TypeVar("T")
ON_DELIVERIES = {"retry": deliveries.retry, "skip": deliveries.skip, "replay": deliveries.replay}
ON_RECEIPTS = {"recheck": recovery.recheck, "reprocess": recovery.reprocess}


@post("/actions/{action:str}")
async def act(
    request: AnyRequest, store: TheStore, config: TheConfig, action: FromPath[str]
) -> Response[str]:
    form, actor = await read_form(request), request.state.actor
    back = own_page(form.pop("back", None))
    dry_run, name = not form.pop("confirmed", None), form.get("name", "")
    done: deliveries.Done | recovery.Recovery | None = None
    if action == "close":
        await store.write(alerts.close_alert, name, actor)
    elif action in ("pause", "resume"):
        await store.write(consumers.set_paused, name, action == "pause", actor)
    elif action in ON_RECEIPTS:
        done = await ON_RECEIPTS[action](store, config, _selection(recovery.Selection, form, dry_run), actor)
    elif action in ON_DELIVERIES:
        if action == "skip":
            # An event that comes after the count must not be given up with the rest.
            form.setdefault("until", format_time(time.time()))
        done = await ON_DELIVERIES[action](store, _selection(deliveries.Selection, form, dry_run), actor)
    else:
        raise NotFound("there is no such action")
    count = done and (done.count if isinstance(done, deliveries.Done) else done.recovered)
    if done and dry_run:
        return render(request, "confirm", action=action, done=done, count=count, filters=form, back=back)
    request.session["notice"] = {"action": action, "name": name, "count": count}
    return go_to(back)


def _selection(kind: type[T], form: dict[str, str], dry_run: bool) -> T:
    given: dict[str, Any] = form | {"ids": form.get("ids", "").split(), "dry_run": dry_run}
    try:
        return msgspec.convert(given, kind)
    except msgspec.ValidationError as error:
        raise BadRequest(str(error)) from None
