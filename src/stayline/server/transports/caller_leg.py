"""The server's side of one client's connection to a session, whatever protocol it speaks."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple, Protocol

from stayline.engine.base.task_group import BackgroundTasks
from stayline.engine.engine import Attached
from stayline.protocol.errors import InvalidRequest, StaylineError
from stayline.protocol.events import Sink
from stayline.protocol.specs import AudioFormat
from stayline.server.http.message_limits import MAX_MESSAGE_BYTES
from stayline.server.transports.ordered_output import OrderedOutput

_MAX_QUEUED_AUDIO_MS = 60_000  # As much as the engine takes at once.
_MAX_QUEUED_FRAMES = 12_000  # They are passed on in one go, while other calls wait.
_MESSAGE_OVERHEAD = 4_096  # So that the number of queued messages is bounded too.
_FAILED = "The call failed. The server's log has the details."

Step = Callable[[], Awaitable[None] | None]


class Translator(Sink, Protocol):
    """Puts the session's output, and what goes wrong, in the client's protocol."""

    def fail(self, error: StaylineError) -> None:
        """The call cannot begin or go on. Says so, and closes the socket."""

    def audio_dropped(self, error: StaylineError) -> None:
        """Some of the caller's audio was not taken. The call goes on."""


class _Queued(NamedTuple):
    step: Step
    message_bytes: int = 0
    audio_bytes: int = 0
    holds_audio: bool = True


class CallerLeg:
    """Times the start, queues input that cannot be taken yet, and disconnects exactly once.

    A client sends without waiting for the engine, and may leave before the engine has answered.
    What it sent is then carried out in order, and only after that is it disconnected.
    """

    _translator: Translator
    _max_audio_bytes: int

    def __init__(self, tasks: BackgroundTasks, start_s: float, on_late: Callable[[], None]) -> None:
        """Calls `on_late` unless `start` or `end` comes within `start_s`."""
        self.started = self._ended = False
        self.connection: Attached | None = None
        self._tasks = tasks
        self._start_timer = asyncio.get_running_loop().call_later(start_s, on_late)
        self._queue: deque[_Queued] = deque()
        self._message_bytes = self._audio_bytes = self._holding_audio = 0
        self._working = self._dropped = False

    @property
    def connecting(self) -> bool:
        return self.started and not self.connection

    def start(
        self,
        translator: Translator,
        connect: Callable[[Sink], Awaitable[Attached]],
        audio_in: AudioFormat | None,
        *,
        ordered: bool = False,
        then: Step | None = None,
    ) -> None:
        """`then` runs once the early input has gone in. For `ordered`, see `OrderedOutput`."""
        self._start_timer.cancel()
        self._translator, self.started, self._working = translator, True, True
        self._max_audio_bytes = (audio_in or AudioFormat()).bytes_in(_MAX_QUEUED_AUDIO_MS)
        sink = OrderedOutput(translator) if ordered else translator
        self._tasks.spawn(self._guarded(partial(self._connect, connect, sink, then)))

    def receive_audio(self, data: bytes) -> None:
        """Goes straight to the session, unless something that it must follow is still queued."""
        if (connection := self.connection) and not self._holding_audio:
            try:
                connection.receive_audio(data)
            except StaylineError as error:
                self._translator.audio_dropped(error)
        elif self._audio_bytes + len(data) > self._max_audio_bytes:
            why = "Too much audio is waiting, so some was dropped. Send it slower."
            self._translator.audio_dropped(InvalidRequest(why))
        else:
            size = max(len(data), self._max_audio_bytes // _MAX_QUEUED_FRAMES)
            self._append(_Queued(partial(self._pass_on, data), audio_bytes=size))

    def enqueue(self, step: Step, size: int, *, holds_audio: bool = False) -> None:
        """Runs the step for a message of this size once connected, and after all earlier steps.

        Once connected, later audio overtakes it unless it `holds_audio`.
        """
        if self._message_bytes > MAX_MESSAGE_BYTES:
            raise InvalidRequest("Too many messages are waiting. Send them slower.")
        self._append(_Queued(step, size + _MESSAGE_OVERHEAD, holds_audio=holds_audio))

    def end(self, *, dropped: bool = False) -> None:
        """The client has gone: `dropped`, if it did not mean to."""
        if not self._ended:
            self._ended, self._dropped = True, dropped
            self._start_timer.cancel()
            if self.connection and not self._working:
                self.connection.disconnect(dropped=dropped)

    def _append(self, item: _Queued) -> None:
        if self._ended:
            return
        self._queue.append(item)
        self._count(item, 1)
        if not self._working:
            self._working = True
            self._tasks.spawn(self._guarded(self._work_off))

    def _count(self, item: _Queued, sign: int) -> None:
        self._message_bytes += sign * item.message_bytes
        self._audio_bytes += sign * item.audio_bytes
        self._holding_audio += sign * item.holds_audio

    async def _connect(
        self, connect: Callable[[Sink], Awaitable[Attached]], sink: Sink, then: Step | None
    ) -> None:
        self.connection = await connect(sink)
        await self._work_off()
        if then and not self._ended:
            await _run(then)

    async def _work_off(self) -> None:
        assert self.connection
        try:
            while self._queue:
                await _run((item := self._queue.popleft()).step)
                self._count(item, -1)
        finally:
            self._working = False
            if self._ended:
                self.connection.disconnect(dropped=self._dropped)

    async def _guarded(self, work: Callable[[], Awaitable[None]]) -> None:
        try:
            await work()
        except StaylineError as error:
            self._translator.fail(error)
        except Exception:
            self._translator.fail(StaylineError(_FAILED))
            raise

    def _pass_on(self, audio: bytes) -> None:
        assert self.connection
        try:
            self.connection.receive_audio(audio)
        except StaylineError as error:
            self._translator.audio_dropped(error)


async def _run(step: Step) -> None:
    if unfinished := step():
        await unfinished
