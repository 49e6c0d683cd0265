"""One event loop for many processes. It never waits, and can freeze any one of them."""

import asyncio
import heapq
from collections import deque
from collections.abc import Callable, Coroutine
from contextvars import Context, ContextVar, copy_context
from itertools import count
from typing import Any

_LONGEST_S = 600
_MOST_STEPS_AT_ONE_TIME = 50_000


class Process:
    """All that is scheduled from its context belongs to it, and so does all that this schedules."""

    def __init__(self, name: str) -> None:
        self.name, self.dead = name, False
        self.held: list[asyncio.Handle] | None = None  # What is due, while it is frozen.
        self.context = copy_context()
        self.context.run(PROCESS.set, self)

    def spawn(self, work: Coroutine[Any, Any, object]) -> "asyncio.Task[object]":
        task = asyncio.get_running_loop().create_task(work, context=self.context.copy())
        task.add_done_callback(lambda _: task.cancelled() or task.result())  # Raises its error.
        return task


PROCESS: ContextVar[Process] = ContextVar("process")


class _Task(asyncio.Task[Any]):
    """Hashed by its number and not its address, so that a set of tasks has one order."""

    def __init__(self, work: Any, loop: "Loop", context: Context) -> None:
        self.number, self.process = len(loop.tasks), context.get(PROCESS)
        super().__init__(work, loop=loop, context=context)

    def __hash__(self) -> int:
        return self.number


class Loop(asyncio.BaseEventLoop):
    """The first error that nothing handles ends the run."""

    _ready: deque[asyncio.Handle]

    def __init__(self) -> None:
        super().__init__()
        self.tasks: list[_Task] = []
        self.failure: BaseException | None = None
        self._now, self._steps, self._order = 0.0, 0, count()
        self._timers: list[tuple[float, int, asyncio.TimerHandle]] = []
        self._frozen: list[Process] = []
        self._unwinding = False

    def time(self) -> float:
        return self._now

    def call_at(self, when: float, callback: Any, *args: Any, context: Any = None) -> Any:  # type: ignore[override]
        timer = asyncio.TimerHandle(when, callback, args, self, context)
        heapq.heappush(self._timers, (when, next(self._order), timer))
        return timer

    def create_task(self, coro: Any, *, context: Any = None, **_: Any) -> asyncio.Task[Any]:
        self.tasks.append(task := _Task(coro, self, context or copy_context()))
        return task

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        self.fail(context.get("exception") or AssertionError(context["message"]))

    def fail(self, error: BaseException) -> None:
        if not (self.failure or self._unwinding):
            self.failure = error
            self.stop()

    def freeze(self, process: Process) -> None:
        if process.held is None:
            process.held = []
            self._frozen.append(process)

    def wake(self, process: Process) -> None:
        if process.held is not None:
            self._ready.extend(process.held)
            self._frozen.remove(process)
            process.held = None

    def left_by(self, process: Process) -> list[object]:
        """Its tasks and timers that have yet to end."""
        timers = [t for *_, t in self._timers if not t.cancelled() and _owner(t) is process]
        return [*timers, *(t for t in self.tasks if t.process is process and not t.done())]

    def play(self, main: Callable[[], Coroutine[Any, Any, None]]) -> None:
        task = Process("world").context.run(lambda: self.create_task(main()))
        task.add_done_callback(lambda _: self.stop())
        try:
            self.run_forever()
            if self.failure:
                raise self.failure
            task.result()
        finally:
            self._unwind()

    def _unwind(self) -> None:
        """Or the collector would run the dead processes' `finally` blocks in some later run."""
        self._unwinding = True
        for process in list(self._frozen):
            self.wake(process)
        for _ in range(1_000):
            self._timers.clear()
            if not self._ready:
                for task in self.tasks:
                    task.cancel()
            if not self._ready:
                break
            self.stop()
            self.run_forever()
        self.close()

    def _run_once(self) -> None:
        ready, timers = self._ready, self._timers
        if not ready and not self._unwinding:
            if not timers or self._now > _LONGEST_S:
                self.fail(AssertionError("1: something waits without end"))
                return
            if timers[0][0] > self._now:
                self._now, self._steps = timers[0][0], 0
        while timers and timers[0][0] <= self._now:
            ready.append(heapq.heappop(timers)[2])
        self._steps += 1
        if self._steps > _MOST_STEPS_AT_ONE_TIME:
            self.fail(AssertionError("6: something spins, and lets no time pass"))
        for _ in range(len(ready)):
            if (handle := ready.popleft()).cancelled():
                continue
            if self._frozen and (process := _owner(handle)) and process.held is not None:
                process.held.append(handle)
            else:
                handle._run()

    def _write_to_self(self) -> None:
        """There is no selector to wake."""


def _owner(handle: Any) -> Process | None:
    process: Process | None = handle._context.get(PROCESS)
    return process
