"""The provider's side."""

import json

import pytest

from tests.support.commands import command
from tests.support.gateway import OPERATOR
from tests.support.sandbox import sandbox_for
from tests.support.webhooks import SECRET, new_id, transaction

URL = "https://pay.example.com"


@pytest.fixture
def gateway(on_sqlite):
    on_sqlite.set({"sources.monkeypay.api.wallet_id": "wallet"})
    return on_sqlite


def sources(gateway, *arguments, answer=""):
    return command("sources", *arguments, "--config", gateway.config, text=True, input=answer)


def api(gateway, method, path, **options):
    return gateway.admin.request(
        method, f"/v1/sources/{path}", headers={"authorization": f"Bearer {OPERATOR}"}, **options
    )


def test_monkeypay_from_no_secret_to_a_test_that_arrives(gateway):
    with sandbox_for(gateway):
        gateway.set({"sources.monkeypay.secrets": ["file:monkeypay.key"]})
        assert sources(gateway, "register", "monkeypay", "--url", URL).returncode == 0
        kept = gateway.folder / "monkeypay.key"
        assert (kept.read_text(), kept.stat().st_mode & 0o777) == (SECRET + "\n", 0o600)
        (webhook,) = api(gateway.start(), "GET", "monkeypay/webhooks").json()["webhooks"]
        assert (webhook["url"], len(webhook["events"])) == (f"{URL}/webhooks/monkeypay", 10)
        assert sources(gateway, "test", "monkeypay").returncode == 0

        moved = ("register", "monkeypay", "--url", "https://new.example.com/webhooks/monkeypay")
        refused = sources(gateway, *moved)
        assert (
            refused.returncode,
            f"completed: {URL}/webhooks/monkeypay -> https://new" in refused.stderr,
        ) == (1, True)
        assert api(gateway, "GET", "monkeypay/webhooks").json()["webhooks"] == [webhook]
        assert "Done" in sources(gateway, *moved, answer="y\n").stdout
        assert list(gateway.folder.glob("*.secret")) == []

        renew = {"url": moved[-1], "regenerate_secret": True}
        assert api(gateway, "PUT", "monkeypay/webhooks", json=renew).json()["applied"] is False
        renewed = api(gateway, "PUT", "monkeypay/webhooks?confirm=true", json=renew)
        assert (gateway.folder / "monkeypay.secret").read_text().strip() not in (SECRET, renewed.text)
        assert "rejected: signature_wrong" in api(gateway, "POST", "monkeypay/test").json()["detail"]

        assert len(api(gateway, "DELETE", "monkeypay/webhooks?confirm=true").json()["changes"]) == 10
        assert "no test came" in api(gateway, "POST", "monkeypay/test?wait=0.5").json()["detail"]


def test_nothing_is_registered_if_the_secret_could_not_be_kept(gateway):
    failed = sources(gateway, "register", "monkeypay", "--url", URL, "--secret-file", "/absent/secret")
    assert (failed.returncode, [call for call in gateway.api.seen if call.method == "PUT"]) == (1, [])


def test_monkeypays_refusals_are_told_apart_and_a_missing_secret_is_reported(gateway):
    gateway.start()
    for answer, cause in [
        ((403, {"type": "https://x/auth-permission-denied"}), "monkeypay:webhooks:read"),
        ((403, {"type": "https://x/auth-organization-inactive"}), "inactive"),
        ((200, {"data": {"completed": URL, "hasSecret": False}}), "hasSecret is false"),
    ]:
        gateway.api.script = lambda call, answer=answer: call.method == "GET" and answer
        assert cause in api(gateway, "GET", "monkeypay/webhooks").text


def test_monetarie_registers_once_shows_no_secret_and_removes(gateway):
    with sandbox_for(gateway):
        gateway.start()
        for url, cause in [
            ("http://pay.example.com", "https"),
            ("https://10.1.2.3", "public"),
            ("https://a.internal", "public"),
        ]:
            assert (
                cause
                in api(gateway, "PUT", "monetarie/webhooks?confirm=true", json={"url": url}).json()["detail"]
            )
        assert "Done" in sources(gateway, "register", "monetarie", "--url", URL).stdout
        assert (
            api(gateway, "PUT", "monetarie/webhooks?confirm=true", json={"url": URL}).json()["changes"] == []
        )
        listed = sources(gateway, "list", "--json").stdout
        (webhook,) = json.loads(listed)["monetarie"]["webhooks"]
        assert (len(webhook["events"]), SECRET in listed) == (19, False)
        assert sources(gateway, "remove", "monetarie", "--yes").returncode == 0
        assert api(gateway, "GET", "monetarie/webhooks").json()["webhooks"] == []
        assert api(gateway, "DELETE", f"monetarie/webhooks?confirm=true&webhook={webhook['id']}").json()[
            "applied"
        ]


def test_a_change_goes_on_record_once_it_is_tried_and_only_then(gateway):
    def recorded():
        return [(each["actor"].partition(":")[0], each["action"]) for each in gateway.get("actions")["items"]]

    gateway.start()
    gateway.api.script = lambda call: "/webhook" in call.path and ((404 if call.method == "GET" else 500), {})
    assert api(gateway, "PUT", "monkeypay/webhooks?confirm=true", json={"url": "nonsense"}).status_code == 400
    assert api(gateway, "DELETE", "monkeypay/webhooks?confirm=true").json()["changes"] == []
    assert sources(gateway, "register", "monkeypay", "--url", URL, "--dry-run").returncode == 0
    assert recorded() == []

    # A provider that answers 500 may have made the change all the same.
    assert api(gateway, "PUT", "monkeypay/webhooks?confirm=true", json={"url": URL}).status_code == 502
    assert sources(gateway, "register", "monkeypay", "--url", URL).returncode == 1
    assert recorded() == [("cli", "sources register"), ("ops", "sources register")]


def test_with_no_api_for_it_the_steps_are_printed(gateway):
    assert f"{URL}/webhooks/celcoin" in sources(gateway, "register", "celcoin", "--url", URL).stdout
    assert gateway.api.seen == []


def test_a_probe_shows_the_answer_and_its_reading_or_the_setting_to_change(gateway):
    body = gateway.know(transaction(new_id()))
    shown = sources(gateway, "probe", "monkeypay", body["externalId"])
    assert (shown.returncode, '"amount": 42.7' in shown.stdout, "succeeded" in shown.stdout) == (
        0,
        True,
        True,
    )
    gateway.start()
    for change, setting in [
        ({"status": "pago"}, "statuses"),
        ({"amount": "R$ 5"}, "fields.amount"),
        ({"amount": None}, "fields.amount"),
        ({"status": "partially_refunded"}, "fields.refundedAmount"),
        ({"externalId": "another"}, "api.paths"),
    ]:
        gateway.api.records[f"external-id/{body['externalId']}"] = {"data": body | change}
        (problem,) = api(gateway, "GET", "monkeypay/probe", params={"id": body["externalId"]}).json()[
            "problems"
        ]
        assert problem["settings"][0] == f"sources.monkeypay.{setting}"
    assert gateway.get("events")["items"] == []
