"""The gateway beside a plain FastAPI receiver, on loopback. Memory is read from Linux's /proc."""

import argparse
import os
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import httpx
import uvloop

from gateway.sandbox.stage import free_ports, wait_for
from tests.bench.load import send_all, signed_request
from tests.support.postgres import Postgres, find, sql
from tests.support.processes import peak_megabytes

SECRET = "whsec_bench"
CONNECTIONS = 64
SQLITE = "sqlite:///store.db"
# Defaults, except that the stand-in API needs no rate limit.
CONFIG = """
server.listen = "127.0.0.1:{port}"
admin.listen = "127.0.0.1:0"
database.url = "{database}"

[sources.shop]
provider = "monkeypay"
secrets = ["{secret}"]
api = {{ base_url = "{world}", client_id = "bench", client_secret = "bench", rate_limit = 0 }}

[consumers.orders]
url = "{world}/events"
secrets = ["whsec_YmVuY2hiZW5jaGJlbmNoYmVuY2hiZW5j"]
"""


def gateway_command(folder, port, world, database):
    config = CONFIG.format(port=port, world=world, secret=SECRET, database=database)
    (folder / "gateway.toml").write_text(config)
    return ["gateway", "serve", "--config", folder / "gateway.toml"]


def plain_command(folder, port, world, database):
    return ["tests.bench.plain", port, world, folder / "store.db", SECRET]


@contextmanager
def running(command, log):
    with subprocess.Popen([sys.executable, "-m", *map(str, command)], stderr=log) as process:
        try:
            yield process
        finally:
            process.terminate()


def await_deliveries(client, world, count):
    deadline = time.monotonic() + 60 + count / 100
    while (seen := client.get(f"{world}/count").json())[0] < count and time.monotonic() < deadline:
        time.sleep(0.25)
    return seen


def count_stored(folder, database):
    """The receipts, and the bytes that everything takes."""
    count = "SELECT count(*) FROM receipts"
    if database != SQLITE:
        return int(sql(database, count)), int(sql(database, "SELECT pg_database_size(current_database())"))
    with closing(sqlite3.connect(folder / "store.db")) as db:
        (stored,) = db.execute(count).fetchone()
    return stored, (folder / "store.db").stat().st_size


def measure(command, count, database=SQLITE):
    port, world_port = free_ports(2)
    world = f"http://127.0.0.1:{world_port}"
    with tempfile.TemporaryDirectory() as name, httpx.Client(trust_env=False) as client:
        folder = Path(name)
        with (
            (folder / "log").open("w") as log,
            running(["tests.bench.world", world_port], log),
            running(command(folder, port, world, database), log) as receiver,
        ):
            for url in (f"http://127.0.0.1:{port}/readyz", f"{world}/count"):
                wait_for(lambda url=url: client.get(url).is_success, url)
            requests = [signed_request(number, SECRET) for number in range(count)]
            began, seconds, answers = uvloop.run(send_all(port, requests, CONNECTIONS))
            distinct, deliveries, last_at = await_deliveries(client, world, count)
            memory = peak_megabytes(receiver.pid)
        stored, size = count_stored(folder, database)
        acknowledged = sum(status == 200 for status, _ in answers)
        if not acknowledged == stored == distinct == deliveries == count:
            sys.exit(f"wrong: {count} sent, {acknowledged=}, {stored=}, {distinct=}, {deliveries=}")
        return {
            "acknowledged a second": count / seconds,
            "acknowledgement p99, ms": statistics.quantiles((took for _, took in answers), n=100)[98] * 1000,
            "delivered a second": count / (last_at - began),
            "largest process, MB": memory,
            "disk per payment, bytes": size / count,
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--payments", type=int, default=20_000, help="a round's; the plain receiver gets a fifth"
    )
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print(f"{os.cpu_count()} cores, {CONNECTIONS} connections, the median of {options.rounds} rounds")
    with ExitStack() as stack:
        receivers = {
            "plain": lambda: measure(plain_command, options.payments // 5),
            "SQLite": lambda: measure(gateway_command, options.payments),
        }
        if find("initdb"):
            server = stack.enter_context(closing(Postgres()))
            receivers["PostgreSQL"] = lambda: measure(
                gateway_command, options.payments, server.new_database()
            )
        rounds = [{name: run() for name, run in receivers.items()} for _ in range(options.rounds)]
    print(" " * 26 + "".join(f"{name:>18}" for name in receivers))
    for figure in rounds[0]["plain"]:
        values = [statistics.median(each[name][figure] for each in rounds) for name in receivers]
        print(f"{figure:26}" + "".join(f"{value:10,.0f} ({value / values[0]:4.1f}x)" for value in values))


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        main()
