"""Payments whose webhooks never come."""

import json
import time
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.support.gateway import AUDITOR, OPERATOR
from tests.support.sandbox import sandbox_for
from tests.support.servers import eventually
from tests.support.webhooks import new_id, sign, transaction

SHOP = "shop-token-0123456789"
SETTINGS = {
    "sources.monkeypay": {
        "poll_open_after": "300ms",
        "poll_settled": ["1s", "2s", "4s"],
        "confirm_within": "1s",
    },
    "consumers.shop": {"token": SHOP, "sources": ["monkeypay", "celcoin"]},
}


def ago(**time):
    return (datetime.now(UTC) - timedelta(**time)).isoformat()


def watch(gateway, token=SHOP, **body):
    return gateway.admin.post("/v1/watches", json=body, headers={"authorization": f"Bearer {token}"})


def test_an_open_payment_is_polled_until_it_settles_and_then_for_its_silent_refund(running):
    running.shop.wait(id := running.pay(status="pending"), "payment.pending")
    running.know(transaction(id, version=2))
    event = running.shop.wait(id, "payment.succeeded")
    assert (event["receipts"], event["confirmed_by"]) == ([], "api")
    running.know(transaction(id, "partially_refunded", 3, refundedAmount=2.7))
    assert running.shop.wait(id, "payment.partially_refunded")["data"]["balance_change"] == "-2.70"
    assert [len(reading["events"]) for reading in running.get("trace", q=id)["readings"]] == [1, 1, 1]


def test_a_watch_finds_a_payment_that_the_api_shows_only_later_even_from_before_start_at(running):
    body = transaction(id := new_id(), createdAt="2020-01-01T00:00:00Z")
    assert watch(running, source="monkeypay", external_id=body["externalId"]).status_code == 202
    running.alert("alert.unconfirmed", body["externalId"])
    running.know(body)
    running.shop.wait(id, "payment.succeeded")
    eventually(lambda: not running.alerts("alert.unconfirmed"))
    asked = len(running.api.lookups(id))
    assert watch(running, OPERATOR, source="monkeypay", external_id=body["externalId"]).status_code == 202
    eventually(lambda: len(running.api.lookups(id)) > asked)
    running.drained()
    assert running.shop.types(id) == ["payment.succeeded"]


@pytest.mark.parametrize(
    ("token", "body", "status", "cause"),
    [
        (AUDITOR, {"source": "monkeypay", "id": "a"}, 403, "role"),
        (SHOP, {"source": "monetarie", "id": "a"}, 403, "subscribe"),
        (OPERATOR, {"source": "absent", "id": "a"}, 404, "no such source"),
        (SHOP, {"source": "monkeypay"}, 400, "id or external_id"),
        (SHOP, {"source": "celcoin", "external_id": "a"}, 400, "give id,"),
        (SHOP, {"source": "monkeypay", "id": "a\0"}, 400, "printable"),
        (SHOP, {"source": "monkeypay", "externalId": "a"}, 400, "externalId"),
    ],
)
def test_a_bad_watch_is_told_why(running, token, body, status, cause):
    answer = watch(running, token, **body)
    assert (answer.status_code, cause in answer.json()["detail"]) == (status, True)


def test_a_late_request_is_refused_and_not_believed_but_looked_up(running):
    paid, denied, forged = (transaction(new_id()) for _ in range(3))
    for shown in (paid, forged, denied | {"status": "failed"}):
        running.know(shown)
    late = int(time.time()) - 900
    for body, secret in ((forged, {"secret": "wrong"}), (paid, {}), (denied, {})):
        assert (
            running.post(body, headers=sign("monkeypay", body, timestamp=late, **secret)).status_code == 401
        )
    assert running.shop.wait(paid["id"], "payment.succeeded")["receipts"] == []
    running.shop.wait(denied["id"], "payment.failed")
    assert running.api.lookups(forged["id"]) == []
    assert running.latest_receipt(outcome="rejected")["reason"].startswith(
        "timestamp_outside_window: it is 90"
    )


def test_sweeps_find_what_was_lost_while_the_gateway_was_down(gateway):
    gateway.set(
        {
            f"sources.{name}": {"sweep_every": "1s", "start_at": ago(hours=30)}
            for name in ("monkeypay", "monetarie")
        }
    )
    with sandbox_for(gateway) as sandbox:
        paid = [sandbox.create(name, drop=True)["payment"]["id"] for name in ["monkeypay", "monetarie"] * 110]
        for id in paid:
            sandbox.step(id, "succeed", drop=True)
        disputes = [sandbox.step(id, "dispute", drop=True)["payment"]["dispute"]["id"] for id in paid[:2]]
        gateway.start()
        for id, type in [
            *((id, "payment.succeeded") for id in paid),
            *((id, "dispute.opened") for id in disputes),
        ]:
            event = gateway.shop.wait(id, type, 30)
            assert (gateway.shop.types(id), event["receipts"], event["confirmed_by"]) == ([type], [], "api")
        time.sleep(1)
        before = [sandbox.counts(name)["lookups"] for name in ("monkeypay", "monetarie")]
        sandbox.step(later := sandbox.create("monetarie", drop=True)["payment"]["id"], "succeed", drop=True)
        gateway.shop.wait(later, "payment.succeeded")
        # Later sweeps list the same again, and look none of it up.
        assert all(
            sandbox.counts(name)["lookups"] < calls + 50
            for name, calls in zip(("monkeypay", "monetarie"), before, strict=True)
        )
        assert gateway.get("status")["alerts"] == []


