"""The connections of one session: at most one caller, and any number of others."""

import asyncio
import json
from collections.abc import Callable
from typing import Any

from stayline.core import (
    State,
    effects,
    inputs,
    records,
    running_calls,
)
from stayline.engine.journal import views
from stayline.engine.pipeline.runner import Pipeline
from stayline.engine.session.connection import Connection
from stayline.protocol import events
from stayline.protocol.specs import Executor

_RETURN_S = 8  # How long a tool call waits for a client that was cut off.
_TIMER_SLACK_S = 0.002


class Connections:
    def __init__(
        self, state: State, pipeline: Pipeline, feed: Callable[[inputs.Input], None]
    ) -> None:
        self.caller: Connection | None = None
        self._state, self._pipeline, self._feed = state, pipeline, feed
        self._loop = asyncio.get_running_loop()
        self._connections: list[Connection] = []
        self._unsent: dict[str, tuple[effects.RunTool, asyncio.TimerHandle]] = {}
        self._sent = {
            call.request.id for call in running_calls(state)
        }  # Perhaps, by another owner.
        self._expects_until = self._loop.time() + _RETURN_S * (state.status == "running")

    def __len__(self) -> int:
        return len(self._connections)

    def add(self, connection: Connection) -> None:
        hello, state = connection.hello, self._state
        for old in [
            c for c in self._connections if hello.instance and c.hello.instance == hello.instance
        ]:
            self.remove(old, dropped=True)
            old.close(events.Closed(reason="moved"))  # The stale one may be the one that is late.
        self._connections.append(connection)
        if hello.role == "caller":
            if displaced := self.caller:
                self.remove(displaced, dropped=False)
                displaced.close(events.Closed(reason="displaced"))
            self.caller = connection
            same = hello.instance and hello.instance == state.caller_instance
            self._pipeline.attach(connection, state.caller_heard_ms if same else 0)
            self._feed(inputs.CallerJoined(bool(hello.audio_out), hello.instance, hello.playback))
        self._sent &= state.unsettled.keys()
        for call in running_calls(state):  # It drops a call that it has had before.
            if call.request.id in self._sent and call.runner and call.runner == hello.instance:
                asked = call.request
                _ask(connection, asked.id, asked.name, json.loads(asked.arguments))
        self.offered()

    def remove(self, connection: Connection, *, dropped: bool) -> None:
        if connection in self._connections:
            self._connections.remove(connection)
            if dropped:
                self._expects_until = self._loop.time() + _RETURN_S
        if connection is self.caller:
            self.caller = None
            self._pipeline.detach(dropped=dropped)
            self._feed(inputs.CallerLeft(dropped))

    def dismiss(self, closed: events.Closed, *, to_caller: str | None = None) -> None:
        """If the session goes `to_caller`, any other caller has been displaced."""
        for _, timer in self._unsent.values():
            timer.cancel()
        for connection in list(self._connections):
            other = to_caller is not None and connection.hello.instance != to_caller
            displaced = connection is self.caller and other
            self.remove(connection, dropped=False)
            connection.close(events.Closed(reason="displaced") if displaced else closed)

    def publish(self, event: events.Event) -> None:
        for connection in tuple(self._connections):
            connection.publish(event)

    def publish_record(self, record: records.Record, seq: int, at_ms: int) -> None:
        if self._connections:
            self.publish(views.event_for(record, seq, at_ms))

    def runner_for(self, tool: str, executor: Executor) -> str:
        connection = self._offering(tool, executor, "")
        return (connection and connection.hello.instance) or ""

    def run_tool(self, call: effects.RunTool, until: float | None = None) -> None:
        """Hands the call to the instance that it was stored for, or else the latest to offer it."""
        runner = "" if call.executor == "worker" else call.runner
        if until is None:  # Well before its time-out, which would leave the outcome unknown.
            asked = self._state.unsettled.get(call.call_id)
            patience_s = asked.timeout_ms / 2000 if asked else 0
            until = min(self._expects_until, self._loop.time() + patience_s)
        if connection := self._offering(call.name, call.executor, runner):
            self._sent.add(call.call_id)
            _ask(connection, call.call_id, call.name, call.arguments)
        elif self._loop.time() < until:
            timer = self._loop.call_at(until + _TIMER_SLACK_S, self.offered)
            self._unsent[call.call_id] = call, timer
        else:
            problem = f"{call.name} did not run: no connected {call.executor} offers it."
            self._feed(inputs.ToolReturned(call.call_id, "error", problem))

    def offered(self) -> None:
        unsent, self._unsent = self._unsent, {}
        for call, timer in unsent.values():
            timer.cancel()
            if (
                open_call := self._state.unsettled.get(call.call_id)
            ) and open_call.status == "running":
                self.run_tool(call, timer.when() - _TIMER_SLACK_S)

    def _offering(self, tool: str, executor: Executor, runner: str) -> Connection | None:
        for connection in reversed(self._connections):
            if connection.runs(tool, executor) and runner in ("", connection.hello.instance):
                return connection
        return None


def _ask(connection: Connection, call_id: str, name: str, arguments: dict[str, Any]) -> None:
    connection.send(events.ToolCallRequested(call_id=call_id, name=name, arguments=arguments))
