"""How much each of a session's models can read: what it states, until it proves to be less."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

from stayline.config.log import log
from stayline.core import inputs
from stayline.engine.pipeline.context_window import LEAST_TOKENS, estimate, fitted
from stayline.protocol.prompt import Prompt, ToolCall
from stayline.providers._interfaces.failures import ContextTooLong
from stayline.providers._interfaces.stages import Think
from stayline.providers._shared import usage


class ContextLimits:
    def __init__(self, feed: Callable[[inputs.Used], None] = lambda _: None) -> None:
        self._feed = feed
        self._learnt: dict[int, int] = {}

    def fit(self, provider: Think, prompt: Prompt) -> Prompt:
        limit = self._learnt.get(id(provider), provider.context_tokens)
        return fitted(prompt, limit) if limit else prompt

    async def think(self, provider: Think, prompt: Prompt) -> AsyncGenerator[str | ToolCall, None]:
        """A prompt that is refused as too long is sent again at half the size."""
        sent, limit, begun = self.fit(provider, prompt), None, False
        while True:
            try:
                async with aclosing(self._counted(provider, sent)) as parts:
                    async for part in parts:
                        if limit and not begun:  # Only a size that has worked is remembered.
                            self._learnt[id(provider)] = limit
                            log.warning("A prompt was too long", model=provider.model, fits=limit)
                        begun = True
                        yield part
                return
            except ContextTooLong:
                if begun or not (halved := _halved(prompt, sent, limit)):
                    raise
                sent, limit = halved

    async def _counted(self, provider: Think, sent: Prompt) -> AsyncGenerator[str | ToolCall, None]:
        """A request that fails before it writes anything is not counted. One that is cut is."""
        counts: dict[str, int] = {}
        written = 0
        try:
            usage.counted.set(counts)
            async with aclosing(provider.think(sent)) as parts:
                async for part in parts:
                    written += len(part.arguments if isinstance(part, ToolCall) else str(part))
                    yield part
        finally:
            if written or counts:
                self._feed(
                    inputs.Used(counts if len(counts) == 2 else _guess(sent, written) | counts)
                )


def _guess(prompt: Prompt, written: int) -> dict[str, int]:
    """At four characters to a token."""
    read = len(prompt.instructions) + sum(len(message.content) for message in prompt.messages)
    read += sum(len(tool.description) + len(str(tool.parameters)) for tool in prompt.tools)
    return {"input_tokens": read // 4, "output_tokens": -(-written // 4), "estimated_requests": 1}


def _halved(prompt: Prompt, refused: Prompt, limit: int | None) -> tuple[Prompt, int] | None:
    """A shorter prompt and the limit that gave it, unless nothing more can go."""
    size = estimate(refused)
    limit = min(limit or size, size)
    while limit > LEAST_TOKENS:
        limit //= 2
        if estimate(shorter := fitted(prompt, limit)) < size:
            return shorter, limit
    return None
