"""What does the API answer for this id, and how does the gateway read it?"""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from gateway.errors import BadRequest
from gateway.model.claim import Claim, Reading
from gateway.model.event_data import event_data
from gateway.model.state import State
from gateway.operations.sources import connected
from gateway.providers.api import ApiFailure, Lookup
from gateway.providers.document import Unreadable
from gateway.providers.provider import Provider


class Call(Struct):
    path: str
    status: int | None
    body: str


class Problem(Struct):
    message: str
    # The keys of the configuration that may cure it.
    settings: list[str]


class Probe(Struct):
    calls: list[Call]
    # By subject, as an event's `data` would have it.
    read_as: dict[str, dict[str, Any]]
    problems: list[Problem]


async def probe(source: Provider, id: str) -> Probe:
    if not (id := id.strip()) or not id.isprintable():
        raise BadRequest("id: give a provider id, an external id or an end-to-end id")
    async with connected(source) as api:
        lookup, reading = Lookup(api), Reading()
        try:
            reading = await _read(source, lookup, id)
            problems = list(_gaps(source, reading))
        except Unreadable as error:
            problems = [(f"The answer can't be read: {error}", [error.setting or "api.paths"])]
        except ApiFailure as failure:
            refused = failure.answer.status in (400, 401, 403)
            keys = (refused and api.settings.CREDENTIALS) or ("base_url", "paths")
            problems = [(f"The API failed: {failure}", [f"api.{key}" for key in keys])]
    return Probe(
        [
            Call(each.path, each.answer.status, each.answer.body.decode(errors="backslashreplace"))
            for each in lookup.exchanges
        ],
        {f"{state.kind}/{state.id}": _without_booking(state) for state in reading.states},
        [Problem(message, [f"sources.{source.name}.{key}" for key in keys]) for message, keys in problems],
    )


async def _read(source: Provider, lookup: Lookup, id: str) -> Reading:
    for key in source.KEYS:
        reading = await source.read(lookup, Claim(replace(State(), **{key: id}), source.LOOKUP))
        if reading.states or reading.unreadable or reading.ends:
            break
    return reading


def _gaps(source: Provider, reading: Reading) -> Iterator[tuple[str, list[str]]]:
    money = [state for state in reading.states if state.is_money]
    if reading.ends:
        yield f"It would lead to no event: {reading.problem}", [reading.setting] if reading.setting else []
    elif reading.unreadable or (reading.states and not money):
        yield f"Not all of it can be read: {reading.problem}", [reading.setting or "fields"]
    elif not money:
        yield (
            "Nothing that the API showed has this id. If the id is right, a path is not",
            ["api.paths", "api.base_url"],
        )
    for state in money:
        if state.amount is None:
            yield "It shows no amount, so nothing could be booked", ["fields.amount"]
        if state.status == "partially_refunded" and state.refunded_amount is None:
            yield (
                "It doesn't show how much was refunded",
                [f"fields.{name}" for name in source.FIELDS if "refunded" in name],
            )


def _without_booking(state: State) -> dict[str, Any]:
    return {name: value for name, value in event_data(state, None).items() if name != "balance_change"}
