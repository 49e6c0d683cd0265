"""One stage's providers, under deadlines, each falling back to the next."""

import asyncio
from collections import Counter
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Any, TypeVar

from stayline.config.log import log
from stayline.protocol.errors import ProviderError, StaylineError
from stayline.protocol.prompt import Prompt
from stayline.providers._catalog import Choice

T = TypeVar("T")
_users: Counter[int] = Counter()  # A user's provider object may serve several sessions at once.


def well_formed(text: str) -> str:
    """A vendor's JSON can hold half a surrogate pair, which cannot be sent on."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def blame(choice: Choice, error: Exception) -> str:
    if isinstance(error, TimeoutError):
        cause = f"nothing came for {choice.timeout:g} s"
    elif isinstance(error, StaylineError):
        cause = str(error)
    else:
        log.warning("A provider raised", provider=choice.info.provider, exc_info=error)
        cause = f"{type(error).__name__}: {error}"
    return well_formed(f"The {choice.info.role} provider {choice.info.provider} failed: {cause}")


class Stage:
    def __init__(self, choices: list[Choice], warn: Callable[[str, str], None]) -> None:
        self.choices = choices
        self._warn = warn
        self._providers = [choice.provider for choice in choices]
        _users.update(map(id, self._providers))

    async def open(self, prompt: Prompt) -> None:
        """Leaves out a provider that will not open, unless it is the last one."""
        for choice in list(self.choices):
            if vendor := choice.info.stands_in_for:
                role = choice.info.role
                self._warn("stand_in", f"There is no key for {vendor}: the local {role} stands in.")
            try:
                await choice.provider.open(prompt)
            except Exception as error:
                if len(self.choices) == 1:
                    raise ProviderError(blame(choice, error)) from None
                self.choices.remove(choice)
                self._warn("provider_failed", blame(choice, error))

    async def close(self) -> None:
        _users.subtract(map(id, self._providers))
        unused = {id(provider) for provider in self._providers if not _users[id(provider)]}
        for key in unused:
            del _users[key]
        for choice in [choice for choice in self.choices if id(choice.provider) in unused]:
            try:
                async with asyncio.timeout(2):
                    await choice.provider.close()
            except Exception as error:
                log.warning(blame(choice, error))

    async def stream(
        self, ask: Callable[[Any], AsyncGenerator[T, None]]
    ) -> AsyncGenerator[T, None]:
        """Once a provider has yielded something, it is too late to fall back."""
        for choice in self.choices:
            began = False
            try:
                async with aclosing(ask(choice.provider)) as items:
                    while True:
                        async with asyncio.timeout(choice.timeout):
                            item = await anext(items, None)
                            while item == "":  # Not content, so the deadline stands.
                                await asyncio.sleep(0)
                                item = await anext(items, None)
                        if item is None:
                            return
                        began = True
                        yield item
            except Exception as error:
                if began or choice is self.choices[-1]:
                    raise ProviderError(blame(choice, error)) from None
                self._warn("provider_failed", blame(choice, error))
