import base64
import hmac
from datetime import UTC, datetime

import pytest
from standardwebhooks import Webhook

from gateway.config.settings import Signature
from gateway.providers.registry import PROVIDERS
from gateway.providers.signature import HmacVerifier, Request, fingerprint
from tests.support.webhooks import SECRET, sign

NOW, BODY = 1_800_000_000, b'{"a": "\xff"}'
each_provider = pytest.mark.parametrize("provider", ["monkeypay", "celcoin", "monetarie"])


def verify(provider, headers, body=BODY):
    pairs = headers.items() if isinstance(headers, dict) else headers
    request = Request([(name.encode(), value.encode("latin-1")) for name, value in pairs], b"", body, NOW)
    return PROVIDERS[provider](name="s", provider=provider, confirm=False).verifier(["another", SECRET])(
        request
    )


@each_provider
@pytest.mark.parametrize("timestamp", [NOW, NOW - 300, NOW + 300, NOW * 1000, "2027-01-15T05:00:00-03:00"])
def test_any_current_secret_matches_within_the_window(provider, timestamp):
    verification = verify(provider, sign(provider, BODY, timestamp=timestamp))
    assert (verification.reason, verification.fingerprint) == (None, fingerprint(SECRET))


@each_provider
@pytest.mark.parametrize(
    ("timestamp", "reason"),
    [
        *((each, "timestamp_outside_window") for each in (NOW - 301, NOW + 301, (NOW - 301) * 1000, 0)),
        *((each, "timestamp_malformed") for each in ("", "soon", "nan", "1e9", "-5", "9" * 5000, "é")),
    ],
)
def test_timestamps_that_are_refused(provider, timestamp, reason):
    assert verify(provider, sign(provider, BODY, timestamp=timestamp)).reason == reason


@each_provider
def test_signatures_that_are_refused(provider):
    timestamp, (name, good) = sign(provider, BODY, timestamp=NOW).items()
    for values, reason in [
        ([], "signature_missing"),
        ([good, good], "signature_repeated"),
        *(
            ([bad], "signature_malformed")
            for bad in ("", good[:-2], good + "00", good[:-1] + "g", good[:-1] + "é")
        ),
    ]:
        assert verify(provider, [timestamp, *((name, value) for value in values)]).reason == reason
    assert verify(provider, [timestamp, timestamp, (name, good)]).reason == "timestamp_repeated"
    assert verify(provider, [timestamp, (name, good)], BODY + b" ").reason == "signature_wrong"
    assert verify(provider, sign(provider, BODY, "retired", NOW)).reason == "signature_wrong"
    assert verify(provider, [timestamp, (name, good[:-64] + good[-64:].upper())]).reason is None


@each_provider
def test_only_an_unsigned_timestamp_may_be_changed_or_left_out(provider):
    (name, _), signature = sign(provider, BODY, timestamp=NOW - 9999).items()
    reasons = verify(provider, [signature]).reason, verify(provider, [(name, str(NOW)), signature]).reason
    assert reasons == ((None, None) if provider == "celcoin" else ("timestamp_missing", "signature_wrong"))


def test_every_part_of_the_scheme_can_be_replaced():
    scheme = Signature(header="X-Sig", prefix="v2 ", algorithm="sha512", encoding="base64", signed="<{body}>")
    header = b"v2 " + base64.b64encode(hmac.digest(b"key", b"<{timestamp}>", "sha512"))
    assert (
        HmacVerifier(scheme, ["key"], 1)(Request([(b"x-sig", header)], b"", b"{timestamp}", NOW)).reason
        is None
    )


def reason(headers=(), query=b"", secrets=("the-secret",), body=b"{}", **scheme):
    source = PROVIDERS["pix"](name="s", provider="pix", confirm=False, signature=Signature(**scheme))
    request = Request([(name.encode(), value.encode()) for name, value in headers], query, body, NOW)
    return source.verifier(secrets)(request).reason


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("t={now},v1={good}", None),
        (" v0=x , v1={bad}, v1=zz,v1={good} ,t={now}", None),
        ("t={now},v1={bad},v0={good}", "signature_wrong"),
        ("t={now},v0={good}", "signature_malformed"),
        ("v1={good}", "timestamp_missing"),
        ("t=1,t={now},v1={good}", "timestamp_repeated"),
        ("t={now}1,v1={good}", "signature_wrong"),
    ],
)
def test_several_entries_in_one_header(header, expected):
    good = hmac.digest(b"the-secret", b"%d.{}" % NOW, "sha256").hex()
    headers = [("sig", header.format(now=NOW, good=good, bad="0" * 64))]
    assert reason(headers, header="Sig", separator=",", prefix="v1=", timestamp_prefix="t=") == expected


def test_standard_webhooks_as_its_own_library_signs():
    secret = "whsec_c3RhbmRhcmQtd2ViaG9va3Mta2V5"

    def check(id="msg_1", at=NOW):
        signature = Webhook(secret).sign("msg_1", datetime.fromtimestamp(at, UTC), "{}")
        headers = {"webhook-id": id, "webhook-timestamp": str(at), "webhook-signature": f"v2,x {signature}"}
        return reason(headers.items(), secrets=[secret], scheme="standard_webhooks")

    assert (check(), check("msg_2"), check(at=NOW - 301)) == (
        None,
        "signature_wrong",
        "timestamp_outside_window",
    )


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        *(
            (each, None)
            for each in (b"token=the-secret", b"a=1&hmac=the%2Dsecret/pix", b"hmac=the-secret&x=/pix")
        ),
        *((each, "signature_wrong") for each in (b"token=the-secre", b"token=the-secret/x", b"token=%ff")),
        (b"token=[redacted:%b]" % fingerprint("the-secret").encode(), "signature_wrong"),
        (b"token=x&hmac=the-secret", "signature_repeated"),
        (b"token", "signature_malformed"),
        (b"Token=the-secret", "signature_missing"),
    ],
)
def test_a_token_in_the_query(query, expected):
    assert reason(query=query, scheme="token") == expected


def test_a_token_in_a_header_and_basic():
    bearer = {"scheme": "token", "header": "Authorization", "prefix": "Bearer "}
    assert reason([("authorization", "Bearer the-secret")], **bearer) is None
    assert reason([("authorization", "the-secret")], **bearer) == "signature_malformed"
    assert reason(query=b"token=the-secret", **bearer) == "signature_missing"
    for value, expected in (
        ("basic YTpi", None),
        ("Basic YTpj", "signature_wrong"),
        ("Basic é", "signature_malformed"),
    ):
        assert reason([("authorization", value)], secrets=["a:b"], scheme="basic") == expected
