"""Real HTTP servers that a test scripts: a consumer, and a provider's API."""

import json
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook

from tests.support.processes import free_port

CONSUMER_SECRET = "whsec_dGhlLWNvbnN1bWVycy1zaWduaW5nLWtleQ=="


def eventually(look, seconds=15):
    """What `look` returns, once that is true."""
    deadline = time.monotonic() + seconds
    pause = 0.02
    while not (found := look()):
        assert time.monotonic() < deadline, f"still {found!r} after {seconds} s"
        time.sleep(pause := min(pause * 1.3, 0.2))
    return found


@dataclass
class Seen:
    method: str
    path: str
    headers: dict
    body: bytes
    at: float


class Server:
    """`script` may answer a request with (status, body, headers), or leave it to `answer` with None."""

    def __init__(self, tls=None):
        self.seen, self.script, self.port, self.tls = [], lambda request: None, free_port(), tls
        self.start()

    def start(self):
        outer = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                headers = {name.lower(): value for name, value in self.headers.items()}
                outer.seen.append(request := Seen(self.command, self.path, headers, body, time.monotonic()))
                status, content, extra = (*(outer.script(request) or outer.answer(request)), {})[:3]
                content = json.dumps(content).encode() if isinstance(content, dict) else content
                with suppress(OSError):
                    self.send_response(status)
                    for name, value in extra.items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.writelines([content] if isinstance(content, bytes) else content)

            do_POST = do_PUT = do_GET

            def log_message(self, *arguments):
                pass

        class Listener(ThreadingHTTPServer):
            request_queue_size = 512

        self.server = Listener(("127.0.0.1", self.port), Handler)
        if self.tls:
            self.server.socket = self.tls.wrap_socket(self.server.socket, server_side=True)
        self.url = f"http{'s' if self.tls else ''}://127.0.0.1:{self.port}"
        threading.Thread(target=self.server.serve_forever, args=(0.1,), daemon=True).start()

    def stop(self):
        self.server.shutdown()
        self.server.server_close()

    close = stop


class Consumer(Server):
    """Accepts only what the standardwebhooks package verifies."""

    def __init__(self, secret=CONSUMER_SECRET, tls=None):
        self.events, self.secret = [], secret
        super().__init__(tls)

    def answer(self, request):
        self.events.append(Webhook(self.secret).verify(request.body, request.headers))
        return 204, b""

    def of(self, id):
        """Its events, then the alerts about it, which keep no order with them."""
        events = list(self.events)
        return [each for key in ("id", "about") for each in events if each["data"].get(key) == id]

    def types(self, id):
        return [event["type"] for event in self.of(id)]

    def wait(self, id, type, seconds=15):
        return eventually(lambda: [event for event in self.of(id) if event["type"] == type], seconds)[-1]


class Api(Server):
    """Hands out tokens, and answers a GET with what `records` holds for the end of its path."""

    def __init__(self, tls=None):
        self.records, self.tokens = {}, []
        super().__init__(tls)

    def answer(self, request):
        if request.method == "POST":
            self.tokens.append(token := f"token-{len(self.tokens)}")
            return 200, {
                "data": {"accessToken": token, "expiresIn": 600},
                "access_token": token,
                "expires_in": 600,
            }
        if request.headers.get("authorization") not in [
            "ApiKey client:api-secret",
            *(f"Bearer {t}" for t in self.tokens),
        ]:
            return 401, {}
        record = self.records.get("/".join(request.path.split("/")[-2:]))
        return (404, {}) if record is None else (200, record)

    def lookups(self, key=""):
        return [request for request in self.seen if request.method == "GET" and request.path.endswith(key)]
