"""Client certificates. The handshake proved that the sender holds the key; this says whose it is."""

import ssl
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from urllib.parse import quote, unquote_to_bytes

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.x509.oid import NameOID

from gateway.providers.signature import Request, Verification, fingerprint, not_once

# The edge sets it, or takes it from a trusted proxy. Either way it holds URL-escaped PEM.
HEADER = b"x-client-cert"
_MALFORMED = (ValueError, x509.InvalidVersion, x509.DuplicateExtension, x509.UnsupportedGeneralNameType)
_ABSENT = Verification(
    "certificate_missing", None, "no client certificate came, or no trusted proxy passed it on"
)

# A verdict, and the times between which it holds.
Finding = tuple[Verification, float, float]


def as_header(der: bytes) -> bytes:
    return quote(ssl.DER_cert_to_PEM_cert(der), safe="").encode()


class CertificateVerifier:
    def __init__(self, authorities: Sequence[bytes], names: Sequence[str]) -> None:
        self._authorities = {fingerprint(der): x509.load_der_x509_certificate(der) for der in authorities}
        self._names = {name.lower() for name in names}
        self._examine = lru_cache(32)(self._examine_anew)

    @property
    def fingerprints(self) -> Sequence[str]:
        return list(self._authorities)

    def __call__(self, request: Request) -> Verification:
        if len(values := request.header(HEADER)) != 1:
            return not_once("certificate", HEADER.decode(), values) if values else _ABSENT
        if isinstance(found := self._examine(values[0]), Verification):
            return found
        for verdict, since, until in found:
            if since <= request.received_at <= until:
                return verdict
        return Verification("certificate_expired", None, "it, or its authority, is not valid at this date")

    def _examine_anew(self, header: bytes) -> Verification | list[Finding]:
        """A renewed authority may be listed beside its former self, so there can be several findings."""
        try:
            leaf = x509.load_pem_x509_certificate(unquote_to_bytes(header))
            names = sorted({name.lower() for name in _names(leaf)})
        except _MALFORMED:
            return Verification("certificate_malformed", None, f"{HEADER.decode()} is not URL-escaped PEM")
        found = [
            (
                Verification(None, mark),
                max(leaf.not_valid_before_utc, issuer.not_valid_before_utc).timestamp(),
                min(leaf.not_valid_after_utc, issuer.not_valid_after_utc).timestamp(),
            )
            for mark, issuer in self._authorities.items()
            if issuer == leaf or _issued(issuer, leaf)
        ]
        if not found:
            return Verification("certificate_untrusted", None, "its issuer is not in this source's client_ca")
        if self._names.isdisjoint(names):
            # The authority vouches for these, so they are safe to quote.
            return Verification(
                "certificate_name_wrong", None, f"client_names has none of {names[:5]!a:.300}"
            )
        return found


def _issued(issuer: x509.Certificate, leaf: x509.Certificate) -> bool:
    try:
        leaf.verify_directly_issued_by(issuer)
    except (ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm):
        return False
    return True


def _names(leaf: x509.Certificate) -> Iterator[str]:
    yield from (str(each.value) for each in leaf.subject.get_attributes_for_oid(NameOID.COMMON_NAME))
    with suppress(x509.ExtensionNotFound):
        others = leaf.extensions.get_extension_for_class(x509.SubjectAlternativeName)
        yield from others.value.get_values_for_type(x509.DNSName)
