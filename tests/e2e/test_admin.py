import json

import pytest

from tests.support.commands import command
from tests.support.gateway import AUDITOR, OPERATOR
from tests.support.webhooks import as_bytes, new_id, sign, transaction

SETTINGS = {"consumers.shop.token": "consumer-token"}
READS = ["receipts", "receipts/rcp_0", "receipts/rcp_0/body", "events", "trace?q=x", "status"]


def bearer(token):
    return {"authorization": b"Bearer " + token.encode()}


@pytest.mark.parametrize("path", READS)
@pytest.mark.parametrize(
    ("token", "status"), [("x", 401), (AUDITOR + "x", 401), ("é", 401), ("consumer-token", 403)]
)
def test_reading_needs_a_token_with_a_role(running, path, token, status):
    answer = running.admin.get(f"/v1/{path}", headers=bearer(token))
    assert (answer.status_code, answer.json()["status"]) == (status, status)
    assert answer.headers["content-type"] == "application/problem+json"


def test_only_an_operator_acts(running):
    running.send(b"junk")
    paths = [
        f"alerts/{running.alert('alert.unrecognized')['id']}/close",
        "consumers/shop/pause",
        "consumers/shop/resume",
    ]
    for path in paths:
        assert running.admin.post(f"/v1/{path}").status_code == 403
        assert running.admin.post(f"/v1/{path}", headers=bearer(OPERATOR)).status_code == 204
    assert running.alerts("alert.unrecognized") == []
    assert '"actor":"ops"' in running.log


@pytest.mark.parametrize(
    ("path", "status", "named"),
    [
        *(
            (f"receipts?{query}", 400, query.partition("=")[0])
            for query in ("limit=1001", "limit=0", "limit=x")
        ),
        *(
            (f"receipts?{query}", 400, query.partition("=")[0])
            for query in ("after=1", "since=now", "outcome=x")
        ),
        ("events?type=payment.paid", 400, "type"),
        ("trace", 400, "q"),
        ("receipts/rcp_ffffffffffffffff", 404, "receipt"),
        ("nothing", 404, "Not Found"),
    ],
)
def test_a_bad_request_names_its_cause(running, path, status, named):
    answer = running.admin.get(f"/v1/{path}")
    assert (answer.status_code, answer.headers["content-type"]) == (status, "application/problem+json")
    assert named in answer.json()["detail"]


def test_lists_page_and_filter(gateway):
    gateway.start()
    for status in ["completed"] * 4 + ["expired"]:
        gateway.outcomes(gateway.pay(status=status))
    for path, moment in (("receipts", "received_at"), ("events", "timestamp")):
        everything, first = gateway.get(path)["items"], gateway.get(path, limit=3)
        rest = gateway.get(path, limit=2, after=first["next"])
        assert (first["items"] + rest["items"], rest["next"], len(everything)) == (everything, None, 5)
        assert gateway.get(path, since=everything[1][moment])["items"] == everything[:2]
        assert gateway.get(path, until=everything[1][moment])["items"] == everything[2:]
        assert gateway.get(path, source="celcoin")["items"] == []
    assert len(gateway.get("events", type="payment.expired")["items"]) == 1
    assert len(gateway.get("receipts", outcome="forwarded")["items"]) == 5


def test_a_trace_is_the_same_by_any_id(running):
    event = running.shop.wait(id := running.pay(), "payment.succeeded")
    running.drained()
    trace = running.get("trace", q=id)
    assert trace["events"] == [event]
    assert trace["readings"][0]["body"].encode() == as_bytes({"error": False, "data": transaction(id)})
    assert [len(trace[name]) for name in ("receipts", "readings", "attempts")] == [1, 1, 1]
    for reference in (f"order-{id}", event["data"]["end_to_end_id"], event["id"], event["receipts"][0]):
        assert running.get("trace", q=reference) == trace
    assert json.loads(running.run("trace", id, "--json").stdout) == trace
    assert all(word in running.run("trace", id).stdout for word in ("forwarded", event["id"], "delivered"))
    assert running.get("trace", q="%' OR 1=1 --\0")["receipts"] == []
    assert running.run("trace", "nothing").returncode == 1


def test_commands_show_outside_text_as_text_and_give_exact_bytes_to_a_pipe(running):
    body = b"\x1b[2J\x07\xff" + new_id().encode()
    running.post(body, headers=sign("monkeypay", body) | {"x-note": b"\x9b31m"})
    id = json.loads(running.run("receipts", "list", "--limit", 1, "--json").stdout)["items"][0]["id"]
    shown = running.run("receipts", "show", id).stdout
    assert all(escaped in shown for escaped in (r"\x1b[2J\x07\xff", r"\x9b31m"))
    assert command("receipts", "show", id, "--body", "--config", running.config).stdout == body
    assert id in running.run("receipts", "list").stdout
    running.alert("alert.unrecognized", id)
    assert "alert.unrecognized" in running.run("status").stdout


def test_the_openapi_document_lists_the_routes(running):
    assert {"/v1/trace", "/v1/receipts/{id}/body"} <= running.admin.get("/openapi.json").json()[
        "paths"
    ].keys()
