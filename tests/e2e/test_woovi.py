import base64
import hmac
import secrets
from contextlib import closing
from datetime import UTC, datetime
from urllib.parse import unquote

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from tests.support.gateway import Gateway
from tests.support.servers import eventually
from tests.support.webhooks import as_bytes, at, new_id

SECRETS = ["the-key-of-one-webhook", "the-key-of-another-webhook"]
CONFIGURED, LISTED, STRANGE = (rsa.generate_private_key(65537, 1024) for _ in range(3))
WOOVI, BANK = {"psp": {"id": "54811417"}}, {"psp": {"id": "11110001"}}


def pem(key):
    form = serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    return key.public_key().public_bytes(*form).decode()


@pytest.fixture(scope="module")
def woovi(tmp_path_factory):
    folder = tmp_path_factory.mktemp("woovi")
    with closing(Gateway(folder, f"sqlite:///{folder}/gateway.db")) as gateway:
        api = {"base_url": gateway.api.url, "token": "app-id", "rate_limit": 0}
        source = {"provider": "woovi", "secrets": SECRETS, "public_keys": [pem(CONFIGURED)], "api": api}
        gateway.set({"sources": None})
        gateway.set({"sources.woovi": source | {"start_at": "2026-01-01T00:00:00Z", "confirm_within": "1s"}})
        records = gateway.api.records
        records["transaction"] = {"transactions": []}
        records["webhook/public-keys"] = {"public_keys": [{"key": pem(LISTED), "is_current": False}]}

        def answer(request):
            found = records.get(unquote(request.path.partition("?")[0]).removeprefix("/api/v1/"))
            if request.headers.get("authorization") != "app-id":
                return 401, {}
            return (200, found) if found else (400, {"error": "not found"})

        gateway.api.script = answer
        yield gateway.start()


def post(gateway, body, key=CONFIGURED, secret=SECRETS[1], **headers):
    body = as_bytes(body)
    if key:
        headers["x-webhook-signature"] = base64.b64encode(key.sign(body, padding.PKCS1v15(), hashes.SHA256()))
    if secret:
        headers["x-openpix-signature"] = base64.b64encode(hmac.digest(secret.encode(), body, "sha1"))
    return gateway.post(body, "woovi", headers)


def send(gateway, event, **body):
    assert post(gateway, {"event": event, **body}).status_code == 200
    receipt = gateway.latest_receipt()["id"]
    return gateway.outcomes(receipt) and gateway.get(f"receipts/{receipt}")["outcome"]


def told(gateway, id):
    gateway.drained()
    events = [each for each in gateway.shop.of(id) if each["type"].startswith("pay")]
    return [(each["type"], each["data"]["balance_change"]) for each in events]


def transaction(letter="E", value=2550, **more):
    id = letter + secrets.token_hex(16)[:31]
    return {"endToEndId": id, "value": value, "status": "CONFIRMED", "time": at(5), **more}


def know(gateway, pix):
    gateway.api.records[f"transaction/{pix['endToEndId']}"] = {"transaction": pix}
    return pix


def paid_charge(gateway):
    id, records = secrets.token_hex(16), gateway.api.records
    charge = {"identifier": id, "correlationID": f"order #/{id}", "status": "COMPLETED", "value": 2500}
    pix = know(gateway, transaction(charge=charge, transactionID=id))
    records[f"transaction/{id}"] = {"transaction": pix}
    records[f"charge/{charge['correlationID']}"] = {"charge": charge}
    records[f"charge/{charge['correlationID']}/refund"] = {"refunds": (refunds := [])}
    return id, charge, pix, refunds


def refund(gateway, original, returned, event="SENT_CONFIRMED"):
    return send(
        gateway, f"PIX_TRANSACTION_REFUND_{event}", refundTransaction=returned, originalTransaction=original
    )


def test_it_takes_woovis_signature_and_the_merchants_own_secret(woovi):
    body = {"event": "ACCOUNT_REGISTER_APPROVED"}
    for proof in ({"secret": SECRETS[0]}, {"secret": "unlisted", "authorization": SECRETS[0]}):
        assert post(woovi, body, **proof).json() == {"received": True}
    for proof in ({"secret": None}, {"secret": "another-customers"}, {"key": None}, {"key": STRANGE}):
        assert post(woovi, body, **proof).status_code == 401
    assert SECRETS[0].encode() not in woovi.stored()
    eventually(lambda: post(woovi, body, LISTED).status_code == 200)


def test_a_fresh_ping_needs_no_secret_and_is_no_payment(woovi):
    def ping(time):
        return b'{"data_criacao":"%b", "event":"OPENPIX:CHARGE_COMPLETED",}' % time.encode()

    now = datetime.now(UTC).isoformat()
    answer = post(woovi, ping(now), secret=None)
    assert (answer.status_code, answer.content) == (200, b"")
    assert woovi.shop.wait(woovi.latest_receipt(outcome="test")["id"], "test.received")
    assert post(woovi, ping(now), STRANGE, None).status_code == 401
    assert post(woovi, ping("2026-01-01T00:00:00Z"), secret=None).status_code == 401
    assert post(woovi, {"data_criacao": now, "charge": {}}, secret=None).status_code == 401
    assert (verified := woovi.run("audit", "verify")).returncode == 0, verified.stdout


