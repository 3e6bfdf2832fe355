"""The consumers in the manual, run as they are written."""

import re
import sqlite3
import subprocess
import sys
import textwrap
from contextlib import closing, contextmanager, suppress
from decimal import Decimal
from pathlib import Path

import httpx

from tests.support.servers import eventually
from tests.support.webhooks import transaction

PAGE = (Path(__file__).parents[2] / "docs/consumers.md").read_text()
SHOP, LEDGER, READER = re.findall(r"```python\n(.*?)```", PAGE, re.S)


@contextmanager
def running(code, folder, **env):
    with (
        (folder / "out").open("a") as out,
        subprocess.Popen([sys.executable, "-uc", code], cwd=folder, env=env, stdout=out) as process,
    ):
        try:
            yield (folder / "out").read_text
        finally:
            process.terminate()


def as_consumer(gateway, code):
    gateway.shop.stop()
    return running(
        code.replace("8000", str(gateway.shop.port)), gateway.folder, ORDERS_SECRET=gateway.shop.secret
    )


def test_the_shop_releases_an_order_once(on_sqlite):
    gateway = on_sqlite.start()
    gateway.shop.wait(id := gateway.pay(), "payment.succeeded")
    (sent,) = gateway.shop.seen

    def post(body=sent.body):
        with suppress(httpx.ConnectError):
            return httpx.post(
                gateway.shop.url, content=body, headers=sent.headers, trust_env=False
            ).status_code

    with as_consumer(gateway, SHOP) as output:
        assert (eventually(post), post(), post(sent.body.replace(b"42.70", b"99.70"))) == (204, 204, 401)
        other = gateway.pay()
        gateway.drained()
    assert re.findall(r"release (\S+)", output()) == [f"order-{id}", f"order-{other}"]


def test_the_ledger_adds_up_through_a_replay(on_sqlite):
    gateway = on_sqlite.start()
    code = re.sub(
        r" +with db:.*?(?= +self.send_response)", textwrap.indent(LEDGER, " " * 8), SHOP, flags=re.S
    )
    with as_consumer(gateway, code):
        gateway.pay(type="pix_out", amount=10)
        gateway.send(gateway.know(transaction("a", "partially_refunded", refundedAmount=2.5)))
        gateway.drained()
        assert gateway.act("replay", consumer="shop")["count"] == 3
        gateway.drained()
    with closing(sqlite3.connect(gateway.folder / "orders.db")) as db:
        assert sum(Decimal(change) for (change,) in db.execute("SELECT change FROM entries")) == Decimal(
            "30.20"
        )


def test_the_feed_reader_goes_on_where_it_stopped(on_sqlite):
    on_sqlite.set({"consumers.reader.token": "reader-token"})
    gateway, ids = on_sqlite.start(), []
    code = READER.replace("8081", str(gateway.admin.base_url.port))
    for _ in range(2):
        ids.append(gateway.pay())
        with running(code, gateway.folder, READER_TOKEN="reader-token") as output:
            eventually(lambda: ids[-1] in output())
            gateway.drained()
    assert output().splitlines() == [f"payment.succeeded payment/{id}" for id in ids]
