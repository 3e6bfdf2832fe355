"""HTTPS at the edge and behind nginx, with real handshakes."""

import json
import os
import re
import socket
import ssl
import subprocess
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote

import httpx
import pytest
import trustme

from tests.support.gateway import AUDITOR, Gateway
from tests.support.postgres import find
from tests.support.processes import free_port
from tests.support.servers import eventually
from tests.support.webhooks import as_bytes, new_id, sign, transaction

OURS, BANK_ROOT, OTHER = trustme.CA(), trustme.CA(), trustme.CA()
BANK_CA = BANK_ROOT.create_child_ca()
NAME = "webhooks.bank.example"
BANK, CUSTOMER, IMPOSTOR = (
    BANK_CA.issue_cert(NAME),
    BANK_CA.issue_cert("customer.example"),
    OTHER.issue_cert(NAME),
)
EXPIRED = BANK_CA.issue_cert(NAME, not_after=datetime(2020, 1, 1, tzinfo=UTC))
FEED_TOKEN = "feed-token-0123456789"


def escaped(certificate):
    return quote(certificate.cert_chain_pems[0].bytes(), safe="")


def client(port, certificate=None, address="127.0.0.1"):
    context = ssl.create_default_context()
    OURS.configure_trust(context)
    if certificate:
        certificate.configure_cert(context)
    transport = httpx.HTTPTransport(verify=context, local_address=address)
    return httpx.Client(
        base_url=f"https://127.0.0.1:{port}", transport=transport, trust_env=False, timeout=20
    )


def prepared(folder):
    ours = OURS.issue_cert("127.0.0.1")
    ours.cert_chain_pems[0].write_to_path(folder / "fullchain.pem")
    ours.private_key_pem.write_to_path(folder / "key.pem")
    # Without the root.
    BANK_CA.cert_pem.write_to_path(folder / "bank.pem")
    gateway = Gateway(folder, f"sqlite:///{folder}/gateway.db")
    bank = {"provider": "pix", "confirm": False, "client_ca": "bank.pem", "client_names": [NAME.upper()]}
    gateway.set({"sources": {"bank": bank, "both": bank | {"secrets": ["the-url-token"]}}})
    return gateway


def call(gateway, port, certificate=None, path="bank/pix", headers=None, address="127.0.0.1"):
    """The event that a Pix leads to, or why it is rejected."""

    def rejected():
        return gateway.get("receipts", outcome="rejected", limit=1000)["items"]

    id, before = f"E{new_id()}", rejected()
    with client(port, certificate, address) as sender:
        body = {"pix": [{"endToEndId": id, "valor": "5.00"}]}
        answer = sender.post(f"/webhooks/{path}", json=body, headers=headers)
    if answer.status_code == 200:
        return gateway.shop.wait(id, "payment.succeeded")["type"]
    assert answer.status_code == 401
    return eventually(lambda: [each for each in rejected() if each not in before])[0]["reason"].split(":")[0]


@pytest.fixture
def direct(tmp_path):
    with closing(prepared(tmp_path)) as gateway:
        gateway.set({"server": {"tls_cert": "fullchain.pem", "tls_key": "key.pem"}})
        gateway.edge.close()
        gateway.edge = client(gateway.port)
        yield gateway.start()


def test_the_edge_serves_tls_and_checks_client_certificates(direct):
    direct.shop.wait(direct.pay(), "payment.succeeded")
    port, claimed = direct.port, {"x-client-cert": escaped(BANK)}
    assert call(direct, port, BANK) == "payment.succeeded"
    assert call(direct, port) == call(direct, port, headers=claimed) == "certificate_missing"
    assert call(direct, port, CUSTOMER, headers=claimed) == "certificate_name_wrong"
    for refused in (IMPOSTOR, EXPIRED):
        with pytest.raises(httpx.TransportError):
            call(direct, port, refused)
    with pytest.raises(httpx.TransportError):
        httpx.get(f"http://127.0.0.1:{port}/healthz", trust_env=False)

    assert call(direct, port, BANK, "both?token=the-url-token/pix") == "payment.succeeded"
    assert call(direct, port, BANK, "both/pix") == "signature_missing"
    assert call(direct, port, None, "both?token=the-url-token") == "certificate_missing"

    # The header that a client sent was not kept, so only the customer's handshake can pass now.
    direct.set({"sources.bank.client_names": [NAME, "customer.example"]})
    assert json.loads(direct.run("receipts", "recheck", "--json").stdout)["recovered"] == 1
    audit = direct.run("audit", "verify", "--json")
    assert (audit.returncode, json.loads(audit.stdout)["signatures"]) == (0, {"valid": 4})
    assert "Traceback" not in direct.log


