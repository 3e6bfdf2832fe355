from pathlib import Path

import pytest
import trustme

from gateway.config.file import load, warnings
from gateway.errors import ConfigError
from gateway.providers.registry import PROVIDERS
from tests.support.gateway import as_toml

GOOD = {
    "sources.shop.provider": "monkeypay",
    "sources.shop.secrets": ["hunter2-secret"],
    "sources.shop.api.client_id": "id",
    "sources.shop.api.client_secret": "hunter2-secret",
    "consumers.orders.url": "http://orders.internal/payments",
    "consumers.orders.secrets": ["whsec_a2V5"],
    "admin.tokens.ana.role": "auditor",
    "admin.tokens.ana.token": "hunter2-token-0123456789",
}


@pytest.fixture
def write(tmp_path):
    def write(changes=(), encode=str.encode):
        (tmp_path / "gateway.toml").write_bytes(encode(as_toml(GOOD | dict(changes))))
        return tmp_path / "gateway.toml"

    return write


def test_defaults_are_safe(write, tmp_path):
    config = load(write({"sources.shop.api.organization_id": "org"}), PROVIDERS)
    shop = config.sources["shop"]
    assert (shop.confirm, shop.tolerance, shop.confirm_within, shop.api.rate_limit) == (True, 300, 600, 50)
    assert (config.admin.listen.host, config.server.trusted_proxies) == ("127.0.0.1", ())
    assert config.database.url == f"sqlite:///{tmp_path}/gateway.db"
    assert "hunter2" not in repr(config)
    assert list(warnings(config)) == []


@pytest.mark.parametrize(
    ("key", "value", "cure"),
    [
        ("source.shop.provider", "x", "did you mean sources?"),
        ("sources.shop.tolerence", "5m", "did you mean tolerance?"),
        ("sources.shop.tolerance", 300, '"5m"'),
        ("sources.shop.provider", "monkeypai", "did you mean monkeypay?"),
        ("sources.shop.provider", None, "missing"),
        ("sources.shop.secrets", "hunter2", "list"),
        ("sources.shop.secrets", [], "add the secret"),
        ("sources.shop.secrets", [" "], "is empty"),
        ("sources.shop.secrets", ["env:NOT_SET_ANYWHERE"], "NOT_SET_ANYWHERE is not set"),
        ("sources.shop.secrets", ["file:nowhere"], "can't be read"),
        ("sources.shop.secrets", ["hunter2\nhunter3"], "several lines"),
        ("sources.shop.confirm", "false", "without quotes"),
        ("sources.shop.start_at", "2027-01-01T00:00:00", "zone"),
        ("sources.shop.direction", "out", "unknown key"),
        ("sources.shop.signature.signed", "{timestamp}", "{body}"),
        ("sources.shop.statuses.PAID", "succeded", "did you mean succeeded?"),
        ("sources.shop.fields.refunded", "/x", "did you mean refundedAmount?"),
        ("sources.shop.api.base_url", "http://api.example.com", "https"),
        ("sources.shop.api.base_url", "https://me:hunter2@example.com", "password"),
        ("sources.shop.api.rate_limit", -1, "zero or more"),
        ("sources.shop.api.client_secret", None, "missing"),
        ("sources.shop.api.token", "hunter2", "takes client_id and client_secret"),
        ("sources.shop.api.not_found", [429], "not 401 or 429"),
        ("sources.shop.client_ca", "gateway.toml", "PEM"),
        ("server.tls_cert", "gateway.toml", "PEM"),
        ("sources.shop.api.paths.transaction", "/transactions", "{id}"),
        ("sources.shop.api.ca_file", "gateway.toml", "PEM"),
        ("consumers.orders.url", "orders.internal", "whole URL"),
        ("consumers.orders.url", "http://999.1.1.1/", "whole URL"),
        ("consumers.orders.secrets", ["hunter2 is not base64"], "base64"),
        ("consumers.orders.events", ["payment.paid"], "unknown event type"),
        ("consumers.orders.sources", ["shopp"], "did you mean shop?"),
        ("consumers.orders.retry", [], "at least one"),
        ("consumers.orders.token", GOOD["admin.tokens.ana.token"], "its own"),
        ("admin.tokens.ana.role", "admin", "auditor, operator"),
        ("server.listen", 8080, "host and a port"),
        ("server.trusted_proxies", ["everyone"], "network"),
        ("database.url", "mysql://me:hunter2@db/x", "sqlite:///"),
        ("database.url", "postgres://me:hunter2@x@db/x", "percent-encode"),
        ("database.url", "postgres://me:hunter2/x@db/x", "percent-encode"),
        ("database.url", "postgres://me:hunter2@db/x?ssl=true", "sslmode"),
        ("database.url", "postgres://me:hunter2@db/x?sslmode=yes", "verify-full"),
        ("database.url", "postgres://me:hunter2@db/x?sslrootcert=absent.pem", "names no file"),
    ],
)
def test_an_error_is_one_line_with_the_file_the_key_and_the_cure(write, key, value, cure):
    path = write({key: value})
    with pytest.raises(ConfigError) as raised:
        load(path, PROVIDERS)
    message = str(raised.value)
    assert message.startswith(f"{path}: {'source:' if key.startswith('source.') else key}")
    assert cure in message
    assert "\n" not in message
    assert "hunter2" not in message


