"""The one implementation of a session object. The sync API is a thin layer over it."""

import asyncio
import base64
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack

from stayline.protocol import commands
from stayline.protocol.errors import InvalidRequest, TimedOut
from stayline.protocol.events import Event
from stayline.protocol.principal import DEFAULT_PROJECT
from stayline.protocol.specs import Status
from stayline.protocol.views import Message, SessionInfo, Turn
from stayline.protocol.workspace import WorkspaceInfo
from stayline.sdk._agent.base import BaseAgent, changed, definition_of
from stayline.sdk._agent.definition import update_for
from stayline.sdk._agent.settings import Changes, ThinkOptions
from stayline.sdk._checked import checked
from stayline.sdk._session.control_connection import ControlConnection
from stayline.sdk._session.event_dispatch import Handler
from stayline.sdk._session.lifecycle import SessionLifecycle
from stayline.sdk._session.raw import AsyncRaw
from stayline.sdk._session.results import AsyncReplyHandle, TurnPage
from stayline.sdk._workspace.port import Port
from stayline.sdk._workspace.services import AsyncServices

if TYPE_CHECKING:
    from stayline.sdk._session.caller import Input, Output

Priority = Literal["INTERRUPT", "APPEND", "IGNORE"]


class AsyncAgentSession(AsyncServices):
    """Made by `Agent.create_async_session`. `async with` starts it, and stops it at the end."""

    def __init__(self, lifecycle: SessionLifecycle) -> None:
        self._lifecycle, threaded = lifecycle, lifecycle.dispatcher.threaded
        super().__init__(Port(lifecycle.backend, lifecycle.started_id, threaded=threaded))

    def __repr__(self) -> str:
        return f"{type(self).__name__}(id={self.id!r}, status={self.status!r})"

    async def __aenter__(self) -> Self:
        if not self._lifecycle.connection:
            await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stop()

    def __aiter__(self) -> AsyncIterator[Event]:
        return self.events()

    @property
    def id(self) -> str | None:
        """None until the first start. It stays the same after that."""
        return self._lifecycle.id

    @property
    def status(self) -> Status:
        """Follows the server."""
        return self._lifecycle.status

    @property
    def agent(self) -> BaseAgent | None:
        """The configuration, with any updates made through this object. None if it has none."""
        return self._lifecycle.agent if self._lifecycle.has_agent else None

    @property
    def app_id(self) -> str:
        """The project that the session belongs to."""
        return self._lifecycle.info.project if self._lifecycle.info else DEFAULT_PROJECT

    @property
    def raw(self) -> AsyncRaw:
        return AsyncRaw(self._backend)

    def on(self, event: str | type, handler: Handler) -> None:
        """`event` is "started", "stopped", "error", an event's `type`, or its class."""
        self._lifecycle.dispatcher.add(event, handler)

    def off(self, event: str | type, handler: Handler) -> None:
        self._lifecycle.dispatcher.remove(event, handler)

    def events(self) -> AsyncIterator[Event]:
        """The events from now until the session stops."""
        return self._lifecycle.dispatcher.iterate(ended=self._lifecycle.ended)

    async def start(self) -> str:
        """Starts the session, or starts it again with its history. Returns its id."""
        return await self._lifecycle.start()

    async def stop(self) -> None:
        """Ends the session and keeps its history. Allowed in every state."""
        await self._lifecycle.stop()

    async def hang_up(self, goodbye: str | None = None, *, timeout: float = 30) -> None:
        """Lets the agent finish, says the goodbye (by default the agent's), and then stops.

        It waits for the stop, unless a tool or a handler calls it.
        """
        connection = self._lifecycle.connection
        async with self._lifecycle.running("hang_up") as control:
            await control.send(commands.HangUp(goodbye=goodbye, timeout=timeout))
        if connection and not self._lifecycle.dispatcher.calling:
            await asyncio.wait([connection.task])

    async def transfer(self, destination: str, summary: str = "") -> None:
        """Hands a phone call to one of the agent's `transfers`, once the agent has finished."""
        async with self._lifecycle.running("transfer") as control:
            await control.send(commands.Transfer(destination=destination, summary=summary))

    async def pause(self, timeout: float = 600) -> SessionInfo:
        """Freezes the workspace's processes, and releases the conversation's providers."""
        return await self._change(commands.Pause(), timeout)

    async def resume(self, timeout: float = 600) -> SessionInfo:
        return await self._change(commands.Resume(), timeout)

    async def delete(self, sync_context: bool | None = None, *, timeout: float = 600) -> None:
        """Ends the session and erases it, unless a sync of its contexts fails.

        `sync_context=False` gives up the changes that they do not have.
        """
        async with _within(timeout, "delete"):
            await self._lifecycle.erase(sync_context)
        await self._lifecycle.stop_now()

    async def set_labels(self, labels: Mapping[str, str]) -> None:
        """Replaces the labels, in any state."""
        if not isinstance(labels, Mapping):
            raise InvalidRequest("set_labels: labels must be a dict. To remove them all, give {}.")
        with checked("set_labels"):
            command = commands.Update(labels=dict(labels))
        await self._lifecycle.started_id()
        await self._lifecycle.execute(command)

    async def get_labels(self) -> dict[str, str]:
        await self._lifecycle.started_id()
        return (await self.get_info()).labels

    async def info(self) -> WorkspaceInfo:
        """The workspace's image, instance and URLs, and what is enforced on it."""
        await self._lifecycle.started_id()
        if workspace := (await self.get_info()).workspace:
            return workspace
        raise InvalidRequest("This session has no workspace. get_info() tells of the rest.")

    async def detach(self) -> None:
        """Lets go of a session on a server, which goes on without this object or its tools."""
        await self._lifecycle.detach()

    async def say(
        self, text: str, priority: Priority = "INTERRUPT", interruptable: bool = True
    ) -> AsyncReplyHandle:
        """Has the agent speak this text. Returns once that is stored; the handle waits for more."""
        async with self._lifecycle.running("say") as control:
            command = commands.Say(text=text, priority=priority, interruptable=interruptable)
            return await control.request(command)

    async def think(
        self, /, text: str | Mapping[str, Any], **options: Unpack[ThinkOptions]
    ) -> AsyncReplyHandle:
        """Text in, as if the user had said it. It queues behind speech that cannot be cut."""
        async with self._lifecycle.running("think") as control:
            given = {**(text if isinstance(text, Mapping) else {"text": text}), **options}
            fields = {name.removesuffix("_action"): value for name, value in given.items()}
            return await control.request(commands.Think.model_validate(fields))

    async def run(self, inputs: Sequence["Input"] = (), outputs: Sequence["Output"] = ()) -> None:
        """Joins as the caller, as `Agent.run` does, but leaves the session running afterwards."""
        from stayline.sdk._session.caller import LocalCaller  # It loads numpy.

        async with self._lifecycle.running("run"):
            if not self._lifecycle.has_agent:
                raise InvalidRequest("This session has no agent to talk to. Make it from an Agent.")
        async with (caller := LocalCaller(inputs, outputs)).opened():
            await caller.join(self._lifecycle, self.think, self._lifecycle.last_seq)

    async def interrupt(self) -> None:
        async with self._lifecycle.running("interrupt") as control:
            await control.send(commands.Interrupt())

    async def show(self, image: bytes, media_type: str = "image/jpeg") -> None:
        """Shows an image to a speech-to-speech model, for the turns that follow."""
        async with self._lifecycle.running("show") as control:
            fields = {"image": base64.b64encode(image).decode(), "media_type": media_type}
            await control.send(commands.Show.model_validate(fields))

    async def approve(self, call_id: str) -> None:
        """Lets a call that waits for approval run. Any client with a key can."""
        command = commands.Approve(call_id=call_id)
        await self._lifecycle.execute(command)

    async def deny(self, call_id: str, reason: str = "") -> None:
        """The call never runs. The model is told the reason."""
        with checked("deny"):
            command = commands.Approve(call_id=call_id, approved=False, reason=reason)
        await self._lifecycle.execute(command)

    async def keep_alive(self) -> None:
        """Restarts the idle timer."""
        if self._lifecycle.status == "paused" or not self._lifecycle.has_agent:
            await self._lifecycle.started_id()
            await self._lifecycle.execute(commands.KeepAlive())
            return
        async with self._lifecycle.running("keep_alive") as control:
            await control.send(commands.KeepAlive())

    async def update(
        self, properties: Mapping[str, Any] | None = None, /, **changes: Unpack[Changes]
    ) -> None:
        """Changes the prompt, tools, providers or labels, from the next reply on."""
        async with self._lifecycle.running("update") as control:
            command, settings = update_for({**(properties or {}), **changes})
            before = self._lifecycle.agent
            self._offer(changed(before, settings), control)
            try:
                await control.send(command)
            except BaseException:
                self._offer(before, control)
                raise

    async def caller_token(self, ttl: float = 300) -> str:
        """Lets its holder be this session's caller, and no more, if they join within `ttl` s."""
        return (await self._lifecycle.ask(lambda channel, at: channel.caller_token(at, ttl))).token

    async def get_history(self) -> list[Message]:
        return await self._lifecycle.ask(lambda channel, at: channel.history(at))

    async def get_info(self) -> SessionInfo:
        return await self._lifecycle.get_info()

    async def get_turns(
        self, options: Mapping[str, int] | None = None, *, page_index: int = 1, page_size: int = 50
    ) -> TurnPage:
        paging = {"page_index": page_index, "page_size": page_size, **(options or {})}
        if paging.keys() != {"page_index", "page_size"}:
            raise InvalidRequest("get_turns takes only page_index and page_size.")
        return TurnPage(await self.get_all_turns(), **paging)

    async def get_all_turns(
        self, options: Mapping[str, int] | None = None, *, page_size: int | None = None
    ) -> list[Turn]:
        """Every turn, whatever the page size."""
        return await self._lifecycle.ask(lambda channel, at: channel.turns(at))

    async def _change(
        self, command: commands.Pause | commands.Resume, timeout: float
    ) -> SessionInfo:
        await self._lifecycle.started_id()
        async with _within(timeout, command.type):
            if control := self._lifecycle.connection:  # Its events then come before the answer.
                await control.send(command)
            else:
                await self._lifecycle.execute(command)
            return await self.get_info()

    def _offer(self, agent: BaseAgent, control: ControlConnection) -> None:
        self._lifecycle.agent = agent
        control.link.send(commands.Offer(tools=list(definition_of(agent).functions)))


def lifecycle_of(session: AsyncAgentSession) -> SessionLifecycle:
    return session._lifecycle  # noqa: SLF001


@asynccontextmanager
async def _within(timeout: float, what: str) -> AsyncIterator[None]:
    if not timeout > 0:
        raise InvalidRequest("timeout is in seconds, and must be above 0.")
    try:
        async with asyncio.timeout(timeout) as deadline:
            yield
    except TimeoutError:
        if not deadline.expired():
            raise
        raise TimedOut(f"The {what} took over {timeout:g} s. It may yet finish.") from None
