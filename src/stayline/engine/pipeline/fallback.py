"""One stage's providers, under deadlines, each falling back to the next."""

import asyncio
from collections import Counter
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Any, TypeVar

from stayline.audio.pcm import Audio
from stayline.config.log import log
from stayline.core import inputs
from stayline.engine.base.task_group import Tasks
from stayline.engine.pipeline.context_limits import Contexts
from stayline.protocol.errors import ProviderError, StaylineError
from stayline.protocol.prompt import ChatMessage, Prompt
from stayline.protocol.specs import Role
from stayline.providers._interfaces.failures import KeyRejected, Outage, Slip
from stayline.providers._interfaces.stages import Listen, Speak, Think
from stayline.providers._registry.catalog import Choice
from stayline.providers._shared.adapter import Adapter

T = TypeVar("T")
Ask = Callable[[Any], AsyncGenerator[T, None]]
_PATIENCE_S = 2  # The longest Retry-After that a caller is made to sit through.
_users: Counter[int] = Counter()  # A user's provider object may serve several sessions at once.


class StageFailed(ProviderError):
    """Every provider of a stage has failed."""

    def __init__(self, message: str, role: Role) -> None:
        super().__init__(message, role)
        self.failure = inputs.Failure(message, role)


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
        cause = f"it raised {type(error).__name__}. The log has the details."  # It may be secret.
    return well_formed(f"The {choice.info.role} provider {choice.info.provider} failed: {cause}")


_PASSING = (Outage, TimeoutError, StageFailed)


def _is_brief(error: Exception) -> bool:
    if not isinstance(error, Outage) or isinstance(error, KeyRejected):
        return isinstance(error, Slip)
    return error.retry_after <= _PATIENCE_S


def _now() -> float:
    return asyncio.get_running_loop().time()


class Stage:
    def __init__(
        self, choices: list[Choice], feed: Callable[[inputs.Input], None], tasks: Tasks
    ) -> None:
        self.choices = list(choices)
        self.contexts = Contexts(feed)
        self._all, self._role = choices, choices[0].info.role
        self._feed, self._tasks = feed, tasks
        self._opened: set[int] = set()
        _users.update(id(choice.provider) for choice in choices)

    @property
    def preferred(self) -> Choice:
        return self._in_order()[0]

    async def open(self, prompt: Prompt) -> None:
        """Opens all at once. One that is down is opened when it is next needed."""
        self._prompt = prompt
        if vendor := next(
            (c.info.stands_in_for for c in self.choices if c.info.stands_in_for), None
        ):
            message = f"There is no key for {vendor}: the local {self._role} model stands in."
            self._feed(inputs.Warned("stand_in", message, self._role))
        wanted = [c for c in self.choices if not c.health.down] or self.choices
        results = await asyncio.gather(*map(self._open, wanted), return_exceptions=True)
        problems, again = [], None
        for choice, error in zip(wanted, results, strict=True):
            if isinstance(error, Exception):
                problems.append(self._failed(choice, error))
                again = again or (choice if _is_brief(error) else None)
                if isinstance(error, KeyRejected) or not isinstance(error, _PASSING):
                    self.choices = [other for other in self.choices if other is not choice]
        if again and not self._opened:
            try:
                await self._open(again)
            except Exception as error:
                self._failed(again, error)
        if (not self._opened and len(wanted) == len(self._all)) or not self.choices:
            raise StageFailed(" ".join(problems), self._role)
        for problem in problems:
            self._feed(inputs.Warned("provider_failed", problem, self._role))

    async def close(self) -> None:
        for choice in self._all:
            key = id(choice.provider)
            _users[key] -= 1
            if not _users[key]:
                del _users[key]
                try:
                    async with asyncio.timeout(2):
                        await choice.provider.close()
                except Exception as error:
                    log.warning(blame(choice, error))

    async def stream(self, ask: Ask[T], *, owed: bool = False) -> AsyncGenerator[T, None]:
        """`ask` is called anew for each provider, and takes up where the last broke off.

        If an answer is `owed`, a provider that ends with nothing gives way to the next, if any.
        """
        queue, again, retried = self._in_order(), None, False
        self._probe(queue[1:])
        queue = [choice for choice in queue if choice.health.worth_trying(_now())] or queue[:1]
        while True:
            choice, answered = queue.pop(0), False
            try:
                async with aclosing(self._attempt(choice, ask)) as items:
                    async for item in items:
                        answered = answered or not (isinstance(item, str) and item.isspace())
                        yield item
                if owed and queue and not answered:
                    raise ProviderError("its reply had no words")
            except Exception as error:
                problem = self._failed(choice, error)
                again = choice if _is_brief(error) else again
                if not queue and again and not retried:
                    queue, retried = [again], True
                if not queue:
                    raise StageFailed(problem, self._role) from None
                self._feed(inputs.Warned("provider_failed", problem, self._role))
            else:
                return

    def _in_order(self) -> list[Choice]:
        """Those that are down come last, so no caller waits for them while another works."""
        return sorted(self.choices, key=lambda choice: choice.health.down)

    def _failed(self, choice: Choice, error: Exception) -> str:
        if isinstance(error, StageFailed):
            return str(error)
        choice.health.failed(error, problem := blame(choice, error), _now())
        return problem

    async def _open(self, choice: Choice) -> None:
        if (wait_s := choice.health.quiet_until - _now()) > _PATIENCE_S:
            raise StageFailed(
                f"{choice.health.cause} It asked us to wait {wait_s:.0f} s.", self._role
            )
        if wait_s > 0:
            await asyncio.sleep(wait_s)
        if id(choice) not in self._opened:
            provider, prompt = choice.provider, self._prompt
            if isinstance(provider, Think):  # It may read the prompt ahead of the first reply.
                prompt = self.contexts.fit(provider, prompt)
            # Loading a model takes as long as it takes. The session's start has its own deadline.
            async with asyncio.timeout(choice.timeout if choice.hosted else None):
                await provider.open(prompt)
            self._opened.add(id(choice))
            for warning in provider.warnings if isinstance(provider, Adapter) else ():
                self._feed(inputs.Warned("setting_ignored", warning, self._role))

    async def _attempt(self, choice: Choice, ask: Ask[T]) -> AsyncGenerator[T, None]:
        await self._open(choice)
        async with aclosing(ask(choice.provider)) as items:
            while True:
                async with asyncio.timeout(choice.timeout):
                    item = await anext(items, None)
                    while item == "":  # Not content, so the deadline stands.
                        await asyncio.sleep(0)
                        item = await anext(items, None)
                if item is None:
                    break
                yield item
        choice.health.worked()

    def _probe(self, skipped: list[Choice]) -> None:
        for choice in skipped:
            if choice.health.claim_probe(_now()):
                self._tasks.spawn(self._try(choice))

    async def _try(self, choice: Choice) -> None:
        """A tiny request that no caller waits for."""
        try:
            async with aclosing(self._attempt(choice, self._smallest_request)) as items:
                await anext(items, None)
            choice.health.worked()
        except Exception as error:
            self._failed(choice, error)

    async def _smallest_request(self, provider: object) -> AsyncGenerator[object, None]:
        language = self._prompt.language
        items: AsyncGenerator[object, None]
        if isinstance(provider, Listen):
            await provider.transcribe(Audio(bytes(9_600), 16_000), language)
            return
        if isinstance(provider, Think):
            items = provider.think(Prompt("", (ChatMessage("user", "Say OK."),)))
        else:
            assert isinstance(provider, Speak)
            items = provider.speak("OK.", language)
        async with aclosing(items):
            async for item in items:
                yield item
