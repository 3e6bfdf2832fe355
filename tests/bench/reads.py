"""The parts that read: the feed, the API's routes and the console's pages."""

import re
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import msgspec

from gateway.model.times import format_time
from gateway.operations.feed import cursor
from tests.bench.load import SECRET, send_all
from tests.bench.rates import STEADY_RATE
from tests.bench.receivers import OPERATOR, READER, Gateway
from tests.bench.report import percentile, require, require_equal, show
from tests.bench.scale import new_payments, with_late_consumer
from tests.bench.stores import DAY, PERIOD, large_store
from tests.bench.world import facts

SMALL = 1000
WAKINGS = 50
GOAL_MS = 100
OTHER = {"sources.other": {"provider": "monkeypay", "secrets": [SECRET], "confirm": False}}

LISTS = {
    "receipts": ["outcome=forwarded", "outcome=pending", "outcome=rejected", "source=shop&outcome=duplicate"],
    "events": [
        "type=payment.*",
        "type=payout.failed",
        "type=alert.*",
        "source=shop&type=payout.failed",
        "source=other&type=payment.succeeded",
    ],
    "deliveries": [
        *("consumer=orders", "consumer=reader", "state=pending", "state=delivered", "state=skipped"),
        *("consumer=orders&state=pending", "type=payout.failed", "subject={id}"),
        *("type=payment.*", "source=shop&type=payout.failed", "state=pending&source=shop"),
    ],
}
# Filters that match nothing, or only what is old, are the hard ones.
FILTERS = ["", "source=shop", "source=other", "since={early}", "until={early}", "since={early}&until={later}"]
SEARCHES = ["{id}", "{external_id}", "{end_to_end_id}", "{receipt}", "nothing"]
LISTED = [f"/{name}?{query}".rstrip("?") for name, own in LISTS.items() for query in (*FILTERS, *own)]
API = [
    *("/readyz", "/metrics", "/v1/status", "/v1/actions", "/v1/audit/checkpoint", "/v1/events/schema"),
    *("/v1/receipts/{receipt}", "/v1/receipts/{receipt}/body", "/v1/export?q={id}"),
    *(f"/v1/trace?q={each}" for each in SEARCHES[:-1]),
    *(f"/v1{path}" for path in LISTED),
]
CONSOLE = ["/", "/audit", "/receipts/{receipt}", *(f"/search?q={each}" for each in SEARCHES), *LISTED]


class Page(msgspec.Struct):
    items: list[msgspec.Raw]
    next: str


def feed(options):
    """The feed"""
    rows = {}
    for count in (SMALL, options.receipts):
        with Gateway(large_store(options, "delivered", count)) as gateway:
            middle = _cursor(gateway, count // 2)
            rows[f"{count:,} events"] = {
                "A page of 100, ms": _milliseconds(partial(_page, gateway, after=middle), 20),
                "Events a second": _reading_rate(gateway, min(count, 10 * options.payments)),
                **_waking(gateway),
            }
    show(rows, "Store")


def _page(gateway, **query):
    return msgspec.json.decode(gateway.get("/v1/feed", READER, **query).content, type=Page)


def _cursor(gateway, position):
    return cursor(position, gateway.query(f"SELECT created_at FROM events WHERE position = {position}")[0][0])


def _reading_rate(gateway, count):
    began, read, after = time.perf_counter(), 0, {}
    while read < count:
        page = _page(gateway, limit=min(1000, count - read), **after)
        require(page.items, f"the feed ended after {read} of {count} events")
        read, after = read + len(page.items), {"after": page.next}
    seconds = time.perf_counter() - began
    require(facts(count - 1)[0].encode() in bytes(page.items[-1]), "the feed's last event is another")
    return count / seconds


def _waking(gateway):
    """From sending a webhook until a reader that was waiting has its event."""
    after, waits = _cursor(gateway, gateway.query("SELECT max(position) FROM events")[0][0]), []
    with ThreadPoolExecutor(1) as pool:
        for request in new_payments(gateway, WAKINGS):
            reader = pool.submit(lambda after=after: (_page(gateway, after=after, wait=30), time.time()))
            time.sleep(0.03)
            [answer] = send_all(gateway.port, [request], 1)
            page, at = reader.result()
            require_equal(sent=1, read=len(page.items))
            after = page.next
            waits.append((at - answer.sent_at) * 1000)
    gateway.arrivals(WAKINGS)
    return {"Sent to a waiting reader, median ms": statistics.median(waits), "p90, ms": percentile(waits, 90)}


def pages(options):
    """Every list, search and page of the API and the console, in milliseconds"""
    file, columns = large_store(options, "delivered"), {}
    with Gateway(file, OTHER) as gateway:
        columns[f"{options.receipts:,} delivered"] = _time_pages(gateway)
        edge = {
            "Alone": _edge_times(gateway, options),
            "While pages are read": _edge_under_pages(gateway, options),
        }
    with with_late_consumer(file, OTHER) as gateway:
        columns["And waiting for a consumer"] = _time_pages(gateway)
    with Gateway(large_store(options, "waiting"), OTHER | {"sources.shop.api.rate_limit": 50}) as gateway:
        columns["Waiting for the API"] = _time_pages(gateway)
    rows = {
        "The median page": {name: statistics.median(times.values()) for name, times in columns.items()},
        "The slowest": {name: max(times.values()) for name, times in columns.items()},
        f"Within {GOAL_MS} ms": {
            name: f"{sum(each <= GOAL_MS for each in times.values())} of {len(times)}"
            for name, times in columns.items()
        },
    }
    for path in API + CONSOLE:
        if options.verbose or any(times[path] > GOAL_MS for times in columns.values()):
            rows[f"`{path}`"] = {name: times[path] for name, times in columns.items()}
    show(rows)
    show(edge, f"The edge, at {STEADY_RATE} a second")


def _edge_times(gateway, options):
    answers = gateway.send(new_payments(gateway, int(STEADY_RATE * options.seconds)), STEADY_RATE)
    times = [answer.seconds * 1000 for answer in answers]
    return {"Acknowledged, median ms": statistics.median(times), "p99, ms": percentile(times, 99)}


def _edge_under_pages(gateway, options):
    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(_edge_times, gateway, options)
        while not sending.done():
            _time_pages(gateway)
        return sending.result()


def _time_pages(gateway):
    [(first,)] = gateway.query("SELECT received_at FROM requests ORDER BY receipt_id LIMIT 1")
    early = first + PERIOD / 10
    values = dict(zip(("id", "external_id", "end_to_end_id"), facts(7), strict=False))
    values |= {"early": format_time(early), "later": format_time(early + DAY)}
    values["receipt"] = gateway.get("/v1/receipts", limit=1).json()["items"][0]["id"]
    _sign_in(gateway)
    return {path: _milliseconds(partial(gateway.get, path.format(**values)), 3) for path in API + CONSOLE}


def _sign_in(gateway):
    csrf = re.search(r'name="csrf"[^>]* value="([^"]+)"', gateway.get("/sign-in").text)[1]
    answer = gateway.client.post(f"{gateway.admin}/sign-in", data={"csrf": csrf, "token": OPERATOR})
    require(answer.is_redirect, f"signing in answered {answer.status_code}")


def _milliseconds(call, times):
    """The median of so many calls, or of those that fit in half a second."""
    took = []
    while len(took) < times and sum(took) < 0.5:
        began = time.perf_counter()
        call()
        took.append(time.perf_counter() - began)
    return statistics.median(took) * 1000
