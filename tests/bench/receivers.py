"""What is measured: the gateway and its peers, each with an API and a consumer of its own."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import httpx

from tests.bench.load import SECRET, monkeypay_headers, request, send_all, signature
from tests.bench.report import percentile, require, require_equal
from tests.bench.world import payment
from tests.support.gateway import as_toml, flatten
from tests.support.postgres import sql
from tests.support.processes import descendants, free_port, peak_megabytes

CONSUMER_SECRET = "whsec_YmVuY2hiZW5jaGJlbmNoYmVuY2hiZW5j"
OPERATOR, READER = "operator-token-0123456789", "reader-token-0123456789"
# A wait fails after this many seconds with no progress.
PATIENCE = 60

ACKNOWLEDGED, DELIVERED, MEMORY = "Acknowledged a second", "Delivered a second", "Largest process, MB"
CPU = "CPU per payment, ms"


def find_program(name):
    return shutil.which(name, path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))


def python(module, *arguments):
    return [sys.executable, "-m", module, *arguments]


class Receiver:
    ready_path = "/readyz"
    connections, keep_alive = 64, True

    def __enter__(self):
        with ExitStack() as stack:
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gateway-bench-")))
            self.client = stack.enter_context(httpx.Client(trust_env=False, timeout=PATIENCE))
            self.port, world_port = free_port(), free_port()
            self.world = f"http://127.0.0.1:{world_port}"
            world = stack.enter_context(self.running(python("tests.bench.world", world_port)))
            self.await_ready(world, f"{self.world}/control/count")
            command, began = self.command(), time.perf_counter()
            self.process = stack.enter_context(self.running(command))
            for url in self.ready_urls():
                self.await_ready(self.process, url)
            self.ready_in = time.perf_counter() - began
            self.stack = stack.pop_all()
        return self

    def __exit__(self, *error):
        self.stack.close()

    def ready_urls(self):
        return [f"http://127.0.0.1:{self.port}{self.ready_path}"]

    @contextmanager
    def running(self, command):
        with (
            (self.folder / "log").open("a") as log,
            subprocess.Popen(list(map(str, command)), stdout=log, stderr=log) as process,
        ):
            try:
                yield process
            finally:
                process.terminate()

    def await_ready(self, process, url):
        deadline = time.monotonic() + PATIENCE
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                if self.client.get(url).is_success:
                    return
            time.sleep(0.02)
        require(False, f"{url} never answered: {(self.folder / 'log').read_text()[-2000:]}")

    def set_world(self, **state):
        self.client.post(f"{self.world}/control/set", json=state).raise_for_status()

    def count_arrivals(self, path="events"):
        return self.client.get(f"{self.world}/control/count/{path}").json()

    def arrivals(self, count, path="events"):
        """Once there are that many: each event's id, time of arrival, and payment's number."""
        seen, deadline = -1, 0
        while (now := self.count_arrivals(path)) < count:
            if now > seen:
                seen, deadline = now, time.monotonic() + PATIENCE
            require(time.monotonic() < deadline, f"only {now} of {count} events came")
            time.sleep(0.1)
        arrivals = self.client.get(f"{self.world}/control/arrivals/{path}").json()
        require_equal(events=len(arrivals), distinct=len({id for id, _, _ in arrivals}))
        return arrivals

    def sign(self, body):
        return request(body, monkeypay_headers(body, time.time()))

    def payments(self, numbers):
        return [self.sign(payment(number)) for number in numbers]

    def send(self, requests, per_second=None):
        """Returns the answers, once it is sure that each request was acknowledged and stored."""
        before = self.count_stored()
        answers = send_all(self.port, requests, self.connections, self.keep_alive, per_second)
        acknowledged = sum(200 <= answer.status < 300 for answer in answers)
        require_equal(sent=len(requests), acknowledged=acknowledged)
        if before is not None:
            require_equal(acknowledged=acknowledged, stored=self.count_stored() - before)
        return answers

    def burst(self, requests, events=None):
        """Sends as fast as it is answered, and waits for the events: one for each request, unless told."""
        cpu, earlier = self.cpu_seconds(), self.count_arrivals()
        answers = self.send(requests)
        figures = acknowledgements(answers)
        if events := len(requests) if events is None else events:
            arrivals = self.arrivals(earlier + events)[earlier:]
            require_equal(expected=events, delivered=len(arrivals))
            figures[DELIVERED] = events / (arrivals[-1][1] - answers[0].sent_at)
            figures[CPU] = (self.cpu_seconds() - cpu) / events * 1000
        return figures | {MEMORY: self.megabytes()}

    def megabytes(self):
        return peak_megabytes(self.process.pid)

    def cpu_seconds(self):
        stats = (Path(f"/proc/{pid}/stat").read_text() for pid in descendants(self.process.pid))
        ticks = sum(int(field) for stat in stats for field in stat.rpartition(")")[2].split()[11:13])
        return ticks / os.sysconf("SC_CLK_TCK")

    def query(self, statement):
        with closing(sqlite3.connect(self.file, timeout=PATIENCE)) as database, database:
            return database.execute(statement).fetchall()

    @property
    def file(self):
        return self.folder / "store.db"

    def count_stored(self):
        return self.query("SELECT count(*) FROM receipts")[0][0]

    def disk_bytes(self):
        return self.query("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")[0][0]


def acknowledgements(answers):
    seconds = max(answer.sent_at + answer.seconds for answer in answers) - answers[0].sent_at
    slow = percentile([answer.seconds for answer in answers], 99)
    return {ACKNOWLEDGED: len(answers) / seconds, "p99, ms": slow * 1000}


class Gateway(Receiver):
    """With default settings, except that the stand-in API needs no rate limit."""

    def __init__(self, file=None, settings=None):
        """In `settings`, "{world}" stands for the address of the API and the consumer."""
        self._file, self.settings = file, settings or {}
        self.admin = f"http://127.0.0.1:{free_port()}"

    @property
    def file(self):
        return self._file or super().file

    @property
    def config(self):
        return self.folder / "gateway.toml"

    def source(self):
        api = {"base_url": "{world}", "client_id": "bench", "client_secret": "bench", "rate_limit": 0}
        return {"sources.shop": {"provider": "monkeypay", "secrets": [SECRET], "api": api}}

    def command(self):
        settings = {
            "server.listen": f"127.0.0.1:{self.port}",
            "admin.listen": self.admin.removeprefix("http://"),
            "admin.tokens.bench": {"role": "operator", "token": OPERATOR},
            "database.url": f"sqlite:///{self.file}",
            **self.source(),
            "consumers.orders": {"url": "{world}/events", "secrets": [CONSUMER_SECRET]},
            "consumers.reader.token": READER,
        }
        text = as_toml(dict(flatten(settings)) | dict(flatten(self.settings)))
        self.config.write_text(text.replace("{world}", self.world))
        return python("gateway", "serve", "--config", self.config)

    def ready_urls(self):
        return [*super().ready_urls(), f"{self.admin}/readyz"]

    def get(self, path, token=OPERATOR, **query):
        answer = self.client.get(
            self.admin + path, params=query or None, headers={"authorization": f"Bearer {token}"}
        )
        require(answer.is_success, f"{path} answered {answer.status_code}: {answer.text[:200]}")
        return answer


class EdgeAlone(Gateway):
    def command(self):
        return [*super().command(), "--role", "edge"]

    def ready_urls(self):
        return Receiver.ready_urls(self)


class GatewayOnPostgres(Gateway):
    def __init__(self, server):
        self.url = server.new_database()
        super().__init__(settings={"database.url": self.url})

    def count_stored(self):
        return int(sql(self.url, "SELECT count(*) FROM receipts"))

    def disk_bytes(self):
        return int(sql(self.url, "SELECT pg_database_size(current_database())"))


class Plain(Receiver):
    def command(self):
        return python("tests.bench.plain", self.port, self.world, self.file, SECRET)


class Webhook(Receiver):
    """Debian's `webhook`. It answers before its command ends, and the command does nothing."""

    ready_path = "/"

    def command(self):
        header = {"source": "header", "name": "x-signature"}
        hook = {
            "id": "shop",
            "execute-command": shutil.which("true"),
            "trigger-rule": {"match": {"type": "payload-hmac-sha256", "secret": SECRET, "parameter": header}},
            "trigger-rule-mismatch-http-response-code": 401,
        }
        (hooks := self.folder / "hooks.json").write_text(json.dumps([hook]))
        return [
            find_program("webhook"),
            "-hooks",
            hooks,
            "-ip",
            "127.0.0.1",
            "-port",
            self.port,
            "-urlprefix",
            "webhooks",
        ]

    def sign(self, body):
        return request(body, {"x-signature": signature(body)})

    def count_stored(self):
        return None

    def burst(self, requests):
        return acknowledgements(self.send(requests))


