"""The parts that begin with an empty store."""

import json
import statistics
import subprocess
import time
from contextlib import ExitStack, closing
from functools import partial

from tests.bench.receivers import (
    ACKNOWLEDGED,
    DELIVERED,
    MEMORY,
    EdgeAlone,
    Gateway,
    GatewayOnPostgres,
    Hookspool,
    Plain,
    Webhook,
    acknowledgements,
    find_program,
    python,
)
from tests.bench.report import medians, percentile, require_equal, show
from tests.bench.world import facts, payment
from tests.support.postgres import Postgres, find

STEADY_RATE = 200
SLOW_SECONDS = 0.1
LARGE_BODY = 500_000


def burst(make, count):
    with make() as receiver:
        empty = None if isinstance(receiver, Webhook) else receiver.disk_bytes()
        figures = receiver.burst(receiver.payments(range(count)))
        if empty is not None:
            figures["Disk per payment, KB"] = (receiver.disk_bytes() - empty) / count / 1000
        return figures


def peers(options):
    """A burst of payments, to the gateway and to its peers"""
    count = options.payments
    runs = {"gateway, SQLite": partial(burst, Gateway, count)}
    with ExitStack() as stack:
        if _installed(find("initdb"), "Debian's postgresql"):
            server = stack.enter_context(closing(Postgres()))
            runs["gateway, PostgreSQL"] = partial(burst, partial(GatewayOnPostgres, server), count)
        others = {"plain": partial(burst, Plain, count // 8)}
        if _installed(find_program("webhook"), "Debian's webhook"):
            others["`webhook`"] = partial(burst, Webhook, count // 4)
        if _installed(find_program("hookspool"), "hookspool"):
            others["`hookspool`"] = partial(burst, Hookspool, count // 20)
        rows = medians(runs | others, options.rounds)
    show(rows)
    show(
        {
            f"{ours}, to {theirs}": {
                figure: f"{rows[ours][figure] / rows[theirs][figure]:.1f}x"
                for figure in (ACKNOWLEDGED, DELIVERED)
                if figure in rows[theirs]
            }
            for ours in runs
            for theirs in others
        },
        "Ratio",
    )


def _installed(program, package):
    if not program:
        print(f"Left out, as it is not installed: {package}.\n")
    return program


def sealing(options):
    """What the worker, which makes the seals, costs the edge"""

    def acknowledged(make):
        with make() as gateway:
            return acknowledgements(gateway.send(gateway.payments(range(options.payments))))

    runs = {"With the worker": Gateway, "`--role edge`": EdgeAlone}
    show(medians({name: partial(acknowledged, make) for name, make in runs.items()}, options.rounds))


def latency(options):
    """From sent to delivered, at 200 a second"""

    def steady(make):
        count = int(STEADY_RATE * options.seconds)
        with make() as receiver:
            answers = receiver.send(receiver.payments(range(count)), STEADY_RATE)
            arrivals = receiver.arrivals(count)
        require_equal(
            sent=count, delivered=len(arrivals), payments=len({number for _, _, number in arrivals})
        )
        waits = [(at - answers[number].sent_at) * 1000 for _, at, number in arrivals]
        return {
            "Acknowledged, median ms": statistics.median(answer.seconds for answer in answers) * 1000,
            "Delivered, median ms": statistics.median(waits),
            "Delivered, p99 ms": percentile(waits, 99),
        }

    show(medians({"gateway": partial(steady, Gateway), "plain": partial(steady, Plain)}, options.rounds))


def slow(options):
    """With the API and the consumer each taking 100 ms"""

    def delivered(receiver, count):
        with receiver:
            receiver.set_world(delay=SLOW_SECONDS)
            return {DELIVERED: receiver.burst(receiver.payments(range(count)))[DELIVERED]}

    wide = {"sources.shop.api.concurrency": 256, "consumers.orders.concurrency": 256}
    show(
        {
            "gateway, `concurrency = 256` for both": delivered(Gateway(settings=wide), options.payments // 2),
            "gateway, default concurrency": delivered(Gateway(), options.payments // 16),
            "plain": delivered(Plain(), options.payments // 160),
        }
    )


def shapes(options):
    """Unusual webhooks"""

    def changed(number, **fields):
        return json.dumps(json.loads(payment(number)) | fields).encode()

    rows, count = {}, options.payments // 2
    with Gateway() as gateway:
        bodies = (changed(number, note="x" * LARGE_BODY) for number in range(max(count // 50, 2)))
        rows["Bodies of 500 KB"] = gateway.burst([gateway.sign(body) for body in bodies])
    # No two are alike, and the API is ahead of them all.
    versions = (
        changed(1, status="pending", updatedAt=f"2027-01-04T12:00:{n / count:09.6f}Z") for n in range(count)
    )
    for name, bodies in {"versions": versions, "repeats": [payment(1)] * count}.items():
        with Gateway(settings={"sources.shop.start_at": "2026-01-01T00:00:00Z"}) as gateway:
            requests, began = [gateway.sign(body) for body in bodies], time.perf_counter()
            figures = gateway.burst(requests, events=0)
            await_settled(gateway)
            figures |= {
                "Settled a second": count / (time.perf_counter() - began),
                MEMORY: gateway.megabytes(),
            }
            require_equal(expected=1, delivered=len(gateway.arrivals(1)))
            began = time.perf_counter()
            gateway.get("/v1/trace", q=facts(1)[0])
            rows[f"One subject, {count:,} {name}"] = figures | {
                "Its trace, ms": (time.perf_counter() - began) * 1000
            }
    show(rows)


def await_settled(gateway):
    for _ in range(1200):
        if not (pending := gateway.get("/v1/receipts", outcome="pending", limit=1).json()["items"]):
            return
        time.sleep(0.1)
    require_equal(expected=0, pending=len(pending))


def at_rest(gateway, seconds):
    time.sleep(1)
    before = gateway.cpu_seconds()
    time.sleep(seconds)
    return {
        "Ready in, s": gateway.ready_in,
        "Idle, % of a core": (gateway.cpu_seconds() - before) / seconds * 100,
        MEMORY: gateway.megabytes(),
    }


def idle(options):
    """Starting, and doing nothing"""

    def help_seconds():
        began = time.perf_counter()
        subprocess.run(python("gateway", "--help"), check=True, capture_output=True)
        return time.perf_counter() - began

    with Gateway() as gateway:
        figures = at_rest(gateway, options.seconds)
    show(
        {
            "A new store": figures
            | {"`gateway --help`, s": statistics.median(help_seconds() for _ in range(5))}
        }
    )
