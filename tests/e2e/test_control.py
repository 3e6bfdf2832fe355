"""What operators can do to delivery, and each consumer's own settings."""

import json
import ssl
import time
from contextlib import closing

import pytest
import trustme
from cloudevents.core.bindings.http import HTTPMessage, from_http_event

from tests.support.gateway import OPERATOR, Gateway
from tests.support.servers import Consumer, Server, eventually
from tests.support.webhooks import transaction


def live(gateway, id, *statuses):
    for version, status in enumerate(statuses, 1):
        gateway.send(gateway.know(transaction(id, status, version)))
        gateway.outcomes(id, version)


def test_a_stuck_event_is_retried_each_time_it_is_asked_then_skipped_and_then_sent_after_all(gateway):
    gateway.set({"consumers.shop.retry": ["1h"]})
    gateway.start().shop.script = lambda request: b"payment.pending" in request.body and (500, b"")
    live(gateway, "a", "pending", "completed")
    for attempts in (1, 2, 3):
        eventually(lambda attempts=attempts: len(gateway.get("trace", q="a")["attempts"]) == attempts)
        if attempts < 3:
            gateway.act("deliveries/retry", subject="payment/a")
    later, stuck = gateway.get("deliveries", state="pending")["items"]
    assert (later["due_at"], stuck["type"], stuck["failures"]) == (None, "payment.pending", 1)
    assert gateway.run("deliveries", "skip", stuck["id"], "--dry-run").stdout == "1 would be skipped.\n"
    assert gateway.shop.events == []
    assert gateway.run("deliveries", "skip", stuck["id"]).stdout == "1 were skipped.\n"
    gateway.drained()
    assert gateway.shop.types("a") == ["payment.succeeded"]
    assert stuck["id"] in gateway.run("deliveries", "list", "--state", "skipped").stdout
    gateway.shop.script = lambda request: None
    assert gateway.act("deliveries/retry", state="skipped")["count"] == 1
    gateway.shop.wait("a", "payment.pending")
    assert b"deliveries skip" in gateway.stored()


def test_a_retry_goes_at_once_to_a_consumer_that_is_only_probed(gateway):
    gateway.set({"consumers.shop.retry": ["1h"]})
    gateway.start().shop.stop()
    first = gateway.pay()
    eventually(lambda: gateway.get("trace", q=first)["attempts"])
    ids = [gateway.pay() for _ in range(5)]
    gateway.outcomes(ids[-1])
    gateway.shop.start()
    gateway.run("deliveries", "retry")
    eventually(lambda: len(gateway.shop.events) == 6)


def test_a_replay_fills_a_new_consumer_in_order_with_the_same_bytes_and_behind_live_events(gateway):
    gateway.start()
    for id in "abc":
        live(gateway, id, "pending", "completed", "refunded")
    for _ in range(60):
        gateway.pay()
    gateway.drained()
    gateway.stop()
    with closing(ledger := Consumer()):
        gateway.set({"consumers.ledger": {"url": ledger.url, "secrets": [ledger.secret], "concurrency": 2}})
        ledger.script = lambda request: time.sleep(0.05)
        gateway.start()
        assert gateway.run("replay", "--consumer", "ledger", "--dry-run").stdout == "69 would be replayed.\n"
        assert gateway.act("replay", consumer="ledger")["count"] == 69
        ledger.wait(gateway.pay(), "payment.succeeded")
        assert len(ledger.events) < 69
        gateway.drained()
        assert sorted(each.body for each in ledger.seen) == sorted(each.body for each in gateway.shop.seen)
        assert all([event["sequence"] for event in ledger.of(id)] == [1, 2, 3] for id in "abc")
    for filters, count in (
        ({"subject": "order-a"}, 3),
        ({"type": "*.refunded", "source": "monkeypay"}, 3),
        ({"until": "2020-01-01"}, 0),
    ):
        gateway.shop.events.clear()
        assert gateway.act("replay", consumer="shop", **filters)["count"] == count
        gateway.drained()
        assert len(gateway.shop.events) == count


