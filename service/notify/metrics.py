"""How delivery stands, for Prometheus."""

from collections.abc import Collection, Iterator

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from oddframe.service.notify.outlet import Outlet


class NotifyMetrics(Collector):
    def __init__(self, outlets: Collection[Outlet]) -> None:
        self._outlets = outlets

    def collect(self) -> Iterator[Metric]:
        name, labels = "oddframe_notifications", ["receiver"]
        delivered = CounterMetricFamily(f"{name}_delivered", "Accepted", labels=labels)
        failed = CounterMetricFamily(f"{name}_failed", "Attempts that failed", labels=labels)
        dropped = CounterMetricFamily(f"{name}_dropped", "Given up", labels=[*labels, "cause"])
        bare = CounterMetricFamily(f"{name}_without_picture", "Accepted in part", labels=labels)
        waiting = GaugeMetricFamily(f"{name}_waiting", "In the outbox", labels=labels)
        failing = GaugeMetricFamily(f"{name}_failing", "1 while it cannot be told", labels=labels)
        for outlet in self._outlets:
            delivered.add_metric([outlet.name], outlet.courier.delivered)
            failed.add_metric([outlet.name], outlet.courier.failed)
            bare.add_metric([outlet.name], outlet.courier.without_picture)
            waiting.add_metric([outlet.name], len(outlet.outbox))
            failing.add_metric([outlet.name], bool(outlet.courier.trouble))
            for cause, count in outlet.dropped.items():
                dropped.add_metric([outlet.name, cause], count)
        yield from (delivered, failed, dropped, bare, waiting, failing)
