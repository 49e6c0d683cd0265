"""A stage's providers (STT, LLM or TTS), under deadlines, each falling back to the next.

A chain chooses anew for each request. A speech-to-speech model holds the conversation, so it is
kept until it cannot be reconnected (`realtime.reconnect`). Both judge failures by the rules here.
"""

import asyncio
from collections import Counter
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Any, TypeGuard, TypeVar

from stayline.audio.pcm import Audio
from stayline.config.log import log
from stayline.core import inputs
from stayline.engine.base.clock import loop_time_s
from stayline.engine.base.task_group import BackgroundTasks
from stayline.engine.pipeline.context_limits import ContextLimits
from stayline.protocol.errors import ProviderError, StaylineError
from stayline.protocol.prompt import ChatMessage, Prompt
from stayline.protocol.specs import Role
from stayline.providers._interfaces.failures import KeyRejected, Outage, Slip
from stayline.providers._interfaces.stages import Listen, Speak, Think
from stayline.providers._registry.catalog import ProviderEntry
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


def blame(entry: ProviderEntry, error: Exception) -> str:
    if isinstance(error, TimeoutError):
        cause = f"nothing came for {entry.timeout:g} s"
    elif isinstance(error, StaylineError):
        cause = str(error)
    else:
        log.warning("A provider raised", provider=entry.info.provider, exc_info=error)
        cause = f"it raised {type(error).__name__}. The log has the details."  # It may be secret.
    return well_formed(f"The {entry.info.role} provider {entry.info.provider} failed: {cause}")


def record_failure(entry: ProviderEntry, error: Exception) -> str:
    """In the provider's health, which all sessions share. Returns what to report."""
    if isinstance(error, StageFailed):
        return str(error)
    entry.health.failed(error, problem := blame(entry, error), loop_time_s())
    return problem


def healthy_first(entries: list[ProviderEntry]) -> list[ProviderEntry]:
    """Those that are down come last, so no caller waits for them while another works."""
    return sorted(entries, key=lambda entry: entry.health.down)


def is_transient(error: Exception) -> TypeGuard[Outage]:
    return isinstance(error, Outage) and not isinstance(error, KeyRejected)


def _is_brief(error: Exception) -> bool:
    return error.retry_after <= _PATIENCE_S if is_transient(error) else isinstance(error, Slip)


class FallbackChain:
    def __init__(
        self,
        entries: list[ProviderEntry],
        feed: Callable[[inputs.Input], None],
        tasks: BackgroundTasks,
    ) -> None:
        self.entries = list(entries)
        self.contexts = ContextLimits(feed)
        self._all, self._role = entries, entries[0].info.role
        self._feed, self._tasks = feed, tasks
        self._opened: set[int] = set()
        _users.update(id(entry.provider) for entry in entries)

    @property
    def preferred(self) -> ProviderEntry:
        return healthy_first(self.entries)[0]

    async def open(self, prompt: Prompt) -> None:
        """Opens all at once. One that is down is opened when it is next needed."""
        self._prompt = prompt
        if vendor := next(
            (c.info.stands_in_for for c in self.entries if c.info.stands_in_for), None
        ):
            message = f"There is no key for {vendor}: the local {self._role} model stands in."
            self._feed(inputs.Warned("stand_in", message, self._role))
        wanted = [c for c in self.entries if not c.health.down] or self.entries
        results = await asyncio.gather(*map(self._open, wanted), return_exceptions=True)
        problems, again = [], None
        for entry, error in zip(wanted, results, strict=True):
            if isinstance(error, Exception):
                problems.append(record_failure(entry, error))
                again = again or (entry if _is_brief(error) else None)
                if not (is_transient(error) or isinstance(error, TimeoutError | StageFailed)):
                    self.entries = [other for other in self.entries if other is not entry]
        if again and not self._opened:
            try:
                await self._open(again)
            except Exception as error:
                record_failure(again, error)
        if (not self._opened and len(wanted) == len(self._all)) or not self.entries:
            raise StageFailed(" ".join(problems), self._role)
        for problem in problems:
            self._feed(inputs.Warned("provider_failed", problem, self._role))

    async def close(self) -> None:
        for entry in self._all:
            key = id(entry.provider)
            _users[key] -= 1
            if not _users[key]:
                del _users[key]
                try:
                    async with asyncio.timeout(2):
                        await entry.provider.close()
                except Exception as error:
                    log.warning(blame(entry, error))

    async def stream(self, ask: Ask[T], *, owed: bool = False) -> AsyncGenerator[T, None]:
        """`ask` is called anew for each provider, and takes up where the last broke off.

        If an answer is `owed`, a provider that ends with nothing gives way to the next, if any.
        """
        queue, again, retried = healthy_first(self.entries), None, False
        self._probe(queue[1:])
        queue = [entry for entry in queue if entry.health.worth_trying(loop_time_s())] or queue[:1]
        while True:
            entry, answered = queue.pop(0), False
            try:
                async with aclosing(self._attempt(entry, ask)) as items:
                    async for item in items:
                        answered = answered or not (isinstance(item, str) and item.isspace())
                        yield item
                if owed and queue and not answered:
                    raise ProviderError("its reply had no words")
            except Exception as error:
                problem = record_failure(entry, error)
                again = entry if _is_brief(error) else again
                if not queue and again and not retried:
                    queue, retried = [again], True
                if not queue:
                    raise StageFailed(problem, self._role) from None
                self._feed(inputs.Warned("provider_failed", problem, self._role))
            else:
                return

    async def _open(self, entry: ProviderEntry) -> None:
        if (wait_s := entry.health.quiet_until - loop_time_s()) > _PATIENCE_S:
            raise StageFailed(
                f"{entry.health.cause} It asked us to wait {wait_s:.0f} s.", self._role
            )
        if wait_s > 0:
            await asyncio.sleep(wait_s)
        if id(entry) not in self._opened:
            provider, prompt = entry.provider, self._prompt
            if isinstance(provider, Think):  # It may read the prompt ahead of the first reply.
                prompt = self.contexts.fit(provider, prompt)
            # Loading a model takes as long as it takes. The session's start has its own deadline.
            async with asyncio.timeout(entry.timeout if entry.hosted else None):
                await provider.open(prompt)
            self._opened.add(id(entry))
            for warning in provider.warnings if isinstance(provider, Adapter) else ():
                self._feed(inputs.Warned("setting_ignored", warning, self._role))

    async def _attempt(self, entry: ProviderEntry, ask: Ask[T]) -> AsyncGenerator[T, None]:
        await self._open(entry)
        async with aclosing(ask(entry.provider)) as items:
            while True:
                async with asyncio.timeout(entry.timeout):
                    item = await anext(items, None)
                    while item == "":  # Not content, so the deadline stands.
                        await asyncio.sleep(0)
                        item = await anext(items, None)
                if item is None:
                    break
                yield item
        entry.health.worked()

    def _probe(self, skipped: list[ProviderEntry]) -> None:
        for entry in skipped:
            if entry.health.claim_probe(loop_time_s()):
                self._tasks.spawn(self._try(entry))

    async def _try(self, entry: ProviderEntry) -> None:
        """A tiny request that no caller waits for."""
        try:
            async with aclosing(self._attempt(entry, self._smallest_request)) as items:
                await anext(items, None)
            entry.health.worked()
        except Exception as error:
            record_failure(entry, error)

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
