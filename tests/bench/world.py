"""MonkeyPay's API and a consumer, as cheap as they can be, so that the receiver is what is measured."""

import asyncio
import json
import re
import sys
import time
from collections import defaultdict

import httptools
import uvloop

ORDER = re.compile(rb"order-(\d+)")
TOKEN = b'{"error":false,"data":{"accessToken":"bench","expiresIn":1800}}'


def facts(number):
    """A payment's id, external id, end-to-end id and amount. Its ids are scattered, as real ones are."""
    mixed = f"{number * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128:032x}"
    id = f"{mixed[:8]}-{mixed[8:12]}-{mixed[12:16]}-{mixed[16:20]}-{mixed[20:]}"
    return id, f"order-{number}", f"E99999001202701041200{mixed[:11]}", f"{number % 900 + 1}.25"


def payment(number):
    """The same in a webhook and in the API's answer."""
    id, external_id, end_to_end_id, amount = facts(number)
    return (
        f'{{"id":"{id}","transactionId":"{id}","externalId":"{external_id}","type":"pix_in",'
        f'"status":"completed","amount":{amount},"method":"pix","pixKey":null,'
        f'"qrCode":"00020126580014br.gov.bcb.pix0136{id}","endToEnd":"{end_to_end_id}",'
        '"sender":{"name":"Pagador de Teste","document":"52998224725","bankIspb":"99999001",'
        '"bankName":"Banco de Teste","agency":"0007","account":"700123"},'
        '"receiver":{"name":"Loja de Teste","document":"11222333000181","bankIspb":"99999002",'
        '"bankName":"Banco da Loja","agency":"0003","account":"300456"},"errorMessage":null,'
        '"createdAt":"2027-01-04T12:00:00.000Z","updatedAt":"2027-01-04T12:01:30.000Z"}'
    ).encode()


class State:
    def __init__(self):
        # By path: each event's id, time of arrival and body.
        self.arrivals = defaultdict(list)
        self.delay = 0
        # The paths that answer 503.
        self.away = []
        # Answers of another provider's API, by path.
        self.recorded = {}

    def tell(self, what, path):
        arrivals = self.arrivals[path]
        if what == "count":
            return len(arrivals)
        return [
            (id.decode(), at, int(found[1]) if (found := ORDER.search(body)) else None)
            for id, at, body in arrivals
        ]


class Connection(asyncio.Protocol):
    def __init__(self, state):
        self.state = state
        self.parser = httptools.HttpRequestParser(self)

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.parser.feed_data(data)

    def on_url(self, url):
        self.url, self.body = url.decode(), b""

    def on_header(self, name, value):
        if name.lower() == b"webhook-id":
            self.id = value

    def on_body(self, body):
        self.body += body

    def on_message_complete(self):
        state, url, status, body = self.state, self.url, 200, b""
        if url.startswith("/control"):
            return self.answer(200, json.dumps(self.control(*url.split("/", 3)[2:])).encode())
        if url in state.away:
            status = 503
        elif url.startswith("/events"):
            state.arrivals[url].append((self.id, time.time(), self.body))
        elif state.recorded:
            status, text = state.recorded.get(url, (404, ""))
            body = text.encode()
        elif url.endswith("/token"):
            body = TOKEN
        else:
            body = b'{"error":false,"data":%b}' % payment(int(url.rpartition("-")[2]))
        if state.delay:
            return asyncio.get_running_loop().call_later(state.delay, self.answer, status, body)
        return self.answer(status, body)

    def control(self, what, path=""):
        return (
            vars(self.state).update(json.loads(self.body))
            if what == "set"
            else self.state.tell(what, "/" + path)
        )

    def answer(self, status, body):
        if not self.transport.is_closing():
            self.transport.write(b"HTTP/1.1 %d -\r\ncontent-length: %d\r\n\r\n%b" % (status, len(body), body))


async def main(port):
    state = State()
    server = await asyncio.get_running_loop().create_server(
        lambda: Connection(state), "127.0.0.1", port, backlog=1024
    )
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[1])))
