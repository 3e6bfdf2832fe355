"""Reading who did what."""

from typing import Any

from msgspec import Struct

from gateway.model.times import format_time
from gateway.operations.paging import Page, page, window
from gateway.store import actions
from gateway.store.database import Transaction
from gateway.store.ids import format_id


class Action(Struct):
    id: str
    at: str
    actor: str
    action: str
    target: str


def list_actions(tx: Transaction, after: str | None, limit: int) -> Page[Action]:
    asked = window(after=after, limit=limit)
    return page(actions.latest(tx, asked.limit, asked.before), asked, _summarize)


def _summarize(row: Any) -> Action:
    return Action(format_id("act", row.id), format_time(row.at), row.actor, row.action, row.target)
