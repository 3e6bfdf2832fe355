"""A request, the verdict on it, and the one HMAC verifier."""

import base64
import binascii
import hashlib
import hmac
from collections.abc import Callable, Sequence
from urllib.parse import unquote_to_bytes

from msgspec import Struct

from gateway.config.settings import Signature
from gateway.config.values import decode_key
from gateway.model.times import parse_time

TIMESTAMP = b"{timestamp}"


class Request(Struct, frozen=True, gc=False):
    """A webhook as it arrived. Header names are in lower case."""

    headers: Sequence[tuple[bytes, bytes]]
    query: bytes
    body: bytes
    received_at: float
    # Read back from the store, where a token has given way to its fingerprint.
    stored: bool = False

    def header(self, name: bytes) -> list[bytes]:
        return [value for key, value in self.headers if key == name]

    def parameter(self, name: bytes) -> list[bytes]:
        pairs = (pair.partition(b"=") for pair in self.query.split(b"&"))
        return [unquote_to_bytes(value) for key, _, value in pairs if key == name]


class Verification(Struct, frozen=True, gc=False):
    # Why the request is rejected; None if it is authentic.
    reason: str | None
    # Of the secret that matched.
    fingerprint: str | None = None
    # What would help whoever reads the reason. It quotes nothing of the request.
    detail: str = ""
    # A provider's probe of the URL, which wants an empty answer.
    ping: bool = False


Verifier = Callable[[Request], Verification]
# Correctly signed, but too old or too new.
LATE = "timestamp_outside_window"


def fingerprint(secret: str | bytes) -> str:
    return hashlib.sha256(secret.encode() if isinstance(secret, str) else secret).hexdigest()[:16]


WRONG = Verification("signature_wrong", None, "it matches none of this source's secrets")


def not_once(what: str, name: str, values: Sequence[bytes], place: str = "header") -> Verification:
    if values:
        return Verification(f"{what}_repeated", None, f"{name} came {len(values)} times")
    return Verification(f"{what}_missing", None, f"there is no {name} {place}")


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
        self._separator = scheme.separator.encode()
        self._timestamp_prefix = scheme.timestamp_prefix.encode()
        self._before, _, self._after = scheme.signed.encode().partition(b"{body}")
        self._signs_timestamp = "{timestamp}" in scheme.signed
        self._size = hashlib.new(scheme.algorithm).digest_size
        self._keys = [
            (hmac.new(self.key(each), None, scheme.algorithm), Verification(None, fingerprint(each)))
            for each in secrets
        ]
        self._tolerance = tolerance

    def key(self, secret: str) -> bytes:
        return secret.encode()

    def signed(self, request: Request, timestamp: bytes) -> Sequence[bytes]:
        """The bytes that the signature covers. Any of them may match."""
        before, after = self._before.replace(TIMESTAMP, timestamp), self._after.replace(TIMESTAMP, timestamp)
        return (before + request.body + after,)

    def __call__(self, request: Request) -> Verification:
        scheme, headers = self._scheme, request.header(self._header)
        if len(headers) != 1:
            return not_once("signature", scheme.header, headers)
        entries = [each.strip() for each in headers[0].split(self._separator)] if self._separator else headers
        digests = [
            each for each in map(self._decode, _after(self._prefix, entries)) if len(each) == self._size
        ]
        if not digests:
            form = f"{scheme.prefix}<HMAC-{scheme.algorithm.upper()} in {scheme.encoding}>"
            return Verification("signature_malformed", None, f"{scheme.header} is not {form}")
        if self._timestamp_prefix:
            timestamps = _after(self._timestamp_prefix, entries)
            name, place = scheme.timestamp_prefix, f"in {scheme.header}"
        else:
            timestamps = request.header(self._timestamp_header)
            name, place = scheme.timestamp_header, "header"
        if len(timestamps) > 1 or (self._signs_timestamp and not timestamps):
            return not_once("timestamp", name, timestamps, place)
        if not timestamps:
            return self._match(digests, request, b"")
        try:
            sent_at = parse_time(timestamps[0].decode())
        except ValueError:
            return Verification("timestamp_malformed", None, f"{name} is not Unix time or ISO 8601")
        # The signature comes first, so that only a secret's holder can cause a "window" rejection.
        return in_time(
            self._match(digests, request, timestamps[0]), request.received_at - sent_at, self._tolerance
        )

    def _decode(self, text: bytes) -> bytes:
        try:
            return (
                binascii.a2b_hex(text)
                if self._scheme.encoding == "hex"
                else base64.b64decode(text, validate=True)
            )
        except ValueError:
            return b""

    def _match(self, digests: Sequence[bytes], request: Request, timestamp: bytes) -> Verification:
        for signed in self.signed(request, timestamp):
            for key, matched in self._keys:
                mac = key.copy()
                mac.update(signed)
                expected = mac.digest()
                for digest in digests:
                    if hmac.compare_digest(expected, digest):
                        return matched
        return WRONG


class StandardWebhooksVerifier(HmacVerifier):
    def __init__(self, scheme: Signature, secrets: Sequence[str], tolerance: float) -> None:
        standard = Signature(
            header=scheme.header or "webhook-signature",
            timestamp_header=scheme.timestamp_header or "webhook-timestamp",
            prefix="v1,",
            separator=" ",
            encoding="base64",
        )
        super().__init__(standard, secrets, tolerance)
        self._id_header = (scheme.event_id_header or "webhook-id").lower().encode()

    def key(self, secret: str) -> bytes:
        return decode_key(secret)

    def signed(self, request: Request, timestamp: bytes) -> Sequence[bytes]:
        return [b".".join((id, timestamp, request.body)) for id in request.header(self._id_header)[:1]]


def _after(prefix: bytes, entries: Sequence[bytes]) -> list[bytes]:
    return [entry[len(prefix) :] for entry in entries if entry.startswith(prefix)]