def test_a_replay_goes_before_its_subjects_waiting_event(gateway):
    gateway.start().shop.script = lambda request: b"payment.refunded" in request.body and (500, b"")
    live(gateway, "a", "pending", "completed", "refunded")
    gateway.act("consumers/shop/pause")
    gateway.act("replay", consumer="shop", subject="a")
    gateway.shop.script = lambda request: None
    gateway.act("consumers/shop/resume")
    gateway.drained()
    assert [event["sequence"] for event in gateway.shop.of("a")][-3:] == [1, 2, 3]


@pytest.mark.parametrize(
    ("path", "body", "named"),
    [
        ("replay", {}, "consumer"),
        ("replay", {"consumer": "absent"}, "consumer"),
        ("replay", {"consumer": "shop", "since": "yesterday"}, "since"),
        ("replay", {"consumer": "shop", "type": "paid"}, "type"),
        ("replay", {"consumer": "shop", "source": "absent"}, "source"),
        ("replay", {"consumer": "shop", "subject": "absent\0"}, "subject"),
        ("deliveries/skip", {}, "consumer"),
        ("deliveries/skip", {"consumer": "shop", "subject": ""}, "subject"),
        ("deliveries/retry", {"ids": ["evt_1"]}, "ids"),
        ("deliveries/retry", {"state": "failed"}, "state"),
    ],
)
def test_a_bad_filter_is_named(running, path, body, named):
    answer = running.admin.post(f"/v1/{path}", json=body, headers={"authorization": f"Bearer {OPERATOR}"})
    assert (answer.status_code, answer.json()["detail"].partition(":")[0]) == (400, named)
    assert running.admin.post(f"/v1/{path}", json=body).status_code == 403


def test_a_consumer_has_its_own_rate_headers_and_certificates(tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    authority.cert_pem.write_to_path(tmp_path / "ca")
    authority.issue_cert("gateway.example").private_key_and_cert_chain_pem.write_to_path(tmp_path / "pem")
    (tmp_path / "key").write_text("Bearer header-secret\r\n")
    with closing(Gateway(tmp_path, "sqlite:///gateway.db", shop=Consumer(tls=context))) as gateway:
        own = {"ca_file": "ca", "client_cert": "pem", "rate_limit": 10, "headers.Authorization": "file:key"}
        gateway.set({"consumers.shop": own})
        gateway.start()
        began = time.monotonic()
        for _ in range(12):
            gateway.pay()
        gateway.drained()
        assert [each.headers["authorization"] for each in gateway.shop.seen] == ["Bearer header-secret"] * 12
        assert all(each.at - began >= number / 10 - 0.01 for number, each in enumerate(gateway.shop.seen))


def test_cloudevents_and_slack(on_sqlite):
    gateway = on_sqlite
    with closing(slack := Server()):
        slack.script = lambda request: (200, b"ok")
        gateway.set(
            {
                "consumers": {
                    "shop.format": "cloudevents",
                    "chat": {"url": slack.url, "format": "slack", "events": ["*"]},
                }
            }
        )
        body = transaction(id := "a", externalId="<!channel>\n@here", amount=1234.5)
        gateway.api.records["transactions/a"] = {"data": body}
        gateway.start().send(body)
        gateway.drained()
        gateway.send(b"junk")
        gateway.drained()
    plain = gateway.get("events")["items"][::-1]
    clouds = [from_http_event(HTTPMessage(each.headers, each.body)) for each in gateway.shop.seen]
    assert [(each.get_id(), each.get_type(), each.get_subject(), each.get_data()) for each in clouds] == [
        (each["id"], each["type"], each["subject"], each["data"]) for each in plain
    ]
    assert (clouds[0].get_data()["id"], clouds[0].get_extension("confirmedby")) == (id, "api")
    assert [json.loads(each.body)["text"] for each in slack.seen] == [
        "payment.succeeded (monkeypay): &lt;!channel&gt; @\u200bhere, R$ 1.234,50",
        "alert.unrecognized (monkeypay): An authentic webhook can't be mapped: not valid JSON in UTF-8",
    ]
