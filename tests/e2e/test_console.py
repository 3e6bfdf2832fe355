"""The console in real Chromium."""

import json
import re
import zipfile
from contextlib import closing

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.gateway import AUDITOR, LOCAL, OPERATOR, Gateway
from tests.support.postgres import find
from tests.support.servers import eventually
from tests.support.webhooks import new_id, sign, transaction

SETTINGS = {"consumers.shop.token": "consumer-token", "sources.monkeypay.retired_secrets": ["whsec_old"]}
PAGES = ("/", "/receipts", "/events", "/deliveries", "/audit")
SCRIPT = "<script>alert(1)</script>"

expect.set_options(timeout=20_000)


@pytest.fixture
def visit(needs):
    """Returns a page that is signed in. Any script error, dialog or breach of the policy fails the test."""
    needs("chromium", "chromium")
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=find("chromium"))) as browser,
    ):
        complaints = []

        def visit(gateway, token=OPERATOR, path="/", **options):
            page = browser.new_page(base_url=str(gateway.admin.base_url), **options)
            page.on("pageerror", complaints.append)
            page.on("dialog", complaints.append)
            page.on("console", lambda line: "Content Security" in line.text and complaints.append(line.text))
            page.goto(path)
            page.get_by_label("Token").fill(token)
            with page.expect_navigation():
                page.keyboard.press("Enter")
            return page

        yield visit
        assert complaints == []


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).first.click()


def signed_in(gateway, token):
    """A client with a session, and its CSRF token."""
    client = httpx.Client(base_url=gateway.admin.base_url, **LOCAL)

    def csrf(path):
        return re.search(r'name="csrf" value="(.+?)"', client.get(path).text)[1]

    client.post("/sign-in", data={"token": token, "csrf": csrf("/sign-in")})
    return client, csrf("/sign-in")


def test_an_auditor_follows_a_payment_by_keyboard_and_outside_text_stays_text(running, visit):
    payer = {"name": SCRIPT, "document": "39053344705"}
    event = running.shop.wait(id := running.pay(amount=1234.56, sender=payer), "payment.succeeded")
    running.post(SCRIPT.encode(), headers={"x-note": SCRIPT})
    running.alert("alert.rejected")
    page = visit(running, AUDITOR, "/events?type=payment.*", timezone_id="America/Sao_Paulo")
    row = page.get_by_role("row").filter(has_text=f"order-{id}"[:19])
    for text in (
        SCRIPT,
        "•••533447••",
        "R$ 1.234,56",
        f"{(int(event['timestamp'][11:13]) - 3) % 24:02}{event['timestamp'][13:19]}",
    ):
        expect(row).to_contain_text(text)
    assert "39053344705" not in page.content()
    press(page, "Show UTC")
    expect(row).to_contain_text(event["timestamp"][11:19])

    running.drained()
    page.keyboard.press("/")
    page.keyboard.type(f" order-{id} \n")
    steps = [
        "Webhook received forwarded",
        "Provider asked HTTP 200",
        "payment.succeeded",
        "Sent to shop delivered",
    ]
    expect(page.locator(".timeline li")).to_contain_text(steps)
    with page.expect_download() as download:
        page.get_by_role("link", name="Export the evidence").click()
    with zipfile.ZipFile(download.value.path()) as bundle:
        assert any(event["receipts"][0] in name for name in bundle.namelist())
    page.get_by_role("link", name=event["receipts"][0]).click()
    expect(page.get_by_role("row", name="x-webhook-signature")).to_be_visible()
    page.get_by_role("link", name="Show the body").click()
    assert json.loads(page.locator("pre").inner_text())["sender"] == payer

    page.goto(f"/receipts/{running.latest_receipt(outcome='rejected')['id']}?body=show")
    expect(page.locator("pre")).to_have_text(SCRIPT)
    page.goto("/audit")
    expect(page.get_by_role("row", name=f"audit receipts body {event['receipts'][0]}")).to_be_visible()
    press(page, "Verify the chain")
    expect(page.get_by_role("heading")).to_have_text("The chain is intact")

    page.set_viewport_size({"width": 360, "height": 700})
    for path in (
        *PAGES,
        "/receipts?outcome=rejected",
        f"/search?q={id}",
        f"/receipts/{event['receipts'][0]}",
    ):
        assert page.goto(path).ok
        assert page.locator("form[action^='/actions']").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
    press(page, "Sign out")
    page.goto("/events")
    expect(page.get_by_role("heading")).to_have_text("Sign in")


