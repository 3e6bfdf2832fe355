"""What the demo runs on: the real gateway and the sandbox as processes, and a consumer."""

import socket
import subprocess
import sys
import time
import tomllib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import httpx

from gateway.config.template import Ports, write_template
from gateway.errors import GatewayError
from gateway.sandbox.remote import Remote
from gateway.sandbox.shop import Shop

T = TypeVar("T")
PATIENCE = 60.0


def wait_for(look: Callable[[], T | None], what: str) -> T:
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if found := look():
                return found
        time.sleep(0.03)
    raise GatewayError(f"the demo waited in vain for {what}")


def free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


class Stage:
    def __init__(self, folder: Path) -> None:
        self.config = folder / "gateway.toml"
        self.ports = Ports(*free_ports(4))
        write_template(self.config, self.ports, host="127.0.0.1", confirm_within="2s", poll_open_after="1s")
        written = tomllib.loads(self.config.read_text(encoding="utf-8"))
        self.token = written["admin"]["tokens"]["auditor"]["token"]
        self.shop = Shop(self.ports.consumer, written["consumers"]["orders"]["secrets"][0])
        self.sandbox = Remote(f"http://127.0.0.1:{self.ports.sandbox}")
        self.admin_url = f"http://127.0.0.1:{self.ports.admin}"
        self._admin = httpx.Client(
            base_url=self.admin_url, headers={"authorization": f"Bearer {self.token}"}, trust_env=False
        )

    def ask(self, path: str, **query: str) -> Any:
        return self._admin.get(path, params=query).raise_for_status().json()

    @contextmanager
    def running(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(closing(self._admin))
            stack.enter_context(closing(self.sandbox))
            stack.callback(self.shop.stop)
            self.shop.start()
            processes = {name: stack.enter_context(self._process(name)) for name in ("sandbox", "serve")}
            urls = (
                f"{self.admin_url}/readyz",
                f"http://127.0.0.1:{self.ports.sandbox}/sandbox/sources/monkeypay",
            )
            wait_for(lambda: self._are_up(processes, urls), "the gateway to start")
            yield

    def _are_up(self, processes: dict[str, subprocess.Popen[bytes]], urls: tuple[str, ...]) -> bool:
        for name, process in processes.items():
            if process.poll() is not None:
                raise GatewayError(f"`gateway {name}` failed: {self._log(name).read_text().strip()}")
        return all(self._admin.get(url).is_success for url in urls)

    def _log(self, command: str) -> Path:
        return self.config.with_name(f"{command}.log")

    @contextmanager
    def _process(self, command: str) -> Iterator[subprocess.Popen[bytes]]:
        arguments = [sys.executable, "-P", "-m", "gateway", command, "--config", str(self.config)]
        with (
            self._log(command).open("wb") as log,
            subprocess.Popen(arguments, stdout=log, stderr=log) as process,
        ):
            try:
                yield process
            finally:
                process.terminate()
