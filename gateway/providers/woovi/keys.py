"""Woovi's RSA signature. One key signs for all of its customers, so it says nothing of whose an event is."""

import base64
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import load_der_public_key
from msgspec.structs import replace

from gateway.model.times import parse_time
from gateway.providers.signature import Request, Verification, Verifier, fingerprint, in_time, not_once

HEADER = "x-webhook-signature"
PUBLISHED = (
    "MIGfMA0GCSqGSIb3DQEBAQUAA4GNADCBiQKBgQC/+NtIkjzevvqD+I3MMv3bLXDtpvxBjY4BsRrSdca3rtAwMcRYYvxSnd7jagVLpctM"
    "iOxQO8ieUCKLSWHpsMAjO/zZWMKbqoG8MNpi/u3fp6zz0mcHCOSqYsPUUG19buW8bis5ZZ2IZgBObWSpTvJ0cnj6HKBAA82Jln+lGwS1"
    "MwIDAQAB"
)

Keys = dict[str, RSAPublicKey]


def load(texts: Iterable[str]) -> Keys:
    """By fingerprint. Each is PEM, with or without its first and last line. Raises ValueError."""
    keys = {}
    for text in texts:
        der = base64.b64decode(re.sub(r"-----[A-Z ]+-----", "", text))
        try:
            key = load_der_public_key(der)
        except UnsupportedAlgorithm:
            key = None
        if not isinstance(key, RSAPublicKey):
            raise ValueError("not an RSA key")
        keys[fingerprint(der)] = key
    return keys


def ping_time(body: bytes) -> float | None:
    """The ping bears a real event's name, but no object. Woovi's own example of it isn't valid JSON."""
    bare = len(body) < 300 and body.count(b"{") == 1
    if bare and (found := re.search(rb'"data_criacao"\s*:\s*"([^"]*)"', body)):
        with suppress(ValueError):
            return parse_time(found[1].decode())
    return None


def verify(keys: Keys, own: Sequence[Verifier], tolerance: float, request: Request) -> Verification:
    """It takes Woovi's signature, and one of the merchant's `own` proofs."""
    proofs = [each(request) for each in own]
    proof = min(proofs, key=lambda each: (each.reason is not None, each.reason == "signature_missing"))
    sent_at = ping_time(request.body)
    if proof.reason and sent_at is None:
        return proof
    signed = _signed(keys, request)
    if signed.reason:
        return signed
    if sent_at is not None and proof.reason:
        # The ping comes before its webhook has a secret. Any customer can get one, so it must be fresh.
        proof = in_time(signed, request.received_at - sent_at, tolerance)
    return replace(proof, ping=sent_at is not None)


def _signed(keys: Keys, request: Request) -> Verification:
    if len(values := request.header(HEADER.encode())) != 1:
        return not_once("signature", HEADER, values)
    try:
        signature = base64.b64decode(values[0], validate=True)
    except ValueError:
        return Verification("signature_malformed", None, f"{HEADER} is not base64")
    for name, key in keys.items():
        with suppress(InvalidSignature):
            key.verify(signature, request.body, PKCS1v15(), SHA256())
            return Verification(None, name)
    return Verification("signature_wrong", None, f"{HEADER} matches none of Woovi's keys; see public_keys")
