import hashlib
import socket
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest

from tests.support.servers import eventually
from tests.support.webhooks import SECRET, as_bytes, new_id, sign, transaction

SETTINGS = {
    "server.request_timeout": "1s",
    "server.trusted_proxies": ["127.0.0.1", "10.0.0.0/8"],
    "sources.monkeypay.secrets": ["the-next-secret", SECRET],
}
HEAD = b"POST /webhooks/monkeypay HTTP/1.1\r\nhost: x\r\n"


def exchange(gateway, pieces, pause=0):
    """The status line that these bytes get, even if the gateway hangs up on them."""
    with socket.create_connection(("127.0.0.1", gateway.port), timeout=5) as connection:
        with suppress(OSError):
            for piece in pieces:
                connection.sendall(piece)
                time.sleep(pause)
        return connection.recv(12)


def test_a_receipt_keeps_the_evidence_and_no_credential(running):
    body = as_bytes(running.know(transaction(new_id())))
    headers = sign("monkeypay", body) | {"x-forwarded-for": "198.51.100.9, 203.0.113.7, 10.1.2.3"}
    leaks = {"authorization": "Bearer leak", "cookie": "leak", "x-echo": SECRET, "content-type": "text/plain"}
    answer = running.edge.post(
        "/webhooks/monkeypay/?a=%20b&token=leak", content=body, headers=headers | leaks
    )
    assert (answer.status_code, answer.json()) == (200, {"received": True})
    receipt = running.get(f"receipts/{running.latest_receipt()['id']}")
    assert receipt["headers"].items() >= headers.items()
    assert (receipt["socket_address"], receipt["client_address"]) == ("127.0.0.1", "203.0.113.7")
    assert receipt["query"] == "a=%20b&token=[redacted]"
    assert receipt["secret_fingerprint"] == hashlib.sha256(SECRET.encode()).hexdigest()[:16]
    assert receipt["body_sha256"] == hashlib.sha256(body).hexdigest()
    assert b"token=[redacted]" in (stored := running.stored())
    assert b"leak" not in stored
    assert SECRET.encode() not in stored


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"\xff\xfe\x00not utf-8",
        b"not json",
        b"[]",
        b"[" * 50_000 + b"]" * 50_000,
        b'{"a":' * 50_000 + b"1" + b"}" * 50_000,
        as_bytes(transaction("a\0b")),
        as_bytes(transaction("\ud800")),
        as_bytes(transaction("huge")).replace(b"42.7", b"1e999"),
        as_bytes(transaction("strange", status="teleported")),
        b" " * 2**20,
    ],
    ids=lambda body: repr(body[:20]),
)
def test_a_body_that_cannot_be_mapped_is_stored_exactly_and_stops_nothing(running, body):
    running.send(body)
    id = running.latest_receipt()["id"]
    running.shop.wait(running.pay(), "payment.succeeded")
    assert running.outcomes(id) == ["unrecognized"]
    assert running.admin.get(f"/v1/receipts/{id}/body").content == body
    assert running.alert("alert.unrecognized", id)
    assert len(running.alerts("alert.unrecognized")) == 1


def test_a_nul_or_a_huge_number_beside_the_payment_does_not_hold_it_up(running):
    body = transaction(id := new_id(), sender={"name": "A\0B"}, qrCode="HUGE")
    running.api.records[f"external-id/order-{id}"] = as_bytes({"data": body}).replace(b'"HUGE"', b"1e999")
    running.send(as_bytes(body).replace(b'"HUGE"', b"1e999"))
    assert running.shop.wait(id, "payment.succeeded")["data"]["payer"]["name"] == "A\0B"


def test_a_rejection_is_stored_with_its_reason_which_the_answer_does_not_give(running):
    body = running.know(transaction(id := new_id()))
    late = running.post(body, headers=sign("monkeypay", body, timestamp=int(time.time()) - 400))
    forged = running.post(body, headers=sign("monkeypay", body, secret="guess"))
    assert (late.status_code, late.content) == (forged.status_code, forged.content) == (401, late.content)
    eventually(lambda: len(running.alerts("alert.rejected")) == 2)
    reasons = [each["reason"] for each in running.get("receipts", outcome="rejected")["items"]]
    assert [reason.partition(":")[0] for reason in reasons] == ["signature_wrong", "timestamp_outside_window"]
    assert all(event["receipts"] == [] for event in running.shop.of(id))


def test_what_is_refused_without_being_stored(running):
    before = running.get("receipts", limit=1)
    assert running.edge.post("/webhooks/nobody", content=b"{}").status_code == 404
    assert running.edge.get("/webhooks/monkeypay").status_code == 405
    assert running.edge.get("/v1/status").status_code == 404
    assert exchange(running, [HEAD + b"content-length: 1048577\r\n\r\n"]) == b"HTTP/1.1 413"
    chunks = [b"10000\r\n" + b"x" * 0x10000 + b"\r\n"] * 17
    assert exchange(running, [HEAD + b"transfer-encoding: chunked\r\n\r\n", *chunks]) == b"HTTP/1.1 413"
    assert exchange(running, [HEAD + b"x-big: " + b"x" * 70_000 + b"\r\n\r\n"]) == b"HTTP/1.1 431"
    assert exchange(running, [HEAD, *[b"x-more: " + b"x" * 9000 + b"\r\n"] * 8], 0.01) == b"HTTP/1.1 431"
    assert running.get("receipts", limit=1) == before


@pytest.mark.parametrize(
    "pieces",
    [[], [HEAD, *[b"x"] * 9], [HEAD + b"content-length: 99\r\n\r\n", *[b"x"] * 9]],
    ids=["mute", "head", "body"],
)
def test_a_slow_request_times_out(running, pieces):
    assert exchange(running, pieces, pause=0.1) == b"HTTP/1.1 408"


def test_a_flood_of_forgeries_is_counted_and_refuses_no_authentic_request(gateway):
    gateway.start()
    with socket.create_connection(("127.0.0.1", gateway.port)) as flood:
        flood.sendall((HEAD + b"content-length: 2\r\n\r\n{}") * 600)
        gateway.shop.wait(gateway.pay(), "payment.succeeded")
        eventually(lambda: gateway.alert("alert.rejected")["count"] == 600)
    source = gateway.get("status")["sources"][-1]
    assert source["dropped"] > 0
    assert source["rejected"] + source["dropped"] == 600


def test_forwarding_headers_are_not_believed_by_default(gateway):
    gateway.start().post(b"{}", headers=sign("monkeypay", b"{}") | {"x-forwarded-for": "203.0.113.7"})
    assert gateway.get(f"receipts/{gateway.latest_receipt()['id']}")["client_address"] == "127.0.0.1"


def test_a_store_that_cannot_commit_gives_503_and_the_same_request_works_later(on_sqlite):
    gateway = on_sqlite
    body = gateway.start().know(transaction(id := new_id()))
    headers = sign("monkeypay", body)
    with closing(sqlite3.connect(gateway.folder / "gateway.db")) as db, ThreadPoolExecutor() as pool:
        db.execute("BEGIN IMMEDIATE")
        ready = pool.submit(lambda: time.sleep(0.6) or gateway.edge.get("/readyz"))
        refused = gateway.post(body, headers=headers)
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
        assert (ready.result().status_code, gateway.edge.get("/healthz").status_code) == (503, 200)
    assert gateway.post(body, headers=headers).status_code == 200
    gateway.drained()
    assert gateway.shop.types(id) == ["payment.succeeded"]
