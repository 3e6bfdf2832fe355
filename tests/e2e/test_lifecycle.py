import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest

from tests.support.servers import eventually
from tests.support.webhooks import SECRET, new_id, transaction


def test_whatever_was_acknowledged_arrives_once_after_a_kill(gateway):
    acknowledged = []

    def pay(_):
        with suppress(httpx.TransportError):
            acknowledged.append(gateway.pay())

    gateway.start().shop.script = lambda request: time.sleep(0.05)
    with ThreadPoolExecutor(8) as pool:
        pool.map(pay, range(400))
        eventually(lambda: len(acknowledged) > 150 and gateway.shop.seen)
        gateway.kill()
    gateway.start().drained()
    assert all(len({event["id"] for event in gateway.shop.of(id)}) == 1 for id in acknowledged)


def test_sigterm_finishes_what_is_under_way_and_hands_back_the_rest(gateway):
    gateway.set({"consumers.shop.concurrency": 1})
    gateway.start().shop.script = lambda request: time.sleep(1)
    ids = [gateway.pay() for _ in range(4)]
    eventually(lambda: gateway.shop.seen)
    assert gateway.stop() == [0]
    gateway.shop.script = lambda request: None
    gateway.start()
    assert [
        gateway.shop.wait(id, "payment.succeeded", seconds=8) and len(gateway.shop.of(id)) for id in ids
    ] == [1] * 4


@pytest.mark.parametrize("victim", range(3))
def test_when_one_process_dies_all_do(gateway, victim):
    os.kill(gateway.start().pids()[victim], signal.SIGKILL)
    assert gateway.processes[0].wait(15) != 0
    for client in (gateway.edge, gateway.admin):

        def refuses(client=client):
            with suppress(httpx.ConnectError):
                with suppress(httpx.ReadError, httpx.RemoteProtocolError):
                    client.get("/healthz")
                return False
            return True

        eventually(refuses)


def test_a_frozen_worker_turns_readiness_red_and_the_edge_goes_on(gateway):
    confirmer = gateway.start().pids()[1]
    os.kill(confirmer, signal.SIGSTOP)
    id = gateway.pay()
    eventually(lambda: gateway.admin.get("/readyz").status_code == 503)
    os.kill(confirmer, signal.SIGCONT)
    gateway.shop.wait(id, "payment.succeeded")


def test_the_roles_run_apart(gateway):
    id = gateway.start("edge").pay()
    assert gateway.api.seen == []
    gateway.start("worker").shop.wait(id, "payment.succeeded")
    gateway.shop.wait(gateway.pay(), "payment.succeeded")


def test_a_source_or_consumer_that_leaves_keeps_its_work_and_alerts(gateway):
    gateway.start().shop.script = lambda request: (500, b"")
    gateway.outcomes(undelivered := gateway.pay())
    gateway.send(transaction(unconfirmed := new_id()))
    gateway.stop()
    settings = dict(gateway.settings)
    gateway.set({"sources.monkeypay": None, "consumers.shop": None})
    gateway.start()
    eventually(lambda: len(gateway.alerts("alert.orphaned")) == 2)
    gateway.stop()
    gateway.set(settings)
    gateway.shop.script = lambda request: None
    gateway.know(transaction(unconfirmed))
    gateway.start()
    for id in (undelivered, unconfirmed):
        gateway.shop.wait(id, "payment.succeeded")
    eventually(lambda: not gateway.alerts("alert.orphaned"))


def test_a_port_in_use_is_one_line(gateway):
    second = gateway.start().run("serve")
    assert (second.returncode, second.stderr.count("\n")) == (1, 1)
    assert "server.listen" in second.stderr


def test_logs_are_json_with_no_secret_and_no_payer(gateway):
    gateway.set({"consumers.shop.url": gateway.shop.url + "/url-secret"})
    gateway.start().shop.script = lambda request: len(gateway.shop.seen) == 1 and (500, request.body)
    gateway.send(transaction(new_id(), status="Nome Sigiloso\n"))
    gateway.shop.wait(gateway.pay(), "payment.succeeded")
    gateway.stop()
    lines = {json.loads(line)["event"] for line in gateway.log.splitlines()}
    assert lines >= {"payment.succeeded", "alert.unrecognized", "a delivery failed"}
    for hidden in (SECRET, "api-secret", "token-0", "url-secret", "Sigiloso", "39053344705"):
        assert hidden not in gateway.log
