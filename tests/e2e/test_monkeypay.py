import re

import pytest

from tests.support.webhooks import at, new_id, transaction

SETTINGS = {"sources.monkeypay.confirm_within": "1s"}


def infraction(id, status, version, result=None):
    return {
        "id": id,
        "status": status,
        "amount": 20,
        "reason": "golpe",
        "analysisResult": result,
        "updatedAt": at(version),
    }


def test_a_payment_becomes_this_event(running):
    event = dict(running.shop.wait(id := running.pay(), "payment.succeeded"))
    assert re.fullmatch(r"evt_\w{20,}", event.pop("id"))
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", event.pop("timestamp"))
    assert event == {
        "type": "payment.succeeded",
        "source": "monkeypay",
        "provider": "monkeypay",
        "subject": f"payment/{id}",
        "sequence": 1,
        "confirmed_by": "api",
        "receipts": [running.latest_receipt()["id"]],
        "data": {
            "id": id,
            "status": "succeeded",
            "provider_status": "completed",
            "occurred_at": "2026-11-03T09:00:01.000Z",
            "external_id": f"order-{id}",
            "end_to_end_id": transaction(id)["endToEnd"],
            "method": "pix",
            "amount": "42.70",
            "refunded_amount": None,
            "balance_change": "42.70",
            "fee": None,
            "currency": "BRL",
            "payer": {
                "name": "Nome Sigiloso",
                "document": "39053344705",
                "ispb": "11110001",
                "bank": "Banco A",
            },
            "payee": {"name": "Loja", "document": "12ABC34501DE35", "ispb": "2222B002", "bank": "Banco B"},
            "failure": None,
        },
    }


@pytest.mark.parametrize(("type", "kind"), [("pix_in", "payment"), ("PIX_OUT", "payout")])
@pytest.mark.parametrize(
    ("word", "status"),
    [
        *((word, "pending") for word in ("created", "pending", "awaitingPayment", "AWAITING_PAYMENT")),
        ("completed", "succeeded"),
        *((word, word) for word in ("processing", "failed", "cancelled", "expired", "refunded")),
    ],
)
def test_each_state(running, type, kind, word, status):
    event = running.shop.wait(running.pay(status=word, type=type), f"{kind}.{status}")
    assert event["data"]["provider_status"] == word


def test_a_partial_refund_is_found_by_any_later_look(running):
    running.know(transaction(id := new_id(), "partially_refunded", 2, refundedAmount=2.7))
    running.send(transaction(id))
    running.shop.wait(id, "payment.partially_refunded")
    assert [event["data"]["balance_change"] for event in running.shop.of(id)] == ["42.70", "-2.70"]


@pytest.mark.parametrize("external_id", [None, "reused", "..", "a/b?c#d ã"])
def test_it_is_found_by_its_own_id_when_the_external_id_does_not_lead_to_it(running, external_id):
    running.know(transaction(other := new_id(), externalId="reused"))
    body = transaction(id := new_id(), externalId=external_id)
    running.api.records[f"transactions/{id}"] = {"data": body}
    running.send(body)
    running.shop.wait(id, "payment.succeeded")
    assert running.shop.of(other) == []
    assert bool(running.api.lookups("/external-id/a%2Fb%3Fc%23d%20%C3%A3")) == (external_id == "a/b?c#d ã")


@pytest.mark.parametrize(
    ("type", "verdict", "result"),
    [("pix_in", "AGREED", "lost"), ("pix_in", "DISAGREED", "won"), ("pix_out", "AGREED", "won")],
)
def test_a_dispute_moves_while_its_transaction_stays(running, type, verdict, result):
    body, dispute = running.know(transaction(id := new_id(), type=type)), new_id()
    steps = [("OPEN", 5), ("ACKNOWLEDGED", 6), ("CLOSED", 7, verdict), ("OPEN", 5), ("ACKNOWLEDGED", 4)]
    for count, step in enumerate(steps, 1):
        running.send(body | {"infraction": infraction(dispute, *step)})
        outcomes = running.outcomes(id, count)
    closed = running.shop.wait(dispute, "dispute.closed")
    assert outcomes == ["forwarded"] * 3 + ["duplicate", "stale"]
    assert running.shop.types(dispute) == ["dispute.opened", "dispute.updated", "dispute.closed"]
    assert closed["confirmed_by"] == "signature"
    assert closed["data"].items() >= {"payment_id": id, "amount": "20.00", "result": result}.items()
    assert len(running.shop.of(id)) == 1
    assert running.get("trace", q=f"order-{id}")["disputes"][0]["subject"] == f"dispute/{dispute}"


@pytest.mark.parametrize(("word", "outcome"), [("infraction", "forwarded"), ("novel", "unrecognized")])
def test_a_dispute_goes_out_whatever_its_transactions_status(running, word, outcome):
    running.know(transaction(id := new_id()))
    running.send(transaction(id, word, infraction=infraction(dispute := new_id(), "OPEN", 5)))
    running.shop.wait(dispute, "dispute.opened")
    assert running.outcomes(id) == [outcome]


def test_a_dispute_is_confirmed_where_its_path_is_configured(gateway):
    gateway.set({"sources.monkeypay.api.paths.infraction": "/infractions/{id}"})
    body = gateway.start().know(transaction(id := new_id()))
    gateway.api.records["infractions/i1"] = {"data": infraction("i1", "CLOSED", 9, "DISAGREED")}
    gateway.send(body | {"infraction": infraction("i1", "CLOSED", 9, "AGREED")})
    event = gateway.shop.wait("i1", "dispute.closed")
    assert (event["confirmed_by"], event["data"]["result"], event["data"]["payment_id"]) == ("api", "won", id)


def test_the_providers_test_is_never_money(running):
    for _ in range(2):
        running.send({"transactionId": "00000000-0000-4000-8000-000000000000", "status": "completed"})
        running.shop.wait(receipt := running.latest_receipt()["id"], "test.received")
        assert running.outcomes(receipt) == ["test"]
    running.send({"transactionId": (id := new_id()), "externalId": "another-test", "status": "completed"})
    assert (running.outcomes(id), running.shop.of(id)) == (["unconfirmed"], [])
