"""What is particular to Stripe. The conformance suite has the rest."""

import json
import time
from contextlib import closing
from urllib.parse import urlsplit

import pytest
from stripe import SignatureVerificationError, WebhookSignature

from gateway.sandbox.stripe import Stripe
from tests.support.gateway import Gateway
from tests.support.sandbox import sandbox_for
from tests.support.servers import eventually
from tests.support.webhooks import SECRET, new_id


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stripe")
    with closing(Gateway(folder, f"sqlite:///{folder}/gateway.db")) as gateway:

        def answer(request):
            if request.headers["authorization"] != "Bearer rk_key" or "stripe-version" not in request.headers:
                return 401, {}
            record = gateway.api.records.get(urlsplit(request.path).path.rpartition("/")[2])
            return (200, record) if record else (404, {})

        gateway.api.script, gateway.api.records["events"] = answer, {"data": [], "has_more": False}
        source = {"provider": "stripe", "secrets": [SECRET], "start_at": "2026-01-01T00:00:00Z"}
        api = {"base_url": gateway.api.url, "token": "rk_key"}
        gateway.set({"sources": None})
        gateway.set({"sources.live": source | {"api": api}, "sources.trusting": source | {"confirm": False}})
        gateway.set({"sources.trial": source | {"api": api, "test_mode": True}})
        yield gateway.start()


def header(body, secret=SECRET, **options):
    return WebhookSignature.generate_signature_header(payload=body, secret=secret, **options)


def post(gateway, body, signature, source="live"):
    return gateway.post(body.encode(), source, {"stripe-signature": signature}).status_code


def send(gateway, type, thing, source="live", **envelope):
    """Returns its receipt's outcome."""
    event = {"id": f"evt_{new_id()}", "object": "event", "type": type, "created": int(time.time())}
    body = json.dumps(event | {"livemode": True, "data": {"object": thing}} | envelope)
    assert post(gateway, body, header(body), source) == 200
    return gateway.outcomes(event["id"])[-1]


def intent(gateway, status="succeeded", **more):
    money = {"amount": 1250, "amount_received": 1250, "currency": "brl"}
    known = {"id": f"pi_{new_id()}", "status": status, "livemode": True, **money, **more}
    gateway.api.records[known["id"]] = known
    return known


def charge(*statuses, refunded=0):
    refunds = {"data": [{"status": status} for status in statuses], "has_more": False}
    return {
        "amount": 1250,
        "captured": True,
        "currency": "brl",
        "amount_refunded": refunded,
        "refunds": refunds,
    }


def test_signatures_agree_with_stripes_package(gateway):
    body, now = '{"type": "customer.created", "name": "José"}', int(time.time())
    good, other = (header(body, key, timestamp=now).partition(",")[2] for key in (SECRET, "whsec_other"))
    for signature, status in {
        f"t={now},{good}": 200,
        f"t={now},{other},{good},v0=00": 200,
        f"t={now},{other}": 401,
        f"t={now},{good.replace('v1', 'v0')}": 401,
        f"t={now - 1},{good}": 401,
        good: 401,
        header(body, timestamp=now - 400): 401,
    }.items():
        assert post(gateway, body, signature) == status
        if status == 401:
            with pytest.raises(SignatureVerificationError):
                WebhookSignature.verify_header(body, signature, SECRET, 300)
        else:
            assert WebhookSignature.verify_header(body, signature, SECRET, 300)
    # The package lets this one pass.
    assert post(gateway, body, header(body, timestamp=now + 400)) == 401
    signed = Stripe.sign(None, body.encode(), SECRET)["Stripe-Signature"]
    assert WebhookSignature.verify_header(body, signed, SECRET, 300)


@pytest.mark.parametrize(("currency", "amount"), [("usd", "12.34"), ("jpy", "1234.00"), ("kwd", "1.234")])
def test_what_was_received_is_booked_in_its_currency(gateway, currency, amount):
    paid = intent(gateway, currency=currency, amount_received=1234, metadata={"external_id": "o-1"})
    send(gateway, "payment_intent.succeeded", paid)
    data = gateway.shop.wait(paid["id"], "payment.succeeded")["data"]
    assert (data["balance_change"], data["currency"], data["external_id"]) == (
        amount,
        currency.upper(),
        "o-1",
    )


def test_a_card_that_is_only_authorized_releases_nothing(gateway):
    held = intent(gateway, "requires_capture", amount_received=0)
    send(gateway, "charge.succeeded", charge() | {"captured": False, "payment_intent": held["id"]})
    gateway.drained()
    assert gateway.shop.types(held["id"]) == ["payment.processing"]


