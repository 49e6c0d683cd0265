"""Silero's voice detector, run over many streams in one batch."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from stayline.audio.onnx_models import packaged_model

WINDOW_MS = 32
RATES = (8_000, 16_000)
_STATE_BYTES = 1_024


class VoiceStream:
    """One stream's waiting audio, and the detector's memory of it. 8 or 16 kHz PCM."""

    __slots__ = ("buffer", "needed", "power", "sample_rate", "state", "window")

    def __init__(self, sample_rate: int) -> None:
        self.sample_rate = sample_rate
        self.window = sample_rate * WINDOW_MS // 1000 * 2
        self.needed = self.window + self.window // 8  # The model also reads the 4 ms before.
        self.buffer = bytearray(self.needed - self.window)
        self.power = 0.0  # Of the window that was scored last.
        self.forget()

    def forget(self) -> None:
        """Left alone, the model learns to ignore a voice that keeps saying much the same thing."""
        self.state = bytes(_STATE_BYTES)

    def pop_window(self) -> bytearray:
        window = self.buffer[self.needed - self.window : self.needed]
        del self.buffer[: self.window]
        return window


def score(streams: Sequence[VoiceStream]) -> list[float]:
    """The chance that each stream's next window is speech. They must share a sample rate."""
    count, needed = len(streams), streams[0].needed
    pcm = np.frombuffer(b"".join([stream.buffer[:needed] for stream in streams]), "<i2")
    state = np.frombuffer(b"".join([stream.state for stream in streams]), np.float32)
    inputs = {"pcm": pcm.reshape(count, -1), "state": state.reshape(count, -1)}
    chances, energies, states = load()[streams[0].sample_rate].run(None, inputs)
    powers = (energies / (32768**2 * needed / 2)).tolist()
    memories = states.view(f"V{_STATE_BYTES}").ravel().tolist()
    for stream, memory, power in zip(streams, memories, powers, strict=True):
        stream.state, stream.power = memory, power
    scores: list[float] = chances.ravel().tolist()
    return scores


@cache
def load() -> dict[int, Any]:
    """The model for each sample rate."""
    return {rate: packaged_model(f"silero_vad.{rate}.onnx") for rate in RATES}
