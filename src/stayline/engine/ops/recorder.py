"""One caller's stay, on two channels, by the clock. It is handed on in parts as it goes."""

from collections.abc import Callable

import numpy as np

from stayline.audio.convert import Converter
from stayline.engine.base.clock import SteadyClock
from stayline.protocol.commands import Hello
from stayline.protocol.specs import AudioFormat

FORMAT = AudioFormat(sample_rate=16_000)
_PART_MS = 5_000
_JITTER_MS = 400  # Audio that comes within this of its turn follows on without a break.
_MOST_AHEAD_MS = 60_000
_QUIET = 500  # Of 32,767.


def _is_loud(pcm: bytes) -> bool:
    return bool((np.abs(np.frombuffer(pcm, "<i2")) > _QUIET).any())


class _Channel:
    def __init__(self, source: AudioFormat | None) -> None:
        self.converter = Converter(source or FORMAT, FORMAT)
        self.pcm, self.next = bytearray(), 0  # Positions count bytes from the part's start.

    def write(self, pcm: bytes) -> None:
        self.pcm += bytes(max(self.next - len(self.pcm), 0))
        self.pcm[self.next : self.next + len(pcm)] = pcm
        self.next += len(pcm)

    def finish(self) -> None:
        """Adds what the resampler has held back, which would otherwise open the next sound."""
        self.write(self.converter.flush())

    def take(self, size: int) -> bytes:
        taken, self.next = bytes(self.pcm[:size]), max(self.next - size, 0)
        del self.pcm[:size]
        return taken.ljust(size, b"\0")


class Recorder:
    def __init__(
        self, clock: SteadyClock, hello: Hello, keep: Callable[[int, bytes], None]
    ) -> None:
        """`keep` takes a part's time, and its samples: the caller's and the agent's in turn."""
        self._clock, self._keep, self._from_ms = clock, keep, clock.now_ms()
        self._caller, self._agent = _Channel(hello.audio_in), _Channel(hello.audio_out)
        self._timer = clock.call_at(self._from_ms + _PART_MS, self._next_part)

    def heard(self, data: bytes) -> None:
        caller = self._caller
        pcm = caller.converter.feed(data)
        ahead_ms = FORMAT.ms_in(caller.next + len(pcm) - self._now())
        if ahead_ms < -_JITTER_MS:
            caller.next = self._now() - len(pcm)
        # After a burst, it catches up with the clock by leaving out silence.
        if ahead_ms <= _JITTER_MS or (ahead_ms < _MOST_AHEAD_MS and _is_loud(pcm)):
            caller.write(pcm)

    def sent(self, data: bytes) -> None:
        """It plays once what was sent before it has."""
        self._finish_if_silent()
        self._agent.next = max(self._agent.next, self._now())
        self._agent.write(self._agent.converter.feed(data))

    def cleared(self) -> None:
        self._agent.finish()
        self._agent.next = self._now()
        del self._agent.pcm[self._agent.next :]

    def close(self) -> None:
        self._timer.cancel()
        self._caller.finish()
        self._agent.finish()
        self._hand_on(self._clock.now_ms())

    def _now(self) -> int:
        return FORMAT.bytes_in(max(self._clock.now_ms() - self._from_ms, 0))

    def _finish_if_silent(self) -> None:
        if self._agent.next < self._now():
            self._agent.finish()

    def _next_part(self) -> None:
        self._finish_if_silent()
        now_ms = self._clock.now_ms()
        self._timer = self._clock.call_at(now_ms + _PART_MS, self._next_part)
        self._hand_on(now_ms - 2 * _JITTER_MS)

    def _hand_on(self, until_ms: int) -> None:
        if (size := FORMAT.bytes_in(until_ms - self._from_ms)) > 0:
            both = [np.frombuffer(each.take(size), "<i2") for each in (self._caller, self._agent)]
            self._keep(self._from_ms, np.column_stack(both).tobytes())
            self._from_ms = until_ms
