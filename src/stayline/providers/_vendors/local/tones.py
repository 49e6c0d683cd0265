"""Beeps and keypad tones, which the voice detector can take for speech and Whisper for "Oh"."""

import numpy as np
from numpy.typing import NDArray

_FRAME = 512
_PURE = 0.98  # The share of a frame's energy in its two strongest partials.
_FLAT = 0.3  # Spectral flatness. Hiss has about 0.55, and a vowel next to none.


def is_only_tone(samples: NDArray[np.float32]) -> bool:
    """Whether 16 kHz audio holds a tone, and otherwise nothing but silence and hiss."""
    frames = samples[: len(samples) // _FRAME * _FRAME].reshape(-1, _FRAME)
    power = np.abs(np.fft.rfft(frames * np.hanning(_FRAME))) ** 2 + 1e-12
    energy = power.sum(axis=1)
    power = power[energy > energy.max(initial=0) / 1_000]
    pure = np.sort(power)[:, -8:].sum(axis=1) > _PURE * power.sum(axis=1)
    flat = np.exp(np.log(power).mean(axis=1)) > _FLAT * power.mean(axis=1)
    # The frames in which the tone starts and stops are neither.
    return bool(pure.sum() >= 3 and (~pure & ~flat).sum() <= 2)
