"""Tells a session's events to its handlers, hooks and iterators."""

import asyncio
import queue
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any, cast, get_args

from stayline.protocol import events
from stayline.protocol.base import did_you_mean
from stayline.protocol.errors import InvalidRequest, error_from
from stayline.sdk._agent.hooks import Hooks, log, notify
from stayline.sdk._channel import Inbox

Handler = Callable[[Any], object]
_PLUMBING = (events.Ready, events.Ack, events.Rejected, events.Closed, events.ToolCallRequested)
_NAMES = {"started", "stopped"} | {
    name
    for kind in get_args(events.Event)
    if kind not in _PLUMBING
    for name in get_args(kind.__annotations__["type"])
}
_MAX_WAITING = 10_000

_inside: ContextVar[object] = ContextVar("inside", default=None)
_handling_error: ContextVar[bool] = ContextVar("handling_error", default=False)


def is_news(event: object) -> bool:
    return not isinstance(event, _PLUMBING)


class _BlockingInbox(Iterator[events.Event]):
    def __init__(self) -> None:
        self._events: queue.SimpleQueue[events.Event | None] = queue.SimpleQueue()

    def __next__(self) -> events.Event:
        if (event := self._events.get()) is None:
            self.close()
            raise StopIteration
        return event

    def send_event(self, event: events.Event) -> None:
        if self._events.qsize() < _MAX_WAITING:
            self._events.put(event)

    def close(self) -> None:
        self._events.put(None)


class EventDispatcher:
    """Handlers run one at a time, in order, apart from the task that reads the connection."""

    def __init__(self, *, threaded: bool) -> None:
        self.handled = 0
        self.threaded = threaded
        self._gate: asyncio.Event | None = None
        self._handlers: list[tuple[str | type, Handler]] = []
        self._iterators: list[weakref.ref[Inbox | _BlockingInbox]] = []
        self._waiting: asyncio.Queue[tuple[list[Handler], object] | None] | None = None

    @property
    def calling(self) -> bool:
        """Whether this is one of the session's tools or handlers. It must not wait for itself."""
        return _inside.get() is self

    def enter(self) -> None:
        """Marks the current task as one that runs those."""
        _inside.set(self)

    def user_code(self) -> AbstractContextManager[None]:
        """Surrounds whatever may run the user's code. A rehearsal holds its clock meanwhile."""
        return nullcontext()

    def add(self, event: str | type, handler: Handler) -> None:
        if isinstance(event, str) and event not in _NAMES:
            raise InvalidRequest(f"There is no event '{event}'. {did_you_mean(event, _NAMES)}")
        if not callable(handler):
            raise InvalidRequest(f"The handler for {event!r} must be a function, not {handler!r}.")
        self._handlers.append((event, handler))

    def remove(self, event: str | type, handler: Handler) -> None:
        if (event, handler) in self._handlers:
            self._handlers.remove((event, handler))

    def iterate(self, *, ended: bool) -> AsyncIterator[events.Event]:
        self._subscribe(inbox := Inbox(), ended)
        return cast(AsyncIterator[events.Event], inbox)  # A controller is sent no audio.

    def iterate_blocking(self, *, ended: bool) -> Iterator[events.Event]:
        self._subscribe(inbox := _BlockingInbox(), ended)
        return inbox

    def end_iterators(self) -> None:
        for inbox in self._subscribed():
            inbox.close()

    async def fire(self, name: str, value: object) -> None:
        """Calls the handlers now."""
        await self._call(self._named(name), value)

    def publish(self, event: events.Event, hooks: Hooks) -> None:
        for inbox in self._subscribed():
            inbox.send_event(event)
        typed = [
            h for kind, h in self._handlers if isinstance(kind, type) and isinstance(event, kind)
        ]
        self._queue([*hooks.matching(event), *typed], event)
        if isinstance(event, events.Problem) and event.type == "error":
            self.fire_later("error", error_from(event.code, event.message))
        else:
            self.fire_later(event.type, event)

    def fire_later(self, name: str, value: object) -> None:
        self._queue(self._named(name), value)

    @contextmanager
    def held_back(self) -> Iterator[None]:
        """Queued events wait, so that none is handled before `started`."""
        self._gate = asyncio.Event()
        try:
            yield
        finally:
            self.let_through()

    def let_through(self) -> None:
        if self._gate:
            self._gate.set()
        self._gate = None

    def start(self) -> asyncio.Task[None]:
        """The task that calls handlers. It ends after `finish`, once none is waiting."""
        self._waiting = asyncio.Queue()
        return asyncio.create_task(self._dispatch(self._waiting))

    def finish(self) -> None:
        if self._waiting:
            self._waiting.put_nowait(None)
        self._waiting = None
        self.end_iterators()

    def _subscribe(self, inbox: Inbox | _BlockingInbox, ended: bool) -> None:
        if ended:
            inbox.close()
        self._iterators = [*(ref for ref in self._iterators if ref()), weakref.ref(inbox)]

    def _subscribed(self) -> list[Inbox | _BlockingInbox]:
        return [inbox for ref in self._iterators if (inbox := ref())]

    def _named(self, name: str) -> list[Handler]:
        return [handler for event, handler in self._handlers if event == name]

    def _queue(self, handlers: list[Handler], value: object) -> None:
        if not handlers or not self._waiting:
            return
        if self._waiting.qsize() < _MAX_WAITING:
            self._waiting.put_nowait((handlers, value))
        else:
            log.warning("An event handler is stuck, so events are being dropped")

    async def _dispatch(self, waiting: asyncio.Queue[tuple[list[Handler], object] | None]) -> None:
        self.enter()
        while item := await waiting.get():
            if self._gate:
                await self._gate.wait()
            await self._call(*item)
            self.handled += 1

    async def _call(self, handlers: list[Handler], value: object) -> None:
        if isinstance(value, BaseException) and _handling_error.get():
            return  # An error handler's own call has failed. It gets the exception, and no more.
        before = _handling_error.set(_handling_error.get() or isinstance(value, BaseException))
        try:
            with self.user_code():
                await notify(handlers, value, threaded=self.threaded)
        finally:
            _handling_error.reset(before)
