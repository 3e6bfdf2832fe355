"""What every stand-in provider does: keep payments, send their webhooks, and fail on request."""

import asyncio
import hmac
import secrets
import time
import tomllib
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, ClassVar, TypeVar

import msgspec
from msgspec import Struct

from gateway.config.settings import Api, Source
from gateway.errors import BadRequest
from gateway.sandbox.payment import Action, Dispute, NewPayment, Payment, Step, Trouble
from gateway.sandbox.traits import Traits

T = TypeVar("T")
Json = dict[str, Any]
Answer = tuple[int, Json | list[Json] | None]
# Sends a webhook's body and headers to the source's URL, with the last argument appended to it.
# Returns the answer's status, or None if there was none.
Post = Callable[[bytes, dict[str, str], str], Awaitable[int | None]]

encode = msgspec.json.Encoder(decimal_format="number").encode


class Call(Struct):
    method: str
    # Below the base URL, and still percent-encoded.
    path: str
    query: Mapping[str, str]
    headers: Mapping[str, str]
    body: bytes

    @property
    def json(self) -> Json:
        try:
            return msgspec.json.decode(self.body, type=Json)
        except msgspec.DecodeError:
            return {}

    def page(self, items: Sequence[T], size_name: str) -> tuple[Sequence[T], Json]:
        """The items asked for, and the numbers that say which they are."""
        page, size = self._number("page") or 1, min(self._number(size_name) or 20, 100)
        return items[(page - 1) * size : page * size], {"page": page, size_name: size}

    def slice(self, items: Sequence[T], offset_name: str) -> tuple[Sequence[T], int]:
        """The items that an offset and `limit` ask for, and that offset."""
        offset, limit = self._number(offset_name), min(self._number("limit") or 20, 100)
        return items[offset : offset + limit], offset

    def _number(self, name: str) -> int:
        return int(text) if (text := self.query.get(name, "")).isdecimal() else 0


class Send(Struct):
    at: datetime
    body: Json
    # What the gateway answered; None if it was not reached.
    status: int | None


class Fault(Struct, kw_only=True, forbid_unknown_fields=True):
    """How the API's next calls go wrong."""

    calls: int = 1
    status: int = 500
    retry_after: int | None = None
    # Answer 200 with something that is not JSON.
    garbage: bool = False
    # Seconds to wait before answering.
    delay: float = 0


class Sent(Struct):
    payment: Payment | None
    # What the gateway answered to each webhook; null if it was not reached.
    webhooks: list[int | None]


