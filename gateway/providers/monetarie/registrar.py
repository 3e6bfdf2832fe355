"""Monetarie's webhook subscriptions: any number, each with its URL, events and secret."""

import hmac
import ipaddress
import uuid
from collections.abc import Sequence
from urllib.parse import quote, urlsplit

import msgspec

from gateway.errors import BadRequest
from gateway.providers.api import ApiClient
from gateway.providers.document import Document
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

EVENTS = [
    f"{family}.{step}"
    for family, steps in {
        "pix.charge": ("created", "paid", "expired", "cancelled"),
        "pix.payout": ("queued", "processing", "confirmed", "failed", "returned"),
        "pix.refund": ("requested", "completed"),
        "pix.return": ("received",),
        "pix.infraction": ("created", "resolved", "defense_submitted"),
        "tef.transfer": ("sent", "received", "failed"),
        "webhook": ("test",),
    }.items()
    for step in steps
]


class MonetarieRegistrar(Registrar):
    def __init__(self, api: ApiClient, source: str, secrets: Sequence[str]) -> None:
        self._api, self._source, self._secrets = api, source, secrets

    async def registrations(self) -> Registrations:
        found = await self._current()
        notes = [
            f"{webhook.id} signs with a secret that this source doesn't have, so its webhooks are rejected."
            for webhook, secret in found
            if points_at(webhook.url, self._source) and secret and secret not in self._secrets
        ]
        return Registrations([webhook for webhook, _ in found], notes)

    async def plan(self, wanted: Wanted) -> list[Change]:
        _require_public(wanted.url)
        same = [each for each in await self._current() if each[0].url == wanted.url]
        if not wanted.regenerate_secret and any(self._serves(*each) for each in same):
            return []
        replaced = [Change(str(webhook.id), webhook.url, None) for webhook, _ in same]
        return [Change(f"all {len(EVENTS)} events", None, wanted.url), *replaced]

    async def register(self, wanted: Wanted, keep: KeepSecret) -> None:
        replaced = (await self.plan(wanted))[1:]
        content: dict[str, object] = {
            "url": wanted.url,
            "events": EVENTS,
            "description": f"gateway: {self._source}",
        }
        if self._secrets and not wanted.regenerate_secret:
            content["secret"] = str(self._secrets[0])
        if wanted.allow_insecure:
            content["allow_insecure"] = True
        body = msgspec.json.encode(content, order="sorted")
        signature = hmac.new(str(self._api.settings.client_secret).encode(), body, "sha512").hexdigest()
        answer = await self._api.call("POST", self._api.paths["webhooks"], body, [("hmac", signature)])
        if not answer.ok:
            raise refusal(answer)
        if (secret := Document.parse(answer.body, {}).text("secret")) and secret not in self._secrets:
            keep(secret)
        # Only now, so that there is no moment without a subscription.
        await self.remove(replaced)

    async def plan_removal(self, target: str | None) -> list[Change]:
        changes = [
            Change(str(webhook.id), webhook.url, None)
            for webhook, _ in await self._current()
            if (target in (webhook.id, webhook.url) if target else points_at(webhook.url, self._source))
        ]
        if target and not changes and "://" not in target:
            try:
                return [Change(str(uuid.UUID(target)), "(not listed)", None)]
            except ValueError:
                raise BadRequest("name a webhook by its URL or by its id, which is a UUID") from None
        return changes

    async def remove(self, changes: list[Change]) -> None:
        for change in changes:
            answer = await self._api.call(
                "DELETE", f"{self._api.paths['webhooks']}/{quote(change.what, safe='')}"
            )
            if not answer.ok and answer.status != 404:
                raise refusal(answer)

    def _serves(self, webhook: Registered, secret: str | None) -> bool:
        return webhook.active and set(EVENTS) <= set(webhook.events) and secret in (None, *self._secrets)

    async def _current(self) -> list[tuple[Registered, str | None]]:
        """Each with its secret, which goes no further."""
        answer = await self._api.call("GET", self._api.paths["webhooks"])
        if not answer.ok:
            raise refusal(answer)
        return [
            (
                Registered(
                    each.require_id("id"),
                    each.text("url") or "",
                    [str(name) for name in each.get("events") or ()],
                    each.get("is_active") is not False,
                ),
                each.text("secret"),
            )
            for each in Document.parse_list(answer.body, {})
        ]


def _require_public(url: str) -> None:
    host = (urlsplit(url).hostname or "").rstrip(".")
    try:
        private = not ipaddress.ip_address(host).is_global
    except ValueError:
        private = "." not in host or host.endswith((".local", ".internal", ".localhost"))
    if private:
        raise BadRequest(
            "url: Monetarie sends only to public addresses; give the one that the internet reaches"
        )
