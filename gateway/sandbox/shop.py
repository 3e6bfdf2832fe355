"""The demo's consumer. It checks each event's signature, and keeps it."""

import base64
import hmac
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


class Shop:
    def __init__(self, port: int, secret: str) -> None:
        self.events: list[Any] = []
        self._port = port
        self._key = base64.b64decode(secret.removeprefix("whsec_"))
        self._server: ThreadingHTTPServer | None = None

    def start(self) -> None:
        receive = self._receive

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                self.send_response(
                    receive(self.headers, self.rfile.read(int(self.headers["content-length"])))
                )
                self.end_headers()

            def log_message(self, format: str, *args: object) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self._port), Handler)
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def stop(self) -> None:
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None

    def _receive(self, headers: Any, body: bytes) -> int:
        signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
        expected = b"v1," + base64.b64encode(hmac.digest(self._key, signed, "sha256"))
        if not hmac.compare_digest(expected, headers.get("webhook-signature", "").encode()):
            return 401
        self.events.append(json.loads(body))
        return 204
