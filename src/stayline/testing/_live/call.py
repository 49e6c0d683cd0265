"""A short call to an agent, whose times and problems go into a row."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

from stayline.audio.pauses import as_one_turn
from stayline.audio.pcm import Audio
from stayline.protocol import commands, events
from stayline.protocol.errors import ProviderError, StaylineError
from stayline.protocol.specs import AgentSpec, SessionSpec
from stayline.sdk._channel import Channel
from stayline.sdk._session.activity import Activity
from stayline.testing._caller import SimulatedCaller
from stayline.testing._live.report import Row

_SILENCE_MS = 1_000  # More than a vendor's own detection of turns waits for.


class Call:
    """Each step raises a `ProviderError` if the session reports an error."""

    def __init__(self, caller: SimulatedCaller) -> None:
        self.caller = caller

    async def next_turn(self, timeout: float | None = None) -> events.TurnEnded:
        turn: events.TurnEnded = await self.caller.next("turn.ended", timeout)
        self._raise_error()
        return turn

    async def type(self, text: str) -> events.TurnEnded:
        await self.caller.type(text)
        return await self.next_turn()

    async def say(self, speech: Audio) -> events.TurnEnded | None:
        """None if it was taken for noise."""
        activity, unread = Activity(), len(self.caller.events)

        def at_rest() -> bool:
            nonlocal unread
            for event in self.caller.events[unread:]:
                activity.notice(event)
            unread = len(self.caller.events)
            return activity.at_rest

        await self.caller.say(as_one_turn(speech, _SILENCE_MS))
        await self.caller.until(at_rest, timeout=None)
        self._raise_error()
        turns = [await self.next_turn() for _ in range(activity.turns_started)]
        return turns[-1] if turns else None

    @property
    def understood(self) -> str:
        return " ".join(said.text.strip() for said in self.caller.seen("user.said"))

    def _raise_error(self) -> None:
        for error in self.caller.seen("error"):
            raise ProviderError(error.message)


@asynccontextmanager
async def call(
    channel: Channel, agent: AgentSpec, row: Row, tools: Mapping[str, Callable[..., Any]]
) -> AsyncIterator[Call]:
    clock = asyncio.get_running_loop().time
    session_id = (await channel.create(SessionSpec(agent=agent))).id
    try:
        async with SimulatedCaller(channel, session_id, tools=tools) as caller:
            began_s = clock()
            await channel.execute(session_id, commands.Start())
            row.start_ms = round((clock() - began_s) * 1000)
            yield Call(caller)
    finally:
        with suppress(StaylineError):
            await channel.execute(session_id, commands.Stop())
        # The journal has what a caller is not told, and what ended the session under it.
        for event in await channel.events(session_id, 0):
            if isinstance(event, events.Problem) and event.type == "error":
                row.failure = row.failure or event.message
            elif isinstance(event, events.Problem):
                row.warnings.append(event.message)
            elif isinstance(event, events.ConnectionRestarting) and event.error:
                row.warnings.append(event.error)
