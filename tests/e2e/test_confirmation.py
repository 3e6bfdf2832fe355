import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import repeat

import pytest
import trustme

from tests.support.gateway import Gateway
from tests.support.servers import Api, eventually
from tests.support.webhooks import SECRET, as_bytes, new_id, transaction

SETTINGS = {"sources.monkeypay.confirm_within": "1s", "sources.monkeypay.api.timeout": "1s"}


def test_concurrent_duplicates_release_once_and_cost_one_call(running):
    body = running.know(transaction(id := new_id()))
    with ThreadPoolExecutor(20) as pool:
        list(pool.map(running.send, [body] * 60))
    assert sorted(running.outcomes(id, 60)) == ["duplicate"] * 59 + ["forwarded"]
    running.drained()
    assert (running.shop.types(id), len(running.api.lookups(id))) == (["payment.succeeded"], 1)


def test_a_claim_is_not_answered_by_a_call_that_began_before_it(running):
    release, id = threading.Event(), new_id()
    first = transaction(id, "pending")
    running.api.script = lambda call: (
        id in call.path and not release.is_set() and release.wait() and (200, {"data": first})
    )
    running.send(first)
    eventually(lambda: running.api.lookups(id))
    # No version and no status would show that this answer is too old.
    running.send(running.know(transaction(id, "pending", method="pix-new")))
    eventually(lambda: len(running.get("trace", q=id)["receipts"]) == 2)
    release.set()
    assert running.shop.wait(id, "payment.updated")["data"]["method"] == "pix-new"


def test_a_paid_that_the_api_shows_late_alerts_and_then_goes_out(gateway):
    gateway.set(SETTINGS)
    gateway.start().know(transaction(id := new_id(), "pending", 0))
    gateway.send(transaction(id))
    assert gateway.outcomes(id) == ["unconfirmed"]
    assert gateway.alert("alert.unconfirmed")["source"] == "monkeypay"
    assert len(gateway.api.lookups(id)) > len(gateway.get("trace", q=id)["readings"]) == 1
    gateway.know(transaction(id))
    gateway.shop.wait(id, "payment.succeeded")
    assert gateway.outcomes(id) == ["forwarded"]
    eventually(lambda: not gateway.alerts("alert.unconfirmed"))


def test_a_garbled_answer_confirms_nothing(running):
    garbles = [
        lambda body: b"<html>ok</html>",
        lambda body: as_bytes({"data": body})[:-5],
        lambda body: {"error": True, "data": body},
        lambda body: {"data": [body]},
        lambda body: {"data": {"status": "completed"}},
        lambda body: {"data": body | {"amount": "lots"}},
        lambda body: {"data": body | {"status": "mostly"}},
        lambda body: {"data": body | {"type": None}},
        lambda body: {"data": body, "padding": "x" * 2**20},
    ]
    ids = [new_id() for _ in garbles]
    for id, garble in zip(ids, garbles, strict=True):
        running.api.records[f"external-id/order-{id}"] = garble(transaction(id))
        running.send(transaction(id))
    assert [(running.outcomes(id), running.shop.of(id)) for id in ids] == [(["unconfirmed"], [])] * len(ids)


@pytest.mark.parametrize(
    "trouble", [lambda: time.sleep(3), lambda: (200, repeat(b" ", 10**9)), lambda: (500, b"")]
)
def test_one_subjects_trouble_delays_no_other_and_loses_nothing(running, trouble):
    running.api.script = lambda call: stuck in call.path and trouble()
    running.send(running.know(transaction(stuck := new_id())))
    running.shop.wait(running.pay(), "payment.succeeded")
    eventually(lambda: len(running.api.lookups(stuck)) > 1)
    assert running.shop.of(stuck) == []
    running.api.script = lambda call: None
    running.shop.wait(stuck, "payment.succeeded")


