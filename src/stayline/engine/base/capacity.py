"""Whether this worker can take another call. Overload is a cliff, and every call goes over it."""

import time
from statistics import fmean

from stayline.config.settings import ServerSettings
from stayline.protocol.errors import Overloaded

_SAMPLE_S = 0.5
_MOST_LATENESS_MS = 40
_BUSY_LOAD = 0.4
_FEW_CALLS = 10  # With fewer, whatever keeps the worker busy is not its calls.
_OVERHEAD_CALLS = 10  # The tick costs about as much as this many, however few there are.


class Capacity:
    """With no `settings` there is no limit."""

    def __init__(self, settings: ServerSettings | None) -> None:
        self.calls = 0
        self._settings = settings
        self.lateness_ms = self._cost = 0.0
        self._since = (time.monotonic(), time.thread_time())
        self._counts: list[int] = []  # Of the calls, at each tick since then.

    def ticked(self, late_ms: int) -> None:
        self.lateness_ms += (min(late_ms, 100) - self.lateness_ms) / 50
        self._counts.append(self.calls)
        now, (then, cpu_then) = time.monotonic(), self._since
        if now - then >= _SAMPLE_S:
            self._since = (now, cpu := time.thread_time())
            cost = (cpu - cpu_then) / (now - then) / (fmean(self._counts) + _OVERHEAD_CALLS)
            self._counts.clear()
            # Calls share wake-ups and batches, so each costs less as more come: believe a fall.
            self._cost = min(cost, self._cost + (cost - self._cost) / 3)

    @property
    def busy(self) -> bool:
        """Its calls take enough of the core that work which they can do without should give way."""
        strained = self._load > _BUSY_LOAD or self.lateness_ms > _MOST_LATENESS_MS / 2
        return self.calls >= _FEW_CALLS and strained

    @property
    def _load(self) -> float:
        """By each call's cost, so that a burst is refused before its load shows."""
        return self._cost * (self.calls + _OVERHEAD_CALLS)

    def check(self) -> None:
        if not (settings := self._settings):
            return
        strained = self._load > settings.max_load or self.lateness_ms > _MOST_LATENESS_MS
        measured = settings.max_load < 1 and self.calls >= _FEW_CALLS and strained
        if measured or self.calls >= (settings.max_calls or float("inf")):
            raise Overloaded(
                f"This worker is full, with {self.calls} calls. Try again shortly, or add workers."
            )
