"""Playback reports for a client that has none to give: it is taken to play audio as it comes."""

import asyncio
from collections import deque
from collections.abc import Callable

from stayline.protocol.commands import Playback


class PlaybackClock:
    """The server could go by its own clock, but would then count audio that never arrived."""

    def __init__(self, report: Callable[[Playback], None]) -> None:
        self._loop, self._report = asyncio.get_running_loop(), report
        self._due: deque[tuple[asyncio.TimerHandle, Playback, int]] = deque()

    def received(self, end: Playback, duration_ms: int) -> None:
        start = self._due[-1][0].when() if self._due else self._loop.time()
        timer = self._loop.call_at(start + duration_ms / 1000, self._played)
        self._due.append((timer, end, duration_ms))

    def clear(self) -> None:
        if self._due:
            timer, end, duration_ms = self._due[0]
            left_ms = min(max(round((timer.when() - self._loop.time()) * 1000), 0), duration_ms)
            self._report(Playback(reply=end.reply, played_ms=end.played_ms - left_ms))
        while self._due:
            self._due.popleft()[0].cancel()

    def _played(self) -> None:
        self._report(self._due.popleft()[1])