@contextmanager
def nginx(gateway):
    """The example as it is, but for its ports and files."""
    folder, ports = gateway.folder, (free_port(), free_port())
    site = Path(__file__).parents[2].joinpath("config/nginx.conf").read_text()
    for old, new in {
        "listen 443": f"listen 127.0.0.1:{ports[0]}",
        "listen 8443": f"listen 127.0.0.1:{ports[1]}",
        "127.0.0.1:8080": gateway.settings["server.listen"],
        "127.0.0.1:8081": gateway.settings["admin.listen"],
        "/etc/ssl/gateway": str(folder),
    }.items():
        site = site.replace(old, new)
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    temporary = "".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
    main = f"daemon off; master_process off; pid {folder}/pid; events {{}} http {{ {temporary}\n{site} }}"
    (folder / "nginx.conf").write_text(("user root;" if os.getuid() == 0 else "") + main)
    with subprocess.Popen([find("nginx"), "-e", "stderr", "-c", folder / "nginx.conf"]) as process:

        def is_up():
            assert process.poll() is None
            with suppress(OSError), socket.create_connection(("127.0.0.1", ports[1])):
                return True

        try:
            eventually(is_up)
            yield ports
        finally:
            process.kill()


@pytest.fixture(scope="module")
def proxied(tmp_path_factory, needs):
    needs("nginx", "nginx")
    with closing(prepared(tmp_path_factory.mktemp("proxied"))) as gateway:
        gateway.set({"server.trusted_proxies": ["127.0.0.1"], "consumers.ledger.token": FEED_TOKEN})
        with nginx(gateway.start()) as ports:
            yield gateway, *ports


def test_nginx_passes_a_webhook_unchanged_and_names_its_sender(proxied):
    gateway, port, _ = proxied
    body = b" \r\n" + as_bytes(gateway.know(transaction(id := new_id(), note="é" * 20_000))) + b"\t\n"
    headers = sign("monkeypay", body) | {"x-forwarded-for": "203.0.113.9", "x_own": "kept"}
    with client(port, address="127.0.0.7") as sender:
        chunks = iter([body[:100], body[100:]])
        assert sender.post("/webhooks/monkeypay", content=chunks, headers=headers).status_code == 200
    (receipt_id,) = gateway.shop.wait(id, "payment.succeeded")["receipts"]
    receipt = gateway.get(f"receipts/{receipt_id}")
    assert (receipt["socket_address"], receipt["client_address"]) == ("127.0.0.1", "127.0.0.7")
    del headers["x-forwarded-for"]
    assert headers.items() <= dict(receipt["headers"]).items()
    assert gateway.admin.get(f"/v1/receipts/{receipt_id}/body").content == body


def test_nginx_vouches_for_a_handshake_and_never_for_a_header(proxied):
    gateway, port, _ = proxied
    claimed = {"x-client-cert": escaped(BANK)}
    assert call(gateway, port, BANK) == "payment.succeeded"
    assert call(gateway, port, headers=claimed) == "certificate_missing"
    assert call(gateway, port, IMPOSTOR, headers=claimed) == "certificate_untrusted"
    assert call(gateway, port, CUSTOMER) == "certificate_name_wrong"


def test_only_a_trusted_proxy_may_vouch(proxied):
    gateway = proxied[0]

    def status(address, *values):
        with httpx.Client(transport=httpx.HTTPTransport(local_address=address), trust_env=False) as sender:
            headers = [("x-client-cert", value) for value in values]
            return sender.post(gateway.edge.base_url.join("/webhooks/bank"), headers=headers).status_code

    assert (status("127.0.0.1", escaped(BANK)), status("127.0.0.7", escaped(BANK))) == (200, 401)
    for values in ([escaped(EXPIRED)], [escaped(BANK)] * 2, ["%00"], [escaped(BANK)[:300]]):
        assert status("127.0.0.1", *values) == 401
    assert "Traceback" not in gateway.log


def test_nginx_keeps_the_admin_listener_private_and_streams_the_feed(proxied):
    gateway, _, port = proxied
    with client(port) as inside, client(port, address="127.0.0.7") as outside:
        auditor = {"authorization": f"Bearer {AUDITOR}"}
        assert [each.get("/v1/status", headers=auditor).status_code for each in (inside, outside)] == [
            200,
            403,
        ]
        streaming = {"authorization": f"Bearer {FEED_TOKEN}", "accept": "text/event-stream"}
        with inside.stream("GET", "/v1/feed", headers=streaming) as feed:
            id = gateway.pay()
            assert any(id in line for line in feed.iter_lines())


def test_the_console_works_behind_nginx_and_its_cookie_stays_on_https(proxied):
    with client(proxied[2]) as browser:
        csrf = re.search(r'name="csrf" value="([^"]+)"', browser.get("/sign-in").text)[1]
        page = browser.post("/sign-in", data={"token": AUDITOR, "csrf": csrf}, follow_redirects=True)
        assert (page.status_code, page.url.scheme, page.url.path) == (200, "https", "/")
        assert {cookie.secure for cookie in browser.cookies.jar} == {True}
