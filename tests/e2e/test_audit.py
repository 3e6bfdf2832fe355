import base64
import csv
import io
import json
import shutil
import subprocess
import time
import zipfile
from contextlib import closing

import pytest

from tests.support.commands import command
from tests.support.gateway import Gateway
from tests.support.servers import eventually
from tests.support.webhooks import SECRET, as_bytes, new_id, transaction

OTHER = {"name": "Outra Pessoa", "document": "11144477735"}


def verify(gateway, *options):
    done = gateway.run("audit", "verify", "--json", *options)
    verdict = json.loads(done.stdout)
    assert done.returncode == bool(verdict["problem"])
    return verdict


@pytest.fixture(scope="module")
def sealed(tmp_path_factory):
    """A stopped gateway with three payments and an action, and a checkpoint of them."""
    folder = tmp_path_factory.mktemp("sealed")
    with closing(Gateway(folder, "sqlite:///gateway.db")) as gateway:
        gateway.start()
        for _ in range(3):
            gateway.shop.wait(gateway.pay(), "payment.succeeded")
        gateway.act("consumers/shop/pause")
        (folder / "checkpoint").write_bytes(
            b"\xef\xbb\xbf" + gateway.run("audit", "checkpoint").stdout.replace("\n", "\r\n").encode()
        )
        gateway.stop()
        gateway.run("db", "backup", folder / "original.db")
        yield gateway


@pytest.fixture
def copy(sealed, tmp_path):
    shutil.copy(sealed.folder / "original.db", tmp_path / "copy.db")
    sealed.set({"database.url": f"sqlite:///{tmp_path}/copy.db"})
    return sealed


FIRST = "(SELECT min(receipt_id) FROM requests)"


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        (
            f"UPDATE requests SET body = CAST(replace(body, '42', '99') AS BLOB) WHERE receipt_id = {FIRST}",
            "receipt changed",
        ),
        (f"UPDATE requests SET received_at = received_at - 1 WHERE receipt_id = {FIRST}", "receipt changed"),
        (f"UPDATE requests SET headers = X'' WHERE receipt_id = {FIRST}", "receipt changed"),
        (f"DELETE FROM requests WHERE receipt_id = {FIRST}", "receipt removed"),
        ("UPDATE readings SET status = 404", "reading changed"),
        ("UPDATE actions SET actor = 'nobody'", "action changed"),
        ("DELETE FROM events WHERE position = 2", "event removed"),
        ("UPDATE events SET position = -position; UPDATE events SET position = 4 + position", "event moved"),
        (
            "INSERT INTO actions SELECT id + 1, at, actor, action, target, seal_id FROM actions",
            "action inserted",
        ),
        ("DELETE FROM seals WHERE position = 2", "removed"),
        (
            "UPDATE seals SET position = -position WHERE position < 3;"
            "UPDATE seals SET position = 3 + position WHERE position < 0",
            "moved",
        ),
        ("UPDATE seals SET entries = X'00' WHERE position = 1", "damaged"),
        *(
            (
                f"DELETE FROM requests WHERE receipt_id = {FIRST}; UPDATE seals SET entries ="
                f" CAST(substr(entries, 1, 8) || X'{mark * 16}' || substr(entries, 25) AS BLOB)"
                " WHERE position = 1",
                "receipt removed",
            )
            for mark in ("00", "ff")
        ),
    ],
)
def test_tampering_is_named(copy, statement, words):
    copy.sql(statement)
    problem = verify(copy)["problem"]
    assert all(word in problem for word in words.split()), problem


def test_only_a_checkpoint_catches_a_chain_that_was_cut_short_or_rewritten(copy):
    kept = "--checkpoint", copy.folder / "checkpoint"
    assert verify(copy, *kept)["records"] == {"receipt": 3, "reading": 3, "event": 3, "action": 1}
    copy.sql("DELETE FROM seals WHERE kind = 'action'; DELETE FROM actions")
    assert (verify(copy)["problem"], "cut short" in verify(copy, *kept)["problem"]) == (None, True)
    copy.run("consumers", "resume", "shop")
    forged = copy.run("audit", "checkpoint").stdout
    assert "rewritten" in verify(copy, *kept)["problem"]
    content = json.loads(kept[1].read_text("utf-8-sig")) | {"head": json.loads(forged)["head"]}
    (edited := copy.folder / "edited").write_text(json.dumps(content))
    assert "changed after it was signed" in copy.run("audit", "verify", "--checkpoint", edited).stderr