class Hookspool(Receiver):
    """It stores and forwards, and asks no API. Its two halves are a process each."""

    ready_path = "/metrics"
    # Its listen queue is short, and a kept-alive connection stalls for 40 ms.
    connections, keep_alive = 4, False

    def command(self):
        settings = {
            "spool.db": self.file.name,
            "intake.listen": f"127.0.0.1:{self.port}",
            "dispatch": {"parallel": 8, "poll_s": 0.05},
            "alerts.dry": True,
            "sources.shop": {
                "module": "hookspool.sources.template",
                "scheme": "hmac-sha256-hex",
                "header": "x-signature",
                "key": "id",
                "dedup": "body_sha256",
                "span": "immediate",
                "action": "orders",
                "secrets.secret.file": self.write("source", SECRET),
            },
            "destinations.orders": {
                "type": "http",
                "url": f"{self.world}/events",
                "allow_insecure": True,
                "max_inflight": 8,
                "secret.file": self.write("consumer", CONSUMER_SECRET),
            },
        }
        self.write("config.toml", as_toml(dict(flatten(settings))))
        self.program = [find_program("hookspool"), "--home", self.folder]
        subprocess.run([*self.program, "migrate"], check=True, capture_output=True)
        return [*self.program, "intake"]

    def write(self, name, text):
        (path := self.folder / name).write_text(text)
        return str(path)

    def sign(self, body):
        return request(body, {"x-signature": signature(body), "connection": "close"}, "/hooks/shop")

    def count_stored(self):
        return self.query("SELECT count(*) FROM events")[0][0]

    def burst(self, requests):
        with self.running([*self.program, "dispatch"]):
            super().burst(self.payments([-1, -2]))
            figures = super().burst(requests)
        # These would be of one half only.
        return {name: value for name, value in figures.items() if name not in (CPU, MEMORY)}
