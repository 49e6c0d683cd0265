"""The caller's connection, which can drop and come back, with a tap on what its speaker plays."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack, suppress
from typing import Any, cast

from stayline.audio.pcm import Audio
from stayline.protocol import commands, events
from stayline.protocol.errors import Unavailable
from stayline.sdk._channel import Channel, Link, Outgoing
from stayline.sdk._channel.loop_thread import backend_of
from stayline.testing._caller import SimulatedCaller
from stayline.testing._rehearsal.log import Log
from stayline.testing._rehearsal.targets import Target


class Line:
    """It stands between a `SimulatedCaller` and the session, as its channel and its link."""

    caller: SimulatedCaller

    def __init__(self, target: Target, log: Log, tools: Mapping[str, Callable[..., Any]]) -> None:
        self._session, self._skips_silence = target.session, target.skips_silence
        self._log, self._tools = log, tools
        self._callers: list[SimulatedCaller] = []
        self._exits = AsyncExitStack()

    @property
    def audio(self) -> Audio:
        parts = [caller.heard for caller in self._callers]
        return Audio(b"".join(part.pcm for part in parts), parts[0].sample_rate)

    async def join(self) -> None:
        caller = SimulatedCaller(cast(Channel, self), self._session.id, tools=self._tools)
        self.caller = await self._exits.enter_async_context(caller)
        self._callers.append(caller)
        self._exits.callback(asyncio.create_task(self._follow_clears(caller)).cancel)

    async def leave(self) -> None:
        await self._exits.aclose()
        self._log.fell_silent()

    async def connect(self, session_id: str, hello: commands.Hello, sink: events.Sink) -> Link:
        self._link = await backend_of(self._session).call(
            lambda c: c.connect(session_id, hello, sink)
        )
        return self

    def send(self, message: Outgoing) -> None:
        if isinstance(message, commands.Playback):
            self._log.played(message)
        silent = isinstance(message, bytes) and not message.strip(b"\0")
        if not (silent and self._skips_silence and self._log.at_rest):
            self._link.send(message)

    def close(self) -> None:
        self._link.close()

    async def _follow_clears(self, caller: SimulatedCaller) -> None:
        """Only the caller is told to drop what it has not played."""
        with suppress(Unavailable):
            while await caller.next("audio.clear", timeout=None):
                self._log.note("agent", "goes quiet")
                self._log.fell_silent()
