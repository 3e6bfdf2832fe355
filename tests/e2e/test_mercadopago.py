import hmac
import secrets
import time
from contextlib import closing
from urllib.parse import parse_qsl, urlsplit

import pytest
from mercadopago.webhook import WebhookSignatureValidator

from tests.support.gateway import Gateway
from tests.support.servers import eventually
from tests.support.webhooks import at, new_id

SECRET = "the-applications-secret"


@pytest.fixture(scope="module")
def mp(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mercadopago")
    with closing(Gateway(folder, f"sqlite:///{folder}/gateway.db")) as gateway:
        api = {"base_url": gateway.api.url, "token": "APP_USR-1", "rate_limit": 0}
        source = {"provider": "mercadopago", "secrets": [SECRET], "confirm_within": "1s", "sweep_every": "1s"}
        gateway.set({"sources": None})
        gateway.set({"sources.mp": source | {"api": api}})
        records, gateway.listed = gateway.api.records, []

        def answer(request):
            url = urlsplit(request.path)
            query = dict(parse_qsl(url.query))
            if url.path == "/v1/payments/search":
                # Its pages are smaller than what is asked for.
                page = gateway.listed[int(query.get("offset", 0)) :][:1]
                return 200, {"paging": {"total": len(gateway.listed)}, "results": page}
            if url.path == "/v1/orders":
                return 200, {"data": [each for each in list(records.values()) if "total_amount" in each]}
            return (200, found) if (found := records.get(url.path.rpartition("/")[2])) else (404, {})

        gateway.api.script = answer
        yield gateway.start()


def know(gateway, record):
    gateway.api.records[str(record["id"])] = record
    return str(record["id"])


def payment(status="approved", version=1, **more):
    record = {
        "id": secrets.randbelow(10**12),
        "status": status,
        "transaction_amount": 30.3,
        "live_mode": True,
    }
    return record | {"date_last_updated": at(version), "external_reference": new_id(), **more}


def order(status="processed", detail="accredited", **more):
    record = {"id": f"ORD01{secrets.token_hex(8).upper()}", "status": status, "status_detail": detail}
    return record | {"total_amount": "30.30", "external_reference": new_id(), **more}


def headers(id, request_id="", ts=None):
    ts = ts or int(time.time())
    manifest = f"id:{id};" * bool(id) + f"request-id:{request_id};" * bool(request_id) + f"ts:{ts};"
    signature = f"ts={ts},v1={hmac.new(SECRET.encode(), manifest.encode(), 'sha256').hexdigest()}"
    return {"x-signature": signature} | ({"x-request-id": request_id} if request_id else {})


def post(gateway, id, signed, type="payment", **body):
    return gateway.edge.post(f"/webhooks/mp?data.id={id}&type={type}", json=body, headers=signed).status_code


def notify(gateway, id, type="payment", signed=None, **body):
    assert post(gateway, id, signed or headers(id, new_id()), type, **body) == 200
    receipt = gateway.latest_receipt()["id"]
    return gateway.outcomes(receipt) and gateway.get(f"receipts/{receipt}")["outcome"]


def told(gateway, id, field="balance_change"):
    gateway.drained()
    events = [each for each in gateway.shop.of(id) if not each["type"].startswith("alert")]
    return [(each["type"], each["data"].get(field)) for each in events]


@pytest.mark.parametrize("request_id", ["", "r-1"])
@pytest.mark.parametrize("id", ["", "77", "ORD01AB"])
def test_it_accepts_what_the_sdk_accepts(mp, id, request_id):
    for ts in (int(time.time()) - 4 * 86400, time.time_ns() // 10**6):
        signed = headers(id, request_id, ts)
        signed["x-signature"] = signed["x-signature"].replace(",", ", v9=other, ")
        WebhookSignatureValidator.validate(signed["x-signature"], request_id, id, SECRET)
        assert post(mp, id, signed, "plan") == 200
        assert post(mp, id + "1", signed, "plan") == post(mp, f"{id}&data.id=2", signed, "plan") == 401
        assert post(mp, id, signed | {"x-request-id": "r-2"}, "plan") == 401


def test_only_the_signed_id_is_looked_up_and_a_replay_costs_no_call(mp):
    id, other = know(mp, payment()), know(mp, payment())
    signed = headers(id, new_id())
    outcomes = [notify(mp, id, signed=signed, id_=each, data={"id": other}) for each in (1, 2)]
    assert outcomes == ["forwarded", "duplicate"]
    assert (len(mp.api.lookups(id)), mp.api.lookups(other)) == (1, [])


def test_two_webhooks_of_one_second_are_not_repeats(mp):
    record, ts = payment("pending"), int(time.time())
    for changes in ({}, {"status": "approved"}):
        id = know(mp, record | changes)
        assert notify(mp, id, signed=headers(id, new_id(), ts)) == "forwarded"


def test_an_order_is_signed_in_either_case_and_processed_is_not_always_paid(mp):
    refunds = {
        "refunds": [{"amount": "10.00", "status": "processed"}, {"amount": "5.00", "status": "processing"}]
    }
    for record, events in (
        (order("action_required", "waiting_transfer"), [("payment.pending", "0.00")]),
        (order(detail="processed"), [("payment.succeeded", "30.30")]),
        (order(detail="refunded"), [("payment.refunded", "0.00")]),
        (order(detail="novel"), []),
        (
            order(detail="partially_refunded", transactions=refunds),
            [("payment.succeeded", "30.30"), ("payment.partially_refunded", "-10.00")],
        ),
    ):
        id = know(mp, record)
        notify(mp, id, "order", headers(id.lower(), new_id()))
        assert told(mp, id) == events


def test_an_order_and_its_payment_are_released_once(mp):
    named, unnamed = order(), order()
    link = {"references": [{"id": know(mp, named)}]}
    assert notify(mp, id := know(mp, payment(point_of_interaction=link))) == "forwarded"
    assert notify(mp, named["id"], "order") == "duplicate"
    assert notify(mp, know(mp, unnamed), "order") == "forwarded"
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 1))
    swept = [
        payment(date_last_updated=now, date_created=now, external_reference=reference)
        for reference in (unnamed["external_reference"], "of-no-order")
    ]
    twin, own = (know(mp, each) for each in swept)
    mp.listed += swept
    mp.shop.wait(own, "payment.succeeded")
    eventually(lambda: len(mp.api.lookups(unnamed["id"])) == 2)
    assert notify(mp, twin) == "duplicate"
    assert told(mp, id) == told(mp, twin) == []
    assert told(mp, named["id"]) == told(mp, unnamed["id"]) == [("payment.succeeded", "30.30")]