def test_a_failure_that_the_next_attempt_has_replaced_waits_for_nothing(gateway):
    retried = intent(gateway, "requires_action")
    failed = retried | {"status": "requires_payment_method", "last_payment_error": {"code": "card_declined"}}
    assert send(gateway, "payment_intent.payment_failed", failed) == "forwarded"
    gateway.shop.wait(retried["id"], "payment.pending")


def test_a_refund_that_fails_is_booked_back_but_a_lagging_answer_is_not(gateway):
    paid = intent(gateway)
    for type, shown in (
        ("refund.created", charge("pending", refunded=500)),
        ("refund.updated", charge()),
        ("refund.failed", charge("failed")),
    ):
        paid["latest_charge"] = shown
        outcome = send(gateway, type, {"payment_intent": paid["id"]})
        assert outcome == ("duplicate" if type == "refund.updated" else "forwarded")
    gateway.drained()
    changes = [each["data"].get("balance_change") for each in gateway.shop.of(paid["id"])]
    assert list(filter(None, changes)) == ["12.50", "-5.00", "5.00"]
    assert gateway.shop.types(paid["id"]).count("payment.succeeded") == 1
    gateway.alert("alert.reversed", paid["id"])


def test_a_dispute_opens_again_with_each_round(gateway):
    paid, id = intent(gateway, metadata={"external_id": "o-2"}), f"dp_{new_id()}"
    for word in ("warning_under_review", "needs_response", "lost", "appeal_needs_response", "won"):
        dispute = {"id": id, "status": word, "amount": 1250, "currency": "brl", "payment_intent": paid["id"]}
        gateway.api.records[id] = dispute | {"payment_intent": paid}
        send(gateway, "charge.dispute.updated", dispute)
    gateway.drained()
    told = [(each["type"][8:], each["data"]["result"]) for each in gateway.shop.of(id)]
    assert told == [
        ("defended", None),
        ("opened", None),
        ("closed", "lost"),
        ("opened", None),
        ("closed", "won"),
    ]
    assert {each["data"]["external_id"] for each in gateway.shop.of(id)} == {"o-2"}


def test_test_mode_never_passes_for_live_money(gateway):
    paid = intent(gateway, livemode=False)
    assert send(gateway, "payment_intent.succeeded", paid, livemode=False) == "test"
    assert send(gateway, "payment_intent.succeeded", paid) == "test"
    gateway.drained()
    assert gateway.shop.of(paid["id"]) == []
    assert send(gateway, "payment_intent.succeeded", paid, "trial", livemode=False) == "forwarded"


@pytest.mark.parametrize(
    ("type", "envelope", "outcome"),
    [
        ("invoice.paid", {}, "ignored"),
        ("checkout.session.expired", {}, "ignored"),
        ("v2.core.event_destination.ping", {"object": "v2.core.event"}, "test"),
        ("v1.payment_intent.succeeded", {"object": "v2.core.event"}, "unrecognized"),
        ("charge.succeeded", {}, "unrecognized"),
    ],
)
def test_what_names_no_payment_intent(gateway, type, envelope, outcome):
    assert send(gateway, type, {"id": "x_1"}, **envelope) == outcome


def test_a_source_that_trusts_webhooks_books_from_them(gateway):
    paid = intent(gateway)
    send(gateway, "payment_intent.succeeded", paid, "trusting")
    send(gateway, "refund.created", {"payment_intent": paid["id"]}, "trusting")
    send(gateway, "charge.refunded", charge(refunded=250) | {"payment_intent": paid["id"]}, "trusting")
    gateway.drained()
    assert [each["data"]["balance_change"] for each in gateway.shop.of(paid["id"])] == ["12.50", "-2.50"]


def test_a_sweep_turns_pages_and_many_refunds_are_all_booked(on_sqlite):
    with sandbox_for(on_sqlite, "stripe", sweep_every="1s", start_at="2026-01-01T00:00:00Z") as sandbox:
        ids = [sandbox.create("stripe", amount="20", drop=True)["payment"]["id"] for _ in range(30)]
        for id in ids:
            sandbox.step(id, "succeed", drop=True)
        for _ in range(12):
            sandbox.step(ids[0], "refund", amount="1", drop=True)
        shop = on_sqlite.start().shop
        eventually(lambda: all("payment.succeeded" in shop.types(id) for id in ids))
        assert shop.wait(ids[0], "payment.partially_refunded")["data"]["refunded_amount"] == "12.00"
