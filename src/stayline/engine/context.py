"""How much each of a session's models can read: what it states, until it proves to be less."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from stayline.config.log import log
from stayline.engine.fitting import LEAST_TOKENS, estimate, fitted
from stayline.protocol.prompt import Prompt, ToolCall
from stayline.providers._failures import ContextTooLong
from stayline.providers._roles import Think


class Contexts:
    def __init__(self) -> None:
        self._learnt: dict[int, int] = {}

    def fit(self, provider: Think, prompt: Prompt) -> Prompt:
        limit = self._learnt.get(id(provider), provider.context_tokens)
        return fitted(prompt, limit) if limit else prompt

    async def think(self, provider: Think, prompt: Prompt) -> AsyncGenerator[str | ToolCall, None]:
        """A prompt that is refused as too long is sent again at half the size."""
        sent, limit, begun = self.fit(provider, prompt), None, False
        while True:
            try:
                async with aclosing(provider.think(sent)) as parts:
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


def _halved(prompt: Prompt, refused: Prompt, limit: int | None) -> tuple[Prompt, int] | None:
    """A shorter prompt and the limit that gave it, unless nothing more can go."""
    size = estimate(refused)
    limit = min(limit or size, size)
    while limit > LEAST_TOKENS:
        limit //= 2
        if estimate(shorter := fitted(prompt, limit)) < size:
            return shorter, limit
    return None
