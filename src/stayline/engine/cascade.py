"""Listen, think, speak. The first clause is spoken while the model is still writing."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import replace

from stayline.audio.pcm import Audio
from stayline.core import effects, inputs
from stayline.engine.playout import Playout
from stayline.engine.responder import Responder
from stayline.engine.stage import well_formed
from stayline.protocol.errors import ProviderError
from stayline.protocol.prompt import Prompt, ToolCall
from stayline.protocol.specs import Role
from stayline.providers._catalog import Choice
from stayline.providers._roles import Listen, Speak, Think
from stayline.text.clauses import ClauseSplitter
from stayline.text.speakable import speakable

MAX_REPLY_CHARS = 20_000  # Stops a model that never does, and so bounds the queue of clauses.


class Cascade(Responder):
    def __init__(
        self,
        choices: dict[Role, list[Choice]],
        playout: Playout,
        feed: Callable[[inputs.Input], None],
    ) -> None:
        super().__init__(choices, playout, feed)
        self._replies: dict[int, asyncio.Task[None]] = {}

    @property
    def busy(self) -> bool:
        return bool(self._replies)

    async def transcribe(self, audio: Audio) -> str:
        async def ask(provider: Listen) -> AsyncGenerator[str, None]:
            text = await provider.transcribe(audio, self._language)
            if not isinstance(text, str):
                raise ProviderError(f"transcribe returned {type(text).__name__}, not text")
            yield text

        return well_formed("".join([text async for text in self._stages["listen"].stream(ask)]))

    def start_reply(self, effect: effects.StartReply) -> None:
        self._replies[effect.reply] = self._tasks.spawn(self._generate(effect))

    def end_reply(self, effect: effects.EndReply) -> None:
        if task := self._replies.pop(effect.reply, None):
            task.cancel()

    async def _generate(self, effect: effects.StartReply) -> None:
        reply = effect.reply
        clauses: asyncio.Queue[str | None] = asyncio.Queue()
        writer = self._tasks.spawn(self._write(reply, effect.source, clauses))
        try:
            while (clause := await clauses.get()) is not None:
                if effect.voiced and (words := speakable(clause)):
                    await self._speak(reply, words)
                self._feed(inputs.ClauseReady(reply, clause, self._playout.end_clause(reply)))
            calls, error = await writer
        except ProviderError as failure:
            calls, error = (), str(failure)
        finally:
            writer.cancel()
        self._feed(inputs.ReplyGenerated(reply, self._playout.end_clause(reply), calls, error))

    async def _write(
        self, reply: int, source: Prompt | str, clauses: asyncio.Queue[str | None]
    ) -> tuple[tuple[ToolCall, ...], str | None]:
        """Fills the queue. Returns the tool calls, or what went wrong."""
        splitter, calls, size, any_clause = ClauseSplitter(self._language), [], 0, False

        def put(pieces: list[str]) -> None:
            nonlocal any_clause
            if pieces and not any_clause:
                any_clause = True
                self._feed(inputs.ReplyProgressed(reply, "clause"))
            for piece in pieces:
                clauses.put_nowait(well_formed(piece))

        try:
            if isinstance(source, str):
                put(splitter.feed(source))
            else:
                parts = self._stages["think"].stream(lambda think: _checked_parts(think, source))
                async with aclosing(parts):
                    async for part in parts:
                        if not size:
                            self._feed(inputs.ReplyProgressed(reply, "token"))
                        if isinstance(part, str):
                            put(splitter.feed(part))
                        else:
                            calls.append(part)
                        size += len(part if isinstance(part, str) else part.name + part.arguments)
                        if size > MAX_REPLY_CHARS:
                            raise ProviderError(f"The reply passed {MAX_REPLY_CHARS} characters.")
            put(splitter.finish())
        except ProviderError as error:
            return (), str(error)  # The unfinished sentence is left unsaid.
        finally:
            clauses.put_nowait(None)
        return tuple(calls), None

    async def _speak(self, reply: int, words: str) -> None:
        await self._playout.room(reply)
        chunks = self._stages["speak"].stream(lambda p: _checked_audio(p, words, self._language))
        first = True
        async with aclosing(chunks):
            async for audio in chunks:
                if first:
                    first = False
                    self._feed(inputs.ReplyProgressed(reply, "audio"))
                self._playout.add(reply, audio)
                await self._playout.room(reply)


async def _checked_parts(provider: Think, prompt: Prompt) -> AsyncGenerator[str | ToolCall, None]:
    async with aclosing(provider.think(prompt)) as parts:
        async for part in parts:
            if isinstance(part, str):
                yield part
            elif isinstance(part, ToolCall) and isinstance(part.arguments, str):
                yield replace(
                    part, name=well_formed(part.name), arguments=well_formed(part.arguments)
                )
            else:
                raise ProviderError("think must yield text, or a ToolCall with JSON text in it")


async def _checked_audio(provider: Speak, words: str, language: str) -> AsyncGenerator[Audio, None]:
    spoke = False
    async with aclosing(provider.speak(words, language)) as chunks:
        async for audio in chunks:
            if not isinstance(audio, Audio) or not 8_000 <= audio.sample_rate <= 48_000:
                raise ProviderError("speak must yield Audio at 8 to 48 kHz")
            if audio.pcm:
                spoke = True
                yield audio
    if not spoke:
        raise ProviderError("it made no audio")
