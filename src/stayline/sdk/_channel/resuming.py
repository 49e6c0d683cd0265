"""A connection that outlives its sockets. It holds whatever the server may have lost."""

import asyncio
import random
import secrets
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import Protocol

from stayline.protocol import commands, events
from stayline.protocol.errors import StaylineError, Unavailable
from stayline.protocol.specs import AudioFormat
from stayline.sdk._channel import Outgoing
from stayline.sdk._channel.backlog import Backlog
from stayline.sdk._channel.playback import PlaybackClock

PULSE_MS = 400
_SILENCE_S = {"caller": 1.5, "controller": 3.0, "observer": 3.0}
_LONGEST_PAUSE_S = 1.0
_AFTER_THE_CALLER_S = 0.15  # The session goes where its caller lands, so others let it go first.
_REMEMBERED_CALLS = 256
_RETRYABLE = ("unavailable",)

Incoming = events.Event | events.AudioChunk


class Wire(Protocol):
    """One socket. Iterating ends when it closes."""

    def send(self, message: Outgoing | commands.Hello) -> None: ...
    def __aiter__(self) -> AsyncIterator[Incoming]: ...

    async def close(self, *, hang_up: bool) -> None:
        """Unless this is a hang-up, it is dropped without a word."""


Dial = Callable[[str | None], Awaitable[Wire]]
"""Takes the latest token that the server has issued, if any. `Unavailable` is tried again."""


