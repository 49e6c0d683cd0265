"""A thread that owns one model and runs its jobs in order."""

import asyncio
import atexit
import threading
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable, Hashable
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from stayline.protocol.errors import ProviderError, Unavailable

ModelT = TypeVar("ModelT")
ItemT = TypeVar("ItemT")

MAX_WAITING = 32
_TO_STOP_S = 30  # Work looks at `cancelled` far more often than this.


class Job(Generic[ItemT]):
    """What work sees of its caller. Long work checks `cancelled` wherever it can stop."""

    def __init__(self, emit: Callable[[ItemT], None]) -> None:
        self.emit = emit
        self.cancelled_at: float | None = None
        self.on_cancel: Callable[[], None] | None = None

    @property
    def cancelled(self) -> bool:
        return self.cancelled_at is not None

    @staticmethod
    def unheard() -> "Job[Any]":
        """A job whose output is thrown away."""
        return Job(lambda item: None)

    def cancel(self) -> None:
        self.cancelled_at = self.cancelled_at or time.monotonic()
        if self.on_cancel:
            self.on_cancel()


@dataclass(frozen=True, slots=True)
class _Ended:
    error: ProviderError | None


@dataclass(frozen=True, slots=True, eq=False)
class _Entry:
    work: Callable[[Any, Job[Any]], None]
    job: Job[Any]


class Worker(Generic[ModelT]):
    """Loads its model for the first job. It belongs to no event loop, so any loop may use it."""

    def __init__(
        self, name: str, load: Callable[[], ModelT], stalled: Callable[[ModelT], bool] | None = None
    ) -> None:
        self._name, self._load, self._stalled = name, load, stalled
        self._model: ModelT | None = None
        self._waiting: deque[_Entry] = deque()
        self._running: _Entry | None = None
        self._stopping = False
        self._changed = threading.Condition()
        # Python joins other threads before it runs exit handlers, too early for `stop` to help.
        self._thread = threading.Thread(target=self._serve, name=f"model {name}", daemon=True)
        self._thread.start()

    async def loaded(self) -> ModelT:
        """The model, for reading its facts. Once it is loaded, this waits behind no job."""
        if self._model is None:
            await self.run(lambda model, job: None)
        assert self._model is not None
        return self._model

    async def run(self, work: Callable[[ModelT, Job[ItemT]], None]) -> list[ItemT]:
        async with aclosing(self.stream(work)) as items:
            return [item async for item in items]

    async def stream(
        self, work: Callable[[ModelT, Job[ItemT]], None]
    ) -> AsyncGenerator[ItemT, None]:
        """Yields what the work emits. Closing the stream cancels the work."""
        loop = asyncio.get_running_loop()
        items: asyncio.Queue[ItemT | _Ended] = asyncio.Queue()  # Bounded by one job's output.

        def emit(item: ItemT | _Ended) -> None:
            try:
                loop.call_soon_threadsafe(items.put_nowait, item)
            except RuntimeError:  # The loop has closed, so nobody is waiting.
                job.cancel()

        job: Job[ItemT] = Job(emit)
        entry = self._submit(work, job)
        try:
            while not isinstance(item := await items.get(), _Ended):
                yield item
            if item.error:
                raise item.error
        finally:
            job.cancel()
            with self._changed, suppress(ValueError):
                self._waiting.remove(entry)

    def start(self, work: Callable[[ModelT, Job[Any]], None]) -> Job[Any]:
        """Queues work whose outcome nobody waits for."""
        return self._submit(work, Job.unheard()).job

    def check(self) -> None:
        """Raises if the model is stuck. One that can say so itself is taken at its word."""
        if (model := self._model) is None:
            return
        cancelled_at = running.job.cancelled_at if (running := self._running) else None
        overdue = cancelled_at is not None and time.monotonic() - cancelled_at > _TO_STOP_S
        if self._stalled(model) if self._stalled else overdue:
            raise Unavailable("A local model has stopped answering.")

    def stop(self) -> None:
        """Cancels all work. The thread then frees the model and ends."""
        with self._changed:
            self._stopping = True
            for entry in filter(None, [self._running, *self._waiting]):
                entry.job.cancel()
            self._changed.notify()

    def join(self) -> None:
        self._thread.join()

    def _submit(self, work: Callable[[ModelT, Job[Any]], None], job: Job[Any]) -> _Entry:
        entry = _Entry(work, job)
        with self._changed:
            if self._stopping:
                raise ProviderError(f"{self._name} has stopped, because the process is exiting.")
            if sum(not waiting.job.cancelled for waiting in self._waiting) >= MAX_WAITING:
                raise ProviderError(
                    f"The queue for {self._name} is full, with {MAX_WAITING} requests waiting. "
                    "Run fewer sessions at once, or use a hosted provider."
                )
            self._waiting.append(entry)
            self._changed.notify()
        return entry

    def _serve(self) -> None:
        while entry := self._next():
            entry.job.emit(_Ended(self._attempt(entry)))
        self._model = None

    def _next(self) -> _Entry | None:
        with self._changed:
            self._running = None
            self._changed.wait_for(lambda: self._waiting or self._stopping)
            self._running = self._waiting.popleft() if self._waiting else None
            return self._running

    def _attempt(self, entry: _Entry) -> ProviderError | None:
        try:
            if self._model is None and not entry.job.cancelled:
                self._model = self._load()
            if self._model is not None and not entry.job.cancelled:
                entry.work(self._model, entry.job)
        except ProviderError as error:
            # A traceback would keep the model alive past `stop`.
            return type(error)(str(error))
        except Exception as error:
            what = "could not be loaded" if self._model is None else "failed"
            return ProviderError(f"{self._name} {what}: {error}")
        return ProviderError(f"{self._name} was stopped.") if entry.job.cancelled else None


_workers: dict[Hashable, Worker[Any]] = {}
_workers_lock = threading.Lock()


def shared_worker(
    key: Hashable,
    name: str,
    load: Callable[[], ModelT],
    stalled: Callable[[ModelT], bool] | None = None,
) -> Worker[ModelT]:
    """The process's one worker for this key."""
    with _workers_lock:
        if key not in _workers:
            _workers[key] = Worker(name, load, stalled)
        return _workers[key]


def check_models() -> None:
    """Raises `Unavailable` if any model in this process is stuck."""
    for worker in list(_workers.values()):
        worker.check()


@atexit.register
def _stop_all() -> None:
    # Native code that is still running when the interpreter is torn down crashes the process.
    workers = list(_workers.values())
    for worker in workers:
        worker.stop()
    for worker in workers:
        worker.join()
