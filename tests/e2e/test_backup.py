import json
from concurrent.futures import ThreadPoolExecutor

from tests.support.postgres import sql
from tests.support.servers import eventually
from tests.support.webhooks import new_id, transaction


def test_a_backup_under_load_is_whole_and_a_restore_repeats_the_same_ids(on_sqlite, tmp_path):
    gateway = on_sqlite.start()
    gateway.act("consumers/shop/pause")
    before = [gateway.pay() for _ in range(20)]
    with ThreadPoolExecutor(4) as pool:
        during = pool.map(lambda _: gateway.pay(), range(400))
        assert gateway.run("db", "backup", backup := tmp_path / "backup.db").returncode == 0
    assert len(list(during)) == 400
    assert backup.stat().st_mode & 0o777 == 0o600
    assert "exists already" in gateway.run("db", "backup", backup).stderr
    assert "can't write" in gateway.run("db", "backup", tmp_path / "absent" / "backup.db").stderr
    gateway.run("consumers", "resume", "shop")
    gateway.shop.wait(after := gateway.pay(), "payment.succeeded")
    gateway.drained()
    gateway.stop()

    gateway.set({"database.url": "sqlite:///backup.db"})
    gateway.run("consumers", "resume", "shop")
    gateway.start().send(transaction(after))
    gateway.drained()
    for id in (*before, after):
        first, again = gateway.shop.of(id)
        assert first["id"] == again["id"]


def test_a_copy_to_postgres_keeps_the_evidence_and_the_waiting_work(on_sqlite, postgres):
    gateway, url = on_sqlite.start(), postgres.new_database()
    gateway.shop.wait(done := gateway.pay(), "payment.succeeded")
    gateway.send(b"\0\xff not JSON")
    gateway.drained()
    gateway.shop.script = lambda request: (500, b"\0\xff")
    gateway.outcomes(undelivered := gateway.pay())
    gateway.send(transaction(unconfirmed := new_id()))
    trace = gateway.get("trace", q=done)
    assert "stop the gateway first" in gateway.run("db", "copy", url).stderr
    gateway.stop()
    gateway.start("edge").send(gateway.know(transaction(unparsed := new_id())))
    gateway.stop()

    assert json.loads(gateway.run("db", "copy", url, "--json").stdout)["receipts"] == 5
    assert "copy into a new one" in gateway.run("db", "copy", url).stderr
    gateway.set({"database.url": url})
    assert "pg_dump" in gateway.run("db", "backup", "anywhere").stderr
    gateway.shop.script = lambda request: None
    gateway.know(transaction(unconfirmed))
    assert gateway.start().get("trace", q=done) == trace
    gateway.send(transaction(done))
    for id in (undelivered, unconfirmed, unparsed, done):
        eventually(lambda id=id: gateway.shop.types(id) == ["payment.succeeded"])
    assert gateway.outcomes(done, 2) == ["forwarded", "duplicate"]
    assert gateway.run("audit", "verify").returncode == 0


def test_a_copy_that_reads_back_changed_leaves_nothing(on_sqlite, postgres):
    url = postgres.new_database()
    on_sqlite.start().shop.wait(on_sqlite.pay(), "payment.succeeded")
    on_sqlite.stop()
    sql(
        url,
        """CREATE FUNCTION spoil() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN NEW.body = ''; RETURN NEW; END $$;
        CREATE FUNCTION plant() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
            IF to_regclass('events') IS NOT NULL THEN
                CREATE OR REPLACE TRIGGER spoil BEFORE INSERT ON events FOR EACH ROW EXECUTE FUNCTION spoil();
            END IF; END $$;
        CREATE EVENT TRIGGER plant ON ddl_command_end
            WHEN TAG IN ('CREATE INDEX') EXECUTE FUNCTION plant()""",
    )
    failed = on_sqlite.run("db", "copy", url)
    assert (failed.returncode, "events read back changed" in failed.stderr) == (1, True)
    assert sql(url, "SELECT to_regclass('receipts')") == ""