def test_signatures_are_checked_with_retired_secrets_too(copy):
    copy.set({"sources": {f"{name}.secrets": ["rotated"] for name in ("monkeypay", "celcoin", "monetarie")}})
    assert verify(copy)["signatures"] == {"secret_not_configured": 3}
    copy.set({"sources.monkeypay.retired_secrets": [SECRET]})
    assert verify(copy)["signatures"] == {"valid": 3}


@pytest.fixture(scope="module")
def exported(running, tmp_path_factory):
    body = transaction(id := new_id(), externalId="=cmd|' /C calc'!A0", amount=1234.5)
    running.api.records[f"transactions/{id}"] = {"data": body}
    running.send(raw := as_bytes(body) + b"\r\n")
    running.send(body | {"infraction": {"id": "dispute-1", "status": "OPEN"}})
    running.pay()
    running.drained()
    path = tmp_path_factory.mktemp("bundle") / "evidence.zip"
    path.write_bytes(running.admin.get("/v1/export", params={"q": "dispute-1"}).raise_for_status().content)
    return path, raw


def test_a_bundle_has_one_payments_exact_evidence_and_standard_tools_can_check_it(running, exported):
    path, raw = exported
    with zipfile.ZipFile(path) as bundle:
        bundle.extractall(path.parent)
    lines = {
        name: [json.loads(line) for line in (path.parent / f"{name}.jsonl").read_text().splitlines()]
        for name in ("receipts", "readings", "events", "attempts")
    }
    first = lines["receipts"][0]
    assert (
        base64.b64decode(first["body_base64"]) == (path.parent / "bodies" / first["id"]).read_bytes() == raw
    )
    assert (first["signature"], first["seal"], len(lines["receipts"]), len(lines["attempts"])) == (
        "valid",
        "intact",
        2,
        2,
    )
    assert {each["event"]["type"] for each in lines["events"]} == {"payment.succeeded", "dispute.opened"}
    assert lines["readings"][0]["seal"] == "intact"
    summary = (path.parent / "summary.csv").read_bytes()
    rows = {
        row["type"]: row for row in csv.DictReader(io.StringIO(summary.decode("utf-8-sig")), delimiter=";")
    }
    paid = rows["payment.succeeded"]
    assert (summary[:3], paid["amount"], paid["external_id"][:2]) == (b"\xef\xbb\xbf", "1234,50", "'=")
    for line in (
        "sha256sum --check --quiet SHA256SUMS",
        "openssl pkeyutl -verify -rawin -pubin -inkey public-key.pem -in SHA256SUMS -sigfile SHA256SUMS.sig",
    ):
        subprocess.run(line.split(), cwd=path.parent, check=True)
    key = running.get("audit/checkpoint")["public_key"]
    assert command("audit", "verify", path, "--key", key, cwd=path.parent).returncode == 0
    assert b"another key" in command("audit", "verify", path, "--key", "ed25519:" + "A" * 43 + "=").stderr


def test_reading_a_body_or_exporting_goes_on_record_and_a_period_can_be_exported(running, exported, tmp_path):
    running.admin.get(f"/v1/receipts/{running.latest_receipt()['id']}/body")
    recorded = [(each["actor"], each["action"]) for each in running.get("actions")["items"]]
    assert {("audit", "audit export"), ("audit", "receipts body")} <= set(recorded)
    for since, receipts in (("2020-01-01", 3), ("2999-01-01", None)):
        done = running.run("audit", "export", "--since", since, "--json", "-o", tmp_path / since)
        assert json.loads(done.stdout).get("receipts", 0) == (receipts or 0)
    assert (tmp_path / since).stat().st_mode & 0o777 == 0o600
    assert running.admin.get("/v1/export").status_code == 400
    eventually(lambda: running.act("audit/verify")["position"] == running.get("audit/checkpoint")["position"])
    assert running.act("audit/verify")["problem"] is None


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"summary.csv": b"other"}, "summary.csv was changed"),
        ({"events.jsonl": None}, "events.jsonl was removed"),
        ({"SHA256SUMS": b""}, "signature"),
        ({"notes.txt": b""}, "notes.txt was added"),
        ({"../escape": b""}, "no bundle has a file like"),
        ({"summary.csv": bytes(60 * 2**20)}, "unpack to more"),
        (None, "damaged"),
    ],
)
def test_a_damaged_or_hostile_bundle_gets_one_line(exported, tmp_path, changes, cause):
    with (
        zipfile.ZipFile(exported[0]) as good,
        zipfile.ZipFile(tmp_path / "bad.zip", "w", zipfile.ZIP_DEFLATED) as bad,
    ):
        for name, content in ({name: good.read(name) for name in good.namelist()} | (changes or {})).items():
            if content is not None:
                bad.writestr(name, content)
    if changes is None:
        (tmp_path / "bad.zip").write_bytes(exported[0].read_bytes()[:-200])
    failed = command("audit", "verify", "bad.zip", cwd=tmp_path, text=True)
    assert (failed.returncode, failed.stderr.count("\n"), cause in failed.stderr) == (1, 1, True)
    assert [path.name for path in tmp_path.iterdir()] == ["bad.zip"]


