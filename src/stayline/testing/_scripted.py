"""Providers that follow a script. Their options are plain data, so a config file can name them."""

import asyncio
import json
import re
from collections import deque
from collections.abc import AsyncGenerator, Mapping, Sequence
from typing import Any

from stayline.audio.pcm import Audio
from stayline.protocol.errors import ProviderError
from stayline.protocol.prompt import Prompt, ToolCall
from stayline.providers._interfaces.stages import Listen, Speak, Think, Transcript
from stayline.testing._sounds import tone

Part = str | ToolCall | Mapping[str, Any]
Line = Part | Sequence[Part]


async def _wait(duration_ms: float) -> None:
    if duration_ms:
        await asyncio.sleep(duration_ms / 1000)


async def perform(line: Line, last: str, word_ms: float) -> AsyncGenerator[str | ToolCall, None]:
    """Plays one line of a script. `last` fills {last} in its text."""
    for part in [line] if isinstance(line, str | ToolCall | Mapping) else line:
        if isinstance(part, ToolCall):
            yield part
        elif isinstance(part, str):
            for word in re.findall(r"\s*\S+|\s+", part.replace("{last}", last)):
                yield word
                await _wait(word_ms)
        elif "tool" in part:
            yield ToolCall(part["tool"], json.dumps(part.get("arguments", {})))
        elif "wait_ms" in part:
            await _wait(part["wait_ms"])
        else:
            raise ProviderError(part["error"])


def unsure(text: str) -> Transcript:
    """Made-up sound says nothing of whether a turn is over, so Smart Turn is not asked about it."""
    return Transcript(text, finished=0.5)


class ScriptedListen(Listen):
    """Hears `lines` in order, and then the last one again. An empty line is noise."""

    def __init__(self, lines: Sequence[str] = ("Hello.",), delay_ms: float = 0) -> None:
        self._lines, self._delay_ms = [lines] if isinstance(lines, str) else list(lines), delay_ms
        self._index, self._previous = -1, b""

    async def transcribe(self, audio: Audio, language: str) -> str:
        # An utterance is recognised again at each pause in it, and is still the same line.
        if not (
            self._previous and audio.pcm.startswith(self._previous) and audio.pcm != self._previous
        ):
            self._index = min(self._index + 1, len(self._lines) - 1)
        self._previous = audio.pcm
        await _wait(self._delay_ms)
        return unsure(self._lines[self._index])


class ScriptedThink(Think):
    """Picks a reply by the last message, so it is the same after a discarded draft or a restart.

    `replies` maps text that the last message contains to a line, and `default` is for the rest. A
    line is text (where {last} is the last message), a tool call as {"tool", "arguments"}, a pause
    as {"wait_ms"}, a failure as {"error"}, or a list of those. `prompts` is what it was asked.
    """

    sees = True

    def __init__(
        self,
        replies: Mapping[str, Line] | None = None,
        default: Line = "You said: {last}",
        delay_ms: float = 0,
        word_ms: float = 0,
    ) -> None:
        self.prompts: deque[Prompt] = deque(maxlen=100)
        self._replies, self._default = replies or {}, default
        self._delay_ms, self._word_ms = delay_ms, word_ms

    async def think(self, prompt: Prompt) -> AsyncGenerator[str | ToolCall, None]:
        self.prompts.append(prompt)
        last = prompt.messages[-1].content if prompt.messages else ""
        matches = (line for cue, line in self._replies.items() if cue.lower() in last.lower())
        await _wait(self._delay_ms)
        async for part in perform(next(matches, self._default), last, self._word_ms):
            yield part


class ScriptedSpeak(Speak):
    """Speaks a tone, `word_ms` long for each word. `texts` is what it was asked to say."""

    def __init__(self, word_ms: int = 200, delay_ms: float = 0, sample_rate: int = 16_000) -> None:
        self.texts: deque[str] = deque(maxlen=100)
        self._word_ms, self._delay_ms, self._sample_rate = word_ms, delay_ms, sample_rate

    async def speak(self, text: str, language: str) -> AsyncGenerator[Audio, None]:
        self.texts.append(text)
        await _wait(self._delay_ms)
        yield tone(self._word_ms * len(text.split()), self._sample_rate)
