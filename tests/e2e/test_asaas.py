from contextlib import closing
from datetime import datetime
from urllib.parse import parse_qsl, urlsplit

import pytest

from gateway.model.times import BRASILIA
from tests.support.gateway import Gateway
from tests.support.servers import eventually
from tests.support.webhooks import new_id

TOKEN, KEY = "a-static-token-of-at-least-32-characters", "$aact_prod_key"


@pytest.fixture(scope="module")
def asaas(tmp_path_factory):
    folder = tmp_path_factory.mktemp("asaas")
    with closing(Gateway(folder, f"sqlite:///{folder}/gateway.db")) as gateway:
        api = {"base_url": gateway.api.url, "token": KEY, "rate_limit": 0}
        source = {"provider": "asaas", "secrets": [TOKEN], "start_at": "2026-01-01T00:00:00Z", "api": api}
        gateway.set({"sources": None})
        gateway.set({"sources.asaas": source | {"confirm_within": "1s"}})
        records = gateway.api.records

        def answer(request):
            url = urlsplit(request.path)
            if request.headers.get("access_token") != KEY or not request.headers.get("user-agent"):
                return 401, {}
            if url.path == "/v3/payments":
                wanted = dict(parse_qsl(url.query)).get("externalReference")
                rows = [each for each in records.values() if each["externalReference"] == wanted]
                return 200, {"hasMore": False, "data": rows}
            return (200, found) if (found := records.get(url.path.rpartition("/")[2])) else (404, b"")

        gateway.api.script = answer
        yield gateway.start()


def post(gateway, event, **body):
    body = {"id": f"evt_same&{new_id()}", "event": event, "dateCreated": "2026-11-03 09:00:00", **body}
    assert gateway.post(body, "asaas", {"asaas-access-token": TOKEN}).status_code == 200
    receipt = gateway.latest_receipt()["id"]
    return gateway.outcomes(receipt) and gateway.get(f"receipts/{receipt}")["outcome"]


class Payment:
    def __init__(self, gateway, **fields):
        self.gateway, self.id = gateway, f"pay_{new_id()}"
        self.record = {"id": self.id, "value": 50, "netValue": 48.01, "billingType": "PIX", "refunds": None}
        self.record |= {"externalReference": new_id(), "dateCreated": "2026-11-03", **fields}

    def happens(self, event, **changes):
        self.record = self.gateway.api.records[self.id] = self.record | changes
        return post(self.gateway, f"PAYMENT_{event}", payment=self.record)

    def told(self, field="balance_change"):
        self.gateway.drained()
        return [(each["type"], each["data"].get(field)) for each in self.gateway.shop.of(self.id)]


def test_a_held_pix_is_released_only_once_it_is_received(asaas):
    kept, returned = Payment(asaas), Payment(asaas)
    for payment in (kept, returned):
        payment.happens("CONFIRMED", status="CONFIRMED")
    kept.happens("RECEIVED", status="RECEIVED")
    returned.happens("REFUND_IN_PROGRESS", status="REFUND_IN_PROGRESS")
    returned.happens("REFUNDED", status="REFUNDED")
    assert kept.told() == [("payment.processing", "0.00"), ("payment.succeeded", "50.00")]
    assert returned.told() == [("payment.processing", "0.00"), ("payment.refunded", "0.00")]
    data = asaas.shop.of(kept.id)[-1]["data"]
    assert (data["fee"], data["occurred_at"]) == ("1.99", "2026-11-03T12:00:00.000Z")


@pytest.mark.parametrize(("confirmed", "told"), [("2026-10-02", ["payment.succeeded"]), ("2025-12-20", [])])
def test_a_cards_credit_releases_nothing_that_was_released_before(asaas, confirmed, told):
    card = Payment(asaas, billingType="CREDIT_CARD", confirmedDate=confirmed)
    if told:
        assert card.happens("CONFIRMED", status="CONFIRMED") == "forwarded"
    card.happens("RECEIVED", status="RECEIVED", paymentDate="2026-11-03")
    assert [type for type, _ in card.told()] == told


def test_a_refund_of_the_former_handlers_payment_is_booked_and_releases_nothing(asaas):
    payment = Payment(asaas, paymentDate="2025-12-20")
    for event, status in (("REFUND_IN_PROGRESS",) * 2, ("REFUND_DENIED", "RECEIVED"), ("REFUNDED",) * 2):
        payment.happens(event, status=status)
    assert payment.told()[-1] == ("payment.refunded", "-50.00")
    assert "payment.succeeded" not in asaas.shop.types(payment.id)


def test_only_refunds_that_are_done_are_booked(asaas):
    payment = Payment(asaas)
    payment.happens("RECEIVED", status="RECEIVED")
    refunds = [{"status": "DONE", "value": 10.1}, {"status": "CANCELLED", "value": 20}]
    payment.happens("PARTIALLY_REFUNDED", refunds=refunds)
    assert (
        payment.happens("PARTIALLY_REFUNDED", refunds=[*refunds, {"status": "PENDING", "value": 5}])
        == "unconfirmed"
    )
    assert payment.told()[1] == ("payment.partially_refunded", "-10.10") and len(payment.told()) == 2
    # No webhook tells of this.
    payment.record["refunds"][-1]["status"] = "DONE"
    eventually(lambda: payment.told()[2:] == [("payment.partially_refunded", "-5.00")])


