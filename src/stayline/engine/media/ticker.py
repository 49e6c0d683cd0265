"""The one media tick of a worker: voice detection for every call in a batch, then paced output."""

import asyncio

from stayline.audio import silero
from stayline.engine.base.capacity import Capacity
from stayline.engine.base.clock import SteadyClock
from stayline.engine.media.audio_input import AudioInput
from stayline.engine.media.playout import Playout

TICK_MS = 20
# A backlog is worked off at twelve times real time, so it cannot stall other calls.
_MAX_ROUNDS = 8


class Ticker:
    def __init__(self, capacity: Capacity) -> None:
        self._clock, self._capacity = SteadyClock(), capacity
        self._calls: dict[Playout, AudioInput | None] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._due_ms = 0

    def add(self, playout: Playout, audio_input: AudioInput | None) -> None:
        self._calls[playout] = audio_input
        self._capacity.calls = len(self._calls)
        if not self._timer:
            self._due_ms = self._clock.now_ms()
            self._schedule()

    def remove(self, playout: Playout) -> None:
        self._calls.pop(playout, None)
        self._capacity.calls = len(self._calls)
        if self._timer and not self._calls:
            self._timer.cancel()
            self._timer = None

    def _schedule(self) -> None:
        self._due_ms = max(self._due_ms + TICK_MS, self._clock.now_ms())
        self._timer = self._clock.call_at(self._due_ms, self._tick)

    def _tick(self) -> None:
        self._capacity.ticked(self._clock.now_ms() - self._due_ms)
        self._schedule()
        waiting = [each for each in self._calls.values() if each and each.tick(TICK_MS)]
        for _ in range(_MAX_ROUNDS):
            behind = []
            for rate in silero.RATES:
                if batch := [each for each in waiting if each.stream.sample_rate == rate]:
                    scores = silero.score([each.stream for each in batch])
                    for each, score in zip(batch, scores, strict=True):
                        if each.step(score):
                            behind.append(each)
            if not (waiting := behind):
                break
        now_ms = self._clock.now_ms()
        for playout in [playout for playout in self._calls if playout.due_ms <= now_ms]:
            playout.pump(now_ms)
