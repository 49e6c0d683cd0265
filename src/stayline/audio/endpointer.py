"""Turns the detector's scores into the edges of an utterance, and keeps its audio."""

from collections import deque
from enum import Enum, auto
from itertools import islice

from stayline.audio.silero import WINDOW_MS
from stayline.protocol.turns import TurnSettings

PAUSE_WINDOWS = 2  # Long enough to bet on recognising what was said, while the wait goes on.
_LEAD_IN_WINDOWS = 10  # The detector is late to soft beginnings.
_LONGEST_WINDOWS = 20_000 // WINDOW_MS  # Speech with no pause at all is still handed on in parts.
_KEPT_SILENCE_WINDOWS = 24
_STUCK_BUTTON_WINDOWS = 60_000 // WINDOW_MS
_BURST_WINDOWS = range(3, 16)
_BURST_OVER_NOISE, _QUIETEST_BURST = 30, 1e-5  # In power, of full scale.


class Edge(Enum):
    STARTED = auto()
    PAUSED = auto()
    ENDED = auto()


STARTED, PAUSED, ENDED = Edge  # Looking a member up is slow, and each window does so often.


class Endpointer:
    """Counts time in audio received, so a burst or a stall on the network moves no edge.

    Edges come as STARTED, PAUSED, and then either STARTED again or ENDED. The detector misses some
    one-syllable answers, so a brief burst of sound goes from ENDED straight to PAUSED.
    """

    def __init__(self, settings: TurnSettings) -> None:
        self.edge = ENDED
        self._run = 0  # Windows in a row that speak against the present state.
        self._unbroken = 0  # Windows since the last pause.
        self._voiced = 0  # Windows since that was last asked.
        self._windows: deque[bytearray] = deque()
        self._noise, self._burst, self._since_burst = 1.0, 0, 0
        self.configure(settings)

    def configure(self, settings: TurnSettings) -> None:
        self.threshold, self._by_button = settings.threshold, settings.push_to_talk
        self._to_start = max(1, round(settings.min_speech_ms / WINDOW_MS))
        self._longest = _STUCK_BUTTON_WINDOWS if self._by_button else _windows(settings.longest_ms)
        self._to_end = self._longest

    def await_silence(self, silence_ms: int) -> Edge | None:
        """Sets how long this pause must be, which it may be already. 0 needs no pause."""
        if self._by_button or self.edge is ENDED:
            return None
        if self.edge is PAUSED:
            self._to_end = min(_windows(silence_ms), self._longest)
        if silence_ms and (self.edge is STARTED or self._run < self._to_end):
            return None
        return ENDED

    def step(self, window: bytearray, score: float, power: float | None = None) -> Edge | None:
        """Takes the next window, and returns the edge that it completes, if any.

        Bursts are looked for only while the window's `power` is given.
        """
        voiced, before = score >= self.threshold, self.edge
        self._windows.append(window)
        if before is ENDED:
            self._run = self._run + 1 if voiced else 0
            if self._run >= self._to_start:
                self.begin()
            elif self._ends_burst(power):
                self.edge, self._run, self._to_end = PAUSED, PAUSE_WINDOWS, self._longest
            else:
                burst = min(self._burst, _BURST_WINDOWS.stop) if self._burst else 0
                kept = _LEAD_IN_WINDOWS + (burst if burst > self._to_start else self._to_start)
                while len(self._windows) > kept:
                    self._windows.popleft()
        else:
            self._run, self._voiced = 0 if voiced else self._run + 1, self._voiced + voiced
            if before is STARTED:
                self._unbroken += 1
                if self._run >= PAUSE_WINDOWS or self._unbroken >= _LONGEST_WINDOWS:
                    self.edge, self._unbroken, self._to_end = PAUSED, 0, self._longest
            elif voiced:
                self.edge = STARTED
            elif self._run >= self._to_end:
                self.end()
            elif len(self._windows) > _KEPT_SILENCE_WINDOWS:
                del self._windows[_KEPT_SILENCE_WINDOWS // 2]
        return None if self.edge is before else self.edge

    @property
    def waiting_ms(self) -> int:
        return len(self._windows) * WINDOW_MS

    def begin(self) -> None:
        self.edge, self._voiced, self._run, self._burst = STARTED, self._run, 0, 0

    def end(self) -> None:
        """The utterance is over, whatever the audio says."""
        self.edge, self._run, self._unbroken, self._burst = ENDED, 0, 0, 0

    def take(self) -> bytes:
        """The utterance's audio since this was last called."""
        pcm = b"".join(self._windows)
        self._windows.clear()
        return pcm

    def peek(self, duration_ms: int) -> bytes:
        """The start of what `take` would give."""
        return b"".join(islice(self._windows, duration_ms // WINDOW_MS))

    def take_voiced_ms(self) -> int:
        voiced, self._voiced = self._voiced, 0
        return voiced * WINDOW_MS

    def _ends_burst(self, power: float | None) -> bool:
        if power is None:
            self._burst = 0
            return False
        loud = power > _QUIETEST_BURST and power > self._noise * _BURST_OVER_NOISE
        self._noise = min(power, self._noise * 1.05 + 1e-9)
        if not (loud or self._burst):
            return False
        self._burst, self._since_burst = self._burst + loud, 0 if loud else self._since_burst + 1
        if self._since_burst < PAUSE_WINDOWS or self._run:
            return False
        burst, self._burst = self._burst, 0
        return burst in _BURST_WINDOWS and burst >= self._to_start


def _windows(silence_ms: int) -> int:
    return max(PAUSE_WINDOWS + 1, round(silence_ms / WINDOW_MS))