def test_files_saved_on_windows_read_like_clean_ones(write, tmp_path, monkeypatch):
    (tmp_path / "secret").write_bytes(b"\xef\xbb\xbffrom-a-file\r\n")
    monkeypatch.setenv("SHOP_SECRET", "from-a-variable\n")
    secrets = {"sources.shop.secrets": ["file:secret", "env:SHOP_SECRET"]}
    path = write(secrets, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert load(path, PROVIDERS).sources["shop"].secrets == ("from-a-file", "from-a-variable")


@pytest.mark.parametrize(
    ("encode", "cure"),
    [
        (lambda text: text.encode("utf-16"), "save it as UTF-8"),
        (lambda text: text.encode()[:-2], "not valid TOML"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(write, encode, cure):
    with pytest.raises(ConfigError, match=cure):
        load(write(encode=encode), PROVIDERS)


def test_a_source_needs_an_api_unless_it_opts_out(write):
    without = {"sources.shop.api.client_id": None, "sources.shop.api.client_secret": None}
    with pytest.raises(ConfigError, match="confirm = false"):
        load(write(without), PROVIDERS)
    (warning,) = warnings(load(write(without | {"sources.shop.confirm": False}), PROVIDERS))
    assert warning.startswith("sources.shop.confirm")


def test_replacing_one_part_of_a_signature_keeps_the_others(write):
    signature = load(write({"sources.shop.signature.header": "X-Sig"}), PROVIDERS).sources["shop"].signature
    assert (signature.header, signature.timestamp_header) == ("X-Sig", "x-webhook-timestamp")


def test_the_example_is_valid(monkeypatch):
    path = Path(__file__).parents[2] / "config/gateway.example.toml"
    for at, after in enumerate(path.read_text().split('"env:')[1:]):
        monkeypatch.setenv(after.partition('"')[0], f"a2V5a2V5a2V5a2V5{at:04}")
    assert list(warnings(load(path, PROVIDERS))) == []


CUSTOM = {
    "provider": "custom",
    "signature.scheme": "token",
    "units_per_real": 1,
    "statuses.ok": "succeeded",
    "api.base_url": "https://api.example.com",
    "api.token_url": "https://auth.example.com/token",
    "api.paths.transaction": "/p/{id}",
    **{f"fields.{name}": f"/{name}" for name in ("id", "status", "amount")},
}


@pytest.mark.parametrize(
    ("change", "key"),
    [
        *(({key: None}, key) for key in ("units_per_real", "fields.id", "fields.amount", "api.token_url")),
        ({"statuses.ok": None}, "statuses"),
        ({"api.paths.transaction": None}, "api.paths.transaction"),
        ({"api.client_id": None, "api.client_secret": None}, "api.token"),
        ({"api.fields.valor": "/valor"}, "api.fields.valor"),
        ({"api.paths.list": "/p"}, "api.list"),
        ({"fields.kind": "/type"}, "kinds"),
        ({"ignore_events": ["a"]}, "fields.event"),
        ({"signature.scheme": "basic"}, "secrets[0]"),
        ({"signature.scheme": "standard_webhooks"}, "secrets[0]"),
        ({"client_ca": "ca.pem"}, "client_names"),
        ({"client_names": ["a"]}, "client_ca"),
        # A certificate can't stand in for a signature.
        (
            {
                "client_ca": "ca.pem",
                "client_names": ["a"],
                "secrets": None,
                "signature.scheme": "standard_webhooks",
            },
            "secrets",
        ),
    ],
)
def test_a_custom_source_says_what_it_lacks(write, change, key):
    path = write({f"sources.shop.{name}": value for name, value in (CUSTOM | change).items()})
    trustme.CA().cert_pem.write_to_path(path.with_name("ca.pem"))
    with pytest.raises(ConfigError) as refusal:
        load(path, PROVIDERS)
    assert f"sources.shop.{key}: " in str(refusal.value)
