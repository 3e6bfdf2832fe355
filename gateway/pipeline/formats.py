"""The forms in which a consumer can have its events. Each is a pure function of the stored bytes."""

import html
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from gateway.model.event import Event, decode_event
from gateway.model.money import show_money

LONGEST_LINE = 500


class Format(NamedTuple):
    content_type: str
    render: Callable[[bytes], bytes]


def _cloudevent(body: bytes) -> bytes:
    event = decode_event(body)
    attributes = {
        "specversion": "1.0",
        "id": event.id,
        "source": f"/gateway/sources/{event.source}" if event.source else "/gateway",
        "type": event.type,
        "subject": event.subject,
        "time": event.timestamp,
        "datacontenttype": "application/json",
        "provider": event.provider,
        # The extension of this name is text, ordered as text.
        "sequence": f"{event.sequence:010}",
        "confirmedby": event.confirmed_by,
        "receipts": ",".join(event.receipts),
    }
    return msgspec.json.encode(
        {name: value for name, value in attributes.items() if value} | {"data": event.data}
    )


def _slack(body: bytes) -> bytes:
    text = "".join(each if each.isprintable() else " " for each in _line(decode_event(body))[:LONGEST_LINE])
    # Slack takes <…> for a link or a mention, and its imitators take a bare @channel for one.
    text = html.escape(text, quote=False).replace("@", "@\u200b")
    return msgspec.json.encode({"text": text, "mrkdwn": False, "unfurl_links": False})


def _line(event: Event) -> str:
    """It names no payer: a channel has many readers."""
    data = event.data
    if event.type.startswith("alert."):
        return f"{event.type} ({event.source or data['consumer'] or 'gateway'}): {data['message']}"
    amount, refunded = (
        show_money(data.get(name), data.get("currency")) for name in ("amount", "refunded_amount")
    )
    facts = (
        data.get("external_id") or data["id"],
        amount,
        refunded and f"{refunded} refunded",
        data.get("result"),
    )
    return f"{event.type} ({event.source}): {', '.join(fact for fact in facts if fact)}"


FORMATS = {
    "json": Format("application/json", bytes),
    "cloudevents": Format("application/cloudevents+json", _cloudevent),
    "slack": Format("application/json", _slack),
}