def test_a_token_is_fetched_once_and_renewed_once(gateway):
    gateway.start().api.script = lambda call: call.method == "POST" and time.sleep(0.3)
    for fetched in (1, 2):
        ids = [gateway.pay() for _ in range(30)]
        gateway.drained()
        assert all(gateway.shop.types(id) == ["payment.succeeded"] for id in ids)
        assert len(gateway.api.tokens) == fetched
        gateway.api.tokens[-1] = "revoked"


def test_retry_after_holds_every_call_to_that_source(gateway):
    gateway.start().api.script = lambda call: (
        len(gateway.api.lookups()) == 1 and (429, b"", {"retry-after": "2"})
    )
    first = gateway.pay()
    gateway.alert("alert.api_unavailable")
    for id in (gateway.pay(), first):
        gateway.shop.wait(id, "payment.succeeded")
    refused, following, _ = gateway.api.lookups()
    assert following.at - refused.at >= 2


def test_the_rate_limit_spaces_calls(gateway):
    gateway.set({"sources.monkeypay.api.rate_limit": 20})
    gateway.start()
    began = time.monotonic()
    for _ in range(30):
        gateway.pay()
    gateway.drained()
    assert all(call.at - began >= number / 20 - 0.01 for number, call in enumerate(gateway.api.seen))


@pytest.mark.parametrize("status", [401, 500])
def test_an_api_that_fails_everything_is_only_probed_alerts_once_and_drops_nothing(gateway, status):
    gateway.set({"sources.monkeypay.api.concurrency": 4})
    gateway.start().api.script = lambda call: (status == 401 or call.method == "GET") and (status, b"")
    ids = [gateway.pay() for _ in range(80)]
    gateway.alert("alert.api_unavailable")
    gateway.send(transaction(new_id(), infraction={"id": "i1", "status": "OPEN"}) | {"status": "novel"})
    gateway.shop.wait("i1", "dispute.opened")
    assert len(gateway.api.seen) < 40
    gateway.api.script = lambda call: None
    gateway.drained()
    assert all(gateway.shop.types(id) == ["payment.succeeded"] for id in ids)
    assert [event["type"] for event in gateway.shop.events].count("alert.api_unavailable") == 1
    eventually(lambda: not gateway.alerts("alert.api_unavailable"))


def test_mutual_tls(tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    client = authority.issue_cert("merchant.example")
    for name, pem in (
        ("ca", authority.cert_pem),
        ("crt", client.cert_chain_pems[0]),
        ("key", client.private_key_pem),
    ):
        pem.write_to_path(tmp_path / name)
    with closing(Gateway(tmp_path, "sqlite:///gateway.db", Api(context))) as gateway:
        id = gateway.start().pay()
        assert "not trusted" in gateway.alert("alert.api_unavailable")["message"]
        gateway.stop()
        gateway.set({"sources.monkeypay.api": {"ca_file": "ca", "client_cert": "crt", "client_key": "key"}})
        gateway.start().shop.wait(id, "payment.succeeded")


def test_a_source_that_opts_out_believes_signatures_and_meets_the_others_subjects(gateway):
    gateway.set({"sources.trusting": {"provider": "monkeypay", "secrets": [SECRET], "confirm": False}})
    gateway.start().send(transaction(id := new_id()), "trusting")
    assert gateway.shop.wait(id, "payment.succeeded")["confirmed_by"] == "signature"
    assert gateway.api.seen == []
    gateway.send(gateway.know(transaction(id, version=2)))
    assert gateway.outcomes(id, 2) == ["forwarded", "duplicate"]


def test_by_default_what_settled_before_the_first_run_is_the_former_handlers(gateway):
    gateway.set({"sources.monkeypay.start_at": None})
    body = gateway.start().know(transaction(id := new_id()))
    gateway.send(body | {"infraction": {"id": "i1", "status": "OPEN"}})
    gateway.outcomes(id)
    gateway.send(gateway.know(transaction(id, "refunded", 2)))
    assert gateway.shop.wait(id, "payment.refunded")["data"]["balance_change"] == "-42.70"
    assert gateway.shop.types(id) == ["payment.refunded"]
