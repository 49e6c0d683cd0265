"""The sync API. Each method runs its async twin on the client's event loop, and waits."""

import asyncio
from collections.abc import Callable, Coroutine, Iterator
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from stayline.protocol.events import Event
from stayline.protocol.specs import Status
from stayline.sdk._backend import Backend
from stayline.sdk._directory import AsyncRaw, AsyncSessions
from stayline.sdk._listeners import Handler
from stayline.sdk._results import AsyncReplyHandle, Reply
from stayline.sdk._session import AsyncAgentSession

if TYPE_CHECKING:
    from stayline.sdk._agent import Agent

P = ParamSpec("P")
T = TypeVar("T")
Twin = TypeVar("Twin", AsyncAgentSession, AsyncRaw, AsyncSessions)


class _Blocking(Generic[Twin]):
    def __init__(self, twin: Twin, loop: asyncio.AbstractEventLoop | None = None) -> None:
        self._twin: Twin = twin
        self._backend: Backend = twin._backend
        self._loop = loop

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        return self._backend.block_on(work, self._loop)


def _blocking(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[_Blocking[Any], P], T]:
    @wraps(method, assigned=("__name__", "__doc__"))
    def call(self: _Blocking[Any], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._wait(method(self._twin, *args, **kwargs))

    return call


class ReplyHandle:
    """Call `wait` for the turn to end. Ignoring it is fine."""

    def __init__(self, handle: AsyncReplyHandle) -> None:
        self.id, self._outcome = handle.id, handle._outcome

    @property
    def done(self) -> bool:
        return self._outcome.done()

    def wait(self, timeout: float | None = None) -> Reply:
        """Raises `TimeoutError` if the turn has not ended by then. The turn goes on."""
        return self._outcome.result(timeout)


def _with_handle(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, AsyncReplyHandle]],
) -> Callable[Concatenate[_Blocking[Any], P], ReplyHandle]:
    @wraps(method, assigned=("__name__", "__doc__"))
    def call(self: _Blocking[Any], /, *args: P.args, **kwargs: P.kwargs) -> ReplyHandle:
        return ReplyHandle(self._wait(method(self._twin, *args, **kwargs)))

    return call


class Raw(_Blocking[AsyncRaw]):
    list = _blocking(AsyncRaw.list)
    get = _blocking(AsyncRaw.get)
    events = _blocking(AsyncRaw.events)
    command = _blocking(AsyncRaw.command)


class AgentSession(_Blocking[AsyncAgentSession]):
    """Made by `Agent.create_session`. `with` starts it, and stops it at the end."""

    start = _blocking(AsyncAgentSession.start)
    stop = _blocking(AsyncAgentSession.stop)
    detach = _blocking(AsyncAgentSession.detach)
    say = _with_handle(AsyncAgentSession.say)
    think = _with_handle(AsyncAgentSession.think)
    interrupt = _blocking(AsyncAgentSession.interrupt)
    show = _blocking(AsyncAgentSession.show)
    keep_alive = _blocking(AsyncAgentSession.keep_alive)
    update = _blocking(AsyncAgentSession.update)
    caller_token = _blocking(AsyncAgentSession.caller_token)
    get_history = _blocking(AsyncAgentSession.get_history)
    get_info = _blocking(AsyncAgentSession.get_info)
    get_turns = _blocking(AsyncAgentSession.get_turns)
    get_all_turns = _blocking(AsyncAgentSession.get_all_turns)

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
    def agent(self) -> "Agent":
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
        return self._twin._listeners.iterate_blocking(ended=self._twin._ended)


class Sessions(_Blocking[AsyncSessions]):
    """The project's sessions, whoever made them."""

    get = _blocking(AsyncSessions.get)
    list = _blocking(AsyncSessions.list)
    delete = _blocking(AsyncSessions.delete)

    def attach(self, session_id: str, agent: "Agent | None" = None) -> AgentSession:
        """An object for a session that exists. Give `agent` to run its tools and hooks here."""
        return AgentSession(self._wait(self._twin._attach(session_id, agent, threaded=True)))
