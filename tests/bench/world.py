"""MonkeyPay's API and a consumer, as cheap as they can be, so that the receiver is what is measured."""

import asyncio
import json
import sys
import time

import httptools
import uvloop

TOKEN = b'{"error":false,"data":{"accessToken":"bench","expiresIn":1800}}'


def payment(number):
    """The same payment in a webhook and in the API's answer. Its ids are scattered, as real ones are."""
    mixed = f"{number * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128:032x}"
    id = f"{mixed[:8]}-{mixed[8:12]}-{mixed[12:16]}-{mixed[16:20]}-{mixed[20:]}"
    return (
        f'{{"id":"{id}","transactionId":"{id}","externalId":"order-{number}","type":"pix_in",'
        f'"status":"completed","amount":{number % 900 + 1}.25,"method":"pix","pixKey":null,'
        f'"qrCode":"00020126580014br.gov.bcb.pix0136{id}","endToEnd":"E99999001202701041200{mixed[:11]}",'
        '"sender":{"name":"Pagador de Teste","document":"52998224725","bankIspb":"99999001",'
        '"bankName":"Banco de Teste","agency":"0007","account":"700123"},'
        '"receiver":{"name":"Loja de Teste","document":"11222333000181","bankIspb":"99999002",'
        '"bankName":"Banco da Loja","agency":"0003","account":"300456"},"errorMessage":null,'
        '"createdAt":"2027-01-04T12:00:00.000Z","updatedAt":"2027-01-04T12:01:30.000Z"}'
    ).encode()


class World(asyncio.Protocol):
    ids = set()  # noqa: RUF012
    deliveries = 0
    last_at = 0.0

    def connection_made(self, transport):
        self.transport = transport
        self.parser = httptools.HttpRequestParser(self)

    def data_received(self, data):
        self.parser.feed_data(data)

    def on_url(self, url):
        self.url = url

    def on_header(self, name, value):
        if name == b"webhook-id":
            self.id = value

    def on_message_complete(self):
        if self.url == b"/events":
            World.ids.add(self.id)
            World.deliveries += 1
            World.last_at = time.time()
            body = b""
        elif self.url == b"/count":
            body = json.dumps([len(World.ids), World.deliveries, World.last_at]).encode()
        elif self.url.endswith(b"/token"):
            body = TOKEN
        else:
            body = b'{"error":false,"data":%b}' % payment(int(self.url.rpartition(b"-")[2]))
        self.transport.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body))


async def main(port):
    server = await asyncio.get_running_loop().create_server(World, "127.0.0.1", port, backlog=1024)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[1])))
