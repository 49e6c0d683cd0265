"""The microphone and the speaker."""

import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import AsyncIterator
from typing import Any, Self

from stayline.audio.pcm import Audio
from stayline.io import _echo
from stayline.io._stream import BLOCK_MS, Callback, Kind, Stream, resampler
from stayline.protocol import events
from stayline.protocol.errors import InvalidRequest, WrongState
from stayline.sdk._session.caller import AgentAudio

_MOST_CAPTURED_BLOCKS = 2_000 // BLOCK_MS
_VOICE_RATE = 24_000
_VOICE_BLOCK_BYTES = 2 * _VOICE_RATE * BLOCK_MS // 1000
_MOST_VOICE_BYTES = 2 * _VOICE_RATE * 10
_TAIL_MS = 200  # For the resampler, and for the latency that a sound server does not report.


class _Device(ABC):
    def __init__(self, kind: Kind, device: int | str | None) -> None:
        if isinstance(device, bool) or not isinstance(device, int | str | None):
            raise InvalidRequest(f"{type(self).__name__}: device must be a name or a number.")
        self._kind, self._device = kind, device
        self._stream: Stream | None = None

    async def __aenter__(self) -> Self:
        if self._stream:
            raise WrongState(f"This {type(self).__name__} is in use. Make one for each run.")
        self._stream = Stream(self._kind, self._device)
        try:
            await self._stream.open(self._prepare)
        except BaseException:
            self._stream = None
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        stream, self._stream = self._opened(), None
        await stream.close()

    def _opened(self) -> Stream:
        if not self._stream:
            raise WrongState(
                f"This {type(self).__name__} is not open. Give it to Agent.run, or use async with."
            )
        return self._stream

    @abstractmethod
    def _prepare(self, rate: int) -> Callback: ...


class Microphone(_Device):
    """An input. `device` is a number or part of a name, and None is the system's default.

    With `echo_cancellation`, it removes what any `Speaker` in this process plays.
    """

    live = True

    def __init__(self, device: int | str | None = None, echo_cancellation: bool = True) -> None:
        super().__init__("input", device)
        self._echo_cancellation = echo_cancellation
        self._captured: deque[bytes] = deque(maxlen=_MOST_CAPTURED_BLOCKS)

    async def __aiter__(self) -> AsyncIterator[Audio]:
        stream = self._opened()
        self._captured.clear()  # It was said before anyone was listening.
        while self._stream is stream:
            if self._captured:
                yield Audio(self._captured.popleft(), _echo.RATE)
            else:
                await stream.tick()

    def _prepare(self, rate: int) -> Callback:
        resample = resampler(rate, _echo.RATE)
        canceller = _echo.Canceller() if self._echo_cancellation else None

        def capture(buffer: Any) -> None:
            pcm = resample(bytes(buffer))
            if pcm := canceller.clean(pcm) if canceller else pcm:
                self._captured.append(pcm)

        return capture


class Speaker(_Device):
    """An output. `device` is a number or part of a name, and None is the system's default."""

    def __init__(self, device: int | str | None = None) -> None:
        super().__init__("output", device)
        self._lock, self._unplayed = threading.Lock(), bytearray()
        self._silent_ms = 0

    async def __aexit__(self, *error: object) -> None:
        try:
            stream = self._opened()
            while not any(error) and self._silent_ms < stream.latency_ms + _TAIL_MS:
                await stream.tick()
        finally:
            self._clear()
            await super().__aexit__()
            _echo.stopped(self)

    async def __call__(self, event: object) -> None:
        stream = self._opened()
        stream.check()
        if isinstance(event, AgentAudio):
            pcm = event.audio.resampled(_VOICE_RATE).pcm
            while len(self._unplayed) > _MOST_VOICE_BYTES:
                await stream.tick()
            with self._lock:
                self._unplayed += pcm
                self._silent_ms = 0
        elif isinstance(event, events.AudioClear):
            self._clear()

    def _clear(self) -> None:
        with self._lock:
            self._unplayed.clear()

    def _next_block(self) -> bytes:
        with self._lock:
            pcm = bytes(self._unplayed[:_VOICE_BLOCK_BYTES])
            del self._unplayed[:_VOICE_BLOCK_BYTES]
            self._silent_ms = 0 if pcm else self._silent_ms + BLOCK_MS
        return pcm.ljust(_VOICE_BLOCK_BYTES, b"\0")

    def _prepare(self, rate: int) -> Callback:
        for_device, for_echo = resampler(_VOICE_RATE, rate), resampler(_VOICE_RATE, _echo.RATE)
        ready = bytearray()

        def play(buffer: Any) -> None:
            while len(ready) < len(buffer):
                pcm = self._next_block()
                ready.extend(for_device(pcm))
                _echo.played(self, for_echo(pcm))
            buffer[:] = ready[: len(buffer)]
            del ready[: len(buffer)]

        return play
