"""The one HMAC verifier."""

import base64
import binascii
import hashlib
import hmac
from collections.abc import Sequence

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


def fingerprint(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()[:16]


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
            return Verification("signature_repeated" if signatures else "signature_missing")
        digest = self._decode(signatures[0])
        if len(digest) != self._size:
            return Verification("signature_malformed")
        if len(timestamps) > 1:
            return Verification("timestamp_repeated")
        if not timestamps:
            if self._signs_timestamp:
                return Verification("timestamp_missing")
            return self._match(digest, b"", request.body)
        try:
            sent_at = parse_time(timestamps[0].decode())
        except ValueError:
            return Verification("timestamp_malformed")
        # The signature comes first, so that only a secret's holder can cause a "window" rejection.
        verification = self._match(digest, timestamps[0], request.body)
        if verification.reason is None and abs(request.received_at - sent_at) > self._tolerance:
            return Verification("timestamp_outside_window", verification.fingerprint)
        return verification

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
        return Verification("signature_wrong")
