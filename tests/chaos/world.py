"""Everything around the gateway: the providers' APIs, their senders, and two consumers."""

import asyncio
import hashlib
from collections import Counter
from contextlib import suppress
from functools import partial

import aiohttp
from aiohttp import web
from standardwebhooks import Webhook

from gateway.sandbox.registry import STAND_INS
from gateway.sandbox.standin import Call, encode
from tests.support.processes import free_port
from tests.support.servers import CONSUMER_SECRET

CONSUMERS = ("shop", "ledger")
API_FAULTS = (401, 429, 500, "garbage", "silence")
# "lost" takes the event, and loses the answer.
CONSUMER_FAULTS = ("away", 500, "lost")


class World:
    def __init__(self, random):
        self.random, self.ports = random, {name: free_port() for name in ("api", *CONSUMERS)}
        self.stand_ins, self.edges, self.faults, self._runners = {}, [], {}, {}
        # By the digest of the body.
        self.acknowledged = Counter()
        # By status.
        self.answers = Counter()
        self.received = {name: [] for name in CONSUMERS}

    def url(self, name):
        return f"http://127.0.0.1:{self.ports[name]}"

    @property
    def lost(self):
        return sum(send.status is None for stand_in in self.stand_ins.values() for send in stand_in.sends)

    async def open(self, config, edges):
        self.edges = edges
        self.client = aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(5), connector=aiohttp.TCPConnector(limit=0)
        )
        for name, source in config.sources.items():
            self.stand_ins[name] = STAND_INS[source.provider](source, source.api, partial(self._post, name))
        for name in self.ports:
            await self.serve(name)

    async def serve(self, name):
        handler = self._answer if name == "api" else partial(self._receive, name)
        server = web.Server(handler, access_log=None, handler_cancellation=True)
        self._runners[name] = runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", self.ports[name], backlog=1024).start()

    async def stop(self, name):
        await self._runners.pop(name).cleanup()

    async def close(self):
        await self.client.close()
        for name in list(self._runners):
            await self.stop(name)

    async def _post(self, source, body, headers, address):
        """As a provider does: again and again, to any node, until it is answered."""
        for attempt in range(200):
            url = f"{self.random.choice(self.edges)}/webhooks/{source}{address}"
            with suppress(aiohttp.ClientError, TimeoutError):
                async with self.client.post(url, data=body, headers=headers) as answer:
                    await answer.read()
                if answer.status == 200:
                    self.acknowledged[hashlib.sha256(body).hexdigest()] += 1
                self.answers[answer.status] += 1
                if answer.status in (200, 401):
                    return answer.status
            await asyncio.sleep(min(0.05 * attempt, 1))
        raise TimeoutError("no node has taken a webhook for minutes")

    async def _answer(self, request):
        _, source, path = request.rel_url.raw_path.split("/", 2)
        call = Call(request.method, "/" + path, request.query, request.headers, await request.read())
        match self.faults.get(source):
            case "silence":
                await asyncio.sleep(60)
            case "garbage":
                return web.Response(
                    body=self.random.choice([b"<html>\xe7", b"{}", b'{"data": {"status": "pa'])
                )
            case int(status):
                return web.Response(status=status, headers={"retry-after": "2"} if status == 429 else {})
        status, content = await self.stand_ins[source].answer(call)
        return web.Response(status=status, body=encode(content))

    async def _receive(self, name, request):
        body = await request.read()
        if self.faults.get(name) == 500:
            return web.Response(status=500)
        Webhook(CONSUMER_SECRET).verify(body, dict(request.headers))
        self.received[name].append(body)
        if self.faults.get(name) == "lost":
            request.transport.abort()
        return web.Response(status=204)