@pytest.mark.parametrize(("end", "result"), [("approved", "won"), ("refunded", "lost")])
def test_a_mediation_ends_with_its_payments_next_status(mp, end, result):
    record = payment()
    for version, status in enumerate(("approved", "in_mediation", end), 1):
        notify(mp, id := know(mp, record | {"status": status, "date_last_updated": at(version)}))
    disputes = [each for each in told(mp, id, "result") if each[0].startswith("dispute")]
    assert disputes == [("dispute.opened", None), ("dispute.closed", result)]


def test_a_chargeback_is_its_payments_dispute(mp):
    id = know(mp, payment("charged_back", status_detail="in_process"))
    chargeback = know(mp, {"id": "23300006", "payments": [int(id)], "amount": 30.3, "reason": "fraud"})
    assert notify(mp, chargeback, "topic_chargebacks_wh") == "forwarded"
    assert notify(mp, id) == "duplicate"
    assert ("dispute.opened", "fraud") in told(mp, id, "reason") and told(mp, chargeback) == []


def test_what_is_no_live_money_releases_nothing(mp):
    for record, outcome in (
        (payment(live_mode=False), "test"),
        (order(id="ORDTST01A"), "test"),
        (payment(operation_type="card_validation"), "ignored"),
    ):
        assert notify(mp, id := know(mp, record), live_mode=True) == outcome
        assert told(mp, id) == []
    assert notify(mp, "5", "subscription_preapproval") == "ignored"
    assert notify(mp, "", "stop_delivery_op_wh", data={"payment_id": 5}) == "unrecognized"
    assert notify(mp, "", data={"id": know(mp, payment())}) == "unrecognized"


def test_its_webhooks_cannot_be_believed(on_sqlite):
    on_sqlite.set({"sources.mp": {"provider": "mercadopago", "secrets": [SECRET], "confirm": False}})
    assert "sources.mp.confirm" in on_sqlite.run("check").stderr
