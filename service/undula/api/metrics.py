"""Prometheus metrics. With several workers, each writes to files that any of them adds up."""

import asyncio
import contextlib
import functools
import os
import re
import threading
from bisect import bisect_left
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from prometheus_client import (
    REGISTRY,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    generate_latest,
    multiprocess,
)

from undula.core.model import AnyModel, Measure, Observer

_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 2.5, 10, 60)
_registering = threading.Lock()
_SIZES = (1, 2, 4, 8, 16, 32, 64, 128, 256, 1024)


class Timings(Histogram):
    def observe_all(self, amounts: list[float]) -> None:
        """One write for each bucket: 0.17 µs an amount in a batch of 16, where `observe` takes 0.55."""
        counts: dict[int, int] = {}
        for amount in amounts:
            bucket = bisect_left(self._upper_bounds, amount)
            counts[bucket] = counts.get(bucket, 0) + 1
        self._sum.inc(sum(amounts))
        for bucket, count in counts.items():
            self._buckets[bucket].inc(count)


REQUESTS = Counter("undula_requests", "HTTP requests answered", ["route", "model", "status"])
REQUEST_SECONDS = Timings("undula_request_seconds", "Time to answer", ["route", "model"], buckets=_SECONDS)
REFUSALS = Counter("undula_refusals", "Requests and sessions refused, by the error's code", ["code"])
QUEUE_SECONDS = Timings("undula_queue_seconds", "Time spent waiting for a batch", ["model"], buckets=_SECONDS)
COMPUTE_SECONDS = Histogram("undula_compute_seconds", "Time to run a batch", ["model"], buckets=_SECONDS)
BATCH_SIZE = Histogram("undula_batch_size", "Items in a batch", ["model"], buckets=_SIZES)
QUEUE_DEPTH = Gauge("undula_queue_depth", "Requests waiting", ["model"], multiprocess_mode="livesum")
OPEN_SESSIONS = Gauge("undula_open_sessions", "Open sessions", ["model"], multiprocess_mode="livesum")
LOADED = Gauge(
    "undula_model_loaded",
    "Workers serving this version",
    ["model", "task", "version", "device"],
    multiprocess_mode="livesum",
)


@functools.cache
def _exported(measure: Measure) -> Any:
    described = f"undula_{measure.name}", measure.meaning, ["model", *measure.labels]
    return Timings(*described, buckets=measure.buckets) if measure.buckets else Counter(*described)


class ModelMetrics(Observer):
    def __init__(self, name: str) -> None:
        self._name = name
        self._waits, self._compute = QUEUE_SECONDS.labels(name), COMPUTE_SECONDS.labels(name)
        self._sizes, self._depth = BATCH_SIZE.labels(name), QUEUE_DEPTH.labels(name)
        self._last_depth = 0
        self._known: dict[tuple[str, tuple[str, ...]], Any] = {}

    def ran(self, size: int, waits: list[float], seconds: float, depth: int) -> None:
        self._waits.observe_all(waits)
        self._compute.observe(seconds)
        self._sizes.observe(size)
        if depth != self._last_depth:
            self._last_depth = depth
            self._depth.set(depth)

    def count(self, counter: Measure, times: int, *labels: str) -> None:
        self._series(counter, labels).inc(times)

    def observe(self, histogram: Measure, amounts: list[float], *labels: str) -> None:
        self._series(histogram, labels).observe_all(amounts)

    def _series(self, measure: Measure, labels: tuple[str, ...]) -> Any:
        if (series := self._known.get((measure.name, labels))) is None:
            with _registering:  # models run on several threads
                series = self._known[measure.name, labels] = _exported(measure).labels(self._name, *labels)
        return series


class RequestMetrics:
    """The requests of a batch end in one turn of the event loop, and are recorded together in the next."""

    def __init__(self, route: str, model: str, status: int) -> None:
        self._count, self._timing = (
            REQUESTS.labels(route, model, status),
            REQUEST_SECONDS.labels(route, model),
        )
        self._pending: list[float] = []

    def add(self, seconds: float) -> None:
        if not self._pending:
            asyncio.get_running_loop().call_soon(self._record)
        self._pending.append(seconds)

    def _record(self) -> None:
        times, self._pending = self._pending, []
        self._count.inc(len(times))
        self._timing.observe_all(times)


for_request = functools.cache(RequestMetrics)


def show_loaded(before: Iterable[AnyModel], now: Iterable[AnyModel]) -> None:
    old, new = ({(m.name, m.task, m.version, m.device.name) for m in models} for models in (before, now))
    for labels in old | new:
        LOADED.labels(*labels).set(labels in new)
        if labels not in new and "PROMETHEUS_MULTIPROC_DIR" not in os.environ:  # workers' files cannot forget
            LOADED.remove(*labels)


def render() -> bytes:
    folder = os.environ.get("PROMETHEUS_MULTIPROC_DIR")
    if not folder:
        return generate_latest(REGISTRY)
    _bury_dead_workers(Path(folder))
    registry = CollectorRegistry()
    multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return generate_latest(registry)


def _bury_dead_workers(folder: Path) -> None:
    """uvicorn replaces a dead worker without telling anyone, and its gauges would count for ever."""
    if os.name != "posix":  # elsewhere, signal 0 is not a harmless question
        return
    for pid in {int(re.sub(r"\D", "", path.name)) for path in folder.glob("gauge_live*.db")}:
        try:
            os.kill(pid, 0)
        except ProcessLookupError:
            with contextlib.suppress(FileNotFoundError):
                multiprocess.mark_process_dead(pid)  # type: ignore[no-untyped-call]
