"""OpenTelemetry traces: a span for each turn, and under it one for each stage and tool call.

They are made from the records once a turn has ended, so they cost a call nothing while it waits.
"""

from collections.abc import Iterator

from stayline.config.extras import how_to_install
from stayline.config.settings import TraceSettings
from stayline.core import State, records
from stayline.protocol.errors import InvalidRequest

_STAGES = ("listen", "tools", "think", "clause", "speak")
_NS = 1_000_000
_EXPORT_S = 5


class Traces:
    def __init__(self, settings: TraceSettings) -> None:
        try:
            from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
            from opentelemetry.sdk.resources import Resource
            from opentelemetry.sdk.trace import TracerProvider
            from opentelemetry.sdk.trace.export import BatchSpanProcessor
        except ModuleNotFoundError:
            raise InvalidRequest(
                f"[traces] needs OpenTelemetry. {how_to_install('otel')}"
            ) from None
        headers = {name: value.get_secret_value() for name, value in settings.headers.items()}
        exporter = OTLPSpanExporter(settings.url, headers=headers, timeout=_EXPORT_S)
        self._provider = TracerProvider(resource=Resource.create({"service.name": "stayline"}))
        self._provider.add_span_processor(BatchSpanProcessor(exporter))
        self._tracer = self._provider.get_tracer("stayline")

    def turn_ended(self, state: State, project: str, ended: records.TurnEnded, at_ms: int) -> None:
        from opentelemetry import context, trace

        if not (turn := next((t for t in reversed(state.turns) if t.turn == ended.turn), None)):
            return
        about = {"session.id": state.id, "stayline.project": project}
        facts: dict[str, str | int] = {
            "turn": turn.turn,
            "cause": turn.cause,
            "outcome": ended.outcome,
        }
        facts |= {"reason": ended.reason or "", "latency_ms": ended.latency_ms or 0}
        began_ms = min(turn.started_at_ms, ended.input_at_ms or at_ms)
        span = self._tracer.start_span(
            "turn",
            context.Context(),
            attributes=about | {f"stayline.{name}": value for name, value in facts.items()},
            start_time=began_ms * _NS,
        )
        if ended.outcome == "error":
            span.set_status(trace.StatusCode.ERROR, ended.reason)
        inside = trace.set_span_in_context(span)
        for name, from_ms, to_ms in _parts(state, ended, began_ms, at_ms):
            part = self._tracer.start_span(name, inside, attributes=about, start_time=from_ms * _NS)
            part.end(to_ms * _NS)
        span.end(at_ms * _NS)

    def close(self) -> None:
        """Blocks while the last spans are sent."""
        self._provider.shutdown()


def _parts(
    state: State, ended: records.TurnEnded, began_ms: int, now_ms: int
) -> Iterator[tuple[str, int, int]]:
    for stage in _STAGES:
        if (took_ms := ended.stages_ms.get(stage)) is not None:
            yield stage, began_ms, (began_ms := began_ms + took_ms)
    for entry in reversed(state.history):
        if entry.turn < ended.turn:
            return
        for call in entry.calls if entry.turn == ended.turn else ():
            yield f"tool {call.request.name}", call.started_at_ms, call.ended_at_ms or now_ms
