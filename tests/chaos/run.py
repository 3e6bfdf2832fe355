"""Drives real processes through seeded payments and faults, then holds them to the seven promises."""

import argparse
import asyncio
import re
import shutil
import sys
import tempfile
import time
from contextlib import AsyncExitStack, ExitStack, closing, suppress
from pathlib import Path
from random import Random

import aiohttp
import uvloop

from gateway.config.file import load
from gateway.providers.registry import PROVIDERS
from gateway.sandbox.registry import STAND_INS
from tests.chaos import checker
from tests.chaos.faults import Faults, Node
from tests.chaos.histories import history
from tests.chaos.world import CONSUMERS, World
from tests.support.gateway import OPERATOR
from tests.support.postgres import Postgres
from tests.support.servers import CONSUMER_SECRET

AT_ONCE = 400


def settings(world, database_url, options):
    hurried = {
        "confirm_within": "8s",
        "poll_open_after": "2s",
        # Each sweep lists the whole run, which is shorter than its overlap.
        "sweep_every": f"{max(10, options.webhooks // 2000)}s",
        "api.rate_limit": 1000,
        "api.timeout": "2s",
    }
    polled = {"poll_settled": ["3s", "12s", "40s", "2m"]}
    consumer = {"secrets": [CONSUMER_SECRET], "retry": ["200ms", "1s", "3s"]}
    return {
        "database.url": database_url,
        "admin.tokens.checker": {"role": "operator", "token": OPERATOR},
        "sources": {
            name: STAND_INS[name].settings(name, f"{world.url('api')}/{name}")
            | hurried
            | (polled if PROVIDERS[name].poll_settled else {})
            for name in options.providers
        },
        "consumers": {name: {"url": world.url(name), **consumer} for name in CONSUMERS},
    }


class Chaos:
    def __init__(self, options, folder, server):
        self.options, self.folder, self.server = options, folder, server
        self.world, self.lied_about = World(Random(options.seed)), set()
        self.unheard_of, self.bodies = set(), {}

    async def run(self):
        """Returns what was seen, and what was broken."""
        options, world = self.options, self.world
        url = self.server.new_database() if self.server else "sqlite:///chaos.db"
        program = "tests.chaos.sabotaged" if options.sabotage else "gateway"
        async with AsyncExitStack() as stack:
            self.nodes = nodes = [
                stack.enter_context(closing(Node(self.folder, role, settings(world, url, options), program)))
                for role in ("all", "edge", "worker")
            ]
            await world.open(load(nodes[0].config, PROVIDERS), [f"http://{node.edge}" for node in nodes[:2]])
            stack.push_async_callback(world.close)
            for node in nodes:
                stack.callback(asyncio.create_task(node.supervise()).cancel)
            await self.ask("status")
            self.faults = Faults(Random(options.seed), world, nodes, self.server or self.folder / "chaos.db")
            over = asyncio.Event()
            await asyncio.gather(
                self.pay(over), *([self.kill(), self.faults.inflict(over)] if options.kills else [])
            )
            return await self.settle()

    async def pay(self, over):
        random, room = Random(self.options.seed), asyncio.Semaphore(AT_ONCE)
        async with asyncio.TaskGroup() as lives:
            while self.world.answers[200] < self.options.webhooks and await room.acquire():
                name, stand_in = random.choice(list(self.world.stand_ins.items()))
                life = self.live(
                    stand_in, *history(random, name, stand_in.TRAITS, self.options.drop), random.random()
                )
                lives.create_task(life).add_done_callback(lambda _: room.release())
                await asyncio.sleep(1 / self.options.rate)
        over.set()

    async def live(self, stand_in, new, steps, pause):
        sent, traits = await stand_in.create(new), stand_in.TRAITS
        payment = sent.payment
        # Of those that begin in silence, and that a sweep may miss, half are watched.
        if 200 not in sent.webhooks and traits.sweep != "everything":
            if pause < 0.5 and traits.watches:
                await self.ask("watches", {"source": stand_in.source.name, "id": payment.id}, seconds=5)
            else:
                self.unheard_of.add(payment.id)
        for action, step in steps:
            await asyncio.sleep(pause)
            if (await stand_in.step(payment.id, action, step)).webhooks.count(200) and not step.lie:
                self.unheard_of.discard(payment.id)
            if step.lie and traits.claims_status:
                self.lied_about.add(payment)

    async def kill(self):
        for number in range(1, self.options.kills + 1):
            while self.world.answers[200] < self.options.webhooks * number / (self.options.kills + 1):
                await asyncio.sleep(0.1)
            await self.faults.kill()

    async def settle(self):
        """Looks until every promise holds, or the time is up."""
        deadline = time.monotonic() + (self.options.patience or 180 + self.options.webhooks / 250)
        while True:
            status = await self.ask("status")
            late = time.monotonic() > deadline
            if late or not any(each["backlog"] for each in status["sources"] + status["consumers"]):
                seen = await self.observe(status)
                if not (broken := checker.violations(seen)) or late:
                    if problem := await self.verify():
                        broken.setdefault(7, []).append(f"the audit chain does not verify: {problem}")
                    return seen, broken
            await asyncio.sleep(1 + self.world.answers[200] / 10_000)

    async def verify(self):
        try:
            return (await self.ask("audit/verify", {"key": None}, seconds=600))["problem"]
        except TimeoutError:
            return "there was no answer"

    async def observe(self, status):
        receipts, after = [], ""
        while after is not None:
            page = await self.ask("receipts", limit=1000, after=after)
            receipts, after = receipts + page["items"], page["next"]
        # By what names a payment in any of its webhooks.
        named = {
            key: payment.id for payment in self.lied_about for key in (payment.id, payment.end_to_end_id)
        }
        unconfirmed = set()
        for each in (each for each in receipts if each["outcome"] == "unconfirmed"):
            if each["id"] not in self.bodies:
                self.bodies[each["id"]] = await self.ask(f"receipts/{each['id']}/body")
            body = self.bodies[each["id"]]
            unconfirmed.add(
                next((named[key] for key in re.findall(r"[\w-]+", str(body)) if key in named), each["id"])
            )
        world = self.world
        payments = [
            (stand_in, each) for stand_in in world.stand_ins.values() for each in stand_in.payments.values()
        ]
        return checker.Run(
            payments,
            world.acknowledged,
            {payment.id for payment in self.lied_about},
            self.unheard_of,
            world.received,
            receipts,
            unconfirmed,
            status["alerts"],
        )

    async def ask(self, path, post=None, seconds=60, **query):
        """Again and again, each time waiting so many seconds for the answer."""
        url, headers = f"http://{self.nodes[0].admin}/v1/{path}", {"authorization": f"Bearer {OPERATOR}"}
        async with asyncio.timeout(180 + seconds):
            while True:
                with suppress(aiohttp.ClientError, TimeoutError):
                    async with self.world.client.request(
                        "POST" if post else "GET",
                        url,
                        json=post,
                        params=query,
                        headers=headers,
                        timeout=aiohttp.ClientTimeout(seconds),
                    ) as answer:
                        if answer.ok:
                            return await answer.json(content_type=None)
                await asyncio.sleep(0.2)


def run_on(options, server):
    """Prints a report, and returns the violations by promise."""
    began = time.monotonic()
    folder = Path(options.keep or tempfile.mkdtemp(prefix="gateway-chaos-"))
    chaos = Chaos(options, folder, server)
    try:
        seen, broken = uvloop.run(chaos.run())
    except BaseException:
        print(f"The logs are in {folder}")
        raise
    crashes = [
        line for node in chaos.nodes for line in node.log.read_text().splitlines() if '"exception"' in line
    ]
    if crashes and not options.sabotage:
        broken.setdefault(7, []).extend(crashes)
    bodies = [body for received in seen.received.values() for body in received]
    events = sum(len(set(received)) for received in seen.received.values())
    print(f"{'PostgreSQL' if server else 'SQLite'}, seed {options.seed}, {time.monotonic() - began:.0f} s")
    print(
        f"  {len(seen.payments):,} payments, {seen.acknowledged.total():,} webhooks acknowledged,"
        f" {chaos.world.lost:,} lost"
    )
    print(f"  {events:,} deliveries, and {len(bodies) - events:,} repeats under the same id")
    print(
        "  answers: "
        + ", ".join(f"{count:,} of {status}" for status, count in sorted(chaos.world.answers.items()))
    )
    print("  " + ", ".join(f"{name} {count}" for name, count in sorted(chaos.faults.done.items())))
    for promise in range(1, 8):
        problems = broken.get(promise, [])
        print(f"  promise {promise}: {f'BROKEN {len(problems)} times' if problems else 'kept'}")
        print("".join(f"    {problem}\n" for problem in problems[:5]), end="", flush=True)
    if options.keep or (broken and not options.sabotage):
        print(f"  The logs are in {folder}")
    else:
        shutil.rmtree(folder)
    return broken


def parse(*arguments):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database", choices=["sqlite", "postgres", "both"], default="both")
    parser.add_argument("--providers", nargs="+", choices=STAND_INS, default=list(PROVIDERS))
    parser.add_argument("--webhooks", type=int, default=15_000)
    parser.add_argument("--kills", type=int, default=15, help="with 0, there is no other fault either")
    parser.add_argument("--rate", type=float, default=60, help="new payments a second")
    parser.add_argument("--drop", type=float, default=0.3, help="the share of steps whose webhooks are lost")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--patience", type=float, help="seconds to settle in; default: 180, and 1 for every 250 webhooks"
    )
    parser.add_argument("--sabotage", action="store_true", help="run a gateway that breaks every promise")
    parser.add_argument(
        "--keep", metavar="FOLDER", help="leave the logs and SQLite's file in this empty folder"
    )
    return parser.parse_args(arguments)


if __name__ == "__main__":
    options, failed = parse(*sys.argv[1:]), False
    for database in ("sqlite", "postgres") if options.database == "both" else (options.database,):
        with ExitStack() as stack:
            server = stack.enter_context(closing(Postgres())) if database == "postgres" else None
            failed |= bool(run_on(options, server))
    sys.exit(failed)
