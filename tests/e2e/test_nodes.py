"""Several nodes on one PostgreSQL database."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
import trustme

from tests.support.gateway import Gateway
from tests.support.postgres import Postgres, sql
from tests.support.processes import peak_megabytes
from tests.support.servers import eventually
from tests.support.webhooks import new_id, transaction

LISTENERS = (
    "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND query LIKE '%pg_notify%'"
)


@pytest.fixture
def nodes(tmp_path, postgres):
    with ExitStack() as stack:

        def make(count, url=None, **settings):
            first = stack.enter_context(closing(Gateway(tmp_path, url or postgres.new_database())))
            first.set(settings)
            return [first, *(stack.enter_context(closing(first.another_node())) for _ in range(count - 1))]

        yield make


def start_together(nodes, roles=None):
    with ThreadPoolExecutor() as pool:
        list(pool.map(Gateway.start, nodes, roles or ["all"] * len(nodes)))


def repeat_on_every_node(nodes, payments):
    """Each payment goes through three states, and every node hears of each at once."""

    def live(id):
        for version, status in enumerate(("pending", "completed", "refunded"), 1):
            body = nodes[0].know(transaction(id, status, version))
            list(senders.map(lambda node, body=body: node.send(body), nodes))
            nodes[0].outcomes(id, version * len(nodes))

    ids = [new_id() for _ in range(payments)]
    with ThreadPoolExecutor(8) as pool, ThreadPoolExecutor(16) as senders:
        list(pool.map(live, ids))
    nodes[0].drained()
    for id in ids:
        assert nodes[0].shop.types(id) == ["payment.pending", "payment.succeeded", "payment.refunded"]
    assert not any('"level":"error"' in node.log for node in nodes)


def test_nodes_that_start_together_migrate_once_and_release_once(nodes):
    start_together(three := nodes(3))
    repeat_on_every_node(three, 24)


def test_nodes_work_through_pgbouncer(nodes, postgres, needs):
    needs("pgbouncer", "pgbouncer")
    with postgres.pooled(postgres.new_database()) as url:
        start_together(two := nodes(2, url))
        repeat_on_every_node(two, 8)


def test_an_edge_with_no_consumers_in_its_file_leaves_the_workers_alone(nodes):
    worker, edge = nodes(2)
    edge.set({"consumers.shop": None, "sources.celcoin": None})
    worker.start("worker")
    worker.shop.wait(edge.start("edge").pay(), "payment.succeeded")
    assert [source["name"] for source in worker.get("status")["sources"]] == [
        "celcoin",
        "monetarie",
        "monkeypay",
    ]


def test_the_rate_limit_holds_across_nodes(nodes):
    start_together(two := nodes(2, sources={"monkeypay.api.rate_limit": 20}))
    began = time.monotonic()
    for number in range(60):
        two[number % 2].pay()
    two[0].drained()
    calls = sorted(call.at for call in two[0].api.seen)
    assert len(two[0].api.tokens) == 2
    assert all(at - began >= number / 20 - 0.01 for number, at in enumerate(calls))


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_another_node_takes_over_and_the_first_repeats_nothing_that_it_had_not_begun(nodes, fate):
    first, second = nodes(2, consumers={"shop.concurrency": 1})
    first.start().shop.script = lambda request: (500, b"")
    first.act("consumers/shop/pause")
    ids = [first.pay() for _ in range(5)]
    first.outcomes(ids[-1])
    first.shop.script = lambda request: os.killpg(first.processes[0].pid, fate) or (500, b"")
    first.run("consumers", "resume", "shop")
    eventually(lambda: first.shop.seen)
    first.shop.script = lambda request: None
    second.start()
    eventually(lambda: len(first.shop.events) == 5, 30)
    if fate == signal.SIGSTOP:
        os.killpg(first.processes[0].pid, signal.SIGCONT)
        assert second.stop() == [0]
        first.shop.wait(first.pay(), "payment.succeeded")
    assert [first.shop.types(id) for id in ids] == [["payment.succeeded"]] * 5


@pytest.mark.parametrize("fault", ["stopped", "frozen"])
def test_while_the_server_is_away_the_edge_refuses_in_time_and_then_recovers(nodes, postgres, fault):
    with closing(Postgres()) as server:
        (node,) = nodes(1, server.new_database())
        node.start().shop.wait(node.pay(), "payment.succeeded")
        server.stop() if fault == "stopped" else server.signal(signal.SIGSTOP)
        with ThreadPoolExecutor(100) as pool:
            answers = list(pool.map(node.post, [b"x" * 2**20] * 100))
        assert {answer.status_code for answer in answers} == {503}
        assert peak_megabytes(node.processes[0].pid) < 300
        assert node.post(transaction(new_id())).elapsed.total_seconds() < 4
        assert node.edge.get("/readyz").status_code == 503
        server.start() if fault == "stopped" else server.signal(signal.SIGCONT)
        eventually(lambda: node.edge.get("/readyz").is_success)
        node.shop.wait(node.pay(), "payment.succeeded")
        eventually(lambda: int(sql(node.settings["database.url"], LISTENERS)) == 4)
        assert node.stop() == [0]


def test_tls_is_used_and_checked_as_the_url_says(nodes, postgres, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "right.pem")
    trustme.CA().cert_pem.write_to_path(tmp_path / "wrong.pem")
    with closing(Postgres()) as server:
        url = server.new_database().replace("postgresql:", "postgres:")
        (node,) = nodes(1, url + "?sslmode=require")
        assert "SSL" in node.run("serve").stderr
        pem = server.write(
            "tls.pem", authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.bytes().decode()
        )
        server.stop()
        server.settings += ["ssl=on", f"ssl_cert_file={pem}", f"ssl_key_file={pem}"]
        server.start()
        for query in ("sslmode=verify-full&sslrootcert=wrong.pem", "sslmode=require&channel_binding=require"):
            node.set({"database.url": f"{url}?{query}"})
            assert "certificate verify failed" in node.run("serve").stderr
        node.set({"database.url": url + "?sslmode=verify-full&sslrootcert=right.pem"})
        node.start().shop.wait(node.pay(), "payment.succeeded")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("p%40ss", "hunter2", "password"),
        ("/test_", "/absent_", "does not exist"),
        ("127.0.0.1", "127.0.0.9", "refused"),
    ],
)
def test_a_database_that_cannot_be_reached_is_one_line(nodes, postgres, old, new, cause):
    (node,) = nodes(1, postgres.new_database().replace(old, new))
    failed = node.run("serve")
    assert (failed.returncode, failed.stderr.count("\n")) == (1, 1)
    assert cause in failed.stderr
    assert "hunter2" not in failed.stderr
