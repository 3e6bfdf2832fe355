import threading
import time
from contextlib import ExitStack
from itertools import pairwise, repeat

import pytest
from standardwebhooks import Webhook

from tests.support.servers import CONSUMER_SECRET, Consumer, eventually
from tests.support.webhooks import new_id, transaction

NEXT_SECRET = "whsec_YW5vdGhlci1zaWduaW5nLWtleS0wMTIz"
SETTINGS = {"consumers.shop.secrets": [NEXT_SECRET, CONSUMER_SECRET], "consumers.shop.timeout": "1s"}


@pytest.fixture
def add_consumer(gateway):
    def add(name, **settings):
        stack.callback((consumer := Consumer()).stop)
        gateway.set({f"consumers.{name}": {"url": consumer.url, "secrets": [CONSUMER_SECRET], **settings}})
        return consumer

    with ExitStack() as stack:
        yield add


def tries(consumer, id):
    return [request for request in consumer.seen if id.encode() in request.body]


def test_a_delivery_is_signed_with_each_secret(running):
    event = running.shop.wait(id := running.pay(), "payment.succeeded")
    (request,) = tries(running.shop, id)
    assert Webhook(NEXT_SECRET).verify(request.body, request.headers) == event
    assert (request.headers["webhook-id"], request.headers["content-type"]) == (
        event["id"],
        "application/json",
    )


@pytest.mark.parametrize(
    ("answer", "wait"),
    [
        ((500, b"x" * 10**6), 0.2),
        ((400, b"\xff\0"), 0.2),
        ((307, b"", {"location": "/elsewhere"}), 0.2),
        ((503, b"", {"retry-after": "1"}), 1),
        ((429, b"", {"retry-after": "nonsense"}), 0.2),
    ],
    ids=lambda value: str(value)[:5],
)
def test_anything_but_2xx_is_retried_with_the_same_bytes(running, answer, wait):
    running.shop.script = lambda request: (
        id.encode() in request.body and len(tries(running.shop, id)) < 3 and answer
    )
    running.send(running.know(transaction(id := new_id())))
    running.shop.wait(id, "payment.succeeded")
    running.drained()
    attempts = running.get("trace", q=id)["attempts"]
    assert [attempt["status"] for attempt in attempts] == [answer[0], answer[0], 204]
    assert len(attempts[0]["answer"] or "") <= 512
    assert len({(request.path, request.body) for request in tries(running.shop, id)}) == 1
    assert all(later.at - earlier.at >= wait for earlier, later in pairwise(tries(running.shop, id)))


def test_an_endless_2xx_is_a_success(running):
    running.shop.script = lambda request: (200, repeat(b"x" * 1000, 10**7))
    running.outcomes(id := running.pay())
    running.drained()
    assert [attempt["status"] for attempt in running.get("trace", q=id)["attempts"]] == [200]


def test_a_stuck_event_holds_back_its_subject_alone_and_alerts(gateway):
    gateway.start().shop.script = lambda request: b"payment.pending" in request.body and (500, b"")
    for version, status in enumerate(["pending", "completed", "refunded"], 1):
        gateway.send(gateway.know(transaction("stuck", status, version)))
        gateway.outcomes("stuck", version)
    gateway.shop.wait(gateway.pay(), "payment.succeeded")
    assert gateway.alert("alert.undelivered")["consumer"] == "shop"
    assert gateway.shop.of("stuck") == []
    gateway.shop.script = lambda request: None
    gateway.drained()
    assert [event["sequence"] for event in gateway.shop.of("stuck")] == [1, 2, 3]
    eventually(lambda: not gateway.alerts("alert.undelivered"))


def test_retries_do_not_starve_first_attempts(gateway):
    gateway.set({"consumers.shop.concurrency": 4})
    slow = lambda: time.sleep(0.2) or (500, b"")  # noqa: E731
    gateway.start().shop.script = lambda request: b"payment.pending" in request.body and slow()
    stuck = [gateway.pay(status="pending") for _ in range(15)]
    for _ in range(3):
        gateway.shop.wait(gateway.pay(), "payment.succeeded")
    assert not any(gateway.shop.of(id) for id in stuck)


def test_a_hanging_consumer_delays_no_other_and_gets_a_bounded_number_at_once(gateway, add_consumer):
    release, slow = threading.Event(), add_consumer("slow", concurrency=3)
    slow.script = lambda request: release.wait() and None
    gateway.start()
    for id in [gateway.pay() for _ in range(20)]:
        gateway.shop.wait(id, "payment.succeeded")
    assert len(slow.seen) == 3
    release.set()
    gateway.drained()
    assert len(slow.events) == 20


def test_a_consumer_that_is_down_is_probed_and_gets_its_backlog_without_waiting_out_the_retries(gateway):
    gateway.set({"consumers.shop.retry": ["200ms", "1h"]})
    gateway.start().shop.stop()
    ids = [gateway.pay() for _ in range(2)]
    eventually(lambda: sum(len(gateway.get("trace", q=id)["attempts"]) for id in ids) > 4)
    ids += [gateway.pay() for _ in range(60)]
    gateway.outcomes(ids[-1])
    assert sum(len(gateway.get("trace", q=id)["attempts"]) for id in ids[2:]) < 30
    assert gateway.get("status")["consumers"][0]["last_failure"] == "can't connect"
    gateway.shop.start()
    gateway.drained()
    assert sorted(event["data"]["id"] for event in gateway.shop.events) == sorted(ids)


def test_a_consumer_that_came_back_during_a_restart_gets_its_backlog_with_its_first_event(gateway):
    gateway.set({"consumers.shop.retry": ["1h"]})
    gateway.start().shop.stop()
    first = gateway.pay()
    eventually(lambda: gateway.get("trace", q=first)["attempts"])
    gateway.stop()
    gateway.shop.start()
    gateway.start().pay()
    assert gateway.shop.wait(first, "payment.succeeded")


def test_410_pauses_across_restarts_and_resuming_discards_nothing(gateway):
    gateway.start().shop.script = lambda request: (410, b"")
    first = gateway.pay()
    gateway.alert("alert.paused")
    gateway.shop.script = lambda request: None
    gateway.stop()
    gateway.outcomes(second := gateway.start().pay())
    assert (gateway.get("status")["consumers"][0]["paused"], len(gateway.shop.seen)) == (True, 1)
    assert gateway.run("consumers", "resume", "shop").returncode == 0
    for id in (first, second):
        gateway.shop.wait(id, "payment.succeeded")
    eventually(lambda: not gateway.alerts("alert.paused"))


def test_subscriptions_filter_and_a_new_consumer_starts_with_the_next_event(gateway, add_consumer):
    gateway.outcomes(gateway.start().pay())
    gateway.stop()
    default, refunds = add_consumer("default"), add_consumer("refunds", events=["*.refunded"])
    celcoin = add_consumer("celcoin", sources=["celcoin"])
    gateway.start().send(b"junk")
    gateway.pay()
    gateway.pay(status="refunded")
    gateway.drained()
    got = [sorted(event["type"] for event in each.events) for each in (default, refunds, celcoin)]
    assert got == [["payment.refunded", "payment.succeeded"], ["payment.refunded"], []]


def test_failing_to_deliver_an_alert_raises_none(gateway):
    gateway.start().shop.script = lambda request: (500, b"")
    gateway.send(b"junk")
    eventually(lambda: len(gateway.shop.seen) > 8)
    assert [alert["type"] for alert in gateway.get("status")["alerts"]] == ["alert.unrecognized"]
