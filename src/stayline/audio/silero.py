"""Silero's voice detector, run over many streams in one batch."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from stayline.protocol.errors import Unavailable

WINDOW_MS = 32
MODEL = Path(__file__).with_name("silero_vad.batched.onnx")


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
        self.state = np.zeros((2, 128), np.float32)

    def pop_window(self) -> bytearray:
        window = self.buffer[self.needed - self.window : self.needed]
        del self.buffer[: self.window]
        return window


def score(streams: Sequence[VoiceStream]) -> list[float]:
    """The chance that each stream's next window is speech. They must share a sample rate."""
    needed = streams[0].needed
    raw = b"".join([stream.buffer[:needed] for stream in streams])
    samples = np.frombuffer(raw, "<i2").reshape(len(streams), -1) * np.float32(1 / 32768)
    inputs = {
        "input": samples,
        "state": np.array([stream.state for stream in streams]).transpose(1, 0, 2),
        "sr": np.array(streams[0].sample_rate, np.int64),
    }
    chances, states = load().run(None, inputs)
    powers = (np.einsum("ij,ij->i", samples, samples) / samples.shape[1]).tolist()
    for stream, state, power in zip(streams, states.transpose(1, 0, 2), powers, strict=True):
        stream.state, stream.power = state, power
    scores: list[float] = chances[:, 0].tolist()
    return scores


@cache
def load() -> Any:
    if not MODEL.exists():
        raise Unavailable(f"{MODEL} is missing. It is added at build time: install Stayline again.")
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.inter_op_num_threads = options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(MODEL, options, providers=["CPUExecutionProvider"])


def import_onnxruntime() -> Any:
    """Imports ONNX Runtime with its telemetry, which is on by default, turned off."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime
