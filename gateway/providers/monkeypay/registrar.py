"""MonkeyPay's webhook configuration: one URL for each state, for a wallet or a whole organization."""

from collections import defaultdict
from contextlib import suppress
from urllib.parse import urlencode

import msgspec

from gateway.outbound import Answer
from gateway.providers.api import ApiClient
from gateway.providers.document import Document, Unreadable
from gateway.providers.registrar import (
    Change,
    KeepSecret,
    Registered,
    Registrar,
    Registrations,
    Wanted,
    points_at,
    refusal,
)

TEST_ID = "00000000-0000-4000-8000-000000000000"
STATES = (
    "created", "pending", "processing", "awaitingPayment", "completed",
    "failed", "cancelled", "expired", "refunded", "infraction",
)  # fmt: skip
# Waits double up to 15 minutes, so these cover some four hours.
RETRIES = {"maxRetries": 20, "retryDelay": "30 seconds"}
FORBIDDEN = {
    "auth-permission-denied": "the credential lacks a permission; reading needs monkeypay:webhooks:read",
    "auth-organization-inactive": "the organization is inactive; ask MonkeyPay to activate it",
}


class MonkeyPayRegistrar(Registrar):
    def __init__(self, api: ApiClient, source: str, scope: dict[str, str]) -> None:
        self._api, self._source, self._scope = api, source, scope

    async def registrations(self) -> Registrations:
        if (current := await self._current()) is None:
            return Registrations(
                notes=["Nothing is configured, or the organization is outside this credential's scope."]
            )
        by_url = defaultdict(list)
        for state in STATES:
            by_url[current.text(state)].append(state)
        notes = [f"{name} is {current.text(name) or 'the default'}." for name in RETRIES]
        if off := by_url.pop(None, None):
            notes.append(f"Nothing is sent for: {', '.join(off)}.")
        if current.get("hasSecret") is False:
            notes.append(
                "hasSecret is false: webhooks come unsigned, and are all rejected."
                " Register with --regenerate-secret."
            )
        if "walletId" in self._scope and current.text("walletId") is None:
            notes.append("This may be the organization's configuration, which serves wallets that have none.")
        return Registrations([Registered(None, str(url), states) for url, states in by_url.items()], notes)

    async def plan(self, wanted: Wanted) -> list[Change]:
        current = await self._current()
        changes = [
            Change(name, current.text(name) if current else None, str(value))
            for name, value in _settings(wanted).items()
        ]
        if wanted.regenerate_secret:
            changes.append(Change("secret", "the one in use", "a new one, for the whole organization"))
        return [change for change in changes if change.before != change.after]

    async def register(self, wanted: Wanted, keep: KeepSecret) -> None:
        renew = {"regenerateSecret": True} if wanted.regenerate_secret else {}
        answer = await self._send("PUT", "events", {"type": "pix", **_settings(wanted), **renew})
        secret = None
        with suppress(Unreadable):
            secret = Document.parse(answer.body, {}).at("/data/secret")
        if isinstance(secret, str):
            keep(secret)
        elif b"whsec_" in answer.body:
            # It comes only once, so an answer of another shape is kept whole.
            keep(answer.body.decode(errors="replace"))

    async def plan_removal(self, target: str | None) -> list[Change]:
        return [
            Change(state, webhook.url, None)
            for webhook in (await self.registrations()).webhooks
            if (webhook.url == target if target else points_at(webhook.url, self._source))
            for state in webhook.events
        ]

    async def remove(self, changes: list[Change]) -> None:
        await self._send("PUT", "events", {"type": "pix", **{change.what: None for change in changes}})

    async def send_test(self, marker: str) -> None:
        payload = {"transactionId": TEST_ID, "externalId": marker, "status": "completed"}
        await self._send(
            "POST", "test_send", {"data": {"type": "pix_in", "status": "completed", "payload": payload}}
        )

    async def _current(self) -> Document | None:
        answer = await self._api.call(
            "GET", f"{self._api.paths['organization_events']}?{urlencode(self._scope)}"
        )
        if answer.status == 404:
            return None
        body = Document.parse(_checked(answer).body, self._api.fields)
        return body.child("data") or body

    async def _send(self, method: str, path: str, content: dict[str, object]) -> Answer:
        body = msgspec.json.encode({**self._scope, **content})
        return _checked(await self._api.call(method, self._api.paths[path], body))


def why_forbidden(answer: Answer) -> str | None:
    with suppress(Unreadable):
        kind = Document.parse(answer.body, {}).text("type") or ""
        return FORBIDDEN.get(kind.rpartition("/")[2])
    return None


def _checked(answer: Answer) -> Answer:
    if not answer.ok:
        raise refusal(answer, why_forbidden(answer))
    return answer


def _settings(wanted: Wanted) -> dict[str, object]:
    return {**dict.fromkeys(STATES, wanted.url), **RETRIES}
