"""Smart Turn v3.2, which tells from how speech sounds whether its speaker has finished.

https://github.com/pipecat-ai/smart-turn
"""

import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stayline.audio.mel import HOP, SAMPLE_RATE, log_mel
from stayline.audio.onnx_models import packaged_model
from stayline.audio.pcm import Audio

CONTEXT_MS = 8_000
_SAMPLES = CONTEXT_MS * SAMPLE_RATE // 1000
_BANDS = 80


class SmartTurn:
    """Its methods block, and use one core. Any number of threads may call them."""

    def __init__(self) -> None:
        self._session: Any = None
        self._loading = threading.Lock()

    def load(self) -> None:
        with self._loading:
            self._session = self._session or packaged_model("smart_turn.onnx")

    def score(self, pcm: bytes) -> float:
        """The chance that the turn is complete. Give its 16 kHz audio, up to a little silence."""
        self.load()
        (chance,) = self._session.run(None, {"input_features": features(pcm)})
        return float(chance.item())


def features(pcm: bytes) -> NDArray[np.float32]:
    """As in training: the last 8 s, after silence if there is less, at unit variance."""
    samples = Audio(pcm[-2 * _SAMPLES :], SAMPLE_RATE).floats()
    samples = np.pad(samples, (_SAMPLES - len(samples), 0))
    samples = (samples - samples.mean()) / np.sqrt(samples.var() + 1e-7)
    # The last frame reaches past the end, where the makers put a reflection.
    return log_mel(np.pad(samples, (0, HOP), "reflect"), _BANDS, _SAMPLES // HOP)
