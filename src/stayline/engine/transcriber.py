"""Recognises an utterance at each pause in it, on the bet that the pause is its end."""

import asyncio
from collections.abc import Awaitable, Callable

from stayline.audio.pcm import Audio
from stayline.core import inputs
from stayline.engine.tasks import Tasks
from stayline.protocol.errors import ProviderError

# A lost bet means recognising the same audio again. Past this length a part is recognised for
# good, so the cost of a long turn grows only in line with it.
PART_MS = 8_000

Recognise = Callable[[Audio], Awaitable[str]]


class Transcriber:
    def __init__(self, tasks: Tasks, feed: Callable[[inputs.Input], None]) -> None:
        self._tasks, self._feed = tasks, feed
        self._parts: list[asyncio.Task[str | ProviderError]] = []
        self._tail: Audio | None = None
        self._attempt: asyncio.Task[None] | None = None

    def add(self, audio: Audio) -> None:
        if self._tail:
            earlier = self._tail.resampled(audio.sample_rate)
            audio = Audio(earlier.pcm + audio.pcm, audio.sample_rate)
        self._tail = audio

    def transcribe(self, attempt: int, recognise: Recognise) -> None:
        if self._tail and self._tail.duration_ms >= PART_MS:
            self._parts.append(self._tasks.spawn(_outcome(recognise, self._tail)))
            self._tail = None
        self._attempt = self._tasks.spawn(self._join(attempt, recognise, self._tail))

    def cancel(self) -> None:
        if self._attempt:
            self._attempt.cancel()
            self._attempt = None

    def forget(self) -> None:
        self.cancel()
        for part in self._parts:
            part.cancel()
        self._parts, self._tail = [], None

    async def _join(self, attempt: int, recognise: Recognise, tail: Audio | None) -> None:
        outcomes = [await asyncio.shield(part) for part in self._parts]
        if tail and tail.pcm:
            outcomes.append(await _outcome(recognise, tail))
        text = " ".join(words.strip() for words in outcomes if isinstance(words, str) and words)
        errors = [str(error) for error in outcomes if isinstance(error, ProviderError)]
        self._attempt = None
        self._feed(inputs.Transcribed(attempt, text, errors[0] if errors else None))


async def _outcome(recognise: Recognise, audio: Audio) -> str | ProviderError:
    try:
        return await recognise(audio)
    except ProviderError as error:
        return error
