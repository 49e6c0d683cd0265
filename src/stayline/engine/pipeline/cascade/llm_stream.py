"""The writing half of a cascade's reply: a model's stream in, whole clauses out."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import replace
from functools import partial

from stayline.core import GO_ON, effects, inputs
from stayline.engine.pipeline.fallback import StageFailed, well_formed
from stayline.engine.pipeline.output_filter import FilteredLlm
from stayline.protocol.errors import ProviderError
from stayline.protocol.prompt import ChatMessage, Prompt, ToolCall
from stayline.providers._interfaces.stages import Think
from stayline.text.clauses import ClauseSplitter

MAX_REPLY_CHARS = 20_000  # Stops a model that never does, and so bounds the queue of clauses.
_SLICE_CHARS = 200
_SLOW_CLAUSE_S = 0.25  # From the first token. A hosted model has usually ended a sentence by then.


class LlmStream:
    def __init__(self, reply: int, language: str, feed: Callable[[inputs.Input], None]) -> None:
        self.clauses: asyncio.Queue[str | None] = asyncio.Queue()
        self.calls: list[ToolCall] = []
        self.failure: inputs.Failure | None = None
        self.takeovers: set[int] = set()  # How much had been written when each model began.
        self._reply, self._language, self._feed = reply, language, feed
        self._splitter = ClauseSplitter(language)
        self._written, self._unbroken = "", 0

    async def write(self, start: effects.StartReply, think: FilteredLlm) -> None:
        source = start.source
        try:
            if isinstance(source, str):
                await self._split(source)
            else:
                ask = partial(self._ask, prompt=source, think=think, voiced=start.voiced)
                async with aclosing(think.stage.stream(ask, owed=not start.may_pass)) as parts:
                    await self._take(parts, voiced=start.voiced)
            self._put(self._splitter.finish())
        except StageFailed as error:
            self.calls, self.failure = [], error.failure  # The unfinished sentence is left unsaid.
        finally:
            self.clauses.put_nowait(None)

    async def _take(self, parts: AsyncGenerator[str | ToolCall, None], *, voiced: bool) -> None:
        size, now, began = 0, asyncio.get_running_loop().time, 0.0
        async for part in parts:
            if not size:
                began = now()
                self._feed(inputs.ReplyProgressed(self._reply, "token"))
            if isinstance(part, str):
                await self._split(part)
                if voiced and now() - began >= _SLOW_CLAUSE_S:
                    self._put(self._splitter.hurry())
            else:
                self.calls.append(part)
                self._feed(inputs.ToolAsked(self._reply, part))
            size += len(part if isinstance(part, str) else part.name + part.arguments)
            if size > MAX_REPLY_CHARS:
                raise StageFailed(f"The reply passed {MAX_REPLY_CHARS} characters.", "think")

    async def _split(self, text: str) -> None:
        """Gives way to the worker's other calls now and then, as much text may come at once."""
        for at in range(0, len(text), _SLICE_CHARS):
            if self._unbroken >= _SLICE_CHARS:
                self._unbroken = 0
                await asyncio.sleep(0)
            self._put(self._splitter.feed(piece := text[at : at + _SLICE_CHARS]))
            self._unbroken += len(piece)

    async def _ask(
        self, provider: Think, prompt: Prompt, think: FilteredLlm, voiced: bool
    ) -> AsyncGenerator[str | ToolCall, None]:
        """If an earlier provider broke off, this one goes on from its last whole clause."""
        self._splitter, self.calls = ClauseSplitter(self._language), []
        self.takeovers.add(len(self._written))
        if so_far := self._written.strip():
            messages = (*prompt.messages, ChatMessage("assistant", so_far), GO_ON)
            prompt = replace(prompt, messages=messages)
        async with aclosing(think.think(provider, prompt, voiced=voiced)) as parts:
            async for part in parts:
                if isinstance(part, str):
                    yield part
                elif isinstance(part, ToolCall) and isinstance(part.arguments, str):
                    name, arguments = well_formed(part.name), well_formed(part.arguments)
                    yield replace(part, name=name, arguments=arguments)
                else:
                    raise ProviderError("think must yield text, or a ToolCall with JSON text in it")

    def _put(self, pieces: list[str]) -> None:
        if pieces and not self._written:
            self._feed(inputs.ReplyProgressed(self._reply, "clause"))
        for piece in pieces:
            self._written += piece
            self.clauses.put_nowait(well_formed(piece))
