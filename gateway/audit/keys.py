"""The Ed25519 key that signs checkpoints and bundles."""

import base64
import os
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as formats
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from gateway.config.values import read_text
from gateway.errors import BadRequest, ConfigError

PREFIX = "ed25519:"


def signing_key(path: Path) -> Ed25519PrivateKey:
    """It is made the first time that it is needed."""
    if not path.exists():
        _create(path)
    try:
        text = read_text(path)
    except ValueError as error:
        raise ConfigError(f"audit.key_file: {path} {error}") from None
    with suppress(ValueError, TypeError, UnsupportedAlgorithm):
        if isinstance(key := formats.load_pem_private_key(text.encode(), None), Ed25519PrivateKey):
            return key
    raise ConfigError(
        f"audit.key_file: {path} must be unencrypted PEM, as from `openssl genpkey -algorithm ed25519`"
    )


def _create(path: Path) -> None:
    pem = Ed25519PrivateKey.generate().private_bytes(
        formats.Encoding.PEM, formats.PrivateFormat.PKCS8, formats.NoEncryption()
    )
    try:
        with (
            suppress(FileExistsError),
            os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_SYNC, 0o600), "wb") as file,
        ):
            file.write(pem)
    except OSError as error:
        raise ConfigError(
            f"audit.key_file: can't create {path} ({error.strerror}); name a key, or a place for one"
        ) from None


def name_of(key: Ed25519PublicKey) -> str:
    """The whole key, as one line."""
    return PREFIX + base64.b64encode(key.public_bytes_raw()).decode()


def as_pem(key: Ed25519PublicKey) -> bytes:
    return key.public_bytes(formats.Encoding.PEM, formats.PublicFormat.SubjectPublicKeyInfo)


def public_key(text: str) -> Ed25519PublicKey:
    """From its name or its PEM."""
    with suppress(ValueError, UnsupportedAlgorithm):
        if (text := text.strip()).startswith(PREFIX):
            return Ed25519PublicKey.from_public_bytes(
                base64.b64decode(text.removeprefix(PREFIX), validate=True)
            )
        if isinstance(key := formats.load_pem_public_key(text.encode()), Ed25519PublicKey):
            return key
    raise BadRequest(f"key: give an Ed25519 public key, as {PREFIX}… or as PEM")


def is_signed(key: Ed25519PublicKey, signature: bytes, content: bytes) -> bool:
    try:
        key.verify(signature, content)
    except InvalidSignature:
        return False
    return True
