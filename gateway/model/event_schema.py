"""The JSON Schema of events, generated from the model."""

from typing import Any

import msgspec

from gateway.model.event import Event, types_matching
from gateway.model.event_data import DATA_BY_KIND
from gateway.model.state import RANKS


def event_schema() -> dict[str, Any]:
    (_, *references), definitions = msgspec.json.schema_components([Event, *DATA_BY_KIND.values()])
    statuses: dict[str, Any] = {"alert": ["open"], **{kind: list(ranks) for kind, ranks in RANKS.items()}}
    kinds = [
        {
            "title": kind,
            "properties": {
                "type": {"enum": types_matching([f"{kind}.*"])},
                "data": {
                    **data,
                    "properties": {"id": {"type": "string"}, "status": {"enum": statuses[kind]}},
                },
            },
        }
        for kind, data in zip(DATA_BY_KIND, references, strict=True)
    ]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **definitions.pop("Event"),
        "oneOf": kinds,
        "$defs": definitions,
    }
