"""The real gateway, as processes, with three sources and one consumer."""

import os
import signal
import sqlite3
import subprocess
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import httpx

from gateway.sandbox.dotted import as_toml, flatten
from tests.support.commands import Started, command
from tests.support.postgres import find, sql
from tests.support.processes import descendants, free_port
from tests.support.servers import CONSUMER_SECRET, Api, Consumer, eventually
from tests.support.webhooks import SECRET, as_bytes, new_id, sign, transaction

AUDITOR, OPERATOR = "auditor-token-0123456789", "operator-token-0123456789"
PROVIDERS = ("monkeypay", "celcoin", "monetarie")

LOCAL = {"trust_env": False, "verify": False, "timeout": 20}


class Gateway:
    def __init__(self, folder, database_url, api=None, shop=None):
        self.folder, self.api, self.shop = folder, api or Api(), shop or Consumer()
        self.config, self.processes = folder / "gateway.toml", []
        self.port, admin_port = free_port(), free_port()
        self.edge = httpx.Client(base_url=f"http://127.0.0.1:{self.port}", **LOCAL)
        self.admin = httpx.Client(base_url=f"http://127.0.0.1:{admin_port}", **LOCAL)
        self.admin.headers["authorization"] = f"Bearer {AUDITOR}"
        api = {
            "base_url": self.api.url,
            "client_id": "client",
            "client_secret": "api-secret",
            "rate_limit": 0,
        }
        source = {
            "secrets": [SECRET],
            "start_at": "2026-01-01T00:00:00Z",
            "poll_open_after": "1h",
            "api": api,
        }
        tokens = {
            "audit": {"role": "auditor", "token": AUDITOR},
            "ops": {"role": "operator", "token": OPERATOR},
        }
        shop = {"url": self.shop.url, "secrets": [CONSUMER_SECRET], "events": ["*"], "retry": ["200ms"]}
        self.settings = {}
        self.set(
            {
                "server.listen": f"127.0.0.1:{self.port}",
                "admin": {"listen": f"127.0.0.1:{admin_port}", "tokens": tokens},
                "database.url": database_url,
                "sources": {name: {"provider": name, **source} for name in PROVIDERS},
                "sources.monkeypay.api.organization_id": "org",
                "consumers.shop": shop,
            }
        )

    def another_node(self):
        """With the same settings, provider and consumer."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        node = Gateway(folder, self.settings["database.url"], self.api, self.shop)
        node.set({key: value for key, value in self.settings.items() if not key.endswith(".listen")})
        return node

    def set(self, settings):
        """None removes a key, or a whole table."""
        for key, value in flatten(settings):
            self.settings = {
                old: kept for old, kept in self.settings.items() if not old.startswith(key + ".")
            }
            self.settings[key] = value
        self.config.write_text(as_toml(self.settings))

    def start(self, role="all"):
        (log := self.folder / "log").touch()
        self.processes.append(
            process := Started("serve", "--config", self.config, "--role", role, stderr=log)
        )

        def ready(client):
            assert process.poll() is None, self.log
            with suppress(httpx.TransportError):
                return client.get("/readyz").is_success

        for client in {"edge": [self.edge], "worker": [self.admin], "all": [self.edge, self.admin]}[role]:
            eventually(lambda client=client: ready(client), 40)
        return self

    def stop(self):
        """Returns the exit codes."""
        processes, self.processes = self.processes, []
        for process in processes:
            process.terminate()
        return [process.wait(20) for process in processes]

    def kill(self):
        while self.processes:
            with suppress(ProcessLookupError):
                os.killpg(self.processes[-1].pid, signal.SIGKILL)
            self.processes[-1].kill()
            self.processes.pop().wait()

    def close(self):
        self.kill()
        for client in (self.edge, self.admin):
            client.close()
        for server in (self.api, self.shop):
            server.stop()

    def pids(self):
        """The first process, its child, and so on."""
        return descendants(self.processes[-1].pid)

    def stored(self):
        """Every byte that the database holds."""
        url = self.settings["database.url"]
        if url.startswith("sqlite:"):
            path = Path(url.removeprefix("sqlite:///"))
            return b"".join(each.read_bytes() for each in path.parent.glob(path.name + "*"))
        readable = os.environ | {"PGOPTIONS": "-c bytea_output=escape"}
        return subprocess.run([find("pg_dump"), url], capture_output=True, check=True, env=readable).stdout

    def sql(self, statements):
        url = self.settings["database.url"]
        if not url.startswith("sqlite:"):
            return sql(url, statements)
        with closing(sqlite3.connect(self.folder / url.removeprefix("sqlite:///"))) as database:
            return database.executescript(statements)

    @property
    def log(self):
        return Path(self.folder / "log").read_text()

    def run(self, *arguments):
        return command(*arguments, "--config", self.config, text=True)

    def post(self, body, source="monkeypay", headers=None):
        provider = self.settings[f"sources.{source}.provider"]
        headers = sign(provider, body) if headers is None else headers
        return self.edge.post(f"/webhooks/{source}", content=as_bytes(body), headers=headers)

    def send(self, body, source="monkeypay"):
        assert self.post(body, source).status_code == 200

    def know(self, body):
        """Let MonkeyPay's API show this transaction."""
        self.api.records[f"external-id/{body['externalId']}"] = {"error": False, "data": body}
        return body

    def pay(self, **more):
        self.send(self.know(transaction(id := new_id(), **more)))
        return id

    def get(self, path, **query):
        return self.admin.get(f"/v1/{path}", params=query).raise_for_status().json()

    def act(self, path, **body):
        answer = self.admin.post(f"/v1/{path}", json=body, headers={"authorization": f"Bearer {OPERATOR}"})
        assert answer.is_success, answer.text
        return answer.json() if answer.content else None

    def outcomes(self, reference, count=1):
        """Of its receipts, once that many have ended."""

        def ended():
            found = [each["outcome"] for each in self.get("trace", q=reference)["receipts"]]
            return len(found) >= count and "pending" not in found and found

        return eventually(ended)

    def latest_receipt(self, **filters):
        return eventually(lambda: self.get("receipts", limit=1, **filters)["items"])[0]

    def alerts(self, type):
        return [alert for alert in self.get("status")["alerts"] if alert["type"] == type]

    def alert(self, type, about=None):
        return eventually(lambda: [each for each in self.alerts(type) if about in (None, *each["about"])])[0]

    def drained(self):
        def idle():
            status = self.get("status")
            return not any(each["backlog"] for each in status["sources"] + status["consumers"])

        eventually(idle, 40)
