"""Checks a bundle with no database or configuration. Nothing is unpacked; only its lists are read whole."""

import hashlib
import re
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

import msgspec
from msgspec import Struct

from gateway.audit import keys
from gateway.audit.checkpoint import Checkpoint
from gateway.errors import BadRequest, GatewayError

SUMS, SIGNATURE, KEY, MANIFEST = "SHA256SUMS", "SHA256SUMS.sig", "public-key.pem", "manifest.json"
MOST_FILES = 5000
LARGEST_LIST = 2**20
# The gateway's own compression can't reach this.
LARGEST_RATIO = 300


class Manifest(Struct):
    format: int
    created_at: str
    created_by: str
    selection: dict[str, str | None]
    counts: dict[str, int]
    checkpoint: Checkpoint


class Checked(Struct):
    signed_by: str
    # Was that key named by whoever checks, or only found in the bundle?
    key_given: bool
    files: int
    manifest: Manifest


def check(path: Path, key: str | None, progress: Callable[[int, int], None] = lambda *_: None) -> Checked:
    trusted = key and keys.name_of(keys.public_key(key))
    try:
        with path.open("rb") as file, zipfile.ZipFile(file) as bundle:
            _require_plain(bundle, path.stat().st_size)
            sums, signer = _signed_sums(bundle)
            if trusted and signer != trusted:
                raise GatewayError(f"it is signed with another key, {signer}")
            _check_files(bundle, sums, progress)
            manifest = msgspec.json.decode(_small(bundle, MANIFEST), type=Manifest)
    except OSError as error:
        raise GatewayError(f"{path} can't be read ({error.strerror or 'it is damaged'})") from None
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        NotImplementedError,
        RuntimeError,
        ValueError,
        msgspec.DecodeError,
    ) as error:
        raise GatewayError(f"{path} is damaged, or is no bundle: {error}") from None
    except GatewayError as error:
        raise GatewayError(f"{path} is not intact: {error}") from None
    if manifest.format != 1:
        raise GatewayError(f"{path} has format {manifest.format}; check it with a newer gateway")
    return Checked(signer, bool(trusted), len(sums), manifest)


def _require_plain(bundle: zipfile.ZipFile, size: int) -> None:
    members = bundle.infolist()
    if (
        len(members) > MOST_FILES
        or sum(each.file_size for each in members) > LARGEST_RATIO * size + LARGEST_LIST
    ):
        raise GatewayError("it would unpack to more than any bundle of its size")
    if len(set(bundle.namelist())) < len(members):
        raise GatewayError("two of its files have one name")
    for each in members:
        if (
            not re.fullmatch(r"(bodies/)?([A-Za-z][\w.-]*)?", each.filename, re.ASCII)
            or (each.external_attr >> 28) == 0o12
        ):
            raise GatewayError(f"no bundle has a file like {each.filename[:100]}")
        if each.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise GatewayError(f"{each.filename} is compressed in a way that no bundle is")


def _signed_sums(bundle: zipfile.ZipFile) -> tuple[dict[str, str], str]:
    listed = _small(bundle, SUMS)
    try:
        key = keys.public_key(_small(bundle, KEY).decode())
    except BadRequest:
        raise GatewayError(f"{KEY} is no Ed25519 key") from None
    if not keys.is_signed(key, _small(bundle, SIGNATURE), listed):
        raise GatewayError(f"{SUMS} doesn't match its signature")
    return {line[66:]: line[:64] for line in listed.decode().splitlines()}, keys.name_of(key)


def _check_files(bundle: zipfile.ZipFile, sums: dict[str, str], progress: Callable[[int, int], None]) -> None:
    present = {each.filename for each in bundle.infolist() if not each.is_dir()} - {SUMS, SIGNATURE}
    for name in sorted(present ^ sums.keys()):
        raise GatewayError(f"{name[:100]} was {'added' if name in present else 'removed'}")
    total = sum(each.file_size for each in bundle.infolist())
    for name, expected in sums.items():
        digest = hashlib.sha256()
        with bundle.open(name) as member:
            while chunk := member.read(2**20):
                digest.update(chunk)
                progress(len(chunk), total)
        if digest.hexdigest() != expected:
            raise GatewayError(f"{name} was changed")


def _small(bundle: zipfile.ZipFile, name: str) -> bytes:
    if name not in bundle.namelist():
        raise GatewayError(f"it has no {name}")
    with bundle.open(name) as member:
        if len(content := member.read(LARGEST_LIST + 1)) > LARGEST_LIST:
            raise GatewayError(f"{name} is larger than any bundle's")
    return content
