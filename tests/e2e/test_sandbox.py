"""A merchant's first hour: the demo, then init, sandbox and serve with a consumer of their own."""

import json
import os
import pty
import re
import subprocess
import sys
from decimal import Decimal
from functools import cache
from itertools import takewhile

import httpx
import pytest
from jsonschema import Draft202012Validator

from gateway.errors import GatewayError
from gateway.sandbox.demo import Story
from gateway.sandbox.registry import STAND_INS
from gateway.sandbox.stage import Stage
from tests.support.commands import command
from tests.support.servers import eventually


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    with (stage := Stage(tmp_path_factory.mktemp("sandbox"))).running():
        yield stage


@cache
def validator(stage):
    Draft202012Validator.check_schema(schema := stage.ask("/v1/events/schema"))
    return Draft202012Validator(schema)


def settled(stage):
    status = stage.ask("/v1/status")
    return not any(each["backlog"] for each in status["sources"] + status["consumers"])


def test_the_demo_tells_its_story_and_cleans_up(tmp_path):
    env = os.environ | {"TMPDIR": str(tmp_path)}
    keyboard, terminal = pty.openpty()
    arguments, pipes = (
        [sys.executable, "-m", "gateway", "demo"],
        dict.fromkeys(("stdout", "stderr"), subprocess.PIPE),
    )
    with subprocess.Popen(arguments, stdin=terminal, text=True, cwd=tmp_path, env=env, **pipes) as demo:
        try:
            told = "".join(takewhile(lambda line: "stays up" not in line, demo.stdout))
            assert "7 orders released for 7 payments" in told
            url, token = re.search(r"console is at (\S+)\n.* token (\S+)", told).groups()
            headers = {"authorization": f"Bearer {token}"}
            assert httpx.get(f"{url}v1/status", headers=headers, trust_env=False).is_success
        finally:
            os.write(keyboard, b"\n")
        assert (demo.wait(30), demo.stderr.read()) == (0, "")
    os.close(keyboard)
    os.close(terminal)
    assert list(tmp_path.iterdir()) == []


def test_the_demo_fails_on_what_it_did_not_expect(stage):
    story = Story(stage, print, print)
    story.payment("monkeypay", "once", "1.00")
    story.books()
    stage.shop.events.append(stage.shop.events[-1])
    with pytest.raises(GatewayError, match="2 orders released for 1 payments"):
        story.books()


def test_init_writes_a_private_valid_file_with_fresh_secrets_and_never_overwrites(tmp_path):
    assert command("check", cwd=tmp_path).returncode == 2
    assert [command("init", cwd=tmp_path).returncode for _ in range(2)] == [0, 1]
    path = tmp_path / "config/gateway.toml"
    assert path.stat().st_mode & 0o777 == 0o600
    secrets = re.findall(r"[0-9a-f]{48}", path.read_text())
    assert len(set(secrets)) == len(secrets) == 8
    assert json.loads(command("check", "--json", env={"GATEWAY_CONFIG": str(path)}).stdout)["warnings"] == []
    assert "gateway serve" in command("status", cwd=tmp_path, text=True).stderr


def test_any_provider_can_be_added_to_what_init_wrote(tmp_path):
    command("init", cwd=tmp_path)
    path = tmp_path / "config/gateway.toml"
    for name in STAND_INS.keys() - {"monkeypay", "celcoin", "monetarie"}:
        path.write_bytes(path.read_bytes() + command("sandbox", "source", name, cwd=tmp_path).stdout)
    assert command("check", cwd=tmp_path).returncode == 0
    assert path.read_text().count("\nprovider = ") == len(STAND_INS)
    assert "stripe" in command("sandbox", "source", "strip", cwd=tmp_path, text=True).stderr


@pytest.mark.parametrize(
    ("source", "new", "steps", "types", "balance"),
    [
        ("monkeypay", {}, "process succeed refund", "pending processing succeeded refunded", 0),
        ("monkeypay", {"payout": True}, "fail", "pending failed", 0),
        ("monkeypay", {}, "succeed dispute defend resolve", "pending succeeded opened updated closed", 10),
        ("celcoin", {}, "process succeed", "pending authorised processing consumed succeeded", 10),
        ("celcoin", {}, "fail", "pending consumed failed", 0),
        ("celcoin", {}, "expire", "pending expired", 0),
        ("monetarie", {}, "cancel", "pending cancelled", 0),
        (
            "monetarie",
            {},
            "succeed dispute defend resolve",
            "pending succeeded opened placed defended closed closed",
            10,
        ),
        ("monetarie", {"payout": True}, "process succeed refund", "pending processing succeeded refunded", 0),
        ("monetarie", {"payout": True}, "fail", "pending failed", 0),
        ("monetarie", {"payout": True, "internal": True}, "succeed", "succeeded", -10),
    ],
)
def test_each_stand_in_drives_the_gateway(stage, source, new, steps, types, balance):
    stage.shop.events.clear()
    id = stage.sandbox.create(source, amount="10", repeat=2, **new)["payment"]["id"]
    for step in steps.split():
        eventually(lambda: settled(stage))
        stage.sandbox.step(id, step, repeat=2)
    eventually(lambda: settled(stage))
    assert sorted(event["type"].partition(".")[2] for event in stage.shop.events) == sorted(types.split())
    assert sum(Decimal(event["data"].get("balance_change", 0)) for event in stage.shop.events) == balance
    assert stage.ask("/v1/status")["alerts"] == []
    for event in stage.shop.events:
        validator(stage).validate(event)


def test_the_commands_make_trouble_on_request(stage):
    def sandbox(*arguments):
        return command("sandbox", *arguments, "--config", stage.config, text=True)

    stage.shop.events.clear()
    before = stage.sandbox.counts("monetarie")["lookups"]
    assert "No webhook" in sandbox("create", "monetarie", "--external-id", "o1", "--drop").stdout
    assert "not succeeded yet" in sandbox("refund", "o1").stderr
    assert sandbox("break", "monetarie", "--status", 429, "--retry-after", 1).returncode == 0
    assert "answered 200" in sandbox("succeed", "o1", "--lag", 2).stdout
    eventually(lambda: "payment.succeeded" in [event["type"] for event in stage.shop.events])
    assert stage.sandbox.counts("monetarie")["lookups"] - before >= 2
    assert "R$ 10,50, paid, R$ 4,00 refunded" in sandbox("refund", "o1", "--amount", "4").stdout
    assert "answered 401" in sandbox("pay", "celcoin", "--forge").stdout
    assert "answered 200" in sandbox("test", "monkeypay").stdout
    eventually(lambda: settled(stage) and stage.ask("/v1/events", type="alert.rejected")["items"])
    for event in stage.ask("/v1/events")["items"]:
        validator(stage).validate(event)
        for change in ({"type": "payment.paid"}, {"data": event["data"] | {"status": "novel"}}, {"data": {}}):
            assert not validator(stage).is_valid(event | change)
