"""One client's connection to a session, whatever carries it."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from typing import Any, Protocol

from stayline.engine.auth import permissions
from stayline.engine.base.task_group import BackgroundTasks
from stayline.engine.journal import views
from stayline.engine.pipeline.runner import Pipeline
from stayline.protocol import commands, events
from stayline.protocol.errors import InvalidRequest, StaylineError
from stayline.protocol.events import AudioChunk, Event, Sink
from stayline.protocol.principal import Principal
from stayline.protocol.specs import Executor
from stayline.store.sessions import Moved

_MAX_IN_FLIGHT = 64
Incoming = commands.Command | commands.Playback | commands.Offer


class Attached(Protocol):
    """A connection, or a relay for one, as its socket sees it."""

    def receive(self, message: Incoming) -> None: ...
    def receive_audio(self, data: bytes) -> None: ...
    def reject(self, error: StaylineError, command_id: str | None = None) -> None: ...
    def heard_ms(self) -> int | None: ...
    def disconnect(self, *, dropped: bool = False) -> None: ...


class Host(Protocol):
    """The session, as a connection sees it."""

    async def execute(
        self, principal: Principal, command: commands.Command, audio_ms: int | None
    ) -> None: ...
    def heard_ms(self) -> int | None: ...
    def offered(self) -> None: ...
    def detach(self, connection: "Connection", *, dropped: bool) -> None: ...


class Connection:
    def __init__(
        self,
        host: Host,
        pipeline: Pipeline,
        principal: Principal,
        hello: commands.Hello,
        sink: Sink,
        tasks: BackgroundTasks,
    ) -> None:
        self.principal, self.hello = principal, hello
        self._host, self._pipeline, self._sink, self._tasks = host, pipeline, sink, tasks
        self._held: list[Event] | None = None  # New durable events wait while old ones replay.
        self._replaying: asyncio.Task[None] | None = None
        self._replay_failed = False
        self._tools, self._takes_audio = set(hello.tools), bool(hello.audio_in)
        self._in_flight = 0
        self._closing: events.Closed | None = None
        self._gone = False

    def runs(self, tool: str, executor: Executor) -> bool:
        offered_as = "worker" if self.hello.as_worker else self.hello.role
        return offered_as == executor and bool({tool, "*"} & self._tools)

    def receive(self, message: Incoming) -> None:
        """Takes a client's message. A command is answered by `ack` or `rejected`."""
        if self._closing or self._gone:
            return
        if isinstance(message, commands.Playback):
            permissions.check_role(self.hello, message)
            self._pipeline.played(message.reply, message.played_ms)
        elif isinstance(message, commands.Offer):
            self._tools = set(message.tools)
            self._host.offered()
        elif self._in_flight >= _MAX_IN_FLIGHT:
            error = InvalidRequest("Too many commands are in flight. Wait for their acks.")
            self.reject(error, message.id)
        else:
            # Its place in the audio is noted now, as more may come before its task begins.
            self._begin(self._execute(message, self._pipeline.received_ms))

    def receive_audio(self, data: bytes) -> None:
        if not self._takes_audio:
            raise InvalidRequest(
                "This connection takes no audio. It needs a session that is not text-only, and "
                "a hello with the role caller and an audio_in."
            )
        if not (self._closing or self._gone):
            self._pipeline.hear(data)

    def heard_ms(self) -> int | None:
        return self._host.heard_ms() if self.hello.audio_in and not self._closing else None

    def disconnect(self, *, dropped: bool = False) -> None:
        """The client has gone. Only one that reconnects can be said to have `dropped`."""
        if not self._gone:
            self._gone = True
            self._host.detach(self, dropped=dropped and bool(self.hello.instance))

    def publish(self, event: Event) -> None:
        """Sends one of the session's events, as far as this client may see it."""
        if self._held is not None and isinstance(event, events.DurableEvent):
            self._held.append(event)
        else:
            self._show(event)

    def send(self, event: Event) -> None:
        if not self._gone:
            self._sink.send_event(event)

    def send_audio(self, chunk: AudioChunk) -> None:
        if not self._gone:
            self._sink.send_audio(chunk)

    def reject(self, error: StaylineError, command_id: str | None = None) -> None:
        self.send(events.Rejected(id=command_id, code=error.code, message=str(error)))

    def replay(self, pages: AsyncIterator[list[Event]]) -> None:
        self._held = []
        self._replaying = self._begin(self._replay(pages))

    def close(self, closed: events.Closed) -> None:
        """Says why and closes, once what is in flight has been answered."""
        self._closing = self._closing or closed
        if not self._in_flight and not self._gone:
            self.send(self._closing)
            self._gone = True
            self._sink.close()

    def _show(self, event: Event) -> None:
        if shown := event if self.principal.controls else views.for_caller(event):
            self.send(shown)

    def _begin(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._in_flight += 1
        (task := self._tasks.spawn(work)).add_done_callback(self._finished)
        return task

    def _finished(self, _: asyncio.Task[None]) -> None:
        self._in_flight -= 1
        if self._closing:
            self.close(self._closing)

    async def _execute(self, command: commands.Command, audio_ms: int | None) -> None:
        refusal: StaylineError | None = None
        try:
            permissions.check_role(self.hello, command)
            await self._host.execute(self.principal, command, audio_ms)
        except StaylineError as error:
            refusal = error
        if self._replaying and not self._replaying.done():
            await asyncio.wait([self._replaying])  # An answer follows its command's events.
        if self.hello.instance and (self._replay_failed or isinstance(refusal, Moved)):
            return  # It will be sent again.
        if refusal:
            self.reject(refusal, command.id)
        else:
            self.send(events.Ack(id=command.id))

    async def _replay(self, pages: AsyncIterator[list[Event]]) -> None:
        try:
            async for page in pages:
                for event in page:
                    self._show(event)
                await self._sink.drain()
        except StaylineError as error:  # Going on would leave a gap.
            self.reject(error)
            self._held, self._replay_failed = [], True
            self._closing = events.Closed(reason="moved")
            self._host.detach(self, dropped=True)
        held, self._held = self._held or [], None
        for event in held:
            self._show(event)
