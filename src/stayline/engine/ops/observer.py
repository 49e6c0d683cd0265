"""Tells the operator of each record, once it is stored: in metrics, traces and the log."""

import asyncio

from stayline.config.log import log
from stayline.config.settings import Config
from stayline.core import State, records
from stayline.engine.ops.metrics import Metrics
from stayline.engine.ops.traces import Traces


class Observer:
    def __init__(self, config: Config, metrics: Metrics) -> None:
        self._metrics, self._settings = metrics, config.log
        self._traces = Traces(config.traces) if config.traces else None

    def stored(self, state: State, project: str, record: records.Record, at_ms: int) -> None:
        cause = ""
        if isinstance(record, records.TurnEnded):
            cause = next((t.cause for t in reversed(state.turns) if t.turn == record.turn), "")
            if self._traces:
                self._traces.turn_ended(state, project, record, at_ms)
        self._metrics.count(record, cause)
        if self._settings.level == "info":
            self._log(state.id, record)

    async def close(self) -> None:
        if self._traces:
            await asyncio.to_thread(self._traces.close)

    def _log(self, session: str, record: records.Record) -> None:
        match record:
            case records.StatusChanged():
                log.info(f"A session is {record.status}", session=session, reason=record.reason)
            case records.TurnEnded():
                facts = {name: getattr(record, name) for name in ("turn", "outcome", "latency_ms")}
                log.info("A turn ended", session=session, **facts)
            case records.ToolFinished():
                log.info("A tool ended", session=session, tool=record.name, outcome=record.outcome)
            case records.UserSaid() if self._settings.transcripts:
                log.info("The user said", session=session, text=record.text)
            case records.ReplyEnded() if self._settings.transcripts and record.text:
                log.info("The agent said", session=session, text=record.text)
