"""Sends distinct signed payments over kept-alive connections, each waiting for its answer."""

import asyncio
import hmac
import time

import httptools

from tests.bench.world import payment


def signed_request(number, secret):
    body, now = payment(number), b"%d" % time.time()
    signature = hmac.new(secret.encode(), now + b"." + body, "sha256").hexdigest().encode()
    return (
        b"POST /webhooks/shop HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n"
        b"x-webhook-timestamp: %b\r\nx-webhook-signature: %b\r\ncontent-length: %d\r\n\r\n%b"
    ) % (now, signature, len(body), body)


class Sender(asyncio.Protocol):
    def __init__(self, requests, answers):
        self.requests, self.answers = requests, answers
        self.parser = httptools.HttpResponseParser(self)
        self.done = asyncio.get_running_loop().create_future()

    def connection_made(self, transport):
        self.transport = transport

    def send_next(self):
        if request := next(self.requests, None):
            self.sent_at = time.perf_counter()
            self.transport.write(request)
        else:
            self.transport.close()

    def data_received(self, data):
        self.parser.feed_data(data)

    def on_message_complete(self):
        self.answers.append((self.parser.get_status_code(), time.perf_counter() - self.sent_at))
        self.send_next()

    def connection_lost(self, error):
        self.done.set_result(None)


async def send_all(port, requests, connections):
    """Returns when it began, how long it took, and each answer's status and seconds."""
    loop, answers, queue = asyncio.get_running_loop(), [], iter(requests)
    senders = [
        (await loop.create_connection(lambda: Sender(queue, answers), "127.0.0.1", port))[1]
        for _ in range(connections)
    ]
    began = time.time()
    for sender in senders:
        sender.send_next()
    await asyncio.wait_for(asyncio.gather(*(sender.done for sender in senders)), 240)
    return began, time.time() - began, answers
