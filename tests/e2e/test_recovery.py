"""Receipts that were refused, or could not be mapped, at first."""

import json
import time

from tests.support.servers import eventually
from tests.support.webhooks import SECRET, new_id, sign, transaction


def test_recheck_recovers_what_a_rotated_secret_refused_once(gateway):
    gateway.set({"sources.monkeypay.tolerance": "3s"})
    gateway.start()
    good, forged, late = (gateway.know(transaction(new_id())) for _ in range(3))
    for body, secret, age in ((good, "new-secret", 0), (forged, "other", 0), (late, "new-secret", 60)):
        headers = sign("monkeypay", body, secret, int(time.time()) - age)
        assert gateway.post(body, headers=headers).status_code == 401
    eventually(lambda: len(gateway.get("receipts")["items"]) == 3)
    gateway.set({"sources.monkeypay.secrets": [SECRET, "new-secret"]})
    time.sleep(3)
    remaining = {"signature_wrong": 1, "timestamp_outside_window": 1}
    for options, examined, recovered in ((["--dry-run"], 3, 1), ([], 3, 1), ([], 2, 0)):
        report = json.loads(gateway.run("receipts", "recheck", "--json", *options).stdout)
        assert report == {
            "examined": examined,
            "recovered": recovered,
            "remaining": remaining,
            "dry_run": bool(options),
        }
    (id,) = gateway.shop.wait(good["id"], "payment.succeeded")["receipts"]
    receipt = gateway.get(f"receipts/{id}")
    assert (receipt["outcome"], receipt["first_outcome"]) == ("forwarded", "rejected")
    assert receipt["first_reason"].startswith("signature_wrong")
    assert receipt["secret_fingerprint"]
    assert len(gateway.api.lookups()) == 1


def test_reprocess_applies_todays_mapping_and_forwards_nothing_twice(gateway):
    odd, usual = gateway.start().pay(status="liquidado"), gateway.pay()
    gateway.send(b"not JSON")
    gateway.drained()
    assert gateway.outcomes(odd) == ["unrecognized"]
    gateway.stop()
    gateway.set({"sources.monkeypay.statuses.liquidado": "succeeded"})
    gateway.start()
    assert gateway.run("receipts", "reprocess").stdout.splitlines() == [
        "Of 2 receipts, 1 were mapped.",
        "  1 not: not valid JSON in UTF-8",
    ]
    (id,) = gateway.shop.wait(odd, "payment.succeeded")["receipts"]
    for selection in ({"ids": [id]}, {"outcome": "forwarded"}, {"outcome": "forwarded"}):
        assert gateway.act("receipts/reprocess", **selection)["remaining"] == {}
    gateway.drained()
    receipt = gateway.get(f"receipts/{id}")
    assert (receipt["outcome"], receipt["first_outcome"]) == ("forwarded", "unrecognized")
    assert [gateway.shop.types(each) for each in (odd, usual)] == [["payment.succeeded"]] * 2
    assert len(gateway.api.lookups()) == 2


def test_reprocess_never_takes_a_rejected_receipt(on_sqlite):
    body = on_sqlite.start().know(transaction(new_id()))
    on_sqlite.post(body, headers={})
    id = on_sqlite.latest_receipt()["id"]
    assert on_sqlite.act("receipts/reprocess", ids=[id])["recovered"] == 0
    assert on_sqlite.get(f"receipts/{id}")["outcome"] == "rejected"


def test_a_rejections_reason_says_what_to_look_at(on_sqlite):
    gateway = on_sqlite
    gateway.set({"sources.monkeypay.retired_secrets": ["retired"], "sources.celcoin.secrets": ["of-celcoin"]})
    gateway.start()
    for headers in (
        {"x-webhook-timestamp": "1"},
        sign("monkeypay", b"{}", timestamp=int(time.time()) + 3605),
        sign("monkeypay", b"{}", "retired"),
        sign("celcoin", b"{}", "of-celcoin"),
    ):
        assert gateway.post(b"{}", headers=headers).json() == {"error": "unauthorized"}
    found = eventually(lambda: len(items := gateway.get("receipts")["items"]) == 4 and items)
    hints = (
        "the source celcoin",
        "retired_secrets",
        "s ahead of this machine's clock",
        "no x-webhook-signature header",
    )
    assert [hint in each["reason"] for hint, each in zip(hints, found, strict=True)] == [True] * 4
