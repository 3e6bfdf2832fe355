"""Providers that only the configuration describes."""

import re
import tomllib
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.gateway import Gateway
from tests.support.servers import eventually
from tests.support.webhooks import SECRET, new_id, sign, transaction

PLAIN = {
    "provider": "custom",
    "secrets": ["hook:pass:word-0123"],
    "signature.scheme": "basic",
    "at": "/entries",
    "units_per_real": 100,
    "currency_units.JPY": 1,
    "time_zone": "Brasilia",
    "ignore_events": ["customer.*"],
    "confirm_within": "1s",
    "start_at": "2026-01-01T00:00:00Z",
    "fields": {"id": "/ref", "event": "/type", "live": "/live"},
    "statuses.PAID": "succeeded",
    "api": {
        "token": "client:api-secret",
        "token_prefix": "ApiKey ",
        "paths.transaction": "/charges/{id}",
        "fields": {"id": "/id", "status": "/s", "amount": "/n", "currency": "/in", "updated_at": "/at"},
    },
}


def monkeypay_as_the_docs_describe_it():
    page = Path(__file__).parents[2].joinpath("docs/providers/custom.md").read_text()
    return tomllib.loads(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])["sources"]["shop"]


@pytest.fixture(scope="module")
def custom(tmp_path_factory):
    folder = tmp_path_factory.mktemp("custom")
    with closing(Gateway(folder, f"sqlite:///{folder}/gateway.db")) as gateway:
        gateway.set(
            {"sources": {"described": monkeypay_as_the_docs_describe_it(), "one": PLAIN, "two": PLAIN}}
        )
        api = {"client_id": "client", "client_secret": "api-secret"}
        gateway.set({"sources.described": {"secrets": [SECRET], "start_at": PLAIN["start_at"], "api": api}})
        for name in ("described", "one", "two"):
            gateway.set({f"sources.{name}.api": {"base_url": gateway.api.url, "rate_limit": 0}})
        yield gateway.start()
        assert "a step failed" not in gateway.log


def charge(gateway, **more):
    id = new_id()
    gateway.api.records[f"charges/{id}"] = {"id": id, "s": "paid", "n": 1250, **more}
    return id


def send(gateway, *ids, source="one", **more):
    body = {"type": "charge.changed", "entries": [{"ref": id} for id in ids], **more}
    assert gateway.edge.post(f"/webhooks/{source}", json=body, auth=("hook", "pass:word-0123")).is_success


@pytest.mark.parametrize(
    "steps",
    [
        [("awaitingPayment", {}), ("completed", {}), ("refunded", {})],
        [("completed", {}), ("partially_refunded", {"refundedAmount": 2.7}), ("refunded", {})],
        [("created", {}), ("expired", {}), ("completed", {}), ("completed", {"method": "boleto"})],
        [("processing", {"type": "pix_out"}), ("completed", {"type": "pix_out"})],
        [("failed", {"type": "pix_out", "errorMessage": "Chave inválida"})],
    ],
)
def test_monkeypay_described_in_toml_gives_the_same_events(custom, steps):
    id = new_id()

    def events(source):
        found = (each for each in custom.shop.of(id) if each["source"] == source)
        return [
            [each[key] for key in ("type", "subject", "sequence", "confirmed_by", "data")] for each in found
        ]

    for version, (status, more) in enumerate(steps, 1):
        body = custom.know(transaction(id, status, version, **more))
        custom.api.records[f"transactions/{id}"] = {"data": body}
        for source in ("monkeypay", "described"):
            assert custom.post(body, source, sign("monkeypay", body)).is_success
        eventually(lambda count=version: len(events("monkeypay")) == len(events("described")) == count)
    assert events("described") == events("monkeypay")


def test_a_batch_of_bare_ids_is_looked_up_in_its_own_units_and_zone(custom):
    reais, yen = charge(custom, at="2026-11-03 21:30:00"), charge(custom, **{"in": "jpy"})
    send(custom, reais, yen)
    first, second = (custom.shop.wait(id, "payment.succeeded")["data"] for id in (reais, yen))
    assert (first["amount"], first["currency"]) == ("12.50", "BRL")
    assert first["occurred_at"] == "2026-11-04T00:30:00.000Z"
    assert (second["amount"], second["currency"]) == ("1250.00", "JPY")
    assert b"word-0123" not in custom.stored() and b"aG9vazpwYXNz" not in custom.stored()


def test_a_change_that_only_the_api_shows_is_no_repeat(custom):
    body = custom.know(transaction(id := new_id()))
    custom.api.records[f"transactions/{id}"] = {"data": body}
    custom.post(body, "described", sign("monkeypay", body))
    custom.shop.wait(id, "payment.succeeded")
    told = body | {"note": "refund"}
    body["refundedAmount"] = 1
    custom.post(told, "described", sign("monkeypay", told))
    assert custom.shop.wait(id, "payment.partially_refunded")["data"]["balance_change"] == "-1.00"


def test_two_sources_with_one_id_have_two_payments(custom):
    id = charge(custom)
    for source in ("one", "two", "one"):
        send(custom, id, source=source)
    assert sorted(custom.outcomes(id, 3)) == ["duplicate", "forwarded", "forwarded"]
    custom.drained()
    events = custom.shop.of(id)
    assert sorted((each["source"], each["provider"]) for each in events) == [
        ("one", "custom"),
        ("two", "custom"),
    ]
    assert len({each["id"] for each in events}) == 2


@pytest.mark.parametrize(
    ("sent", "shown", "outcome"),
    [
        ({"type": "customer.created", "entries": None}, {}, "ignored"),
        ({"live": False}, {}, "test"),
        ({"live": True}, {"live": False}, "test"),
        ({"entries": [{"id": "not where ref points"}]}, {}, "unrecognized"),
        ({}, {"s": "succeeded"}, "unconfirmed"),
        ({}, {"n": None, "amount": 5}, "unconfirmed"),
        ({}, {"n": 12.5}, "unconfirmed"),
        ({}, {"id": "another"}, "unconfirmed"),
    ],
)
def test_what_releases_nothing(custom, sent, shown, outcome):
    send(custom, id := charge(custom, **shown), **sent)
    eventually(lambda: custom.latest_receipt()["outcome"] == outcome)
    assert custom.get("trace", q=id)["events"] == []


def test_a_watch_finds_the_paid_attempt_behind_an_expired_one(on_sqlite):
    api = {"at": "/found", "paths.external_id": "/orders/{id}", "fields.external_id": "/order"}
    on_sqlite.set({"sources.one": PLAIN})
    on_sqlite.set(
        {"sources.one": {"statuses.OVER": "expired", "api": {"base_url": on_sqlite.api.url, **api}}}
    )
    attempts = [{"id": id, "order": "o1", "s": word, "n": 100} for id, word in (("1", "OVER"), ("2", "PAID"))]
    on_sqlite.api.records["orders/o1"] = {"found": attempts}
    on_sqlite.start().act("watches", source="one", external_id="o1")
    assert on_sqlite.shop.wait("2", "payment.succeeded")["data"]["external_id"] == "o1"