def test_a_payment_goes_back_only_when_a_webhook_and_the_api_both_say_so(asaas):
    payment = Payment(asaas, status="PENDING")
    for event, deleted in (("DELETED", True), ("RESTORED", False)) * 2:
        assert payment.happens(event, deleted=deleted) == "forwarded"
    payment.happens("RECEIVED", status="RECEIVED_IN_CASH")
    assert payment.happens("CREATED", status="PENDING") == "stale"
    payment.happens("RECEIVED_IN_CASH_UNDONE")
    asaas.alert("alert.reversed", payment.id)
    payment.happens("RECEIVED", status="RECEIVED")
    assert [each for each in payment.told() if each[0].startswith("payment")] == [
        *[("payment.cancelled", "0.00"), ("payment.pending", "0.00")] * 2,
        ("payment.succeeded", "50.00"),
        ("payment.pending", "-50.00"),
        ("payment.updated", "50.00"),
    ]


def test_interest_on_an_overdue_payment_is_no_mismatch(asaas):
    payment = Payment(asaas, status="OVERDUE")
    late = payment.record
    payment.happens("RECEIVED", status="RECEIVED", value=51.5, originalValue=50)
    assert post(asaas, "PAYMENT_OVERDUE", payment=late) == "stale"
    assert payment.told() == [("payment.succeeded", "51.50")]


@pytest.mark.parametrize(("end", "result"), [("CONFIRMED", "won"), ("REFUNDED", "lost")])
def test_a_chargeback_ends_with_its_payments_next_status(asaas, end, result):
    card = Payment(asaas, billingType="CREDIT_CARD")
    for status in ("CONFIRMED", "CHARGEBACK_REQUESTED", "CHARGEBACK_DISPUTE", end):
        card.happens(status, status=status)
    told = card.told("result")
    assert [each for each in told if each[0].startswith("dispute")] == [
        ("dispute.opened", None),
        ("dispute.defended", None),
        ("dispute.closed", result),
    ]
    assert told.count(("payment.succeeded", None)) == 1


def test_a_block_is_a_hold_under_either_name(asaas):
    block = {"paymentId": (id := new_id()), "value": 7.5, "type": "PIX_INFRACTION"}
    post(asaas, "BALANCE_VALUE_BLOCKED", balance=block)
    post(asaas, "BALANCE_VALUE_UNBLOCKED", balanceData=block)
    assert asaas.shop.wait(id, "hold.closed")["data"]["amount"] == "7.50"
    assert asaas.shop.types(id) == ["hold.placed", "hold.closed"]


def test_repeats_and_what_is_not_money_cost_no_call(asaas):
    payment = Payment(asaas, status="RECEIVED")
    asaas.api.records[payment.id] = payment.record
    id = f"evt_abc&{new_id()}"
    assert [post(asaas, "PAYMENT_RECEIVED", id=id, payment=payment.record) for _ in range(2)] == [
        "forwarded",
        "duplicate",
    ]
    assert post(asaas, "PAYMENT_CHECKOUT_VIEWED", payment=payment.record) == "ignored"
    assert post(asaas, "SUBSCRIPTION_CREATED", subscription={"dateCreated": "03/11/2026"}) == "ignored"
    assert post(asaas, "TRANSFER_DONE", transfer={}) == "unrecognized"
    assert len(asaas.api.lookups(payment.id)) == 1
    assert len(asaas.outcomes(id)) == 2


def test_a_watch_by_external_id(asaas):
    payment = Payment(asaas, status="RECEIVED")
    asaas.api.records[payment.id] = payment.record
    asaas.act("watches", source="asaas", external_id=payment.record["externalReference"])
    assert asaas.shop.wait(payment.id, "payment.succeeded")


def test_a_refund_that_is_denied_after_all_is_booked_back(asaas):
    payment = Payment(asaas)
    payment.happens("RECEIVED", status="RECEIVED")
    payment.happens("REFUNDED", status="REFUNDED", refunds=[{"status": "PENDING", "value": 50}])
    payment.happens("REFUND_DENIED", status="RECEIVED", refunds=[{"status": "CANCELLED", "value": 50}])
    assert payment.told()[1:3] == [("payment.refunded", "-50.00"), ("payment.updated", "50.00")]
    asaas.alert("alert.reversed", payment.id)


def test_an_answer_without_the_pixs_time_is_not_taken_for_one_before_start_at(asaas):
    today, pix = f"{datetime.now(BRASILIA):%Y-%m-%d}", new_id()
    payment = Payment(asaas, pixTransaction=pix, paymentDate=today)
    asaas.api.records[pix] = {"object": "something else"}
    assert payment.happens("UPDATED", status="RECEIVED") == "unconfirmed"
    asaas.api.records[pix] = {"effectiveDate": f"{today} 00:00:01"}
    assert asaas.shop.wait(payment.id, "payment.succeeded")
