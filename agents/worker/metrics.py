"""The Prometheus metrics. They are computed when scraped, so they cost the stream nothing."""

import time
from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from unskew.agents.health import Health
from unskew.schemas.biases import Bias
from unskew.schemas.events import COUNTED_AS


class WorkerMetrics(Collector):
    def __init__(self, health: Health) -> None:
        self.health = health

    def collect(self) -> Iterator[Metric]:
        health = self.health
        yield metric("ready", "1 once this worker has restored its partitions", {(): health.ready})
        yield metric("lag_records", "Records not yet read", health.lag, "topic", "partition")
        yield metric("stage_events_total", "Events through each stage of this worker", health.events, "stage")
        yield metric("stage_cpu_seconds_total", "CPU time of each stage of this worker", health.cpu_s, "stage")
        if status := health.status:
            yield from service_metrics(status)
        yield from bias_metrics(list(health.biases))


def service_metrics(status: Mapping[str, Any]) -> Iterator[Metric]:
    """Every worker reports the same values for the whole service."""
    counts, now = status["counts"], time.time()
    taken = {kind: counts.get(kind, 0) for kind in COUNTED_AS.values()}
    outcomes = {name: count for name, count in counts.items() if name not in COUNTED_AS.values()}
    yield metric("events_total", "Events learnt from", taken, "kind")
    yield metric("outcomes_total", "Events that were joined, late, organic, repeated or dead", outcomes, "outcome")
    yield metric("dead_letters_total", "Events refused", status["dead"], "cause")
    yield metric("table_rows", "Rows in each table", status["tables"], "table")
    yield metric("score_age_seconds", "Time since the model last published", {(): now - status["published_at"] / 1000})
    if status["time"]:
        yield metric("event_time_delay_seconds", "Age of the newest event learnt", {(): now - status["time"] / 1000})


def bias_metrics(biases: list[Bias]) -> Iterator[Metric]:
    labels = ("bias", "scope")
    for name, meaning in ("estimate", "The estimate"), ("low", "Its lower 95% bound"), ("high", "Its upper 95% bound"):
        points = {(bias.bias, bias.scope, slot): value for bias in biases for slot, value in by_slot(bias, name)}
        yield metric(f"bias_{name}", meaning, points, *labels, "slot")
    statuses = {(bias.bias, bias.scope, bias.status): 1 for bias in biases}
    applied = {(bias.bias, bias.scope): bias.applied for bias in biases}
    clipped = {(bias.bias, bias.scope): bias.details.get("clipped_share") for bias in biases}
    yield metric("bias_status", "1 for the current status", statuses, *labels, "status")
    yield metric("bias_applied", "1 while the correction is applied", applied, *labels)
    yield metric("clipped_share", "The share of weights that were clipped", clipped, *labels)


def by_slot(bias: Bias, name: str) -> list[tuple[object, float | None]]:
    value = getattr(bias, name)
    return list(enumerate(value, 1)) if isinstance(value, list) else [("", value)]


def metric(name: str, meaning: str, values: Mapping[Any, float | None], *labels: str) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"unskew_{name}", meaning, labels=labels)
    for key, value in dict(values).items():  # a copy, because the worker's thread goes on writing
        if value is not None:
            family.add_metric([str(part) for part in (key if isinstance(key, tuple) else [key])], value)
    return family
