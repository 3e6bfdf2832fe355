"""API Pix, with bodies as the standard and Efí describe them."""

import json
import re
from contextlib import closing
from datetime import UTC, datetime
from urllib.parse import parse_qsl, quote, urlsplit

import pytest

from tests.support.gateway import Gateway
from tests.support.servers import eventually
from tests.support.webhooks import as_bytes, at, new_id

TOKEN, KEY = "a+url/token=0123456789", "Loja@example.com"
URL = f"/webhooks/bank?hmac={TOKEN}/pix"


def configured(folder, **more):
    gateway = Gateway(folder, f"sqlite:///{folder}/gateway.db")
    api = {"base_url": f"{gateway.api.url}/v2", "token_url": f"{gateway.api.url}/oauth", "rate_limit": 0}
    api |= {"client_id": "client", "client_secret": "api-secret"}
    source = {"provider": "pix", "secrets": [TOKEN], "pix_keys": [KEY.lower()], "sweep_every": "off"}
    source |= {"start_at": "2026-01-01T00:00:00Z", "confirm_within": "1s", "api": api}
    gateway.set({"sources": None})
    gateway.set({"sources.bank": source | more})
    return closing(gateway)


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    with configured(tmp_path_factory.mktemp("bank")) as gateway:
        yield gateway.start()
        assert "a step failed" not in gateway.log


def pix(**more):
    id = "E" + new_id().replace("-", "")[:31]
    return {"endToEndId": id, "txid": f"tx{id}", "chave": KEY, "valor": "64.30", "horario": at(1), **more}


def refund(id, value, status="DEVOLVIDO", **more):
    return {
        "id": "1",
        "rtrId": id,
        "valor": value,
        "status": status,
        "horario": {"solicitacao": at(9)},
        **more,
    }


def know(gateway, entry, path="pix"):
    gateway.api.records[f"{path}/{entry['endToEndId']}"] = entry
    return entry["endToEndId"]


def send(gateway, body, url=URL):
    assert gateway.edge.post(url, content=as_bytes(body)).status_code == 200


def books(gateway, id):
    return [(each["type"], each["data"]["balance_change"]) for each in gateway.shop.of(id)]


def test_each_entry_of_a_batch_goes_its_own_way(bank):
    first, second, unknown, foreign = pix(gnExtras={"tarifa": "0.64"}), pix(), pix(), pix(chave="other")
    sent = pix(tipo="SOLICITACAO", status="REALIZADO", chave="theirs", gnExtras={"idEnvio": "7"})
    for each in (first, second, foreign):
        know(bank, each)
    know(bank, sent | {"horario": {"solicitacao": at(1), "liquidacao": at(2)}}, "enviados")
    send(bank, {"pix": [first, "junk", pix(valor="1,00"), foreign, unknown, sent, second]})
    data = bank.shop.wait(first["endToEndId"], "payment.succeeded")["data"]
    assert (data["amount"], data["fee"], data["external_id"]) == ("64.30", "0.64", first["txid"])
    bank.shop.wait(second["endToEndId"], "payment.succeeded")
    assert bank.shop.wait(sent["endToEndId"], "payout.succeeded")["data"]["balance_change"] == "-64.30"
    bank.alert("alert.unconfirmed")
    assert bank.outcomes(foreign["endToEndId"]) == ["unrecognized"]
    assert bank.api.lookups(foreign["endToEndId"]) == bank.shop.of(unknown["endToEndId"]) == []


def test_what_the_api_shows_as_outgoing_or_as_anothers_is_no_income(bank):
    outgoing, foreign = pix(), pix(chave=None)
    know(bank, outgoing | {"tipo": "SOLICITACAO", "status": "REALIZADO"})
    know(bank, foreign | {"chave": "other"})
    for each, outcome in ((outgoing, "unconfirmed"), (foreign, "ignored")):
        send(bank, [each])
        assert bank.outcomes(each["endToEndId"]) == [outcome]
        assert "payment.succeeded" not in bank.shop.types(each["endToEndId"])


def test_only_refunds_that_were_paid_are_booked(bank):
    entry, one = pix(), refund("D1", "4.30")
    steps = [
        None,
        refund("D1", "4.30", "EM_PROCESSAMENTO"),
        one,
        [one, refund("D2", "60.00", "NAO_REALIZADO")],
    ]
    for count, refunds in enumerate([*steps, [one, one, refund("D3", "60.00")]], 1):
        id = know(bank, now := entry | {"devolucoes": refunds})
        send(bank, {"pix": [now]})
        bank.outcomes(id, count)
    bank.shop.wait(id, "payment.refunded")
    assert books(bank, id) == [
        ("payment.succeeded", "64.30"),
        ("payment.partially_refunded", "-4.30"),
        ("payment.refunded", "-60.00"),
    ]


