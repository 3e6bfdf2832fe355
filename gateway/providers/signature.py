"""The one HMAC verifier."""

import base64
import binascii
import hashlib
import hmac
from collections.abc import Callable, Sequence

from msgspec import Struct

from gateway.config.settings import Signature
from gateway.model.times import parse_time

TIMESTAMP = b"{timestamp}"


class Request(Struct, frozen=True, gc=False):
    """A webhook as it arrived. Header names are in lower case."""

    headers: Sequence[tuple[bytes, bytes]]
    query: bytes
    body: bytes
    received_at: float

    def header(self, name: bytes) -> list[bytes]:
        return [value for key, value in self.headers if key == name]


class Verification(Struct, frozen=True, gc=False):
    # Why the request is rejected; None if it is authentic.
    reason: str | None
    # Of the secret that matched.
    fingerprint: str | None = None
    # What would help whoever reads the reason. It quotes nothing of the request.
    detail: str = ""


Verifier = Callable[[Request], Verification]
# Correctly signed, but too old or too new.
LATE = "timestamp_outside_window"


def fingerprint(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()[:16]


WRONG = Verification("signature_wrong", None, "it matches none of this source's secrets")


def not_once(what: str, header: str, values: Sequence[bytes]) -> Verification:
    if values:
        return Verification(f"{what}_repeated", None, f"{header} came {len(values)} times")
    return Verification(f"{what}_missing", None, f"there is no {header} header")


def in_time(signed: Verification, age: float, tolerance: float) -> Verification:
    if signed.reason or abs(age) <= tolerance:
        return signed
    off = f"{abs(age):.0f} s {'behind' if age > 0 else 'ahead of'} this machine's clock"
    return Verification(LATE, signed.fingerprint, f"it is {off}, and tolerance is {tolerance:g} s")


class HmacVerifier:
    def __init__(self, scheme: Signature, secrets: Sequence[str], tolerance: float) -> None:
        self._scheme = scheme
        self._header = scheme.header.lower().encode()
        self._timestamp_header = scheme.timestamp_header.lower().encode()
        self._prefix = scheme.prefix.encode()
        self._before, _, self._after = scheme.signed.encode().partition(b"{body}")
        self._signs_timestamp = "{timestamp}" in scheme.signed
        self._size = hashlib.new(scheme.algorithm).digest_size
        self._keys = [
            (hmac.new(each.encode(), None, scheme.algorithm), Verification(None, fingerprint(each)))
            for each in secrets
        ]
        self._tolerance = tolerance

    def __call__(self, request: Request) -> Verification:
        signatures, timestamps = request.header(self._header), request.header(self._timestamp_header)
        if len(signatures) != 1:
            return not_once("signature", self._scheme.header, signatures)
        digest = self._decode(signatures[0])
        if len(digest) != self._size:
            scheme = self._scheme
            form = f"{scheme.prefix}<HMAC-{scheme.algorithm.upper()} in {scheme.encoding}>"
            return Verification("signature_malformed", None, f"{scheme.header} is not {form}")
        if len(timestamps) > 1 or (self._signs_timestamp and not timestamps):
            return not_once("timestamp", self._scheme.timestamp_header, timestamps)
        if not timestamps:
            return self._match(digest, b"", request.body)
        try:
            sent_at = parse_time(timestamps[0].decode())
        except ValueError:
            return Verification(
                "timestamp_malformed", None, f"{self._scheme.timestamp_header} is not Unix time or ISO 8601"
            )
        # The signature comes first, so that only a secret's holder can cause a "window" rejection.
        return in_time(
            self._match(digest, timestamps[0], request.body), request.received_at - sent_at, self._tolerance
        )

    def _decode(self, header: bytes) -> bytes:
        if not header.startswith(self._prefix):
            return b""
        text = header[len(self._prefix) :]
        try:
            return (
                binascii.a2b_hex(text)
                if self._scheme.encoding == "hex"
                else base64.b64decode(text, validate=True)
            )
        except ValueError:
            return b""

    def _match(self, digest: bytes, timestamp: bytes, body: bytes) -> Verification:
        signed = self._before.replace(TIMESTAMP, timestamp) + body + self._after.replace(TIMESTAMP, timestamp)
        for key, matched in self._keys:
            mac = key.copy()
            mac.update(signed)
            if hmac.compare_digest(mac.digest(), digest):
                return matched
        return WRONG
