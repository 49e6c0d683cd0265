"""The connections of one session: at most one caller, and any number of others."""

from collections.abc import Callable

from stayline.core import effects, inputs
from stayline.core.records import Record
from stayline.engine import views
from stayline.engine.connection import Connection
from stayline.engine.pipeline import Pipeline
from stayline.protocol import events
from stayline.protocol.specs import AgentSpec


class Audience:
    def __init__(self, pipeline: Pipeline, feed: Callable[[inputs.Input], None]) -> None:
        self.caller: Connection | None = None
        self._pipeline, self._feed = pipeline, feed
        self._connections: list[Connection] = []

    def __len__(self) -> int:
        return len(self._connections)

    def add(self, connection: Connection, agent: AgentSpec) -> None:
        self._connections.append(connection)
        if connection.hello.role != "caller":
            return
        if displaced := self.caller:
            self.remove(displaced)
            displaced.close(events.Closed(reason="displaced"))
        self.caller = connection
        self._pipeline.attach(connection, agent)
        self._feed(inputs.CallerJoined(hears=connection.hello.audio_out is not None))

    def remove(self, connection: Connection) -> None:
        if connection in self._connections:
            self._connections.remove(connection)
        if connection is self.caller:
            self.caller = None
            self._pipeline.detach()
            self._feed(inputs.CallerLeft())

    def dismiss(self, closed: events.Closed) -> None:
        for connection in list(self._connections):
            self.remove(connection)
            connection.close(closed)

    def run_media(self) -> None:
        if self.caller:
            self._pipeline.run_media(self.caller)

    def publish(self, event: events.Event) -> None:
        for connection in tuple(self._connections):
            connection.publish(event)

    def publish_record(self, record: Record, seq: int, at_ms: int) -> None:
        if self._connections:
            self.publish(views.event_for(record, seq, at_ms))

    def run_tool(self, call: effects.RunTool) -> None:
        """Hands the call to the latest connection that offered to run this tool."""
        for connection in reversed(self._connections):
            if connection.runs(call.name, call.executor):
                connection.send(
                    events.ToolCallRequested(
                        call_id=call.call_id, name=call.name, arguments=call.arguments
                    )
                )
                return
        problem = f"{call.name} did not run: no connected {call.executor} offers it."
        self._feed(inputs.ToolReturned(call.call_id, "error", problem))
