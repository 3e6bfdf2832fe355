"""Prometheus metrics. They come from the database, so every node tells the same."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import get_args

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from gateway.model.alert import AlertType
from gateway.model.claim import Outcome
from gateway.operations.status import ConsumerStatus, SourceStatus, Status, status
from gateway.store import tallies
from gateway.store.database import Transaction

OUTCOMES = tuple(each for each in get_args(Outcome) if each != "pending")
# Every label is listed, so that a series starts at 0 and its first increase shows.
COUNTS = (
    ("webhooks", "Requests to a source, by their answer", "source", "status", ("200", "401", "503")),
    ("outcomes", "Receipts that reached an outcome", "source", "outcome", OUTCOMES),
    ("attempts", "Attempts to deliver an event", "consumer", "result", ("delivered", "failed")),
)
TIMINGS = (
    ("acknowledgement", "From an authentic webhook's last byte to its 200", "source"),
    ("confirmation", "From a receipt's arrival to its event", "source"),
    ("delivery", "From an event, or its replay, to the consumer's 2xx", "consumer"),
)


def metrics(tx: Transaction) -> bytes:
    return generate_latest(_Metrics(status(tx), tallies.totals(tx)))


class _Metrics(Collector):
    def __init__(self, found: Status, totals: dict[tuple[str, str, str], float]) -> None:
        self._status, self._totals = found, totals
        self._owners: dict[str, Sequence[SourceStatus | ConsumerStatus]] = {
            "source": found.sources,
            "consumer": found.consumers,
        }

    def collect(self) -> Iterator[Metric]:
        for metric, about, kind, label_name, labels in COUNTS:
            counter = CounterMetricFamily(f"gateway_{metric}", about, labels=[kind, label_name])
            for name in self._names(kind):
                for label in labels:
                    counter.add_metric([name, label], self._totals.get((metric, name, label), 0))
            yield counter
        for metric, about, kind in TIMINGS:
            histogram = HistogramMetricFamily(f"gateway_{metric}_seconds", about, labels=[kind])
            for name in self._names(kind):
                counts = accumulate(self._totals.get((metric, name, each), 0) for each in tallies.BUCKETS)
                seconds = self._totals.get((metric, name, tallies.SUM), 0)
                histogram.add_metric([name], list(zip(tallies.BUCKETS, counts, strict=True)), seconds)
            yield histogram
        for kind, what in (("source", "receipts"), ("consumer", "events")):
            yield self._gauge(kind, "backlog", f"How many {what} wait")
            yield self._gauge(kind, "backlog_age_seconds", f"How long the oldest of those {what} has waited")
        yield self._gauge("consumer", "paused", "1 while its events are held")
        alerts = GaugeMetricFamily("gateway_open_alerts", "Alerts that are open", labels=["type"])
        for type in get_args(AlertType):
            alerts.add_metric([type], sum(alert.type == type for alert in self._status.alerts))
        yield alerts

    def _names(self, kind: str) -> list[str]:
        return [each.name for each in self._owners[kind]]

    def _gauge(self, kind: str, field: str, about: str) -> Metric:
        gauge = GaugeMetricFamily(f"gateway_{kind}_{field}", about, labels=[kind])
        for each in self._owners[kind]:
            gauge.add_metric([each.name], float(getattr(each, field) or 0))
        return gauge
