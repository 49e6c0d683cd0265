"""A speech-to-speech model that follows a script."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Mapping, Sequence
from dataclasses import replace
from itertools import count

from stayline.audio.pcm import Audio
from stayline.protocol.errors import ProviderError
from stayline.protocol.prompt import ChatMessage, Prompt, ToolCall
from stayline.providers._interfaces import realtime as model
from stayline.providers._interfaces.failures import Outage
from stayline.testing._scripted import Line, ScriptedThink, perform
from stayline.testing._sounds import tone

_SILENCE_MS = 300


class ScriptedRealtime(model.Realtime):
    """Finds the ends of turns itself, answers unasked, and sends the user's words afterwards.

    It hears `lines` as `ScriptedListen` does, and replies as `ScriptedThink` does. A connection
    takes `connect_ms` to open and is dropped after `connection_limit` seconds. With a
    `handle_lifetime`, it gives a resume handle after each response. A `transcript_delay_ms` below
    0 sends the words first.
    """

    def __init__(
        self,
        lines: Sequence[str] = ("Hello.",),
        replies: Mapping[str, Line] | None = None,
        default: Line = "You said: {last}",
        transcript_delay_ms: int = 400,
        trims_context: bool = False,
        connect_ms: int = 0,
        connection_limit: float | None = None,
        handle_lifetime: float = 0,
    ) -> None:
        self.profile = model.Profile(trims_context, connection_limit, handle_lifetime)
        self._cuts: list[int] = []
        """How much of each cut response was heard, in milliseconds."""
        self.down = False
        """While true, new connections are refused."""
        self._lines = [lines] if isinstance(lines, str) else list(lines)
        self._brain = ScriptedThink(replies, default)
        self._transcript_delay_ms, self._connect_ms = transcript_delay_ms, connect_ms
        self._numbers = count(1)
        self._saved: dict[str, list[ChatMessage]] = {}
        self._latest: _Connection | None = None

    @property
    def context(self) -> list[ChatMessage]:
        """The latest of what the current connection was seeded with, was told, heard and said."""
        return list(self._latest.context) if self._latest else []

    def drop(self) -> None:
        """Ends the current connection without warning."""
        if self._latest:
            self._latest.queue.put_nowait(None)

    def warn(self, in_s: float) -> None:
        """Announces the end of the current connection, and then ends it."""
        if self._latest:
            self._latest.queue.put_nowait(model.ExpiryAnnounced(in_s))
            self._latest.later(in_s, None)

    async def connect(self, prompt: Prompt, handle: str | None) -> model.RealtimeConnection:
        await asyncio.sleep(self._connect_ms / 1000)
        if self.down:
            raise Outage("it is down")
        if handle and handle not in self._saved:
            raise model.HandleRefused("it does not know the handle")
        self._latest = _Connection(self, self._saved[handle] if handle else prompt.messages)
        return self._latest


class _Connection(model.RealtimeConnection):
    def __init__(self, owner: ScriptedRealtime, context: Sequence[ChatMessage]) -> None:
        self.context = deque(context, maxlen=200)
        self.queue: asyncio.Queue[model.RealtimeEvent | None] = asyncio.Queue()
        self._owner = owner
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._quiet_ms: int | None = None  # None until someone speaks.
        if owner.profile.connection_s:
            self.later(owner.profile.connection_s, None)

    def later(self, delay_s: float, event: model.RealtimeEvent | None) -> None:
        asyncio.get_running_loop().call_later(delay_s, self.queue.put_nowait, event)

    async def close(self) -> None:
        for task in self._tasks.values():
            task.cancel()

    async def events(self) -> AsyncGenerator[model.RealtimeEvent, None]:
        while event := await self.queue.get():
            yield event
        raise Outage("it closed the connection")

    def hear(self, audio: Audio) -> None:
        if abs(audio.floats()).max(initial=0) > 0.02:
            self._quiet_ms = 0
        elif self._quiet_ms is not None:
            self._quiet_ms += audio.duration_ms
            if self._quiet_ms >= _SILENCE_MS:
                self._quiet_ms, lines = None, self._owner._lines
                self._answer(lines.pop(0) if len(lines) > 1 else lines[0])

    def see(self, image: bytes, media_type: str) -> None:
        self.context.append(ChatMessage("user", f"[{media_type}, {len(image)} bytes]"))

    def tell(self, messages: Sequence[ChatMessage]) -> None:
        self.context += messages

    def respond(self, response: str, script: str | None = None) -> None:
        prompt = Prompt("", (self.context[-1],) if self.context else ())
        parts = self._owner._brain.think(prompt) if script is None else perform(script, "{last}", 0)
        self._tasks[response] = asyncio.create_task(self._generate(response, parts))
        self._tasks[response].add_done_callback(lambda _: self._tasks.pop(response))

    def cut(self, response: str, heard_ms: int) -> None:
        self._owner._cuts.append(heard_ms)
        if task := self._tasks.get(response):
            task.cancel()

    def _answer(self, line: str) -> None:
        if line:
            name = f"response_{next(self._owner._numbers)}"
            self.context.append(ChatMessage("user", line))
            if (delay_ms := self._owner._transcript_delay_ms) < 0:
                self.queue.put_nowait(model.UserWords(line))
            else:
                self.later(delay_ms / 1000, model.UserWords(line, answered=True))
            self.queue.put_nowait(model.ResponseBegan(name))
            self.respond(name)

    async def _generate(self, response: str, parts: AsyncGenerator[str | ToolCall, None]) -> None:
        owner, send, error = self._owner, self.queue.put_nowait, None
        try:
            async for part in parts:
                if isinstance(part, ToolCall):
                    send(
                        model.ResponsePart(
                            response, replace(part, ref=f"ref_{next(owner._numbers)}")
                        )
                    )
                else:
                    send(model.ResponsePart(response, part))
                    send(model.ResponsePart(response, tone(200, 24_000)))
        except ProviderError as failure:
            error = str(failure)
        send(model.ResponseEnded(response, error=error))
        if owner.profile.handle_s:
            handle = f"handle_{next(owner._numbers)}"
            owner._saved = {handle: list(self.context)}
            send(model.HandleIssued(handle))
