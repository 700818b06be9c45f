"""The Prometheus collector."""

from collections.abc import Iterator
from itertools import accumulate, islice

import msgspec
from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.core import Metric as Family
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from streamcot.telemetry.catalogue import MAX_LABEL_LENGTH, MAX_SERIES, SECTIONS, WORKING, Figures, Metric
from streamcot.telemetry.recorder import LATENCY_BOUNDS, Recorder


class Frames(Collector):
    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder

    def collect(self) -> Iterator[Family]:
        if frame := self.recorder.frame:
            figures = Figures(frame)
            for section in [WORKING] if frame.reading.role == "scorer" else SECTIONS:
                yield from (_family(metric, figures) for metric in SECTIONS[section])


def registry(recorder: Recorder) -> CollectorRegistry:
    private = CollectorRegistry()
    private.register(Frames(recorder))
    ProcessCollector(registry=private)
    return private


def _family(metric: Metric, figures: Figures) -> Family:
    name, found = f"streamcot_{metric.name}", metric.read(figures)
    if metric.type == "histogram":
        counts, total = found
        buckets = list(zip(map(floatToGoString, LATENCY_BOUNDS), accumulate(counts), strict=True))
        return HistogramMetricFamily(name, metric.help, buckets, total)
    kind = CounterMetricFamily if metric.type == "counter" else GaugeMetricFamily
    family = kind(name, metric.help, labels=metric.labels)
    values = (found or {}) if metric.labels else {(): found}
    series = {_labels(key): value for key, value in islice(values.items(), MAX_SERIES) if value is not None}
    for labels, value in series.items():
        family.add_metric(labels, float(value))
    return family


def _labels(key: object) -> tuple[str, ...]:
    parts = key if isinstance(key, tuple) else (key,)
    texts = (part if isinstance(part, str) else msgspec.json.encode(part).decode() for part in parts)
    return tuple(text[:MAX_LABEL_LENGTH] for text in texts)
