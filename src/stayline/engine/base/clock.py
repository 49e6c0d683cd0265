"""Dates and deadlines. Both clocks advance with the event loop, so tests can use virtual time.

Short waits and back-off use the loop's own time. Only measures of CPU load read real time.
"""

import asyncio
import time
from collections.abc import Callable

_STEP_S = 0.25  # Less than this may be only a pause between reading the two clocks.


class SteadyClock:
    """For durations and deadlines. It never jumps, whatever is done to the machine's clock."""

    def __init__(self, offset_s: float = 0) -> None:
        self.offset_s = offset_s
        self._loop = asyncio.get_running_loop()

    def now_ms(self) -> int:
        return round((self._loop.time() + self.offset_s) * 1000)

    def call_at(self, at_ms: int, callback: Callable[[], object]) -> asyncio.TimerHandle:
        return self._loop.call_at(at_ms / 1000 - self.offset_s, callback)


class Clock:
    """For dates and expiry, in Unix milliseconds. It follows a step of the machine's clock."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._offset, self._boot_s = time.time() - self._loop.time(), _boot_s()

    def now_ms(self) -> int:
        return round((self._loop.time() + self.offset_s) * 1000)

    def round_offset(self) -> None:
        """To a whole second, so that a run on virtual time does not depend on when it began."""
        self._offset = round(self._offset)

    @property
    def offset_s(self) -> float:
        """From the loop's time. A `SteadyClock` that is given this tells the same time, for now."""
        if abs(_boot_s() - self._boot_s) > _STEP_S:
            step_s = _boot_s() - self._boot_s
            if abs(step_s) > _STEP_S:
                self._offset, self._boot_s = self._offset + step_s, self._boot_s + step_s
        return self._offset


def loop_time_s() -> float:
    return asyncio.get_running_loop().time()


def _boot_s() -> float:
    """Only a step of the clock, or a suspended machine, changes this."""
    return time.time() - time.monotonic()
