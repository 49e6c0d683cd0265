"""The engine's only source of time."""

import asyncio
import time
from collections.abc import Callable


class Clock:
    """Unix milliseconds that advance with the event loop, so tests can run on virtual time."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._offset = time.time() - self._loop.time()

    def now_ms(self) -> int:
        return round((self._loop.time() + self._offset) * 1000)

    def call_at(self, at_ms: int, callback: Callable[[], object]) -> asyncio.TimerHandle:
        return self._loop.call_at(at_ms / 1000 - self._offset, callback)
