"""Keeps a speech-to-speech model connected: replaces its connection, and then the model itself."""

import asyncio
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace
from typing import Protocol, cast

from stayline.core import inputs
from stayline.engine.base.clock import loop_time_s
from stayline.engine.pipeline.context_window import latest_that_fit
from stayline.engine.pipeline.fallback import (
    StageFailed,
    blame,
    healthy_first,
    is_transient,
    record_failure,
)
from stayline.protocol.errors import ProviderError
from stayline.protocol.prompt import Prompt
from stayline.protocol.views import RestartReason, RestartRoute
from stayline.providers._interfaces import realtime as model
from stayline.providers._registry.catalog import ProviderEntry

_PAUSES_S = (0, 0, 0.25, 1, 2)  # Before each try of one model. Then comes the next model.
_HEALTHY_S = 30  # A connection that lasts this long, or finishes a response, clears the count.
_BIRTH_S = 0.5
_LOOK_S = 0.05


class ConnectionHandler(Protocol):
    """The responder, as its reconnector sees it."""

    @property
    def at_rest(self) -> bool: ...
    @property
    def waiting_since(self) -> float | None:
        """When the model last did anything, if it owes us something now."""

    def context(self, entry: ProviderEntry) -> tuple[Prompt, str | None]:
        """What to connect with: the prompt, and a handle if there is one to trust."""

    def connected(self, connection: model.RealtimeConnection, route: RestartRoute) -> None: ...
    def receive(self, event: model.RealtimeEvent) -> None: ...
    def disconnected(self, down: inputs.ConnectionLost) -> None: ...


@dataclass(slots=True)
class Restart(Exception):
    reason: RestartReason
    error: Exception | None = None


class Reconnector:
    def __init__(self, entries: list[ProviderEntry], handler: ConnectionHandler) -> None:
        self.entries = healthy_first(entries)
        self.problem: str | None = None  # Why the latest try did not connect.
        self._handler = handler
        self._connection: model.RealtimeConnection | None = None
        self._tries, self._was_warned = 0, False
        self._swap_from: float | None = None
        self._swap_by: float | None = None
        self._stirred = asyncio.Event()

    @property
    def profile(self) -> model.Profile:
        return cast(model.Realtime, self.entries[0].provider).profile

    def stir(self) -> None:
        """Something that the watch depends on has changed."""
        self._stirred.set()

    def worked(self) -> None:
        self._tries = 0
        self.entries[0].health.worked()

    async def connect(self) -> RestartRoute:
        """Raises `StageFailed` when no model is left."""
        self.problem = None
        while self.entries:
            entry = self.entries[0]
            pause_s = max(
                _PAUSES_S[min(self._tries, len(_PAUSES_S) - 1)],
                entry.health.quiet_until - loop_time_s(),
            )
            if self._tries < len(_PAUSES_S) and pause_s <= _PAUSES_S[-1]:
                self._tries += 1
                if pause_s:
                    await asyncio.sleep(pause_s)
                try:
                    return await self._connect_to(entry)
                except Exception as error:
                    self.problem = record_failure(entry, error)
                    if is_transient(error):
                        continue
            self.problem = self.problem or entry.health.cause
            self.entries, self._tries = self.entries[1:], 0
        raise StageFailed(self.problem or "The model's connection kept failing.", "model")

    async def serve(self) -> None:
        """Runs the connection until it has to be replaced, and closes it."""
        entry, self._opened_at = self.entries[0], loop_time_s()
        self._swap_from = self._swap_by = None
        if limit_s := self.profile.connection_s:
            self._expect_end(limit_s, "time_limit", notice_s=min(60, limit_s / 5))
        tasks = [asyncio.create_task(self._read()), asyncio.create_task(self._watch(entry))]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
        restart = done.pop().result()
        self._was_warned = restart.reason == "vendor_warning"
        error = blame(entry, restart.error) if restart.error else None
        if error:
            entry.health.cause = error
        if loop_time_s() - self._opened_at > (_HEALTHY_S if error else _BIRTH_S):
            self._tries = 0
        self._handler.disconnected(
            inputs.ConnectionLost(entry.info.provider, restart.reason, error)
        )
        await asyncio.wait(tasks)
        await self.close()  # First, since a vendor may refuse to resume what is still open.

    async def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            with suppress(Exception):
                async with asyncio.timeout(1):
                    await connection.close()

    async def _connect_to(self, entry: ProviderEntry) -> RestartRoute:
        provider = cast(model.Realtime, entry.provider)
        prompt, handle = self._handler.context(entry)
        route: RestartRoute = "history"
        async with asyncio.timeout(entry.timeout):
            if handle:
                try:
                    self._connection = await provider.connect(replace(prompt, messages=()), handle)
                    route = "handle"
                except model.HandleRefused as error:
                    self.problem = blame(entry, error)
            if not self._connection:
                seed = latest_that_fit(prompt, provider.profile.seed_characters)
                self._connection = await provider.connect(seed, None)
        self._handler.connected(self._connection, route)
        return route

    def _expect_end(self, in_s: float, reason: RestartReason, notice_s: float) -> None:
        """Swaps at a gap from `notice_s` before the end, or just ahead of it if none comes."""
        swap_from, swap_by = (
            loop_time_s() + in_s - notice_s,
            loop_time_s() + in_s - min(3, in_s / 10),
        )
        if self._swap_from is None or swap_from < self._swap_from:
            self._swap_from, self._planned = swap_from, reason
        self._swap_by = min(swap_by, self._swap_by or swap_by)
        self.stir()

    async def _read(self) -> Restart:
        assert self._connection
        try:
            async with aclosing(self._connection.events()) as events:
                async for event in events:
                    if not isinstance(event, model.ExpiryAnnounced):
                        self._handler.receive(event)
                    else:
                        # If each is warned as it opens, use it a while, or we would loop.
                        at_birth = self._was_warned and loop_time_s() - self._opened_at < _BIRTH_S
                        notice_s = min(60, event.in_s / 2 if at_birth else event.in_s)
                        self._expect_end(event.in_s, "vendor_warning", notice_s)
        except Restart as restart:
            return restart
        except Exception as error:
            return Restart("closed", error)
        return Restart("closed", ProviderError("it closed the connection"))

    async def _watch(self, entry: ProviderEntry) -> Restart:
        while True:
            now, since = loop_time_s(), self._handler.waiting_since
            wake_at = [] if since is None else [since + entry.timeout]
            if wake_at and now >= wake_at[0]:
                return Restart("stalled", TimeoutError())
            if self._swap_from is not None and self._swap_by is not None:
                if now >= self._swap_by or (now >= self._swap_from and self._handler.at_rest):
                    return Restart(self._planned)
                wake_at.append(max(self._swap_from, now + _LOOK_S))
            self._stirred.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(max(0.001, min(wake_at) - now) if wake_at else None):
                    await self._stirred.wait()