def test_a_charge_and_its_pix_are_one_payment_of_what_was_paid(woovi):
    id, charge, pix, _ = paid_charge(woovi)
    assert send(woovi, "OPENPIX:CHARGE_CREATED", charge=charge | {"status": "ACTIVE"}) == "forwarded"
    assert send(woovi, "OPENPIX:CHARGE_COMPLETED", charge=charge, pix=pix) == "duplicate"
    calls = len(woovi.api.seen)
    assert send(woovi, "woovi:TRANSACTION_RECEIVED", charge=charge, pix=pix) == "duplicate"
    assert len(woovi.api.seen) == calls
    assert send(woovi, "OPENPIX:TRANSACTION_RECEIVED", charge=None, pix=pix | {"charge": None}) == "duplicate"
    assert (told(woovi, id), told(woovi, pix["endToEndId"])) == ([("payment.succeeded", "25.50")], [])


def test_a_pix_that_only_names_its_charge_is_no_second_payment(woovi):
    id, charge, _, _ = paid_charge(woovi)
    pix = know(woovi, transaction(transactionID=f"long-{id}"))
    woovi.api.records[f"charge/long-{id}"] = {"charge": charge | {"transactionID": f"long-{id}"}}
    send(woovi, "OPENPIX:TRANSACTION_RECEIVED", pix=pix)
    assert (told(woovi, id), told(woovi, pix["endToEndId"])) == ([("payment.succeeded", "25.50")], [])


def test_each_pix_to_a_static_code_is_a_payment(woovi):
    for _ in range(2):
        pix = know(woovi, transaction(transactionID="static"))
        post(woovi, {"pixQrCode": {"identifier": "static"}, "pix": pix})
        assert woovi.shop.wait(pix["endToEndId"], "payment.succeeded")


def test_a_charges_refund_waits_for_the_api_and_counts_once(woovi):
    id, charge, pix, refunds = paid_charge(woovi)
    first, second = transaction("D", 500), transaction("D", 500)
    refunds += [first, second | {"status": "IN_PROCESSING"}]
    assert refund(woovi, pix, first) == "forwarded"
    assert send(woovi, "OPENPIX:TRANSACTION_REFUND_RECEIVED", charge=charge, pix=first) == "duplicate"
    assert refund(woovi, pix, transaction("D", 100), "SENT_REJECTED") == "duplicate"
    assert refund(woovi, pix, second) == "unconfirmed"
    assert len(told(woovi, id)) == 2
    refunds[1] = second
    eventually(lambda: told(woovi, id)[1:] == [("payment.partially_refunded", "-5.00")] * 2)


def test_a_charge_that_was_refunded_before_its_webhook_is_not_released(woovi):
    id, charge, pix, refunds = paid_charge(woovi)
    refunds.append(transaction("D"))
    send(woovi, "OPENPIX:CHARGE_COMPLETED_NOT_SAME_CUSTOMER_PAYER", charge=charge, pix=pix)
    assert told(woovi, id) == [("payment.refunded", "0.00")]


def test_a_refund_goes_the_opposite_way_to_its_original(woovi):
    came = know(woovi, transaction(debitParty=BANK, creditParty=WOOVI))
    went = know(woovi, transaction(debitParty=WOOVI, creditParty=BANK))
    refund(woovi, came, transaction("D", 50))
    assert refund(woovi, came, transaction("D", 70), "RECEIVED_CONFIRMED") == "unrecognized"
    refund(woovi, went, transaction("D", 50), "RECEIVED_CONFIRMED")
    assert told(woovi, came["endToEndId"]) == [
        ("payment.succeeded", "25.50"),
        ("payment.partially_refunded", "-0.50"),
    ]
    assert told(woovi, went["endToEndId"]) == [
        ("payout.succeeded", "-25.50"),
        ("payout.partially_refunded", "0.50"),
    ]


def test_a_removed_payout_has_only_its_correlation_id(woovi):
    send(woovi, "OPENPIX:MOVEMENT_REMOVED", payment={"correlationID": (id := new_id())})
    assert woovi.shop.wait(id, "payout.cancelled")["confirmed_by"] == "signature"


@pytest.mark.parametrize(("side", "result"), [("RECEIVED", "lost"), ("SENT", "won")])
def test_a_dispute_names_its_charge(woovi, side, result):
    id, charge, pix, _ = paid_charge(woovi)
    send(woovi, "OPENPIX:CHARGE_COMPLETED", charge=charge, pix=pix)
    dispute = {"status": "ACCEPTED", "endToEndId": pix["endToEndId"]}
    woovi.api.records[f"dispute/{pix['endToEndId']}"] = {"dispute": dispute | {"sentOrReceived": side}}
    send(woovi, "woovi:DISPUTE_ACCEPTED", dispute=dispute)
    data = woovi.shop.wait(pix["endToEndId"], "dispute.closed")["data"]
    assert (data["payment_id"], data["result"]) == (id, result)


def test_a_test_accounts_payment_is_no_money(woovi):
    id, charge, pix, _ = paid_charge(woovi)
    account = {"environment": "TESTING"}
    assert send(woovi, "OPENPIX:CHARGE_COMPLETED", charge=charge, pix=pix, account=account) == "test"
    assert told(woovi, id) == []


def test_a_sweep_takes_no_transfer_between_woovi_accounts_for_a_payment(woovi):
    row = transaction(time=datetime.now(UTC).isoformat())
    id = know(woovi, row | {"debitParty": WOOVI, "creditParty": WOOVI})["endToEndId"]
    woovi.api.records["transaction"] = {"transactions": [row]}
    woovi.run("reconcile", "--source", "woovi")
    woovi.api.records["transaction"] = {"transactions": []}
    assert woovi.api.lookups(id) and told(woovi, id) == []
