"""The sync twins of the session objects."""

from collections.abc import Iterator
from typing import Self

from stayline.protocol.events import Event
from stayline.protocol.specs import Status
from stayline.sdk._agent.base import BaseAgent
from stayline.sdk._channel.blocking import Blocking, blocking, wrapping
from stayline.sdk._session.event_dispatch import Handler
from stayline.sdk._session.raw import AsyncRaw
from stayline.sdk._session.results import AsyncReplyHandle, Reply, outcome_of
from stayline.sdk._session.session import AsyncAgentSession, lifecycle_of
from stayline.sdk._workspace.services import Services


class ReplyHandle:
    """Call `wait` for the turn to end. Ignoring it is fine."""

    def __init__(self, handle: AsyncReplyHandle, _loop: object) -> None:
        self.id, self._outcome = handle.id, outcome_of(handle)

    @property
    def done(self) -> bool:
        return self._outcome.done()

    def wait(self, timeout: float | None = None) -> Reply:
        """Raises `TimeoutError` if the turn has not ended by then. The turn goes on."""
        return self._outcome.result(timeout)


class Raw(Blocking[AsyncRaw]):
    list = blocking(AsyncRaw.list)
    get = blocking(AsyncRaw.get)
    events = blocking(AsyncRaw.events)
    command = blocking(AsyncRaw.command)


class AgentSession(Services[AsyncAgentSession]):
    """Made by `Agent.create_session`. `with` starts it, and stops it at the end."""

    start = blocking(AsyncAgentSession.start)
    stop = blocking(AsyncAgentSession.stop)
    hang_up = blocking(AsyncAgentSession.hang_up)
    transfer = blocking(AsyncAgentSession.transfer)
    approve = blocking(AsyncAgentSession.approve)
    deny = blocking(AsyncAgentSession.deny)
    pause = blocking(AsyncAgentSession.pause)
    resume = blocking(AsyncAgentSession.resume)
    delete = blocking(AsyncAgentSession.delete)
    set_labels = blocking(AsyncAgentSession.set_labels)
    get_labels = blocking(AsyncAgentSession.get_labels)
    info = blocking(AsyncAgentSession.info)
    detach = blocking(AsyncAgentSession.detach)
    say = wrapping(AsyncAgentSession.say, ReplyHandle)
    think = wrapping(AsyncAgentSession.think, ReplyHandle)
    run = blocking(AsyncAgentSession.run)
    interrupt = blocking(AsyncAgentSession.interrupt)
    show = blocking(AsyncAgentSession.show)
    keep_alive = blocking(AsyncAgentSession.keep_alive)
    update = blocking(AsyncAgentSession.update)
    caller_token = blocking(AsyncAgentSession.caller_token)
    get_history = blocking(AsyncAgentSession.get_history)
    get_info = blocking(AsyncAgentSession.get_info)
    get_turns = blocking(AsyncAgentSession.get_turns)
    get_all_turns = blocking(AsyncAgentSession.get_all_turns)

    def __repr__(self) -> str:
        return f"AgentSession(id={self.id!r}, status={self.status!r})"

    def __enter__(self) -> Self:
        self._wait(self._twin.__aenter__())
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def id(self) -> str | None:
        return self._twin.id

    @property
    def status(self) -> Status:
        return self._twin.status

    @property
    def agent(self) -> BaseAgent | None:
        return self._twin.agent

    @property
    def app_id(self) -> str:
        return self._twin.app_id

    @property
    def raw(self) -> Raw:
        return Raw(self._twin.raw, self._loop)

    def on(self, event: str | type, handler: Handler) -> None:
        """`event` is "started", "stopped", "error", an event's `type`, or its class."""
        self._twin.on(event, handler)

    def off(self, event: str | type, handler: Handler) -> None:
        self._twin.off(event, handler)

    def events(self) -> Iterator[Event]:
        """The events from now until the session stops."""
        lifecycle = lifecycle_of(self._twin)
        return lifecycle.dispatcher.iterate_blocking(ended=lifecycle.ended)