def test_an_erasure_leaves_nothing_of_the_person_and_the_chain_still_verifies(gateway):
    company = {"name": "Empresa Sigilosa", "document": "12.XYZ.345/01DE-35"}
    gateway.set({"sources.monkeypay.poll_open_after": "500ms"})
    gateway.start().shop.script = lambda request: len(gateway.shop.seen) == 1 and (500, request.body[-500:])
    theirs, other = gateway.pay(sender=company, status="pending"), gateway.pay(sender=OTHER)
    gateway.post(transaction(new_id(), sender=company), headers={})
    gateway.send(transaction(waiting := new_id(), sender=company))
    gateway.shop.wait(theirs, "payment.pending")
    gateway.latest_receipt(outcome="rejected")
    eventually(lambda: gateway.api.lookups(waiting))
    (gateway.folder / "kept").write_text(gateway.run("audit", "checkpoint").stdout)
    planned = gateway.act("audit/erase", document="12xyz34501de35", dry_run=True)["counts"]
    assert (planned["receipts"], planned["events"], b"Sigilosa" in gateway.stored()) == (3, 1, True)
    assert (
        json.loads(gateway.run("audit", "erase", "--document", company["document"], "--json").stdout)[
            "counts"
        ]
        == planned
    )
    asked = len(gateway.api.lookups(theirs))
    eventually(lambda: len(gateway.api.lookups(theirs)) > asked)
    stored = gateway.stored()
    assert (b"Sigilosa" in stored, b"XYZ" in stored, b"Outra Pessoa" in stored) == (False, False, True)
    assert verify(gateway, "--checkpoint", gateway.folder / "kept")["problem"] is None
    assert (
        gateway.admin.get(
            f"/v1/receipts/{gateway.get('trace', q=theirs)['receipts'][0]['id']}/body"
        ).status_code
        == 410
    )
    assert (
        gateway.shop.types(theirs),
        gateway.get("trace", q=other)["events"][0]["data"]["payer"]["name"],
    ) == (["payment.pending"], "Outra Pessoa")
    gateway.know(transaction(waiting))
    gateway.shop.wait(waiting, "payment.succeeded")
    assert gateway.run("audit", "erase", "--document", "123").returncode == 2


def test_pruning_spares_what_is_unfinished_keeps_the_chain_and_releases_nothing_again(gateway):
    gateway.start().shop.script = lambda request: b"payment.expired" in request.body and (500, b"")
    done, erased, disputed, undelivered = (
        gateway.pay(),
        gateway.pay(sender=OTHER),
        gateway.pay(),
        gateway.pay(status="expired"),
    )
    gateway.send(transaction(disputed, infraction={"id": "open", "status": "OPEN"}))
    gateway.send(transaction(unconfirmed := new_id()))
    gateway.post(b"forged", headers={})
    for id, type in ((done, "payment.succeeded"), (erased, "payment.succeeded"), ("open", "dispute.opened")):
        gateway.shop.wait(id, type)
    gateway.act("audit/erase", document=OTHER["document"])
    gateway.stop()
    gateway.set({"audit.retention": "1s"})
    gateway.start()
    eventually(
        lambda: (
            not any(
                gateway.get("trace", q=id)[part]
                for id in (done, erased)
                for part in ("receipts", "readings", "events")
            )
        )
    )
    eventually(lambda: gateway.get("status")["sources"][2]["rejected"] == 0)
    assert [len(gateway.get("trace", q=id)["receipts"]) for id in (disputed, undelivered, unconfirmed)] == [
        2,
        1,
        1,
    ]
    verdict = verify(gateway)
    assert (verdict["problem"], verdict["pruned"] >= 6) == (None, True)
    asked = len(gateway.api.lookups(done))
    gateway.send(transaction(done))
    eventually(lambda: len(gateway.api.lookups(done)) > asked)
    time.sleep(0.5)
    assert gateway.shop.types(done) == ["payment.succeeded"]
    gateway.sql("DELETE FROM readings")
    assert "removed" in verify(gateway)["problem"]
