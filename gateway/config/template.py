"""Writes a first configuration, with fresh secrets."""

import base64
import os
import re
import secrets
from pathlib import Path
from typing import NamedTuple

from gateway.errors import GatewayError


class Ports(NamedTuple):
    edge: int = 8080
    admin: int = 8081
    sandbox: int = 8090
    consumer: int = 8000


def write_template(path: Path, ports: Ports, **settings: str) -> None:
    settings = {"host": "0.0.0.0", "confirm_within": "10m", "poll_open_after": "30s", **settings}

    def fill(slot: re.Match[str]) -> str:
        fresh = {"token": secrets.token_hex(24), "key": base64.b64encode(secrets.token_bytes(24)).decode()}
        return str({**fresh, **ports._asdict(), **settings}[slot[1]])

    text = re.sub(r"\$\{(\w+)\}", fill, Path(__file__).with_name("template.toml").read_text(encoding="utf-8"))
    if path.exists():
        raise GatewayError(
            f"{path} exists already, and was left alone; remove it, or name another with --config"
        )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with os.fdopen(
            os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w", encoding="utf-8"
        ) as file:
            file.write(text)
    except OSError as error:
        raise GatewayError(f"can't write {path} ({error.strerror})") from None
