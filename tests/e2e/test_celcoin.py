import pytest

from tests.support.webhooks import at, new_id, sign

SETTINGS = {"sources.celcoin.confirm_within": "1s"}


def entry(status, **more):
    money = {"amount": "7.30", "currency": "BRL"}
    return {"endToEndId": "E1", "status": status, "statusUpdateDateTime": at(3), "payment": money, **more}


def know(gateway, consent, *entries):
    id = new_id()
    gateway.api.records[f"payment-initiation/{id}"] = {
        "id": id,
        "ofConsent": {"status": consent},
        "ofPayments": entries,
    }
    return id


def webhook(event, id, **data):
    return {"event": event, "data": {"paymentInitiationId": id, **data}}


@pytest.mark.parametrize(
    ("word", "status"),
    [
        *((word, "pending") for word in ("RCVD", "PDNG", "SCHD")),
        *((word, "processing") for word in ("ACCP", "ACPD", "ACSP")),
        *{"ACSC": "succeeded", "RJCT": "failed", "CANC": "cancelled"}.items(),
    ],
)
def test_each_payment_status(running, word, status):
    id = know(running, "CONSUMED", entry(word))
    running.send(webhook("PAYMENT_STATUS_UPDATED", id, currentStatus=word), "celcoin")
    assert running.shop.wait(id, f"payment.{status}")["data"]["amount"] == "7.30"


@pytest.mark.parametrize(
    ("event", "word", "status"),
    [
        *(
            ("CONSENT_STATUS_UPDATED", word, "pending")
            for word in ("AWAITING_AUTHORISATION", "PARTIALLY_ACCEPTED")
        ),
        *(
            (f"CONSENT_{word}", word, word.lower())
            for word in ("AUTHORISED", "REJECTED", "CONSUMED", "EXPIRED")
        ),
    ],
)
def test_each_consent_status_and_none_is_a_payment(running, event, word, status):
    id = know(running, word)
    running.send(webhook(event, id, **({"currentStatus": word} if "UPDATED" in event else {})), "celcoin")
    running.drained()
    assert running.shop.types(id) == [f"consent.{status}"]


def test_one_change_under_two_names_and_a_replay_under_a_new_id_cost_one_call(running):
    id = know(running, "CONSUMED", entry("ACSC"))
    bodies = [webhook("PAYMENT_COMPLETED", id)] * 2 + [
        webhook("PAYMENT_STATUS_UPDATED", id, currentStatus="ACSC")
    ]
    for count, body in enumerate(bodies, 1):
        running.post(body, "celcoin", sign("celcoin", body) | {"x-celcoin-event-id": f"{id}-{count}"})
        running.outcomes(id, count)
    assert running.outcomes(f"{id}-2") == ["forwarded", "duplicate", "duplicate"]
    running.drained()
    assert sorted(running.shop.types(id)) == ["consent.consumed", "payment.succeeded"]
    assert len(running.api.lookups(id)) == 1


def test_a_reused_event_id_does_not_hide_a_new_body(running):
    for _ in range(2):
        body = webhook("PAYMENT_COMPLETED", id := know(running, "CONSUMED", entry("ACSC")))
        running.post(body, "celcoin", sign("celcoin", body) | {"x-celcoin-event-id": "same"})
        assert running.shop.wait(id, "payment.succeeded")


@pytest.mark.parametrize(
    ("reason", "failure"),
    [
        ("FALHA_INFRAESTRUTURA_SPI", ["FALHA_INFRAESTRUTURA_SPI", None, True]),
        ({"code": "VALOR_INVALIDO", "detail": "errado"}, ["VALOR_INVALIDO", "errado", False]),
        ("OUTRO", ["OUTRO", None, None]),
    ],
)
def test_a_rejection_says_why(running, reason, failure):
    running.send(
        webhook("PAYMENT_REJECTED", id := know(running, "CONSUMED", entry("RJCT", rejectionReason=reason))),
        "celcoin",
    )
    assert list(running.shop.wait(id, "payment.failed")["data"]["failure"].values()) == failure


def test_a_consumed_consent_does_not_confirm_a_payment(running):
    running.send(webhook("PAYMENT_COMPLETED", id := know(running, "CONSUMED")), "celcoin")
    assert running.outcomes(id) == ["unconfirmed"]
    assert running.shop.types(id) == ["consent.consumed"]


def test_a_second_settled_entry_alerts_and_releases_once(running):
    id = know(running, "NOVEL", entry("RJCT"), entry("ACSC"), entry("ACSC", endToEndId="E2"))
    running.send(webhook("PAYMENT_COMPLETED", id), "celcoin")
    running.alert("alert.mismatch", id)
    running.drained()
    assert [type for type in running.shop.types(id) if type.startswith("payment")] == ["payment.succeeded"]


def test_the_direction_and_the_answers_shape_can_be_configured(gateway):
    gateway.set({"sources.celcoin": {"direction": "out", "api.payment_at": "/data/pix"}})
    gateway.start().api.records["payment-initiation/p1"] = {"id": "p1", "data": {"pix": entry("ACSC")}}
    gateway.send(webhook("PAYMENT_COMPLETED", "p1"), "celcoin")
    assert gateway.shop.wait("p1", "payout.succeeded")["data"]["balance_change"] == "-7.30"
    assert (
        gateway.api.seen[0].body == b"client_id=client&client_secret=api-secret&grant_type=client_credentials"
    )