def test_a_refund_that_a_med_forced_is_a_lost_dispute_too(bank):
    entry, med = pix(), "D" + new_id()
    for status, type in (("EM_PROCESSAMENTO", "dispute.opened"), ("DEVOLVIDO", "dispute.closed")):
        id = know(bank, now := entry | {"devolucoes": [refund(med, "64.30", status, natureza="MED_FRAUDE")]})
        send(bank, {"pix": [now]})
        data = bank.shop.wait(med, type)["data"]
    assert (data["result"], data["payment_id"], data["reason"]) == ("lost", id, "MED_FRAUDE")
    assert bank.shop.wait(id, "payment.refunded")["data"]["balance_change"] == "-64.30"


@pytest.mark.parametrize(
    ("path", "body", "outcome"),
    [
        ("", b"", "test"),
        ("/pix", {"evento": "teste_webhook"}, "test"),
        ("/rec", {"recs": [{"idRec": "RR1", "status": "APROVADA"}]}, "ignored"),
        ("/cobr", {"cobsr": [{"idRec": "RR1"}]}, "ignored"),
        ("/pix", {"pix": []}, "ignored"),
        ("/pix", {"other": 1}, "unrecognized"),
    ],
)
def test_callbacks_with_no_pix(bank, path, body, outcome):
    send(bank, body, f"/webhooks/bank{path}?token={TOKEN}&ignorar=/pix")
    eventually(lambda: bank.latest_receipt()["outcome"] == outcome)


def test_a_watch_waits_quietly_for_a_charge_to_be_paid(tmp_path):
    with configured(tmp_path) as gateway:
        entry = pix()
        txid = entry.pop("txid")
        gateway.api.records[f"cob/{txid}"] = charge = {"txid": txid, "status": "ATIVA"}
        gateway.start().act("watches", source="bank", external_id=txid)
        eventually(lambda: len(gateway.api.lookups(txid)) > 4)
        charge.update(status="CONCLUIDA", pix=[entry])
        assert gateway.shop.wait(entry["endToEndId"], "payment.succeeded")["data"]["external_id"] == txid
        assert [each["type"] for each in gateway.shop.events] == ["payment.succeeded"]


def test_a_sweep_reads_pages_from_zero(tmp_path):
    now = datetime.now(UTC).isoformat()
    with configured(tmp_path, sweep_every="1s", sweep_refunds_for="off", start_at=now) as gateway:
        pages, asked = (
            [[pix(horario=now), pix(horario=now, chave="other")], [pix(horario=now, txid=None)]],
            [],
        )

        def script(call):
            if (url := urlsplit(call.path)).path == "/v2/pix":
                asked.append(query := dict(parse_qsl(url.query)))
                entries = pages[int(query["paginacao.paginaAtual"])]
                return 200, {"parametros": {"paginacao": {"quantidadeDePaginas": 2}}, "pix": entries}
            return None

        gateway.api.script = script
        ours = [know(gateway, page[0]) for page in pages]
        know(gateway, pages[0][1])
        gateway.start()
        for id in ours:
            gateway.shop.wait(id, "payment.succeeded")
        assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", asked[0]["inicio"])
        assert len(gateway.shop.events) == 2
        assert gateway.api.seen[0].path == "/oauth"


def test_a_token_is_never_stored_and_its_fingerprint_opens_nothing(tmp_path):
    with configured(tmp_path) as gateway:
        early, forged = pix(), pix()
        know(gateway, early), know(gateway, forged)
        send(gateway.start(), b"")
        kept = gateway.get(f"receipts/{gateway.latest_receipt()['id']}")["query"]
        assert re.fullmatch(r"hmac=\[redacted:\w{16}\]", kept)
        for query, entry in (
            (kept, forged),
            (f"next={kept[5:]}", forged),
            ("token=next-token-4321/pix", early),
        ):
            assert gateway.edge.post(f"/webhooks/bank?{query}", json={"pix": [entry]}).status_code == 401
        eventually(lambda: len(gateway.get("receipts", outcome="rejected")["items"]) == 3)
        gateway.set({"sources.bank": {"secrets": [TOKEN, "next-token-4321"]}})
        gateway.set({"sources.bank.signature.query": ["token", "hmac", "next"]})
        assert json.loads(gateway.run("receipts", "recheck", "--json").stdout)["recovered"] == 1
        gateway.shop.wait(early["endToEndId"], "payment.succeeded")
        assert json.loads(gateway.run("audit", "verify", "--json").stdout)["signatures"] == {"valid": 2}
        kept = gateway.stored() + gateway.log.encode()
        assert TOKEN.encode() not in kept and b"next-token-4321" not in kept


def test_a_failed_refund_does_not_release_a_pix_from_before_start_at(bank):
    old = pix(horario="2025-06-01T00:00:00Z", devolucoes=[refund("D1", "1.00", "NAO_REALIZADO")])
    id = know(bank, old)
    send(bank, {"pix": [old]})
    bank.outcomes(id)
    assert "payment.succeeded" not in [event["type"] for event in bank.get("trace", q=id)["events"]]


def test_a_url_that_a_proxy_repeats_in_a_header_keeps_no_token(bank):
    url = f"/webhooks/bank?hmac={quote(TOKEN, safe='')}"
    assert bank.edge.post(url, headers={"x-original-uri": url}).status_code == 200
    assert bank.get(f"receipts/{bank.latest_receipt()['id']}")["headers"]["x-original-uri"] == "[redacted]"
