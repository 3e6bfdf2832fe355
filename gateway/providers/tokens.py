"""Static credentials: a token in a header or the query, or Basic. The store gets only their fingerprints."""

import base64
import hashlib
import hmac
from collections.abc import Sequence
from urllib.parse import unquote_to_bytes

from gateway.config.settings import Signature
from gateway.providers.signature import WRONG, Request, Verification, fingerprint, not_once

MASK_BEGINS = b"[redacted:"


class TokenPlace:
    """Where a source's webhooks carry their token."""

    def __init__(self, scheme: Signature, suffixes: Sequence[str]) -> None:
        self._basic = scheme.scheme == "basic"
        self.header = (scheme.header or ("authorization" if self._basic else "")).lower().encode()
        self.parameters = () if self.header else tuple(name.encode() for name in scheme.query)
        self._prefix = scheme.prefix.encode()
        self._suffixes = [suffix.encode() for suffix in suffixes]

    def values(self, request: Request) -> list[bytes]:
        if self.header:
            return request.header(self.header)
        pairs = (pair.partition(b"=") for pair in request.query.split(b"&"))
        return [value for name, _, value in pairs if name in self.parameters]

    def token(self, value: bytes) -> bytes:
        """Empty if the value holds none."""
        if self._basic:
            kind, _, encoded = value.partition(b" ")
            try:
                return base64.b64decode(encoded.strip(), validate=True) if kind.lower() == b"basic" else b""
            except ValueError:
                return b""
        if not self.header:
            value = unquote_to_bytes(value)
            # Some providers append their suffix to the URL as text, and so to its last parameter.
            return next((value.removesuffix(end) for end in self._suffixes if value.endswith(end)), value)
        return value[len(self._prefix) :] if value.startswith(self._prefix) else b""

    def redact(self, value: bytes) -> bytes:
        return _mask(self.token(value))


class TokenVerifier:
    def __init__(self, place: TokenPlace, secrets: Sequence[str]) -> None:
        self._place = place
        self._name = (place.header or b" or ".join(place.parameters)).decode()
        self._known = [
            (_digest(each.encode()), _mask(each.encode()), Verification(None, fingerprint(each)))
            for each in secrets
        ]

    def __call__(self, request: Request) -> Verification:
        values = self._place.values(request)
        if len(values) != 1:
            return not_once(
                "signature", self._name, values, "header" if self._place.header else "in the query"
            )
        # A fingerprint is no secret, so it counts only where the edge wrote it.
        if request.stored:
            return next((matched for _, mask, matched in self._known if values[0] == mask), WRONG)
        if not (token := self._place.token(values[0])):
            return Verification("signature_malformed", None, f"{self._name} holds no token in the set form")
        digest = _digest(token)
        return next(
            (matched for known, _, matched in self._known if hmac.compare_digest(known, digest)), WRONG
        )


def _digest(token: bytes) -> bytes:
    """Of one length, so that comparing doesn't give the token's away."""
    return hashlib.sha256(token).digest()


def _mask(token: bytes) -> bytes:
    return MASK_BEGINS + fingerprint(token).encode() + b"]"
