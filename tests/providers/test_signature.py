import base64
import hmac

import pytest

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
