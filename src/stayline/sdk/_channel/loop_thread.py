"""The thread on which a client's channel runs. It exists only while something is using it."""

import asyncio
import atexit
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol, TypeVar

from stayline.sdk._channel import Channel

T = TypeVar("T")
_CLOSE_S = 10


class _Pool(ThreadPoolExecutor):
    """At exit Python starts no more threads, and recordings and contexts have yet to be saved."""

    def submit(self, work: Callable[..., T], /, *args: Any, **options: Any) -> Future[T]:
        try:
            return super().submit(work, *args, **options)
        except RuntimeError:
            done: Future[T] = Future()
        try:
            done.set_result(work(*args, **options))
        except Exception as error:
            done.set_exception(error)
        return done


class _LoopThread:
    """An event loop on its own thread, with one channel."""

    def __init__(self, open_channel: Callable[[], Channel]) -> None:
        self.loop = asyncio.new_event_loop()
        self.finished: Future[None] = Future()
        self.finished.set_running_or_notify_cancel()
        self._open_channel, self._stopping = open_channel, asyncio.Event()
        self._channel: Channel | None = None
        self.thread = threading.Thread(target=self._run, name="stayline", daemon=True)
        self.thread.start()
        atexit.register(self.stop_and_wait)

    @property
    def channel(self) -> Channel:
        self._channel = self._channel or self._open_channel()
        return self._channel

    def stop(self) -> None:
        with suppress(RuntimeError):  # It has stopped already.
            self.loop.call_soon_threadsafe(self._stopping.set)

    def stop_and_wait(self) -> None:
        self.stop()
        if threading.current_thread() is not self.thread:
            self.thread.join(_CLOSE_S)

    def _run(self) -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: self.loop) as runner:
                self.loop.set_default_executor(_Pool(thread_name_prefix="asyncio"))
                runner.run(self._serve())
        finally:
            atexit.unregister(self.stop_and_wait)
            self.finished.set_result(None)

    async def _serve(self) -> None:
        await self._stopping.wait()
        if self._channel:
            await self._channel.close()


class Backend:
    """On its own thread, an embedded engine's audio never waits for the user's code."""

    def __init__(
        self,
        open_channel: Callable[[], Channel],
        *,
        url: str | None = None,
        config: Path | None = None,
    ) -> None:
        self.url, self.config = url, config  # A server's address, or an embedded engine's file.
        self._open_channel = open_channel
        self._lock = threading.Lock()
        self._running: _LoopThread | None = None
        self._users = 0

    async def call(self, ask: Callable[[Channel], Awaitable[T]]) -> T:
        """Uses the channel, from any event loop."""

        async def on_its_loop(running: _LoopThread) -> T:
            return await ask(running.channel)

        async with self.held():
            assert self._running
            work, loop = on_its_loop(self._running), self._running.loop
            if asyncio.get_running_loop() is loop:
                return await work
            return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, loop))

    @asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        self._acquire()
        try:
            yield
        finally:
            ended = self._release()
            if ended and asyncio.get_running_loop() is not ended.loop:
                await asyncio.wrap_future(ended.finished)
                ended.thread.join()

    def block_on(
        self, work: Coroutine[Any, Any, T], loop: asyncio.AbstractEventLoop | None = None
    ) -> T:
        """Runs a coroutine for sync code: on `loop`, or else on the backend's own."""
        with self.kept_open() as own:
            return block_on(work, loop or own)

    @contextmanager
    def kept_open(self) -> Iterator[asyncio.AbstractEventLoop]:
        """Like `held`, for sync code."""
        running = self._acquire()
        try:
            yield running.loop
        finally:
            if ended := self._release():
                ended.stop_and_wait()

    def close(self) -> None:
        if running := self._running:
            running.stop_and_wait()

    def _acquire(self) -> _LoopThread:
        with self._lock:
            if not self._running or self._running.finished.done():
                self._running = _LoopThread(self._open_channel)
            self._users += 1
            return self._running

    def _release(self) -> _LoopThread | None:
        """Returns the loop that this has told to stop, if it was the last user."""
        with self._lock:
            self._users -= 1
            if self._users or not self._running:
                return None
            ended, self._running = self._running, None
        ended.stop()
        return ended


class SameLoop(Backend):
    """For code that already runs beside its channel, as an app does in the server."""

    def __init__(self, channel: Channel) -> None:
        super().__init__(lambda: channel)
        self._channel, self._loop = channel, asyncio.get_running_loop()

    async def call(self, ask: Callable[[Channel], Awaitable[T]]) -> T:
        return await ask(self._channel)

    @asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        yield

    def block_on(
        self, work: Coroutine[Any, Any, T], loop: asyncio.AbstractEventLoop | None = None
    ) -> T:
        return block_on(work, self._loop)

    @contextmanager
    def kept_open(self) -> Iterator[asyncio.AbstractEventLoop]:
        yield self._loop


class OnBackend(Protocol):
    _backend: Backend


def backend_of(public: OnBackend) -> Backend:
    """Objects that users hold keep it private, so that it is no part of the public surface."""
    return public._backend  # noqa: SLF001


def block_on(work: Coroutine[Any, Any, T], loop: asyncio.AbstractEventLoop) -> T:
    if asyncio._get_running_loop() is loop:  # noqa: SLF001
        work.close()
        raise RuntimeError(
            "A sync Stayline call cannot be made from an async tool or handler. "
            "Use ctx.session, or make the function a plain def."
        )
    unwound = threading.Event()

    async def run() -> T:
        try:
            return await work
        finally:
            unwound.set()

    future = asyncio.run_coroutine_threadsafe(run(), loop)
    try:
        return future.result()
    except KeyboardInterrupt:
        future.cancel()
        unwound.wait(_CLOSE_S)
        raise
