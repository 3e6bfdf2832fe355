"""What is kept of a request's origin and headers."""

import ipaddress
import re
from collections.abc import Sequence
from functools import lru_cache
from urllib.parse import unquote_to_bytes

from gateway.config.values import Network
from gateway.providers import certificates
from gateway.providers.provider import Provider
from gateway.providers.tokens import MASK_BEGINS
from gateway.store.receipts import join_headers

REDACTED = b"[redacted]"
_CREDENTIAL = re.compile(rb"authorization|cookie|token|secret|passw|api[-_]?key|^key$|^hmac$", re.IGNORECASE)
_as_header = lru_cache(32)(certificates.as_header)


def _is_credential(name: bytes) -> bool:
    return _CREDENTIAL.search(name) is not None


class Redactor:
    """Keeps credentials out of the store: by their names, and the source's own secrets wherever they are."""

    def __init__(self, source: Provider) -> None:
        # A very short secret would also match inside other values.
        self._secrets = [
            each.encode() for each in (*source.secrets, *source.retired_secrets) if len(each) >= 8
        ]
        self._place = place = source.token_place
        self._token_headers = (place.header,) if place else ()
        self._token_parameters = place.parameters if place else ()
        signature = source.signature.header.lower().encode()
        self._is_hidden = lru_cache(256)(
            lambda name: name in self._token_headers or (_is_credential(name) and name != signature)
        )

    def headers(self, headers: Sequence[tuple[bytes, bytes]]) -> bytes:
        text, tokens = join_headers(headers), self._token_headers
        # Most requests have nothing that needs a look at each value.
        if b"%" in text or MASK_BEGINS in text or any(map(self._is_hidden, dict(headers))):
            text = join_headers(
                [(name, self._value(value, name in tokens, self._is_hidden(name))) for name, value in headers]
            )
        return self._without_secrets(text)

    def query(self, query: bytes) -> bytes:
        if not query:
            return query
        pairs = (pair.partition(b"=") for pair in query.split(b"&"))
        kept = (
            name + sign + (sign and self._value(value, name in self._token_parameters, _is_credential(name)))
            for name, sign, value in pairs
        )
        return self._without_secrets(b"&".join(kept))

    def _value(self, value: bytes, is_token: bool, is_credential: bool) -> bytes:
        if is_token and self._place:
            return self._place.redact(value)
        # A sender's own imitation of a fingerprint must not pass a recheck under later settings.
        imitated = value.startswith(MASK_BEGINS)
        # A proxy may repeat the URL in a header, with its token percent-encoded.
        encoded = b"%" in value and any(secret in unquote_to_bytes(value) for secret in self._secrets)
        return REDACTED if is_credential or imitated or encoded else value

    def _without_secrets(self, text: bytes) -> bytes:
        for secret in self._secrets:
            text = text.replace(secret, REDACTED)
        return text


def with_certificate(
    headers: Sequence[tuple[bytes, bytes]], shown: bytes | None, peer: str, trusted: Sequence[Network]
) -> Sequence[tuple[bytes, bytes]]:
    """A certificate is public, so only our own handshake or a trusted proxy's shows who holds its key."""
    kept = [header for header in headers if header[0] != certificates.HEADER]
    if len(kept) < len(headers) and (address := _parse(peer)) and any(address in each for each in trusted):
        return headers
    return [*kept, (certificates.HEADER, _as_header(shown))] if shown else kept


def client_address(peer: str, forwarded_for: Sequence[bytes], trusted: Sequence[Network]) -> str:
    """Walk X-Forwarded-For back for as long as a trusted proxy vouches for the next hop."""
    hops = b",".join(forwarded_for).decode("latin-1").split(",")
    client = _parse(peer)
    while client and hops and any(client in network for network in trusted):
        if (hop := _parse(hops.pop().strip())) is None:
            break
        client = hop
    return str(client or peer)


@lru_cache(256)
def _parse(hop: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    with_port = re.fullmatch(r"\[(.+)\](?::\d+)?|([\d.]+):\d+", hop)
    try:
        address = ipaddress.ip_address((with_port[1] or with_port[2] if with_port else hop).partition("%")[0])
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address
