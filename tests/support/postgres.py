"""A throwaway PostgreSQL server, and PgBouncer in front of it, from the installed binaries."""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.processes import descendants, free_port
from tests.support.servers import eventually

PASSWORD = "p@ss/word"
# Neither runs as root.
AS_USER = {"user": "nobody", "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}


def find(program):
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: -float(path.parent.name))
    return shutil.which(program, path=os.pathsep.join([*map(str, debian), os.environ["PATH"], "/usr/sbin"]))


class Postgres:
    def __init__(self, *settings, auth="scram-sha-256"):
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="gateway-postgres-")), free_port()
        if AS_USER:
            shutil.chown(self.folder, AS_USER["user"])
        self.settings = [
            f"port={self.port}",
            "listen_addresses=127.0.0.1",
            "unix_socket_directories=",
            *settings,
        ]
        password = self.write("password", PASSWORD)
        options = ["-U", "gateway", "-A", auth, "--pwfile", password, "-E", "UTF8", "--no-locale"]
        initdb = [find("initdb"), "--no-sync", *options, "data"]
        subprocess.run(initdb, cwd=self.folder, check=True, capture_output=True, **AS_USER)
        self.start()

    def write(self, name, content):
        """A file that only the server can read."""
        (path := self.folder / name).write_text(content)
        path.chmod(0o600)
        os.chown(path, self.folder.stat().st_uid, -1)
        return path

    def spawn(self, *command):
        with (self.folder / "log").open("ab") as log:
            return subprocess.Popen(command, cwd=self.folder, stderr=log, start_new_session=True, **AS_USER)

    def start(self):
        self.process = self.spawn(find("postgres"), "-D", "data", *(f"--{each}" for each in self.settings))
        self.await_port(self.process, self.port)

    def await_port(self, process, port):
        def ready():
            assert process.poll() is None, self.log
            return (
                subprocess.run([find("pg_isready"), "-q", "-h", "127.0.0.1", "-p", str(port)]).returncode == 0
            )

        eventually(ready, 60)

    def stop(self):
        """As in a crash: the next start recovers from the log."""
        self.signal(signal.SIGCONT)
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def signal(self, number):
        for pid in descendants(self.process.pid):
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def url(self, name):
        return f"postgresql://gateway:p%40ss%2Fword@127.0.0.1:{self.port}/{name}"

    def new_database(self):
        sql(self.url("postgres"), f"CREATE DATABASE {(name := 'test_' + uuid.uuid4().hex)}")
        return self.url(name)

    @contextmanager
    def pooled(self, url):
        """The same database through PgBouncer, which lends a session for one transaction at a time."""
        port, users = free_port(), self.write("users", f'"gateway" "{PASSWORD}"\n')
        settings = (
            f"[databases]\n* = host=127.0.0.1 port={self.port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
            f"listen_port = {port}\nunix_socket_dir =\nauth_type = scram-sha-256\nauth_file = {users}\n"
            "pool_mode = transaction\ndefault_pool_size = 4\nserver_round_robin = 1\n"
        )
        with self.spawn(find("pgbouncer"), self.write("pgbouncer.ini", settings)) as process:
            try:
                self.await_port(process, port)
                yield url.replace(f":{self.port}/", f":{port}/")
            finally:
                process.kill()


def sql(url, statement):
    """The rows, as text."""
    done = subprocess.run([find("psql"), "-XAtc", statement, url], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
