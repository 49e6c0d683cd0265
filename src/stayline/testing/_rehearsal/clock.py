"""An event loop that skips the time in which nothing real is going on.

There are too many ways to wait for the outside world to list them, so the rule is the other way
round. Work that might do so is watched, and holds the clock to real time unless it is known to be
in `asyncio.sleep`. A wait that is not understood makes a test slower, and never wrong.
"""

import asyncio
import inspect
import selectors
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        self.errands: set[Hashable] = set()
        """Real work that has no task to watch."""
        self._now = 0.0
        self._runs = 0
        self._waited = 0.0  # Real time that the clock has yet to show.
        self._watched: Counter[asyncio.Future[Any]] = Counter()
        self._sleeps: WeakSet[asyncio.Future[Any]] = WeakSet()
        super().__init__(_Selector(self._wait))

    def time(self) -> float:
        return self._now

    @contextmanager
    def running(self) -> Iterator[None]:
        """Outside this block, callbacks and I/O go on, but no time passes."""
        self._runs += 1
        try:
            yield
        finally:
            self._runs -= 1

    def keep_real_time(self) -> None:
        """From now on, this is like any other loop."""
        self._runs += 1
        self.errands.add(self)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """The current task may do real work in this block, and so may the tasks that it starts."""
        task = asyncio.current_task()
        assert task
        self._watched[task] += 1
        try:
            yield
        finally:
            self._watched -= Counter([task])

    def create_task(self, coro: Any, **options: Any) -> asyncio.Task[Any]:
        task = super().create_task(coro, **options)
        if asyncio.current_task(self) in self._watched and not _module(coro).startswith(
            "stayline."
        ):
            self._watch(task)
        return task

    def run_in_executor(self, *args: Any, **options: Any) -> Any:  # type: ignore[override]
        self._watch(future := super().run_in_executor(*args, **options))
        return future

    def call_at(self, when: float, callback: Any, *args: Any, **options: Any) -> Any:  # type: ignore[override]
        # Only `asyncio.sleep` uses this callback. A deadline on some other wait does not.
        if getattr(callback, "__name__", None) == "_set_result_unless_cancelled":
            self._sleeps.add(args[0])
        return super().call_at(when, callback, *args, **options)

    def _watch(self, future: asyncio.Future[Any]) -> None:
        self._watched[future] += 1
        future.add_done_callback(self._watched.__delitem__)

    def _asleep(self, future: asyncio.Future[Any]) -> bool:
        if future in self._sleeps:
            return True
        awaited = [each for each in _awaited_by(future) if each and not each.done()]
        return bool(awaited) and all(map(self._asleep, awaited))

    def _wait(self, select: Callable[[float | None], list[Any]], timeout: float | None) -> Any:
        if not timeout:
            return select(timeout)
        if not self._runs:
            return select(None)
        if not self.errands and all(map(self._asleep, self._watched)):
            self._waited = 0
            if not (ready := select(0)):
                self._now += timeout
            return ready
        # The clock moves from timer to timer here too, so quick work takes no time on any machine.
        began = time.monotonic()
        ready = select(max(0, timeout - self._waited))
        self._waited += time.monotonic() - began
        if self._waited >= timeout:
            self._now, self._waited = self._now + timeout, self._waited - timeout
        return ready


class _Selector(selectors.DefaultSelector):
    def __init__(self, wait: Callable[..., Any]) -> None:
        super().__init__()
        self._wait = wait

    def select(self, timeout: float | None = None) -> Any:
        return self._wait(super().select, timeout)


def _module(coroutine: Any) -> str:
    frame = getattr(coroutine, "cr_frame", None)
    return str(frame.f_globals.get("__name__")) if frame else ""


def _awaited_by(future: asyncio.Future[Any]) -> list[Any]:
    """What a task or a `gather` is waiting for. asyncio has no public way to ask."""
    if not isinstance(future, asyncio.Task):
        return list(getattr(future, "_children", ()))
    innermost: Any = future.get_coro()
    while inspect.iscoroutine(inner := getattr(innermost, "cr_await", None)):
        innermost = inner
    if _module(innermost) in ("asyncio.tasks", "asyncio.taskgroups"):
        names = innermost.cr_frame.f_locals
        if asyncio.isfuture(names.get("fut")):  # wait_for
            return [names["fut"]]
        if several := names.get("fs") or getattr(names.get("self"), "_tasks", None):
            return list(several)  # wait, or a TaskGroup
    return [getattr(future, "_fut_waiter", None)]
