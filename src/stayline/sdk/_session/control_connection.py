"""A controller's connection to a session: sends commands, reads events and runs tools."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, Protocol

from stayline.protocol import commands, events
from stayline.protocol.errors import StaylineError, Unavailable, WrongState, error_from
from stayline.sdk._agent.hooks import log
from stayline.sdk._channel import Inbox
from stayline.sdk._channel.loop_thread import Backend
from stayline.sdk._session.event_dispatch import EventDispatcher, is_news
from stayline.sdk._session.results import AsyncReplyHandle, Reply

_RETRY_PAUSES_S = (0, 0.5, 1, 2, 4, 8)
_ANSWER_S = 800  # Starting a session may take two minutes, and its contexts ten more.
_LAST_EVENTS_S = 5
_HANDLER_S = 30  # How long any one handler may take once the session has ended.


RunTool = Callable[[events.ToolCallRequested], Awaitable[commands.ToolResult]]


class Owner(Protocol):
    run_tool: RunTool

    def attached(self, connection: "ControlConnection", ready: events.Ready) -> None: ...
    def saw(self, event: events.Event, *, replayed: bool) -> None: ...
    def detached(self, lost: StaylineError | None, *, ended: bool) -> None: ...


class ControlConnection:
    """One task owns all of it, so when that task ends nothing is left behind."""

    def __init__(
        self,
        backend: Backend,
        session_id: str,
        owner: Owner,
        dispatcher: EventDispatcher,
    ) -> None:
        self._backend, self._session_id = backend, session_id
        self._owner, self._dispatcher = owner, dispatcher
        self._tools: set[asyncio.Task[None]] = set()
        self._acks: dict[str, asyncio.Future[None]] = {}
        self._replies: dict[str, Future[Reply]] = {}
        self._in_flight = asyncio.Semaphore(32)  # The server allows only so many commands.
        self._lost: StaylineError | None = None
        self._leaving = self._ended = False

    async def open(self, hello: commands.Hello) -> events.Ready:
        opened: asyncio.Future[events.Ready] = asyncio.get_running_loop().create_future()
        self.task = asyncio.create_task(self._run(hello, opened))
        try:
            return await opened
        except BaseException:
            self.task.cancel()
            await asyncio.wait([self.task])
            raise

    async def send(self, command: commands.Command) -> None:
        """Returns when the command is acknowledged, which is after the events that it caused."""
        async with self._in_flight:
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

    async def close(self) -> None:
        """Lets go of the session, and waits for that unless called by a tool or handler."""
        self._leaving = True
        self._dispatcher.let_through()
        self.link.close()
        if not self._dispatcher.calling:
            await asyncio.wait([self.task])

    async def wait_closed(self) -> None:
        """After a stop, waits for the last events to arrive and be handled."""
        self._dispatcher.let_through()
        await asyncio.wait([self.task], timeout=_LAST_EVENTS_S)
        await self.close()

    async def _run(self, hello: commands.Hello, opened: asyncio.Future[events.Ready]) -> None:
        inbox = Inbox()
        async with self._backend.held():
            try:
                self.link = await self._backend.call(
                    lambda c: c.connect(self._session_id, hello, inbox)
                )
                ready = await inbox.ready()
            except StaylineError as error:
                opened.set_exception(error)
                return
            handlers = self._dispatcher.start()
            lost: StaylineError | None = None
            try:
                self._owner.attached(self, ready)
                opened.set_result(ready)
                lost = await self._read(inbox, ready.last_seq)
            finally:
                self._fail_waiting(lost or WrongState("The session has stopped, or was detached."))
                self._owner.detached(lost, ended=self._ended)
                self._dispatcher.finish()
                await self._wind_down(handlers, lost=lost is not None)

    async def _read(self, inbox: Inbox, replayed_upto: int) -> StaylineError | None:
        """Returns why the connection was lost, unless it ended as it should."""
        async for event in inbox:
            if isinstance(event, events.AudioChunk):
                continue
            if isinstance(event, events.Closed) and event.reason != "moved":
                self._ended = True
                return None
            if isinstance(event, events.ToolCallRequested):
                self._tools.add(task := asyncio.create_task(self._answer(event)))
                task.add_done_callback(self._tools.discard)
            elif is_news(event):
                replayed = isinstance(event, events.DurableEvent) and event.seq <= replayed_upto
                self._owner.saw(event, replayed=replayed)
            self._settle(event)
        if self._leaving:
            return None
        return Unavailable("The connection to the session was lost. Call start() to go on with it.")

    def _settle(self, event: events.Event) -> None:
        """Gives an answer to the command that waits for it."""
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

    def _finish(self, command_id: str, reply: Reply) -> None:
        if waiting := self._replies.pop(command_id, None):
            waiting.set_result(reply)

    def _fail_waiting(self, error: StaylineError) -> None:
        self._lost = error
        self.link.close()
        futures: list[Any] = [*self._acks.values(), *self._replies.values()]
        for waiting in futures:
            if not waiting.done():
                waiting.set_exception(error)
        self._replies.clear()

    async def _answer(self, call: events.ToolCallRequested) -> None:
        self._dispatcher.enter()
        with self._dispatcher.user_code():
            result = await self._owner.run_tool(call)
        with suppress(StaylineError):
            await self.send(result)
            return
        # The result matters even if the link has been lost meanwhile.
        for pause_s in _RETRY_PAUSES_S:
            await asyncio.sleep(pause_s)
            try:
                await self._backend.call(lambda channel: channel.execute(self._session_id, result))
            except Unavailable:
                continue
            except StaylineError:
                break
            return
        log.warning("The result of the tool call %s could not be stored", call.call_id)

    async def _wind_down(self, handlers: asyncio.Task[None], *, lost: bool) -> None:
        """After a stop, tools have had their time. After a lost connection, they may finish."""
        try:
            if lost and self._tools:
                await asyncio.wait(self._tools)
            handled = -1
            while not handlers.done() and handled < self._dispatcher.handled:
                handled = self._dispatcher.handled
                await asyncio.wait([handlers], timeout=_HANDLER_S)
            if not handlers.done():
                log.warning("An event handler is stuck, so the session's last events were dropped")
        finally:
            for task in (handlers, *self._tools):
                task.cancel()
            await asyncio.wait([handlers, *self._tools], timeout=1)