def test_an_operator_pauses_skips_replays_and_rechecks(on_sqlite, visit):
    gateway = on_sqlite
    gateway.set({"consumers.shop.events": ["payment.*"]})
    page = visit(gateway.start())
    expect(page.get_by_role("heading", level=1)).to_have_text("All is well")
    press(page, "Pause")
    first, second = (gateway.pay() for _ in range(2))
    eventually(lambda: gateway.get("status")["consumers"][0]["backlog"] == 2)
    page.goto("/deliveries")
    page.get_by_label("Consumer").select_option("shop")
    press(page, "Filter")
    assert page.url.endswith("/deliveries?consumer=shop")
    press(page, "Skip the pending")
    expect(page.get_by_role("heading")).to_have_text("Skip 2 deliveries?")
    gateway.outcomes(later := gateway.pay())
    press(page, "Skip")
    expect(page.get_by_role("status")).to_have_text("Skipped 2.")
    page.goto("/")
    press(page, "Resume")
    gateway.shop.wait(later, "payment.succeeded")
    assert gateway.shop.of(first) == []
    page.goto(f"/search?q={first}")
    press(page, "Retry")
    press(page, "Retry")
    gateway.shop.wait(first, "payment.succeeded")
    page.goto("/events?type=payment.succeeded")
    press(page, "Replay these")
    expect(page.get_by_role("heading")).to_have_text("Replay 3 events?")
    press(page, "Replay")
    gateway.shop.wait(second, "payment.succeeded")

    page.goto("/")
    body = gateway.know(transaction(refused := new_id()))
    gateway.post(body, headers=sign("monkeypay", body, "whsec_new"))
    expect(page.get_by_role("article")).to_contain_text("recheck the receipts")
    expect(page.get_by_role("figure").first).to_contain_text(re.compile(r"3 accepted\s+1 refused"))
    gateway.stop()
    expect(page.get_by_role("alert")).to_contain_text("out of date")
    gateway.set({"sources.monkeypay.secrets": ["whsec_new"]})
    gateway.start()
    press(page, "Recheck")
    expect(page.get_by_role("heading")).to_have_text("Recheck 1 receipt?")
    press(page, "Recheck")
    gateway.shop.wait(refused, "payment.succeeded")
    press(page, "Close")
    expect(page.get_by_role("heading", level=1)).to_have_text("All is well")
    assert {action["actor"] for action in gateway.get("actions")["items"]} == {"ops"}


def test_lists_keep_their_filters_and_page_in_the_url(on_sqlite, visit):
    page = visit(on_sqlite.start(), path="/receipts", timezone_id="America/Sao_Paulo")
    expect(page.get_by_text("No receipts yet")).to_be_visible()
    for _ in range(52):
        on_sqlite.pay()
    page.get_by_label("Source").select_option("monkeypay")
    page.get_by_label("Since").fill("2026-01-01T09:00")
    press(page, "Filter")
    page.get_by_role("link", name="Older").click()
    expect(page.locator("tbody tr")).to_have_count(2)
    assert "?source=monkeypay&since=2026-01-01T12%3A00%3A00.000Z&after=cur_" in page.url
    expect(page.get_by_label("Since")).to_have_value("2026-01-01T09:00")
    page.goto("/receipts?since=soon")
    expect(page.get_by_role("alert")).to_contain_text("since: write a time")


@pytest.mark.parametrize(
    "action", ["pause", "resume", "close", "retry", "skip", "replay", "recheck", "reprocess"]
)
def test_acting_needs_an_operator_and_the_sessions_own_form(running, action):
    (auditor, theirs), (operator, _) = signed_in(running, AUDITOR), signed_in(running, OPERATOR)
    form, before = {"name": "shop", "confirmed": "yes"}, running.get("actions")
    with closing(auditor), closing(operator):
        for client, csrf in ((auditor, theirs), (operator, theirs), (operator, ""), (operator, "é")):
            assert client.post(f"/actions/{action}", data=form | {"csrf": csrf}).status_code == 403
    assert running.admin.post(f"/actions/{action}", data=form).headers["location"] == "/sign-in?"
    assert running.get("actions") == before


def test_a_session_is_guarded_and_ends_when_a_token_changes(tmp_path):
    with closing(Gateway(tmp_path, "sqlite:///gateway.db")) as gateway:
        gateway.set(SETTINGS)
        gateway.start()
        for token in ("wrong", "consumer-token", ""):
            with closing(signed_in(gateway, token)[0]) as client:
                assert {client.get(path).status_code for path in (*PAGES, "/export?q=x")} == {303}
        for cookie in ("x", "AAAA", "YWRkaXRpb25hbF9hdXRoZW50aWNhdGVkX2RhdGE9eA=="):
            assert gateway.admin.get("/", headers={"cookie": f"gateway={cookie}"}).status_code == 303
        client, csrf = signed_in(gateway, f" {OPERATOR}\n")
        with closing(client):
            answer = client.get("/")
            assert {"HttpOnly", "SameSite=lax"} <= set(answer.headers["set-cookie"].split("; "))
            for each in (answer, client.get("/nothing"), client.get("/sign-in")):
                assert each.headers["content-security-policy"].startswith("default-src 'none';")
            assert client.get("/v1/status").status_code == 401
            for elsewhere in ("//example.com", "/\\example.com", "https://example.com", "/\t/example.com"):
                form = {"csrf": csrf, "name": "shop", "back": elsewhere}
                assert client.post("/actions/resume", data=form).headers["location"] == "/"
            gateway.stop()
            gateway.set({"admin.tokens.ops.token": "another-operator-token"})
            gateway.start()
            assert client.get("/").status_code == 303
