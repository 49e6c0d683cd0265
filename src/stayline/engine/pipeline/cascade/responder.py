"""Listen, think, speak. The first clause is spoken while the model is still writing."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress

from stayline.audio.pcm import Audio
from stayline.core import SLOW_MS_PER_CHARACTER, effects, inputs
from stayline.engine.media.playout import Playout
from stayline.engine.pipeline.cascade.llm_stream import LlmStream
from stayline.engine.pipeline.fallback import StageFailed
from stayline.engine.pipeline.output_filter import FilteredLlm
from stayline.engine.pipeline.responder import Responder
from stayline.protocol.errors import ProviderError
from stayline.protocol.prompt import Prompt
from stayline.protocol.specs import Role
from stayline.providers._interfaces.stages import PrefillingThink, Speak, WordEnd
from stayline.providers._registry.catalog import ProviderEntry
from stayline.text.speakable import Narrator
from stayline.text.spoken import Spoken

_LONGEST_CLAUSE_MS = 120_000


class Cascade(Responder):
    def __init__(
        self,
        entries: dict[Role, list[ProviderEntry]],
        playout: Playout,
        feed: Callable[[inputs.Input], None],
    ) -> None:
        super().__init__(entries, playout, feed)
        self._replies: dict[int, asyncio.Task[None]] = {}
        self._think = FilteredLlm(self.stages["think"])
        self._prefilling: asyncio.Task[None] | None = None

    @property
    def busy(self) -> bool:
        return bool(self._replies)

    def prefill(self, prompt: Callable[[], Prompt]) -> None:
        async def read(provider: PrefillingThink) -> None:
            with suppress(ProviderError):  # The reply meets the same trouble, and reports it.
                await provider.prefill(stage.contexts.fit(provider, prompt()))

        stage = self._think.stage
        if isinstance(provider := stage.preferred.provider, PrefillingThink):
            self._stop_prefilling()
            self._prefilling = self._tasks.spawn(read(provider))

    def _stop_prefilling(self) -> None:
        if self._prefilling:
            self._prefilling.cancel()

    def start_reply(self, effect: effects.StartReply) -> None:
        self._stop_prefilling()
        self._replies[effect.reply] = self._tasks.spawn(self._generate(effect))

    def end_reply(self, effect: effects.EndReply) -> None:
        if task := self._replies.pop(effect.reply, None):
            task.cancel()

    async def _generate(self, effect: effects.StartReply) -> None:
        reply, playout = effect.reply, self._playout
        draft = LlmStream(reply, self._language, self._feed)
        writer = self._tasks.spawn(draft.write(effect, self._think))
        narrator, written = Narrator(self._language), 0
        try:
            while (clause := await draft.clauses.get()) is not None:
                if written in draft.takeovers:
                    # A block that the last model left open must not hide the next one's words.
                    narrator = Narrator(self._language)
                written += len(clause)
                word_ends = await self._speak(reply, narrator.read(clause)) if effect.voiced else ()
                self._feed(inputs.ClauseReady(reply, clause, playout.end_clause(reply), word_ends))
            calls, failure = tuple(draft.calls), draft.failure
        except StageFailed as error:
            calls, failure = (), error.failure
        finally:
            writer.cancel()
        self._feed(inputs.ReplyGenerated(reply, playout.end_clause(reply), calls, failure))

    async def _speak(self, reply: int, spoken: Spoken) -> tuple[int, ...]:
        """Returns where each written word ends in the reply."""
        word_ends: list[int] = []
        start_ms = self._playout.end_clause(reply)

        async def ask(provider: Speak) -> AsyncGenerator[Audio, None]:
            """A voice that takes over from one that broke off says the clause from its start."""
            nonlocal start_ms
            start_ms, made_ms, spoke = self._playout.end_clause(reply), 0, False
            word_ends.clear()
            async with aclosing(provider.speak(spoken.text, self._language)) as items:
                async for item in items:
                    if isinstance(item, WordEnd):
                        word_ends.append(start_ms + item.at_ms)
                    elif not isinstance(item, Audio) or not 8_000 <= item.sample_rate <= 48_000:
                        raise ProviderError("speak must yield Audio at 8 to 48 kHz")
                    elif item.pcm:
                        if not spoke:
                            self._feed(inputs.ReplyProgressed(reply, "audio"))
                            self._feed(_began(reply, spoken, start_ms))
                        spoke, made_ms = True, made_ms + item.duration_ms
                        if made_ms > _LONGEST_CLAUSE_MS:
                            raise ProviderError("its audio for one clause never ended")
                        yield item
            if not spoke:
                raise ProviderError("it made no audio")

        if spoken.text:
            await self._playout.room(reply)
            self._feed(inputs.Used({"characters": len(spoken.text)}))
            async with aclosing(self.stages["speak"].stream(ask)) as chunks:
                async for audio in chunks:
                    self._playout.add(reply, audio)
        return spoken.word_ends_ms(start_ms, self._playout.end_clause(reply), word_ends)


def _began(reply: int, spoken: Spoken, start_ms: int) -> inputs.ClauseBegan:
    end_ms = start_ms + len(spoken.text) * SLOW_MS_PER_CHARACTER
    return inputs.ClauseBegan(reply, spoken.written, spoken.word_ends_ms(start_ms, end_ms))