class StandIn(ABC):
    TRAITS: ClassVar[Traits]
    # The keys of a source that it can play, but for provider and api.base_url.
    SOURCE: ClassVar[str] = """
        secrets = ["whsec_sandbox-webhook-secret"]
        api.client_id = "sandbox"
        api.client_secret = "sandbox-client-secret"
    """

    def __init__(self, source: Source, api: Api, post: Post) -> None:
        self.source = source
        self.api = api
        self.payments: dict[str, Payment] = {}
        self.secret = source.secrets[0] if source.secrets else ""
        # The provider's own record, oldest first. A dropped webhook is there as one that failed.
        self.sends: list[Send] = []
        # The body of each webhook that told the truth, once, whether it was sent or not.
        self.announced: list[Json] = []
        self.fault = Fault(calls=0)
        self.calls = 0
        self.tokens: set[str] = set()
        self._post = post
        # Payments' ids, by the name and value of each key that the API finds them by.
        self._ids: dict[tuple[str, str], str] = {}
        # Until when the API shows an earlier state, and which.
        self._lagging: dict[str, tuple[float, Payment | None]] = {}
        # Each webhook's body, and the secret to sign it with.
        self._late: dict[str, list[tuple[Json, str]]] = {}

    @abstractmethod
    def webhooks(self, payment: Payment, action: Action | None) -> list[Json]:
        """The bodies that announce a step, or a new payment. May raise BadRequest to refuse it."""

    @abstractmethod
    def sign(self, body: bytes, secret: str) -> dict[str, str]:
        """A webhook's headers. A forgery comes with a wrong secret."""

    @abstractmethod
    async def answer(self, call: Call) -> Answer | None:
        """None if the path is not this provider's."""

    def address(self, content: Json, secret: str) -> str:
        """The suffix and the query that a webhook's URL ends with."""
        return ""

    def test_webhook(self) -> Json:
        raise BadRequest(f"{self.source.provider} has no test webhook")

    def named(self, payment: Payment) -> Payment:
        """A new payment, with ids in the provider's form."""
        return payment

    def keys(self, payment: Payment) -> dict[str, str]:
        """What `shown` finds it by."""
        keys = {"id": payment.id, "external_id": payment.external_id, "end_to_end_id": payment.end_to_end_id}
        return keys | ({"dispute": payment.dispute.id} if payment.dispute else {})

    @classmethod
    def settings(cls, provider: str, base_url: str) -> Json:
        table = tomllib.loads(cls.SOURCE)
        return {"provider": provider, **table, "api": {"base_url": base_url, **table.get("api", {})}}

    @classmethod
    def subject(cls, payment: Payment) -> str:
        """Of the events that move its money."""
        return f"{'payout' if payment.payout else 'payment'}/{payment.id}"

    @classmethod
    def dispute_id(cls, payment: Payment, dispute: Dispute) -> str:
        """As its events bear it."""
        return dispute.id

    @classmethod
    def truth(cls, payment: Payment) -> dict[str, Json]:
        """By subject, what the data of a consumer's last event must hold."""
        status = {"waiting": "pending", "paid": "succeeded"}.get(payment.status, payment.status)
        if payment.refunds:
            status = "refunded" if payment.refunded == payment.amount else "partially_refunded"
        refunded = f"{payment.refunded:.2f}" if payment.refunds else None
        truth = {cls.subject(payment): {"status": status, "refunded_amount": refunded}}
        if dispute := payment.dispute:
            result = dispute.stage if dispute.stage in ("won", "lost") else None
            truth[f"dispute/{cls.dispute_id(payment, dispute)}"] = {
                "status": "closed" if result else dispute.stage,
                "result": result,
            }
        return truth

    async def create(self, new: NewPayment) -> Sent:
        return await self._apply(None, self.named(Payment.create(new)), None, new)

    async def step(self, id: str, action: Action, step: Step) -> Sent:
        return await self._apply(self.payments[id], self.payments[id].after(action, step), action, step)

    async def send_test(self) -> Sent:
        return Sent(None, [await self.send(self.test_webhook(), self.secret)])

    async def misbehave(self) -> tuple[int, bytes, dict[str, str]] | None:
        """Counts a call, and returns the faulty answer if one was asked for."""
        self.calls += 1
        fault = self.fault
        if fault.calls <= 0:
            return None
        fault.calls -= 1
        await asyncio.sleep(fault.delay)
        if fault.garbage:
            return 200, b"<html>Em manuten\xe7\xe3o", {}
        headers = {} if fault.retry_after is None else {"retry-after": str(fault.retry_after)}
        return None if fault.status == 200 else (fault.status, b'{"message": "sandbox fault"}', headers)

    def find(self, reference: str) -> str | None:
        return self._ids.get(("id", reference)) or self._ids.get(("external_id", reference))

    def shown(self, key: str, value: str) -> Payment | None:
        """The payment as the API shows it."""
        id = self._ids.get((key, value), "")
        until, earlier = self._lagging.get(id, (0, None))
        return earlier if time.monotonic() < until else self.payments.get(id)

    def all_shown(self) -> list[Payment]:
        """Newest first."""
        return [payment for id in reversed(self.payments) if (payment := self.shown("id", id))]

    def issue_token(self, client_id: object, client_secret: object) -> str | None:
        if (client_id, client_secret) != (self.api.client_id, self.api.client_secret):
            return None
        self.tokens.add(token := secrets.token_hex(16))
        return token

    def has_token(self, call: Call) -> bool:
        scheme, _, token = call.headers.get("authorization", "").partition(" ")
        return scheme == "Bearer" and token in self.tokens

    async def _apply(
        self, before: Payment | None, payment: Payment, action: Action | None, trouble: Trouble
    ) -> Sent:
        if lacking := self.TRAITS.lacks(payment, action):
            raise BadRequest(f"the stand-in for {self.source.provider} has no {lacking}")
        bodies = self.webhooks(payment, action)
        if not (trouble.forge or trouble.lie):
            self._keep(payment)
            self.announced += bodies
            self._lagging[payment.id] = time.monotonic() + trouble.lag, before
        secret = secrets.token_hex(16) if trouble.forge else self.secret
        if trouble.drop and not trouble.forge:
            self.sends += [Send(datetime.now(UTC), body, None) for body in bodies]
        webhooks = [] if trouble.drop else [(body, secret) for body in bodies] * min(trouble.repeat, 1000)
        if trouble.late:
            self._late.setdefault(payment.id, []).extend(webhooks)
            webhooks = []
        else:
            webhooks += self._late.pop(payment.id, [])
        return Sent(self.payments.get(payment.id, payment), [await self.send(*each) for each in webhooks])

    def _keep(self, payment: Payment) -> None:
        self.payments[payment.id] = payment
        self._ids.update(dict.fromkeys(self.keys(payment).items(), payment.id))

    async def send(self, content: Json, secret: str) -> int | None:
        body = encode(content)
        headers = {"content-type": "application/json", **self.sign(body, secret)}
        status = await self._post(body, headers, self.address(content, secret))
        if secret == self.secret:
            self.sends.append(Send(datetime.now(UTC), content, status))
        return status


def hmac_sha256(secret: str, content: bytes) -> str:
    return hmac.new(secret.encode(), content, "sha256").hexdigest()
