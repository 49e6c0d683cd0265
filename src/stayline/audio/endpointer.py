"""Turns the detector's scores into the edges of an utterance, and keeps its audio."""

from collections import deque
from enum import Enum, auto

from stayline.audio.silero import WINDOW_MS
from stayline.protocol.turns import TurnSettings

PAUSE_WINDOWS = 2  # Long enough to bet on recognising what was said, while the wait goes on.
_LEAD_IN_WINDOWS = 10  # The detector is late to soft beginnings.
_LONGEST_WINDOWS = 20_000 // WINDOW_MS  # Speech with no pause at all is still handed on in parts.


class Edge(Enum):
    STARTED = auto()
    PAUSED = auto()
    ENDED = auto()


class Endpointer:
    """Counts time in audio received, so a burst or a stall on the network moves no edge.

    Edges come as STARTED, PAUSED, and then either STARTED again or ENDED.
    """

    def __init__(self, settings: TurnSettings) -> None:
        self.edge = Edge.ENDED
        self._run = 0  # Windows in a row that speak against the present state.
        self._unbroken = 0  # Windows since the last pause.
        self._windows: deque[bytearray] = deque()
        self.configure(settings)

    def configure(self, settings: TurnSettings) -> None:
        self._threshold = settings.threshold
        self._to_start = max(1, round(settings.min_speech_ms / WINDOW_MS))
        self._to_end = max(PAUSE_WINDOWS + 1, round(settings.silence_ms / WINDOW_MS))

    def step(self, window: bytearray, score: float) -> Edge | None:
        """Takes the next window, and returns the edge that it completes, if any."""
        voiced, before = score >= self._threshold, self.edge
        self._windows.append(window)
        if before is Edge.ENDED:
            self._run = self._run + 1 if voiced else 0
            if self._run >= self._to_start:
                self.edge, self._run = Edge.STARTED, 0
            while len(self._windows) > _LEAD_IN_WINDOWS + self._to_start:
                self._windows.popleft()
        else:
            self._run = 0 if voiced else self._run + 1
            if before is Edge.STARTED:
                self._unbroken += 1
                if self._run >= PAUSE_WINDOWS or self._unbroken >= _LONGEST_WINDOWS:
                    self.edge, self._unbroken = Edge.PAUSED, 0
            elif voiced:
                self.edge = Edge.STARTED
            elif self._run >= self._to_end:
                self.edge, self._run = Edge.ENDED, 0
        return None if self.edge is before else self.edge

    @property
    def waiting_ms(self) -> int:
        return len(self._windows) * WINDOW_MS

    def end(self) -> None:
        """The utterance is over, whatever the audio says."""
        self.edge, self._run, self._unbroken = Edge.ENDED, 0, 0

    def take(self) -> bytes:
        """The utterance's audio since this was last called."""
        pcm = b"".join(self._windows)
        self._windows.clear()
        return pcm
