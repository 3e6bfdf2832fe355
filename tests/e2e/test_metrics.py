import json
import re
import subprocess
from contextlib import closing
from pathlib import Path
from typing import get_args

from prometheus_client.parser import text_string_to_metric_families

from gateway.model.alert import AlertType
from gateway.operations.alerts import CURES
from tests.support.servers import eventually
from tests.support.webhooks import new_id, transaction

ROOT = Path(__file__).parents[2]
RULES = ROOT / "config/prometheus-rules.yml"


def scrape(gateway):
    text = gateway.admin.get("/metrics").raise_for_status().text
    return {
        (
            sample.name.removeprefix("gateway_"),
            *(value for _, value in sorted(sample.labels.items())),
        ): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def test_metrics_sum_every_process_and_node_and_outlive_them(gateway):
    gateway.set({"consumers.shop.events": ["payment.*"]})
    with closing(gateway.start().another_node()) as other:
        other.start("edge")
        body = gateway.know(transaction(id := new_id()))
        gateway.send(body)
        gateway.shop.wait(id, "payment.succeeded")
        other.send(body)
        gateway.shop.wait(other.pay(), "payment.succeeded")
        assert other.post(body, headers={}).status_code == 401
        gateway.act("consumers/shop/pause")
        gateway.outcomes(other.pay())
        assert other.stop() == gateway.stop() == [0]
        gateway.start()
        expected = {
            ("webhooks_total", "monkeypay", "200"): 4,
            ("webhooks_total", "monkeypay", "401"): 1,
            ("webhooks_total", "celcoin", "200"): 0,
            ("outcomes_total", "forwarded", "monkeypay"): 3,
            ("outcomes_total", "duplicate", "monkeypay"): 1,
            ("attempts_total", "shop", "delivered"): 2,
            ("acknowledgement_seconds_count", "monkeypay"): 4,
            ("confirmation_seconds_bucket", "60.0", "monkeypay"): 3,
            ("delivery_seconds_bucket", "shop", "60.0"): 2,
            ("consumer_backlog", "shop"): 1,
            ("consumer_paused", "shop"): 1,
            ("open_alerts", "alert.rejected"): 1,
        }
        found = scrape(gateway)
        assert {key: found[key] for key in expected} == expected
        assert found["consumer_backlog_age_seconds", "shop"] > 0
        assert gateway.admin.get("/metrics", headers={"authorization": ""}).status_code == 401


def test_a_receipt_that_is_asked_about_again_counts_once(on_sqlite):
    on_sqlite.set({"sources.monkeypay.confirm_within": "200ms"})
    on_sqlite.start().send(transaction(id := new_id()))
    assert on_sqlite.outcomes(id) == ["unconfirmed"]
    asked = len(on_sqlite.api.lookups(id))
    eventually(lambda: len(on_sqlite.api.lookups(id)) > asked, 30)
    on_sqlite.stop()
    assert scrape(on_sqlite.start())["outcomes_total", "unconfirmed", "monkeypay"] == 1


def test_promtool_accepts_the_metrics_and_the_rules_fire(on_sqlite, needs, tmp_path):
    needs("promtool", "prometheus")
    text = on_sqlite.start().admin.get("/metrics").text
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    subprocess.run(["promtool", "check", "rules", RULES], check=True)
    assert all(f"\n{name}{{" in text for name in re.findall(r"gateway_\w+", RULES.read_text()))
    series = {
        'up{job="gateway"}': "1x30",
        'gateway_consumer_backlog_age_seconds{consumer="shop"}': "0+60x30",
    }
    firing = 'ALERTS{alertname="GatewayDeliveryLate",alertstate="firing",consumer="shop",severity="critical"}'
    case = {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [
            {"expr": "ALERTS", "eval_time": "10m", "exp_samples": []},
            {"expr": "ALERTS", "eval_time": "20m", "exp_samples": [{"labels": firing, "value": 1}]},
        ],
    }
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": [case]}))
    subprocess.run(["promtool", "test", "rules", tmp_path / "test.yml"], check=True)


def test_every_alert_has_its_cure_and_its_place_in_the_manual():
    assert CURES.keys() == set(get_args(AlertType))
    page = (ROOT / "docs/alerts.md").read_text()
    names = [type.removeprefix("alert.") for type in CURES] + re.findall(r"alert: (\w+)", RULES.read_text())
    assert [name for name in names if f"| `{name}` |" not in page] == []
