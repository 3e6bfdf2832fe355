"""What is kept of a request's origin and headers."""

import ipaddress
import re
from collections.abc import Sequence
from functools import lru_cache

from gateway.config.values import Network
from gateway.store.receipts import join_headers

REDACTED = b"[redacted]"
_CREDENTIAL = re.compile(rb"authorization|cookie|token|secret|passw|api[-_]?key|^key$|^hmac$", re.IGNORECASE)
_is_credential = lru_cache(256)(lambda name: _CREDENTIAL.search(name) is not None)


class Redactor:
    """Keeps credentials out of the store: by their names, and the source's own secrets wherever they are."""

    def __init__(self, secrets: Sequence[str], signature_header: str) -> None:
        # A very short secret would also match inside other values.
        self._secrets = [secret.encode() for secret in secrets if len(secret) >= 8]
        self._signature_header = signature_header.lower().encode()

    def headers(self, headers: Sequence[tuple[bytes, bytes]]) -> bytes:
        kept = [
            (name, REDACTED if _is_credential(name) and name != self._signature_header else value)
            for name, value in headers
        ]
        return self._without_secrets(join_headers(kept))

    def query(self, query: bytes) -> bytes:
        if not query:
            return query
        pairs = (pair.partition(b"=") for pair in query.split(b"&"))
        kept = (
            name + sign + (REDACTED if sign and _is_credential(name) else value)
            for name, sign, value in pairs
        )
        return self._without_secrets(b"&".join(kept))

    def _without_secrets(self, text: bytes) -> bytes:
        for secret in self._secrets:
            text = text.replace(secret, REDACTED)
        return text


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
