"""Starts and stops a session for the object that stands for it, and follows its status."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

from stayline.protocol import commands
from stayline.protocol.errors import NotFound, StaylineError, SyncFailed, Unavailable, WrongState
from stayline.protocol.events import DurableEvent, Event, Ready, StatusChanged
from stayline.protocol.specs import AgentSpec, SessionSpec, Status
from stayline.protocol.views import ACTIVE, SessionInfo
from stayline.sdk._agent.base import BaseAgent, definition_of
from stayline.sdk._channel import Channel
from stayline.sdk._channel.loop_thread import Backend
from stayline.sdk._checked import checked
from stayline.sdk._session.control_connection import ControlConnection, RunTool
from stayline.sdk._session.event_dispatch import EventDispatcher

T = TypeVar("T")


class SessionLifecycle:
    """It has a connection while it follows an active session, and a new one at each start."""

    def __init__(
        self,
        backend: Backend,
        agent: BaseAgent,
        spec: SessionSpec,
        dispatcher: EventDispatcher,
        run_tool: RunTool,
    ) -> None:
        self.backend, self.agent, self.spec, self.dispatcher = backend, agent, spec, dispatcher
        self.status: Status = "idle"
        self.info: SessionInfo | None = None  # As it was when the session was made, or taken up.
        self.connection: ControlConnection | None = None
        self.last_seq = 0
        self.run_tool = run_tool
        self._starting: asyncio.Event | None = None
        self._first_use = asyncio.Lock()
        self._as_worker = False
        self._announced = False  # `started` has fired, and `stopped` has not.

    @property
    def id(self) -> str | None:
        return self.info.id if self.info else None

    @property
    def has_agent(self) -> bool:
        return bool(self.info.agent) if self.info else self.spec.conversation

    @property
    def ended(self) -> bool:
        return self.status in ("stopped", "error")

    async def start(self) -> str:
        if self._starting or (self.connection and self.status in ACTIVE):
            raise WrongState(f"Cannot start session in {self.status} state")
        self.status, self._starting = "starting", (settled := asyncio.Event())
        with self.dispatcher.user_code(), self.dispatcher.held_back():
            async with self.backend.held():
                try:
                    session_id = await self._start()
                except BaseException as error:
                    await self._abandon_start(error)
                    raise
                finally:
                    self._starting = None
                    settled.set()
                self._announced = True
                await self.dispatcher.fire("started", {"agent_id": session_id})
        return session_id

    async def started_id(self) -> str:
        """A session that is only a workspace starts when it is first used."""
        async with self._first_use:
            if not (self.id or self.has_agent) and self.status in ("idle", "error"):
                await self.start()
        if not self.id:
            raise WrongState("The session has not been started. Call start(), or use `with`.")
        return self.id

    async def take_up(self, info: SessionInfo, *, as_worker: bool = False) -> None:
        """Takes up a session that exists, following it if it is active."""
        self.info, self.status, self.last_seq = info, info.status, info.last_seq
        self._as_worker = as_worker
        if info.status in ACTIVE:
            self._announced = True
            await self._attach(info.id)

    async def go_on_with(self, session_id: str) -> None:
        """Takes up a stored conversation, with this agent's settings."""
        own = self.spec.agent
        settings = {name: getattr(own, name) for name in own.model_fields_set - {"workspace"}}
        update = commands.Update(agent=AgentSpec(**settings))
        await self.backend.call(lambda channel: channel.execute(session_id, update))
        await self.take_up(await self.backend.call(lambda channel: channel.info(session_id)))

    async def stop(self) -> None:
        if self.connection and self.dispatcher.calling:
            # A tool or handler is asking, and stopping waits for those.
            self.status = "stopping"
            self.connection.link.send(commands.Stop())
            return
        if self._starting:
            await self._starting.wait()
        await self.stop_now()

    async def stop_now(self) -> None:
        connection, was_stopped = self.connection, self.status == "stopped"
        announced, self._announced = self._announced, False
        unsynced: SyncFailed | None = None
        if self.id:  # Even if it was stopped: someone else may have started it again.
            self.status = "stopping"
            try:
                with suppress(NotFound, *([Unavailable] if was_stopped else [])):
                    await self.execute(commands.Stop())
            except SyncFailed as error:
                unsynced = error
            except StaylineError:
                self.status, self._announced = "error", announced
                await self.detach()
                raise
        if connection:
            await connection.wait_closed()
        self.status = "stopped"
        self.dispatcher.end_iterators()
        if announced:
            await self.dispatcher.fire("stopped", {"agent_id": self.id})
        if unsynced:
            raise unsynced

    async def erase(self, sync_context: bool | None) -> None:
        if self._starting and not self.id:
            await self._starting.wait()
        if session_id := self.id:
            with suppress(NotFound):
                await self.backend.call(lambda channel: channel.delete(session_id, sync_context))

    async def detach(self) -> None:
        if self.connection:
            await self.connection.close()

    async def ask(self, ask: Callable[[Channel, str], Awaitable[T]]) -> T:
        """Asks about the session by its id, which needs no connection."""
        if not (session_id := self.id):
            raise WrongState("No agent ID available: start the session first")
        try:
            return await self.backend.call(lambda channel: ask(channel, session_id))
        except StaylineError as error:
            if not (isinstance(error, NotFound) and self.status == "stopping"):
                await self.dispatcher.fire("error", error)
            raise

    async def get_info(self) -> SessionInfo:
        return await self.ask(lambda channel, at: channel.info(at))

    async def execute(self, command: commands.Command) -> None:
        await self.ask(lambda channel, at: channel.execute(at, command))

    @asynccontextmanager
    async def running(self, operation: str) -> AsyncIterator[ControlConnection]:
        """For an operation that needs a running session. Its errors go to the handlers too."""
        if self.status not in ("starting", "running") or not self.connection:
            status = "detached" if self.status == "running" else self.status
            raise WrongState(f"Cannot {operation} in {status} state")
        try:
            with checked(operation):
                yield self.connection
        except StaylineError as error:
            await self.dispatcher.fire("error", error)
            raise

    def attached(self, connection: ControlConnection, ready: Ready) -> None:
        self.connection = connection
        if ready.status in ACTIVE or self.status != "starting":
            self.status = ready.status

    def saw(self, event: Event, *, replayed: bool) -> None:
        if isinstance(event, DurableEvent):
            self.last_seq = event.seq
        if isinstance(event, StatusChanged) and not replayed:
            self.status = event.status
        self.dispatcher.publish(event, definition_of(self.agent).hooks)

    def detached(self, lost: StaylineError | None, *, ended: bool) -> None:
        self.connection = None
        if lost:
            self.status = "error"
            self.dispatcher.fire_later("error", lost)
        elif ended and self.status != "error":
            self.status = "stopped"
            if self._announced:
                self._announced = False
                self.dispatcher.fire_later("stopped", {"agent_id": self.id})

    async def _start(self) -> str:
        if not self.info:
            spec = await definition_of(self.agent).hooks.admit(
                self.spec, threaded=self.dispatcher.threaded
            )
            creating = asyncio.ensure_future(self.backend.call(lambda c: c.create(spec)))
            try:
                await asyncio.shield(creating)
            finally:  # Even if cancelled, learn the id, so that the session can be stopped.
                self.info = await creating
        connection, ready = await self._attach(self.info.id)
        if ready.status not in ("starting", "running"):
            try:
                paused = ready.status == "paused"
                await connection.send(commands.Resume() if paused else commands.Start())
            except StaylineError:
                await connection.close()  # Its handlers are told first.
                raise
        elif self.status == "starting":  # It was being recovered, and takes commands meanwhile.
            self.status = "running"
        return ready.session_id

    async def _attach(self, session_id: str) -> tuple[ControlConnection, Ready]:
        tools = list(definition_of(self.agent).functions)
        hello = commands.Hello(
            role="controller", after=self.last_seq, tools=tools, as_worker=self._as_worker
        )
        connection = ControlConnection(self.backend, session_id, self, self.dispatcher)
        return connection, await connection.open(hello)

    async def _abandon_start(self, error: BaseException) -> None:
        if isinstance(error, asyncio.CancelledError):
            with suppress(StaylineError):
                await self.stop_now()
            return
        reported = self.status == "error"  # The session's own error event told the handlers.
        await self.detach()
        self.status = "error"
        self.dispatcher.end_iterators()
        if not reported:
            await self.dispatcher.fire("error", error)