def row(id, at, **more):
    return {
        "transaction_id": id,
        "type": "pix",
        "direction": "inbound",
        "status": "settled",
        "amount": 10000,
        "created_at": at,
        "completed_at": at,
        **more,
    }


def statement(gateway, pages):
    """`pages` takes the query, and returns the answer's fields."""

    def script(call):
        url = urlsplit(call.path)
        if url.path.endswith("/statement"):
            return 200, {"worked": True, "per_page": 2, **pages(dict(parse_qsl(url.query)))}
        return url.path.endswith("/med") and (200, {"worked": True, "meds": []})

    gateway.api.script = script


def test_reconcile_reports_what_was_missing_with_the_gateway_down_and_respects_start_at(gateway):
    gateway.set({"sources.monetarie.start_at": ago(hours=2)})
    rows = [
        row("lost", ago(hours=1), external_id="order-1"),
        row("former", ago(hours=3)),
        row("return", ago(hours=1), end_to_end_id="D123"),
        row("denied", ago(hours=1)),
    ]
    statement(gateway, lambda query: {"data": rows[int(query["page"]) * 2 - 2 :][:2]})
    gateway.api.records = {f"transactions/{each['transaction_id']}": {"data": each} for each in rows[:3]}
    gateway.start().stop()
    done = gateway.run("reconcile", "--source", "monetarie", "--since", ago(days=9), "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["listed"], report["recovered"], report["waiting"]) == (1, 4, 1, 1)
    assert [(each["subject"], each["was"], each["now"]) for each in report["missing"]] == [
        ("payment/lost", None, "succeeded"),
        ("payment/denied", None, None),
    ]
    gateway.api.records["transactions/denied"] = {"data": rows[3]}
    gateway.start()
    for id in ("lost", "denied"):
        gateway.shop.wait(id, "payment.succeeded")
    again = gateway.act("reconcile", source="monetarie")
    assert (again["listed"], again["missing"], len(gateway.shop.events)) == (4, [], 2)
    assert "use watches" in gateway.run("reconcile", "--source", "celcoin").stderr


def test_odd_paging_ends_the_sweep_with_an_alert_that_closes_when_a_sweep_works(on_sqlite):
    gateway, old = on_sqlite, ago(days=400)
    gateway.set({"sources.monetarie": {"sweep_every": "300ms", "start_at": (start_at := ago(minutes=5))}})
    gateway.start()
    for pages, cause in [
        (lambda query: {"data": [], "total": 9}, "page 1 is empty"),
        (lambda query: {"data": [row("a", old), row("b", old)]}, "page 2 repeats"),
        (lambda query: {"rows": []}, "data is not a list"),
    ]:
        statement(gateway, pages)
        eventually(
            lambda cause=cause: [
                each for each in gateway.alerts("alert.sweep_failed") if cause in each["message"]
            ],
        )
    assert gateway.get("status")["sources"][1]["swept_until"][:19] == start_at[:19]
    statement(gateway, lambda query: {"data": []})
    eventually(lambda: not gateway.alerts("alert.sweep_failed"))


def test_background_work_gets_a_fifth_of_the_rate_and_keeps_no_webhook_waiting(on_sqlite):
    gateway = on_sqlite
    gateway.set({"sources.monkeypay.api.rate_limit": 25})
    gateway.start()
    began = time.monotonic()
    for number in range(200):
        watch(gateway, OPERATOR, source="monkeypay", id=f"watched-{number}")
    gateway.shop.wait(gateway.pay(), "payment.succeeded")
    watched = [call for call in gateway.api.lookups() if "watched" in call.path]
    assert 0 < len(watched) < 200
    assert all(call.at - began >= number / 5 - 0.01 for number, call in enumerate(watched))


def test_a_renamed_source_takes_over_the_polls(on_sqlite):
    gateway = on_sqlite
    gateway.set({"sources.monkeypay.poll_open_after": "1s"})
    gateway.start().shop.wait(id := gateway.pay(status="pending"), "payment.pending")
    gateway.stop()
    renamed = {key.replace(".monkeypay.", ".renamed."): value for key, value in gateway.settings.items()}
    gateway.set({**renamed, "sources.monkeypay": None})
    gateway.know(transaction(id, version=2))
    assert gateway.start().shop.wait(id, "payment.succeeded")["source"] == "renamed"
