"""What a run's clients, models and tools share. Each word has a sound of its own."""

import asyncio
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import groupby, pairwise
from random import Random

from stayline.audio.silero import VoiceStream
from stayline.testing._sim.cluster.loop import PROCESS, Process

RATE = 8_000
WORD_MS = 200
TOOL_TIMEOUT_S = 4
_STEP = 64  # Between the levels of two words, which leaves room for resampling.
_SYLLABLES = ("ba", "de", "fi", "go", "ku", "la", "me", "ni", "po", "ru")


@dataclass(slots=True)
class ToolRun:
    process: Process
    result: str | None = None


class Environment:
    def __init__(self, random: Random, on_tool: Callable[[str], None]) -> None:
        self.random, self.calm = random, False
        self.words = [""]
        self.numbers: dict[str, int] = {}
        self.runs: dict[str, ToolRun] = {}
        self.instructions = ""  # Under which the call's latest reply was written.
        self.model_down = False
        self.drop_model: Callable[[], None] = lambda: None
        self._on_tool = on_tool

    def new_word(self) -> str:
        """No word is used twice. It has no digits, which a voice would spell out."""
        word = "".join(_SYLLABLES[int(digit)] for digit in f"{len(self.words):03}")
        self.numbers[word] = len(self.words)
        self.words.append(word)
        return word

    def sentence(self, length: int) -> str:
        return " ".join(self.new_word() for _ in range(length)) + "."

    def words_in(self, text: str) -> list[str]:
        return [word for word in text.lower().replace(".", " ").split() if word in self.numbers]

    def sound(self, word: str, duration_ms: int) -> bytes:
        level = self.numbers.get(word, 0) * _STEP
        return level.to_bytes(2, "little") * (duration_ms * RATE // 1000)

    def hear(self, pcm: bytes) -> list[str]:
        """Even 20 ms of a word counts, so that no repeat goes unnoticed."""
        levels = [round(sample / _STEP) for sample in memoryview(pcm).cast("h")[:: RATE // 100]]
        steady = (level for level, after in pairwise(levels) if level == after)
        return [self.words[number] for number, _ in groupby(steady) if number]

    async def wait(self, *choices_s: float) -> None:
        if delay_s := self.random.choice(choices_s):
            await asyncio.sleep(delay_s)

    async def run_tool(self, call_id: str) -> str:
        assert call_id not in self.runs, "4: a tool ran twice"
        self._on_tool(call_id)
        run = self.runs[call_id] = ToolRun(PROCESS.get())
        await self.wait(0, 0.1, 0.5, 1, 2, TOOL_TIMEOUT_S + 0.5)
        run.result = f"result of {call_id}"
        return run.result


ENVIRONMENT: ContextVar[Environment] = ContextVar("environment")


def any_sound_is_speech(streams: Sequence[VoiceStream]) -> list[float]:
    return [1.0 if s.buffer[s.needed - 2] or s.buffer[s.needed - 1] else 0.0 for s in streams]


class NoEcho:
    """The echo gate would take any two level tones for the same voice."""

    agent_audible = True

    def __init__(self, *_: object) -> None:
        pass

    def sent(self, chunk: bytes) -> None:
        pass

    def is_echo(self, window: bytearray, *, voiced: bool) -> bool:
        return False
