import pytest

from tests.support.webhooks import at, new_id


def know(gateway, status, direction="inbound", paths=("transactions", "e2e", "ref"), id=None, **more):
    id = id or new_id()
    keys = {"transaction_id": id, "end_to_end_id": f"E{id}", "external_id": f"order-{id}"}
    data = {
        **keys,
        "type": "pix",
        "direction": direction,
        "status": status,
        "amount": 123400,
        "fee_amount": 350,
    }
    for path, key in zip(("transactions", "e2e", "ref"), keys.values(), strict=True):
        if path in paths:
            gateway.api.records[f"{path}/{key}"] = {"worked": True, "data": data | more}
    return id


def send(gateway, event, **body):
    gateway.send({"event_type": event, "account_id": 7, **body}, "monetarie")


@pytest.mark.parametrize(
    ("event", "word", "type", "change"),
    [
        ("pix.charge.created", "pending", "payment.pending", "0.00"),
        ("pix.charge.paid", "settled", "payment.succeeded", "12.34"),
        ("pix.charge.expired", "expired", "payment.expired", "0.00"),
        ("pix.charge.cancelled", "cancelled", "payment.cancelled", "0.00"),
        ("pix.payout.queued", "pending", "payout.pending", "0.00"),
        ("pix.payout.processing", "processing", "payout.processing", "0.00"),
        ("pix.payout.confirmed", "completed", "payout.succeeded", "-12.34"),
        ("pix.payout.failed", "failed", "payout.failed", "0.00"),
        ("tef.transfer.received", "settled", "payment.succeeded", "12.34"),
        ("tef.transfer.sent", "settled", "payout.succeeded", "-12.34"),
        ("tef.transfer.failed", "failed", "payout.failed", "0.00"),
    ],
)
def test_each_transaction_event(running, event, word, type, change):
    method = "internal" if event.startswith("tef") else "pix"
    id = know(running, word, "inbound" if type.startswith("payment") else "outbound", type=method)
    send(running, event, transaction_id=id, amount=123400)
    data = running.shop.wait(id, type)["data"]
    assert (data["amount"], data["fee"], data["balance_change"], data["method"]) == (
        "12.34",
        "0.035",
        change,
        method,
    )


def test_webhooks_that_name_one_payment_by_different_keys_meet(running):
    id = know(running, "settled")
    for keys in ({"transaction_id": id}, {"end_to_end_id": f"E{id}"}, {"external_id": f"order-{id}"}):
        send(running, "pix.charge.paid", **keys)
    assert sorted(running.outcomes(id, 3)) == ["duplicate", "duplicate", "forwarded"]
    running.drained()
    assert running.shop.types(id) == ["payment.succeeded"]


def test_the_lookup_goes_on_after_a_404(running):
    id = know(running, "failed", "outbound", paths=["ref"], failure_reason="DUPL")
    send(running, "pix.payout.failed", transaction_id=id, end_to_end_id=f"E{id}", external_id=f"order-{id}")
    assert running.shop.wait(id, "payout.failed")["data"]["failure"]["code"] == "DUPL"
    assert [reading["status"] for reading in running.get("trace", q=id)["readings"]] == [404, 404, 200]


def test_returns_wait_for_the_original_and_count_by_their_own_id(running):
    id = know(running, "processing", "outbound")
    first = {"end_to_end_id": f"E{id}", "return_id": "D1", "amount": 23400}
    send(running, "pix.payout.returned", **first)
    running.shop.wait(id, "payout.processing")
    know(running, "settled", "outbound", id=id)
    running.shop.wait(id, "payout.partially_refunded")
    send(running, "pix.return.received", **first)
    send(running, "pix.return.received", original_end_to_end_id=f"E{id}", end_to_end_id="D2", amount=100000)
    running.shop.wait(id, "payout.refunded")
    told = [(event["data"]["balance_change"], event["confirmed_by"]) for event in running.shop.of(id)]
    assert told == [("0.00", "api"), ("-12.34", "api"), ("2.34", "signature"), ("10.00", "signature")]


def test_a_return_of_a_payment_is_a_debit_and_a_credit_on_one_alerts(running):
    id = know(running, "settled")
    send(running, "pix.payout.returned", transaction_id=id, return_id="D1", amount=10000)
    assert running.shop.wait(id, "payment.partially_refunded")["data"]["balance_change"] == "-1.00"
    send(running, "pix.return.received", transaction_id=id, return_id="D2", amount=10000)
    assert running.outcomes(id, 2) == ["forwarded", "unrecognized"]
    assert running.alert("alert.mismatch", id)


def test_a_return_with_two_amounts_is_not_guessed_at(running):
    id = know(running, "settled", "outbound")
    send(
        running, "pix.payout.returned", transaction_id=id, return_id="D1", amount=123400, refunded_amount=100
    )
    assert (running.outcomes(id), running.shop.of(id)) == (["unrecognized"], [])


@pytest.mark.parametrize(
    ("word", "verdict", "type", "result"),
    [
        ("CLOSED", "AGREED", "closed", "lost"),
        ("CLOSED", "DISAGREED", "closed", "won"),
        ("CANCELLED", None, "cancelled", None),
    ],
)
def test_a_dispute_takes_its_defence_and_result_from_the_signed_body(running, word, verdict, type, result):
    send(running, "pix.charge.paid", transaction_id=(id := know(running, "settled")))
    running.shop.wait(id, "payment.succeeded")
    med = {
        "id": (dispute := new_id()),
        "status": "ACKNOWLEDGED",
        "amount": 50000,
        "original_end_to_end_id": f"E{id}",
    }
    running.api.records[f"med/{dispute}"] = {"worked": True, "med": med}
    about = {"infraction_id": dispute, "e2e_id": f"E{id}"}
    send(running, "pix.infraction.created", status="ACKNOWLEDGED", defense_deadline=at(50), **about)
    assert running.shop.wait(dispute, "dispute.opened")["confirmed_by"] == "api"
    send(running, "pix.infraction.defense_submitted", status="defense_submitted", **about)
    assert running.shop.wait(dispute, "dispute.defended")["confirmed_by"] == "signature"
    send(running, "pix.infraction.resolved", status=word, analysis_result=verdict, **about)
    med["status"] = word
    data = running.shop.wait(dispute, f"dispute.{type}")["data"]
    assert (
        data.items() >= {"payment_id": id, "amount": "5.00", "respond_by": at(50), "result": result}.items()
    )
    assert running.shop.types(dispute) == ["dispute.opened", "dispute.defended", f"dispute.{type}"]


def test_a_hold_is_placed_and_closed_and_books_nothing(running):
    for event, status in (("pix.refund.requested", "placed"), ("pix.refund.completed", "closed")):
        send(running, event, block_id="b1", e2e_id="E9", amount=50000)
        hold = running.shop.wait("b1", f"hold.{status}")
        assert (hold["confirmed_by"], hold["data"]["amount"]) == ("signature", "5.00")
        assert "balance_change" not in hold["data"]


@pytest.mark.parametrize(("event", "outcome"), [("webhook.test", "test"), ("boleto.paid", "unrecognized")])
def test_events_that_are_not_about_a_subject(running, event, outcome):
    send(running, event)
    assert running.outcomes(running.latest_receipt()["id"]) == [outcome]
