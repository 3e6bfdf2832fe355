"""The kinds of value that the file holds. Each parser raises ValueError with the cure."""

import base64
import binascii
import ipaddress
import os
import re
import ssl
from datetime import datetime
from pathlib import Path
from typing import Annotated, NamedTuple
from urllib.parse import urlsplit

import httpx

from gateway.config.postgres import postgres_url

Network = ipaddress.IPv4Network | ipaddress.IPv6Network

SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
BYTES = {"B": 1, "KiB": 2**10, "MiB": 2**20}


class Hidden(str):
    """Text that a repr doesn't show."""

    def __repr__(self) -> str:
        return "<secret>"


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def local_url(self) -> str:
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"http://{Address(host, self.port)}"


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError("is not UTF-8; save it as UTF-8") from None
    except OSError as error:
        raise ValueError(f"can't be read ({error.strerror})") from None


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("write it as text, in quotes")
    return value


def _secret(value: object, folder: Path) -> Hidden:
    text, origin = _text(value), "it"
    scheme, _, name = text.partition(":")
    if scheme == "env":
        origin = f"the variable {name}"
        if name not in os.environ:
            raise ValueError(f"{origin} is not set; set it")
        text = os.environ[name]
    elif scheme == "file":
        origin = f"the file {folder / name}"
        try:
            text = read_text(folder / name)
        except ValueError as error:
            raise ValueError(f"{origin} {error}") from None
    text = text.strip()
    if not text:
        raise ValueError(f"{origin} is empty; give it a value")
    if not text.isprintable():
        raise ValueError(f"{origin} holds several lines or a control character; keep the value alone")
    return Hidden(text)


def _token(value: object, folder: Path) -> Hidden:
    token = _secret(value, folder)
    if not token.isascii() or " " in token:
        raise ValueError("it is sent in a header, so use ASCII with no spaces")
    return token


def _header_value(value: object, folder: Path) -> Hidden:
    if not (text := _secret(value, folder)).isascii():
        raise ValueError("it is sent in a header, so use ASCII")
    return text


def decode_key(secret: str) -> bytes:
    """The bytes of a Standard Webhooks secret; none if it isn't one."""
    encoded = secret.removeprefix("whsec_").rstrip("=")
    try:
        return base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        return b""


def _signing_key(value: object, folder: Path) -> bytes:
    if not (key := decode_key(_secret(value, folder))):
        raise ValueError("write whsec_ and then base64, such as the output of `openssl rand -base64 32`")
    return key


def _quantity(value: object, units: dict[str, float] | dict[str, int], cure: str) -> float:
    match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([A-Za-z]+)", value) if isinstance(value, str) else None
    if not match or match[2] not in units or not float(match[1]):
        raise ValueError(cure)
    return float(match[1]) * units[match[2]]


def _duration(value: object, folder: Path) -> float:
    return _quantity(
        value, SECONDS, 'write a duration above zero, such as "200ms", "30s", "5m", "2h" or "7d"'
    )


def _interval(value: object, folder: Path) -> float | None:
    try:
        return None if value is False or value == "off" else _duration(value, folder)
    except ValueError as error:
        raise ValueError(f'{error}; or "off"') from None


def _size(value: object, folder: Path) -> int:
    cure = 'write a size up to 16 MiB, such as "512KiB", "1MiB" or a number of bytes'
    size = int(_quantity(f"{value}B" if isinstance(value, int) else value, BYTES, cure))
    if size > 16 * 2**20:
        raise ValueError(cure)
    return size


def _address(value: object, folder: Path) -> Address:
    match = re.fullmatch(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+)):([0-9]{1,5})", str(value), re.ASCII)
    if not match or int(match[3]) > 65535:
        raise ValueError('write a host and a port, such as "127.0.0.1:8080"')
    return Address(match[1] or match[2], int(match[3]))


def _network(value: object, folder: Path) -> Network:
    try:
        return ipaddress.ip_network(_text(value), strict=False)
    except ValueError:
        raise ValueError('write an address or a network, such as "10.0.0.0/8"') from None


def url(value: object, folder: Path) -> Hidden:
    text = _secret(value, folder)
    try:
        parts = urlsplit(text)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and " " not in text
        httpx.URL(text).host.encode("idna")
    except (ValueError, httpx.InvalidURL):
        valid = False
    if not valid:
        raise ValueError('write a whole URL, such as "https://example.com/path"')
    if parts.username is not None:
        raise ValueError("take the user name and password out of the URL")
    return text


def _api_url(value: object, folder: Path) -> str:
    text = url(value, folder)
    parts = urlsplit(text)
    if parts.scheme != "https" and not is_loopback(parts.hostname):
        raise ValueError("use https://; plain HTTP is allowed only on loopback")
    if parts.query or parts.fragment:
        raise ValueError("end it before the ? or #")
    return text.rstrip("/")


def _file(value: object, folder: Path) -> Path:
    path = folder / _text(value)
    if not path.is_file():
        raise ValueError(f"there is no file {path}; correct the path")
    return path


def _certificates(value: object, folder: Path) -> tuple[bytes, ...]:
    """Each in DER."""
    pem = "-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----"
    try:
        found = tuple(
            map(ssl.PEM_cert_to_DER_cert, re.findall(pem, _file(value, folder).read_text("latin-1")))
        )
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=b"".join(found) or b"none")
    except (OSError, binascii.Error):
        raise ValueError("it must be a readable file of PEM certificates") from None
    return found


def database_url(value: object, folder: Path) -> Hidden:
    scheme, _, rest = _secret(value, folder).partition("://")
    if scheme in ("postgresql", "postgres", "postgresql+asyncpg"):
        return Hidden(postgres_url(rest, folder))
    if scheme != "sqlite" or rest[:1] != "/" or rest in ("/", "/:memory:") or "?" in rest:
        raise ValueError('write "sqlite:///gateway.db" or "postgresql://user:password@host/database"')
    return Hidden(f"sqlite:///{folder / rest[1:]}")


def _moment(value: object, folder: Path) -> float:
    try:
        moment = value if isinstance(value, datetime) else datetime.fromisoformat(str(value))
        if moment.tzinfo:
            return moment.timestamp()
    except ValueError:
        pass
    raise ValueError("write a time with its zone, such as 2027-01-01T00:00:00Z")


def _pointer(value: object, folder: Path) -> str:
    if _text(value)[:1] not in ("", "/"):
        raise ValueError('write a JSON pointer, such as "/data/amount"')
    return _text(value)


Secret = Annotated[str, _secret]
Token = Annotated[str, _token]
HeaderValue = Annotated[str, _header_value]
SigningKey = Annotated[bytes, _signing_key]
Duration = Annotated[float, _duration]
Interval = Annotated[float | None, _interval]
Size = Annotated[int, _size]
Listen = Annotated[Address, _address]
Proxy = Annotated[Network, _network]
Url = Annotated[str, url]
ApiUrl = Annotated[str, _api_url]
Place = Annotated[Path, lambda value, folder: folder / _text(value)]
File = Annotated[Path, _file]
Certificates = Annotated[tuple[bytes, ...], _certificates]
DatabaseUrl = Annotated[str, database_url]
Moment = Annotated[float, _moment]
Pointer = Annotated[str, _pointer]
