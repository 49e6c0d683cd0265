"""A speech-to-speech model that follows a script."""

import asyncio
from collections.abc import AsyncGenerator, Mapping, Sequence
from itertools import count

from stayline.audio.pcm import Audio
from stayline.protocol.errors import ProviderError
from stayline.protocol.prompt import ChatMessage, Prompt, ToolCall
from stayline.providers import _realtime as model
from stayline.testing._scripted import Line, ScriptedThink, perform
from stayline.testing._sounds import tone

_SILENCE_MS = 300


class ScriptedRealtime(model.Realtime):
    """Finds the ends of turns itself, answers unasked, and sends the user's words afterwards.

    It hears `lines` as `ScriptedListen` does, and replies as `ScriptedThink` does. `context` is
    what it was told and heard, and `cuts` is how much of each cut response was heard, in ms.
    """

    def __init__(
        self,
        lines: Sequence[str] = ("Hello.",),
        replies: Mapping[str, Line] | None = None,
        default: Line = "You said: {last}",
        transcript_delay_ms: int = 400,
        trims_context: bool = False,
    ) -> None:
        self.trims_context = trims_context
        self.context: list[ChatMessage] = []
        self.cuts: list[int] = []
        self._lines, self._brain = list(lines), ScriptedThink(replies, default)
        self._transcript_delay_ms = transcript_delay_ms
        self._events: asyncio.Queue[model.RealtimeEvent] = asyncio.Queue()
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._numbers = count(1)
        self._quiet_ms: int | None = None  # None until someone speaks.

    async def open(self, prompt: Prompt) -> None:
        self.context = list(prompt.messages)

    async def close(self) -> None:
        for task in self._tasks.values():
            task.cancel()

    async def events(self) -> AsyncGenerator[model.RealtimeEvent, None]:
        while True:
            yield await self._events.get()

    def hear(self, audio: Audio) -> None:
        if abs(audio.floats()).max(initial=0) > 0.02:
            self._quiet_ms = 0
        elif self._quiet_ms is not None:
            self._quiet_ms += audio.duration_ms
            if self._quiet_ms >= _SILENCE_MS:
                self._quiet_ms = None
                self._answer(self._lines.pop(0) if len(self._lines) > 1 else self._lines[0])

    def tell(self, messages: Sequence[ChatMessage]) -> None:
        self.context += messages

    def respond(self, response: str, script: str | None = None) -> None:
        prompt = Prompt("", tuple(self.context))
        parts = self._brain.think(prompt) if script is None else perform(script, "{last}", 0)
        self._tasks[response] = asyncio.create_task(self._generate(response, parts))
        self._tasks[response].add_done_callback(lambda _: self._tasks.pop(response))

    def cut(self, response: str, heard_ms: int) -> None:
        self.cuts.append(heard_ms)
        if task := self._tasks.get(response):
            task.cancel()

    def _answer(self, line: str) -> None:
        if not line:
            return
        name = f"response_{next(self._numbers)}"
        self.context.append(ChatMessage("user", line))
        self._events.put_nowait(model.ResponseBegan(name))
        self.respond(name)
        words = model.UserWords(line, answered=True)
        loop = asyncio.get_running_loop()
        loop.call_later(self._transcript_delay_ms / 1000, self._events.put_nowait, words)

    async def _generate(self, response: str, parts: AsyncGenerator[str | ToolCall, None]) -> None:
        send, error = self._events.put_nowait, None
        try:
            async for part in parts:
                send(model.ResponsePart(response, part))
                if isinstance(part, str):
                    send(model.ResponsePart(response, tone(200, 24_000)))
        except ProviderError as failure:
            error = str(failure)
        send(model.ResponseEnded(response, error=error))
