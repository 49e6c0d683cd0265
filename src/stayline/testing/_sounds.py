"""Sounds made by formula, so that tests need no recording."""

from functools import lru_cache

import numpy as np

from stayline.audio.pcm import Audio


@lru_cache(maxsize=64)
def tone(duration_ms: int, sample_rate: int = 16_000) -> Audio:
    time = np.arange(duration_ms * sample_rate // 1000) / sample_rate
    return Audio.from_floats(0.2 * np.sin(2 * np.pi * 400 * time), sample_rate)


@lru_cache(maxsize=16)
def babble(duration_ms: int = 1_000, sample_rate: int = 16_000) -> Audio:
    """Gliding vowels. The voice detector takes them for speech, though they hold no words."""
    time = np.arange(duration_ms * sample_rate // 1000) / sample_rate

    def wave(hertz: float, phase: float = 0) -> np.ndarray:
        return np.sin(2 * np.pi * hertz * time + phase)

    pitch = 120 + 20 * wave(1.3)
    phase = 2 * np.pi * np.cumsum(pitch) / sample_rate
    formants = [
        (550 + 200 * wave(4), 1, 90),
        (1500 + 500 * wave(2.7, 1), 0.5, 120),
        (2600, 0.2, 160),
    ]
    samples = np.zeros_like(time)
    for harmonic in range(1, 28):
        for centre, gain, width in formants:
            samples += (
                gain / (1 + ((harmonic * pitch - centre) / width) ** 2) * np.sin(harmonic * phase)
            )
    samples *= 0.65 + 0.35 * wave(4)
    return Audio.from_floats(0.4 * samples / np.abs(samples).max(), sample_rate)


@lru_cache(maxsize=4)
def cough(sample_rate: int = 16_000) -> Audio:
    """A rough burst that dies away. It is voiced enough to set off the voice detector."""
    voice = babble(400, sample_rate).floats()
    breath = np.convolve(np.random.default_rng(0).normal(size=len(voice)), np.ones(6) / 6, "same")
    fading = np.exp(-np.linspace(0, 2, len(voice)))
    return Audio.from_floats((1.5 * voice + 0.1 * breath) * fading, sample_rate)
