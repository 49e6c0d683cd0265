"""An owner for background tasks."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from stayline.config.log import log

T = TypeVar("T")


class BackgroundTasks:
    """Unlike a TaskGroup, it outlives any one coroutine, and one failure ends no other task."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def __len__(self) -> int:
        return len(self._running)

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._finished)
        return task

    async def close(self, grace: float = 0) -> None:
        """Cancels what is still running after `grace` seconds, and waits a little for it to end."""
        if grace and self._running:
            await asyncio.wait(self._running, timeout=grace)
        for task in self._running:
            task.cancel()
        if self._running:
            await asyncio.wait(self._running, timeout=2)

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("A background task failed", exc_info=error)