class ResumingLink:
    """Its sink sees one unbroken stream, with a `ready` at the start of each socket."""

    def __init__(
        self, dial: Dial, hello: commands.Hello, sink: events.Sink, patience_s: float
    ) -> None:
        instance = hello.instance or f"cli_{secrets.token_hex(8)}"
        ours = {"instance": instance, "pulse_ms": PULSE_MS, "reports_playback": True}
        self._hello = hello.model_copy(update=ours)
        self._clock = None if hello.reports_playback else PlaybackClock(self._send)
        self._dial, self._sink, self._patience_s = dial, sink, patience_s
        self._loop = asyncio.get_running_loop()
        self._wire: Wire | None = None
        self._takes_audio = False  # Not before `ready`: until then the server holds only so much.
        self._token: str | None = None
        self._epoch = 0
        self._leaving, self._ended = asyncio.Event(), False
        self._unanswered: dict[str, commands.Command] = {}
        self._backlog = Backlog(hello.audio_in or AudioFormat())
        self._position: commands.Playback | None = hello.playback
        self._cleared = False
        self._calls: deque[str] = deque(maxlen=_REMEMBERED_CALLS)

    def send(self, message: Outgoing) -> None:
        with suppress(RuntimeError):  # The channel's loop has closed.
            self._loop.call_soon_threadsafe(self._send, message)

    def close(self) -> None:
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._leaving.set)

    async def run(self, first: Wire) -> None:
        carrying = asyncio.create_task(self._carry(first))
        leaving = asyncio.create_task(self._leaving.wait())
        try:
            await asyncio.wait([carrying, leaving], return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._leaving.set()
            carrying.cancel()
            await asyncio.wait([carrying, leaving])
            self._sink.close()
        if not carrying.cancelled():
            carrying.result()

    async def _carry(self, wire: Wire | None) -> None:
        lost_at, pause_s = self._loop.time(), 0.0
        while True:
            try:
                if await self._serve(wire or await self._dial(self._token), first=bool(wire)):
                    lost_at, pause_s = self._loop.time(), 0.0
            except Unavailable:
                pass
            except StaylineError as error:
                self._sink.send_event(events.Rejected(code=error.code, message=str(error)))
                return
            if self._ended or self._loop.time() - lost_at >= self._patience_s:
                return
            courtesy_s = 0 if self._hello.role == "caller" else _AFTER_THE_CALLER_S
            await asyncio.sleep(max(pause_s * random.uniform(0.5, 1), courtesy_s))
            wire, pause_s = None, min(max(2 * pause_s, 0.03), _LONGEST_PAUSE_S)

    async def _serve(self, wire: Wire, *, first: bool) -> bool:
        """Returns, when the socket is lost, whether the session had been reached."""
        silence_s, reached = _SILENCE_S[self._hello.role], False
        try:
            self._backlog.trim()
            wire.send(self._greeting())
            self._wire = wire
            # Commands go first, or a `start_turn` would cut the answer to the words after it.
            in_the_audio = {m.id for m in self._backlog.messages if not isinstance(m, bytes)}
            for command in self._unanswered.values():
                if command.id not in in_the_audio:
                    wire.send(command)
            messages = aiter(wire)
            with suppress(TimeoutError, StopAsyncIteration):
                while not self._ended:
                    message = await _next(messages, silence_s if reached else 2 * silence_s)
                    if isinstance(message, events.Rejected) and not (reached or message.id):
                        if message.code in _RETRYABLE and (self._epoch or not first):
                            break
                        self._ended = True
                    if isinstance(message, events.Closed) and message.reason == "moved":
                        break
                    if isinstance(message, events.Ready) and message.epoch < self._epoch:
                        break  # A worker that has woken, and has yet to learn that it was replaced.
                    if isinstance(message, events.Ready):
                        reached = self._takes_audio = True
                        for kept in self._backlog.messages:
                            wire.send(kept)
                        self._backlog.mark_sent()
                    if self._notice(message):
                        self._pass_on(message)
            return reached
        finally:
            self._wire, self._takes_audio = None, False
            await wire.close(hang_up=self._leaving.is_set() or self._ended)

    def _greeting(self) -> commands.Hello:
        return self._hello.model_copy(
            update={
                "resuming": self._epoch > 0,
                "audio_from_ms": self._backlog.from_ms,
                "playback": self._position,
            }
        )

    def _send(self, message: Outgoing) -> None:
        match message:
            case bytes() | commands.EndTurn() if self._hello.audio_in:
                # An `end_turn` is sent again with the audio before it, acknowledged or not.
                self._backlog.add(message)
                if not isinstance(message, bytes):
                    self._unanswered[message.id] = message
                if self._wire and not self._takes_audio:
                    return  # Nothing is let go either, as the hello has said where it starts.
                if self._wire:
                    self._backlog.mark_sent()
                self._backlog.trim()
            case commands.Playback():
                self._position = message if self._cleared else self._position
            case commands.Offer():
                self._hello = self._hello.model_copy(update={"tools": message.tools})
            case bytes():
                pass
            case _:
                self._unanswered[message.id] = message
        if self._wire:
            self._wire.send(message)

    def _notice(self, message: Incoming) -> bool:
        """Returns whether it is news to the sink."""
        match message:
            case events.AudioChunk() if audio := self._hello.audio_out:
                # What has come will be played, so that is where the reply is to go on from.
                end_ms = message.offset_ms + audio.ms_in(len(message.data))
                self._position = commands.Playback(reply=message.reply, played_ms=end_ms)
                self._cleared = False
                if self._clock:
                    self._clock.received(self._position, end_ms - message.offset_ms)
                return message.epoch >= self._epoch
            case events.AudioClear():
                self._position, self._cleared = None, True
                if self._clock:
                    self._clock.clear()
            case events.Pulse():
                self._token = message.token or self._token
                self._backlog.let_go(message.heard_ms or 0)
                return False
            case events.Ready():
                self._epoch = message.epoch
                if self._hello.after is None:
                    self._hello = self._hello.model_copy(update={"after": message.last_seq})
            case events.DurableEvent():
                self._hello = self._hello.model_copy(update={"after": message.seq})
            case events.Ack() | events.Rejected():
                self._unanswered.pop(message.id or "", None)
            case events.ToolCallRequested():
                if message.call_id in self._calls:
                    return False
                self._calls.append(message.call_id)
            case events.Closed():
                self._ended = True
        return True

    def _pass_on(self, message: Incoming) -> None:
        if isinstance(message, events.AudioChunk):
            self._sink.send_audio(message)
        else:
            self._sink.send_event(message)


async def _next(messages: AsyncIterator[Incoming], silence_s: float) -> Incoming:
    async with asyncio.timeout(silence_s):
        return await anext(messages)
