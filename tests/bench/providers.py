"""Each provider's rate. What its stand-in sends and answers is recorded first, and then played back."""

import asyncio
import time
from contextlib import aclosing
from unittest.mock import patch

from gateway.config import file
from gateway.outbound import Answer, Client
from gateway.providers.api import Lookup
from gateway.providers.registry import PROVIDERS
from gateway.providers.signature import Request
from gateway.sandbox.payment import NewPayment, Step
from gateway.sandbox.registry import STAND_INS
from gateway.sandbox.standin import Call, encode
from tests.bench.load import request
from tests.bench.receivers import ACKNOWLEDGED, CPU, DELIVERED, Gateway
from tests.bench.report import show

BASELINE = "monkeypay"


class GatewayFor(Gateway):
    def __init__(self, provider):
        super().__init__(settings={"consumers.orders.events": ["payment.succeeded"]})
        self.provider = provider

    def source(self):
        table = STAND_INS[self.provider].settings("shop", "{world}")
        table["api"] |= {"base_url": "{world}", "rate_limit": 0}
        return {"sources.shop": table | {"provider": self.provider, "sweep_every": "off"}}


class Recording:
    def __init__(self, source):
        self.source, self.stand_in = source, STAND_INS[source.provider](source, source.api, self.post)
        self.webhooks, self.answers = [], {}

    async def post(self, body, headers, address):
        self.webhooks.append((body, headers, address))
        return 200

    async def send(self, method, url, headers, body=None):
        path, headers = url.raw_path.decode(), {name.lower(): value for name, value in headers}
        call = Call(method, path.partition("?")[0], dict(url.params), headers, body or b"")
        status, content = await self.stand_in.answer(call) or (404, None)
        self.answers[path] = status, encode(content).decode()
        return Answer(time.time(), 0, status, encode(content))

    async def pay(self, count):
        """Only the webhooks that say so are sent."""
        for _ in range(count):
            created = await self.stand_in.create(NewPayment(source="shop", drop=True))
            await self.stand_in.step(created.payment.id, "succeed", Step())
        with patch.object(Client, "send", self.send):
            async with aclosing(self.source.connect(lambda name: None)) as api:
                for body, headers, address in self.webhooks:
                    raw = [(name.lower().encode(), value.encode()) for name, value in headers.items()]
                    for claim in self.source.claims(
                        Request(raw, address.partition("?")[2].encode(), body, time.time())
                    ):
                        if claim.lookup:
                            await self.source.read(Lookup(api), claim)


def measure(provider, count):
    with GatewayFor(provider) as gateway:
        recording = Recording(file.load(gateway.config, PROVIDERS).sources["shop"])
        asyncio.run(recording.pay(count))
        gateway.set_world(recorded=recording.answers)
        requests = [
            request(body, headers, f"/webhooks/shop{address}")
            for body, headers, address in recording.webhooks
        ]
        figures = gateway.burst(requests, count)
    costs = {"Webhooks a payment": len(requests) / count}
    return costs | {name: figures[name] for name in (ACKNOWLEDGED, DELIVERED, CPU)}


def providers(options):
    """Each provider"""
    rows = {name: measure(name, options.payments // 5) for name in sorted(STAND_INS)}
    for row in rows.values():
        row["Of MonkeyPay's"] = f"{row[DELIVERED] / rows[BASELINE][DELIVERED]:.0%}"
    show(rows)
