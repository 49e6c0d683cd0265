"""Recognises an utterance at each pause in it, on the bet that the pause is its end."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import suppress

from stayline.audio.pcm import Audio
from stayline.core import effects, inputs
from stayline.engine.base.task_group import BackgroundTasks
from stayline.engine.pipeline.fallback import FallbackChain, StageFailed, well_formed
from stayline.protocol.errors import ProviderError
from stayline.providers._interfaces.stages import Listen, StreamingListen
from stayline.text.echo import recites

# A lost bet means recognising the same audio again. Past this length a part is recognised for
# good, so the cost of a long turn grows only in line with it.
PART_MS = 8_000
# Most of the VAD's pauses are gaps between words, and are over by then. A stream always waits for
# this, as it cannot take a flush back, and one in mid-phrase costs accuracy.
_PATIENCE_S = 0.12
_MOST_PIECES = 600  # About a minute.


class Transcriber:
    """It keeps the audio until it has words for it, so a failed stream loses none."""

    def __init__(self, tasks: BackgroundTasks, feed: Callable[[inputs.Input], None]) -> None:
        self.audio: deque[Audio] = deque(maxlen=_MOST_PIECES)  # The utterance so far.
        self._stt: FallbackChain | None = None
        self._language = ""
        self._keyterms: Sequence[str] = ()
        self._tasks, self._feed = tasks, feed
        self._parts: list[asyncio.Task[str | inputs.Failure]] = []
        self._tail: Audio | None = None
        self._stream: StreamingListen | None = None  # The provider that has heard all of the tail.
        self._interim = ""  # Its latest words for the tail.
        self._attempt: asyncio.Task[None] | None = None

    @property
    def busy(self) -> bool:
        return bool(self._parts or self._tail)

    def configure(self, stt: FallbackChain | None, language: str, keyterms: Sequence[str]) -> None:
        self._stt, self._language, self._keyterms = stt, language, keyterms

    def close(self) -> None:
        self._stt = None
        self.forget()

    def add(self, audio: Audio) -> None:
        self.audio.append(audio)
        if not self._tail:
            provider = self._stt.preferred.provider if self._stt else None
            self._stream = provider if isinstance(provider, StreamingListen) else None
            if self._stream:
                self._stream.send_interims_to(self._hear_interim)
        if self._stream:
            self._stream.hear(audio)
        if self._tail:
            earlier = self._tail.resampled(audio.sample_rate)
            audio = Audio(earlier.pcm + audio.pcm, audio.sample_rate)
        self._tail = audio

    def put_first(self, earlier: Sequence[Audio]) -> None:
        """Speech that came before the utterance, and is to be recognised with it."""
        whole = [*earlier, *self.audio]
        self.forget()
        for audio in whole:
            self.add(audio)

    def transcribe(self, asked: effects.Transcribe) -> None:
        self.cancel()
        if asked.interim and self._stream and self._stream.gives_interims:
            self._attempt = self._tasks.spawn(self._repeat_interim(asked.attempt))
            return
        if self._tail and self._tail.duration_ms >= PART_MS:
            self._seal()
        self._attempt = self._tasks.spawn(self._join(asked))

    def cancel(self) -> None:
        if self._attempt:
            self._attempt.cancel()
            self._attempt = None

    def forget(self) -> None:
        self.cancel()
        for part in self._parts:
            part.cancel()
        if self._stream:
            self._flush(self._stream).cancel()
        self._parts, self._tail, self._stream = [], None, None
        self.audio.clear()

    def _hear_interim(self, text: str, end_of_turn: bool) -> None:
        self._interim = text
        self._feed(inputs.InterimTranscript(self._words_so_far(), end_of_turn))

    async def _repeat_interim(self, attempt: int) -> None:
        self._attempt = None
        self._feed(inputs.Transcribed(attempt, self._words_so_far()))

    def _words_so_far(self) -> str:
        done = [part.result() for part in self._parts if part.done() and not part.cancelled()]
        echoed = recites(self._interim, self._keyterms, least=3)
        return _joined([*done, "" if echoed else self._interim])

    def _flush(self, stream: StreamingListen) -> asyncio.Future[str]:
        stream.send_interims_to(None)
        self._interim = ""
        return stream.flush()

    def _seal(self) -> None:
        if self._tail:
            flushed = (self._stream, self._flush(self._stream)) if self._stream else None
            self._parts.append(self._tasks.spawn(self._recognise(self._tail, flushed)))
        self._tail = self._stream = None

    async def _join(self, asked: effects.Transcribe) -> None:
        if asked.patient or self._stream:
            await asyncio.sleep(_PATIENCE_S)
        if self._stream:
            self._seal()
        tail = self._tail
        outcomes = [await asyncio.shield(part) for part in self._parts]
        if tail and tail.pcm:
            outcomes.append(await self._recognise(tail))
        failure = next((each for each in outcomes if isinstance(each, inputs.Failure)), None)
        finished = getattr(outcomes[-1], "finished", None) if outcomes else None
        self._attempt = None
        self._feed(inputs.Transcribed(asked.attempt, _joined(outcomes), failure, finished))

    async def _recognise(
        self, audio: Audio, flushed: tuple[StreamingListen, asyncio.Future[str]] | None = None
    ) -> str | inputs.Failure:
        async def ask(provider: Listen) -> AsyncGenerator[str, None]:
            nonlocal flushed
            text = None
            if flushed and flushed[0] is provider:
                words, flushed = flushed[1], None
                with suppress(ProviderError):  # The stream broke. The audio is still here.
                    text = await words
            if text is None:
                text = await provider.transcribe(audio, self._language)
            if not isinstance(text, str):
                raise ProviderError(f"transcribe returned {type(text).__name__}, not text")
            yield "" if recites(text, self._keyterms, least=3) else text

        try:
            parts = [text async for text in self._stt.stream(ask)] if self._stt else []
        except StageFailed as error:
            return error.failure
        finally:
            if flushed:
                flushed[1].cancel()
        return parts[-1] if parts else ""


def _joined(parts: Sequence[str | inputs.Failure]) -> str:
    return well_formed(
        " ".join(words.strip() for words in parts if isinstance(words, str) and words)
    )
