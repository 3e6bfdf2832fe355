"""Sends requests that were made beforehand, over connections that each wait for their answer."""

import asyncio
import hmac
import time
from typing import NamedTuple

import httptools
import uvloop

SECRET = "whsec_bench"
LONGEST_SEND = 240


class Answer(NamedTuple):
    status: int
    sent_at: float
    seconds: float


def request(body, headers, path="/webhooks/shop"):
    headers = {
        "host": "localhost",
        "content-type": "application/json",
        **headers,
        "content-length": len(body),
    }
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"POST {path} HTTP/1.1\r\n{lines}\r\n".encode() + body


def signature(content):
    return hmac.digest(SECRET.encode(), content, "sha256").hex()


def monkeypay_headers(body, at):
    return {"x-webhook-timestamp": int(at), "x-webhook-signature": signature(b"%d.%b" % (at, body))}


class Sender(asyncio.Protocol):
    def __init__(self, requests, answers, gap):
        self.requests, self.answers, self.gap = requests, answers, gap
        self.parser = httptools.HttpResponseParser(self)
        self.loop = asyncio.get_running_loop()
        self.done = self.loop.create_future()

    def connection_made(self, transport):
        self.transport = transport

    def send_next(self):
        if request := next(self.requests, None):
            self.sent_at = time.time()
            self.transport.write(request)
        else:
            self.transport.close()

    def data_received(self, data):
        self.parser.feed_data(data)

    def on_message_complete(self):
        seconds = time.time() - self.sent_at
        self.answers.append(Answer(self.parser.get_status_code(), self.sent_at, seconds))
        if self.gap:
            self.loop.call_later(max(self.gap - seconds, 0), self.send_next)
        else:
            self.send_next()

    def connection_lost(self, error):
        self.done.set_result(None)


def send_all(port, requests, connections, keep_alive=True, per_second=None):
    """Returns the answers, in the order in which their requests were sent."""
    answers, queue = [], iter(requests)
    gap = connections / per_second if per_second else 0

    async def connect(requests):
        loop = asyncio.get_running_loop()
        return (await loop.create_connection(lambda: Sender(requests, answers, gap), "127.0.0.1", port))[1]

    async def one_at_a_time():
        for each in queue:
            sender = await connect(iter([each]))
            sender.send_next()
            await sender.done

    async def kept_alive():
        senders = [await connect(queue) for _ in range(connections)]
        for number, sender in enumerate(senders):
            sender.loop.call_later(gap * number / connections, sender.send_next)
        await asyncio.gather(*(sender.done for sender in senders))

    async def run():
        async with asyncio.timeout(LONGEST_SEND):
            await asyncio.gather(
                *([kept_alive()] if keep_alive else [one_at_a_time() for _ in range(connections)])
            )

    uvloop.run(run())
    return sorted(answers, key=lambda answer: answer.sent_at)
