"""A controller's connection: matches answers to the commands that wait for them."""

import asyncio
from concurrent.futures import Future
from typing import Any

from stayline.protocol import commands, events
from stayline.protocol.errors import StaylineError, Unavailable, error_from
from stayline.sdk._channel import Link
from stayline.sdk._results import AsyncReplyHandle, Reply

_ANSWER_S = 800  # Starting a session may take two minutes, and its contexts ten more.


class Control:
    def __init__(self, link: Link) -> None:
        self.link = link
        self._acks: dict[str, asyncio.Future[None]] = {}
        self._replies: dict[str, Future[Reply]] = {}
        self._turns = asyncio.Semaphore(32)  # The server limits commands in flight.
        self._lost: StaylineError | None = None

    async def send(self, command: commands.Command) -> None:
        """Returns when the command is acknowledged, which is after the events that it caused."""
        async with self._turns:
            if self._lost:
                raise self._lost
            self._acks[command.id] = asyncio.get_running_loop().create_future()
            self.link.send(command)
            try:
                async with asyncio.timeout(_ANSWER_S):
                    await self._acks[command.id]
            except TimeoutError:
                raise Unavailable(f"The server did not answer {command.type}.") from None
            finally:
                del self._acks[command.id]

    async def request(self, command: commands.Say | commands.Think) -> AsyncReplyHandle:
        outcome = self._replies[command.id] = Future[Reply]()
        outcome.set_running_or_notify_cancel()  # So one waiter's time-out does not cancel it.
        try:
            await self.send(command)
        except BaseException:
            self._replies.pop(command.id, None)
            raise
        return AsyncReplyHandle(command.id, outcome)

    def notice(self, event: events.Event) -> None:
        match event:
            case events.Ack() | events.Rejected():
                if (waiting := self._acks.get(event.id or "")) and not waiting.done():
                    if isinstance(event, events.Ack):
                        waiting.set_result(None)
                    else:
                        waiting.set_exception(error_from(event.code, event.message))
            case events.TurnEnded():
                reply = Reply(event.text, event.outcome, event.reason, event.turn, event.latency_ms)
                for command_id in event.commands:
                    self._finish(command_id, reply)
            case events.RequestDropped():
                self._finish(event.command, Reply("", "dropped", event.reason))

    def close(self, error: StaylineError) -> None:
        """Fails whatever is still waiting."""
        self._lost = error
        self.link.close()
        futures: list[Any] = [*self._acks.values(), *self._replies.values()]
        for waiting in futures:
            if not waiting.done():
                waiting.set_exception(error)
        self._replies.clear()

    def _finish(self, command_id: str, reply: Reply) -> None:
        if waiting := self._replies.pop(command_id, None):
            waiting.set_result(reply)
