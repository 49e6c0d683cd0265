"""What is done before and after synthesis, whichever the voice."""

import re

import numpy as np
from numpy.typing import NDArray

_AUDIBLE = 0.02  # Of the peak.
_LEAD_IN_MS = 15  # Keeps the soft start of an "f" or an "h".


def without_commands(text: str) -> str:
    """Piper reads [[this]] as raw phonemes, and espeak-ng takes control characters as commands."""
    return re.sub(r"[\[\]\x00-\x1f\ud800-\udfff]", " ", text)


def leading_silence(samples: NDArray[np.float32], sample_rate: int) -> int:
    """How many samples can be left off the start."""
    first = int(np.argmax(np.abs(samples) > _AUDIBLE * np.abs(samples).max()))
    return max(0, first - sample_rate * _LEAD_IN_MS // 1000)
