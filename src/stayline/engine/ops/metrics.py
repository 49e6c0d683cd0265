"""Prometheus metrics, counted from the records that this worker has stored."""

import asyncio
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client import generate_latest as as_text
from prometheus_client.core import Metric

from stayline.core import records
from stayline.engine.base import peer_messages as messages
from stayline.engine.base.capacity import Capacity
from stayline.engine.base.peers import Exchange, Peers
from stayline.protocol.errors import Overloaded, StaylineError

NUMBER_VARIABLE = "_STAYLINE_WORKER"  # How a supervisor tells a worker its number.
_SECONDS = (0.05, 0.1, 0.2, 0.3, 0.5, 0.75, 1, 1.5, 2, 3, 5, 10, 30)


class Metrics:
    def __init__(self, peers: Peers, capacity: Capacity) -> None:
        self._peers, self._registry = peers, CollectorRegistry()
        self._number = os.environ.get(NUMBER_VARIABLE, "0")
        peers.on(messages.ReadMetrics, self._on_metrics)
        ours: dict[str, Any] = {"namespace": "stayline", "registry": self._registry}
        ProcessCollector(registry=self._registry)
        Gauge("calls", "Calls with audio.", **ours).set_function(lambda: capacity.calls)
        late = Gauge("tick_lateness_seconds", "How late the media tick runs.", **ours)
        late.set_function(lambda: capacity.lateness_ms / 1000 * bool(capacity.calls))
        tasks = Gauge("asyncio_tasks", "Tasks on the event loop.", **ours)
        tasks.set_function(lambda: len(asyncio.all_tasks()))
        self._refused = Counter("refusals", "Requests past a limit.", ["code"], **ours)
        self.webhooks = Counter("webhooks", "Tries at sending one.", ["outcome"], **ours)
        self.turn_scores = Counter("turn_scores", "Requests to Smart Turn.", ["outcome"], **ours)
        self._started = Counter("sessions_started", "Sessions started.", **ours)
        self._ended = Counter("sessions_ended", "Sessions ended.", ["reason"], **ours)
        self._taken = Counter("takeovers", "Active sessions taken from another worker.", **ours)
        self._turns = Counter("turns", "Turns ended.", ["cause", "outcome"], **ours)
        self._tools = Counter("tool_calls", "Tool calls ended.", ["executor", "outcome"], **ours)
        self._problems = Counter("problems", "Warnings and errors.", ["severity", "code"], **ours)
        self._restarts = Counter("model_restarts", "Of a model's connection.", ["reason"], **ours)
        self._usage = Counter("usage", "Tokens, characters and ms of audio.", ["of"], **ours)
        ours["buckets"] = _SECONDS
        self._latency = Histogram("turn_latency_seconds", "From input to first output.", **ours)
        self._stages = Histogram("stage_seconds", "Each stage's part in it.", ["stage"], **ours)

    def count(self, record: records.Record, cause: str) -> None:
        """`cause` is that of the turn which the record ends."""
        for name, amount in getattr(record, "usage", {}).items():
            self._usage.labels(name).inc(amount)
        match record:
            case records.TurnEnded():
                self._turns.labels(cause, record.outcome).inc()
                if record.latency_ms is not None and cause in ("voice", "text", "keypad"):
                    self._latency.observe(record.latency_ms / 1000)
                for stage, took_ms in record.stages_ms.items():
                    self._stages.labels(stage).observe(took_ms / 1000)
            case records.ToolFinished():
                self._tools.labels(record.executor, record.outcome).inc()
            case records.StatusChanged(is_start=True):
                self._started.inc()
            case records.StatusChanged(reason="recovered"):
                self._taken.inc()
            case records.StatusChanged(is_end=True):
                self._ended.labels(record.reason if record.status == "stopped" else "error").inc()
            case records.ProblemReported():
                self._problems.labels(record.severity, record.code).inc()
            case records.ConnectionRestarted():
                self._restarts.labels(record.reason).inc()

    def refused(self, error: StaylineError) -> StaylineError:
        self._refused.labels(error.code).inc()
        return error

    @contextmanager
    def counting_refusals(self) -> Iterator[None]:
        try:
            yield
        except Overloaded as error:
            self.refused(error)
            raise

    async def exposition(self, workers: Iterable[str]) -> bytes:
        """A scrape lands on any worker, so it gathers the others'. Each has a `worker` label."""
        found = {self._number: self._families()}

        async def ask(worker: str) -> None:
            with suppress(StaylineError):
                answer = await self._peers.ask(worker, messages.ReadMetrics())
                found[answer.number] = answer.families

        await asyncio.gather(*(ask(worker) for worker in workers if worker != self._peers.name))
        merged: dict[str, Metric] = {}
        for number, families in sorted(found.items()):
            for its in families:
                family = merged.setdefault(its.name, Metric(its.name, its.documentation, its.type))
                for sample in its.samples:
                    family.add_sample(sample.name, sample.labels | {"worker": number}, sample.value)
        return as_text(_Gathered(merged.values()))

    def _families(self) -> list[messages.Family]:
        return [
            messages.Family(
                name=family.name,
                documentation=family.documentation,
                type=family.type,
                samples=[
                    messages.Sample(name=sample.name, labels=sample.labels, value=sample.value)
                    for sample in family.samples
                    if not sample.name.endswith("_created")
                ],
            )
            for family in self._registry.collect()
        ]

    async def _on_metrics(
        self, request: messages.ReadMetrics, exchange: Exchange
    ) -> messages.MetricsRead:
        return messages.MetricsRead(number=self._number, families=self._families())


class _Gathered:
    def __init__(self, families: Iterable[Metric]) -> None:
        self._families = families

    def collect(self) -> Iterable[Metric]:
        return self._families
