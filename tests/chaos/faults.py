"""The gateway's nodes, restarted as a supervisor would, and what is done to them."""

import asyncio
import os
import resource
import signal
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing, suppress
from functools import partial

from gateway.sandbox.dotted import as_toml
from tests.chaos.world import API_FAULTS, CONSUMER_FAULTS, CONSUMERS
from tests.support.processes import descendants, free_port

# Longer than a lease.
FREEZE = 17


class Node:
    def __init__(self, folder, role, settings, program):
        self.config, self.log = folder / f"{role}.toml", folder / f"{role}.log"
        self.edge, self.admin = (f"127.0.0.1:{free_port()}" for _ in range(2))
        listen = {"server.listen": self.edge, "admin.listen": self.admin}
        self.config.write_text(as_toml(settings | listen))
        self._command = [sys.executable, "-m", program, "serve", "--config", self.config, "--role", role]
        self.frozen = False
        self._start()

    def _start(self):
        with self.log.open("ab") as log:
            self._log_from = log.tell()
            self.process = subprocess.Popen(self._command, stderr=log, start_new_session=True)

    def is_up(self):
        """A kill counts only once the node has begun to work."""
        return b"is listening" in self.log_since_start() and self.process.poll() is None

    def log_since_start(self):
        with self.log.open("rb") as log:
            log.seek(self._log_from)
            return log.read(10_000)

    def signal(self, number):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    async def supervise(self):
        while True:
            await asyncio.sleep(0.1)
            if self.process.poll() is not None:
                self.close()
                self._start()

    def close(self):
        self.signal(signal.SIGKILL)
        self.process.wait()


class Faults:
    def __init__(self, random, world, nodes, database):
        """`database` is the PostgreSQL server, or SQLite's file."""
        self.random, self.world, self.nodes, self.database = random, world, nodes, database
        self.done = Counter()

    async def kill(self):
        """A whole node, or one of its processes."""
        while not (running := [node for node in self.nodes if not node.frozen and node.is_up()]):
            await asyncio.sleep(0.1)
        node = self.random.choice(running)
        if self.random.random() < 0.7:
            node.signal(signal.SIGKILL)
        else:
            with suppress(ProcessLookupError, IndexError):
                os.kill(self.random.choice(descendants(node.process.pid)), signal.SIGKILL)
        self.done["kills"] += 1

    async def inflict(self, over):
        """Each kind runs beside the others, at least once, until `over` is set."""
        if isinstance(self.database, os.PathLike):
            store = {"SQLite locked": self._lock, "SQLite full": self._fill}
        else:
            store = {"PostgreSQL restarts": self._restart}
        decks = [
            (20, {"freezes": self._freeze}),
            (12, store),
            (2, {f"API: {fault}": partial(self._break, self.world.stand_ins, fault) for fault in API_FAULTS}),
            (3, {f"consumer: {fault}": partial(self._break, CONSUMERS, fault) for fault in CONSUMER_FAULTS}),
        ]
        await asyncio.gather(*(self._deal(deck, rest, over) for rest, deck in decks))

    async def _deal(self, deck, rest, over):
        while not over.is_set():
            for name in self.random.sample(list(deck), len(deck)):
                await asyncio.sleep(self.random.uniform(0.5, 1.5))
                await deck[name]()
                self.done[name] += 1
            with suppress(TimeoutError):
                await asyncio.wait_for(over.wait(), self.random.uniform(rest, 2 * rest))

    async def _freeze(self):
        node = self.random.choice(self.nodes)
        node.frozen = True
        node.signal(signal.SIGSTOP)
        await asyncio.sleep(FREEZE)
        node.signal(signal.SIGCONT)
        node.frozen = False

    async def _restart(self):
        await asyncio.to_thread(self.database.stop)
        await asyncio.sleep(self.random.uniform(0, 4))
        await asyncio.to_thread(self.database.start)

    async def _lock(self):
        with closing(sqlite3.connect(self.database, timeout=60, check_same_thread=False)) as db:
            await asyncio.to_thread(db.execute, "BEGIN IMMEDIATE")
            await asyncio.sleep(5)

    async def _fill(self):
        """No node's file can grow, or be written past its first page, its log included."""
        for limit, seconds in ((8192, 4), (resource.RLIM_INFINITY, 0)):
            for pid in (pid for node in self.nodes for pid in descendants(node.process.pid)):
                with suppress(ProcessLookupError):
                    resource.prlimit(pid, resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
            await asyncio.sleep(seconds)

    async def _break(self, names, fault):
        name = self.random.choice(list(names))
        self.world.faults[name] = fault
        if fault == "away":
            await self.world.stop(name)
        await asyncio.sleep(self.random.uniform(1, 3))
        if fault == "away":
            await self.world.serve(name)
        del self.world.faults[name]
