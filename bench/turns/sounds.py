"""Sounds made by formula: coughs, noise and a room. All are floats, at 16 kHz unless told."""

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float32]

RATE = 16_000
SPEECH_DB = -23  # Below full scale.
_BLOCK = RATE // 200
_AUDIBLE_DB = -35  # Below a sound's loudest 5 ms.


def gain(db: float) -> float:
    return 10 ** (db / 20)


def silence(duration_ms: int) -> Samples:
    return np.zeros(duration_ms * RATE // 1000, np.float32)


def _audible(samples: Samples) -> tuple[NDArray[np.intp], Samples]:
    """Which blocks can be heard, and the power of each."""
    power = np.square(samples[: len(samples) // _BLOCK * _BLOCK]).reshape(-1, _BLOCK).mean(axis=1)
    blocks = np.flatnonzero(power > power.max() * gain(_AUDIBLE_DB) ** 2)
    return blocks, power[blocks]


def trimmed(samples: Samples) -> Samples:
    blocks, _ = _audible(samples)
    return samples[blocks[0] * _BLOCK : (blocks[-1] + 1) * _BLOCK]


def at_level(samples: Samples, db: float) -> Samples:
    """Pauses do not count towards the level."""
    return (samples * gain(db) / np.sqrt(_audible(samples)[1].mean())).astype(np.float32)


def faded(samples: Samples) -> Samples:
    """With no click where it was cut."""
    steps = np.arange(len(samples))
    ramps = np.minimum(steps / _BLOCK, steps[::-1] / (4 * _BLOCK)).clip(max=1)
    return (samples * ramps).astype(np.float32)


def _filtered(samples: Samples, response) -> Samples:
    size = 1 << (len(samples) + RATE // 10).bit_length()
    spectrum = np.fft.rfft(samples, size) * response(np.fft.rfftfreq(size, 1 / RATE))
    return np.fft.irfft(spectrum)[: len(samples)].astype(np.float32)


def telephone_band(samples: Samples) -> Samples:
    return _filtered(samples, lambda hz: np.interp(hz, [200, 300, 3400, 3700], [0, 1, 1, 0]))


def lips_closed(samples: Samples) -> Samples:
    """Through the nose, which lets out little above its low resonance."""
    return _filtered(samples, lambda hz: 1 / (1 + (hz / 400) ** 4) + 0.03)


def pink_noise(length: int, random: np.random.Generator) -> Samples:
    return _filtered(random.standard_normal(length), lambda hz: np.maximum(hz, 100) ** -0.5)


def room_noise(recording: Samples, length: int, random: np.random.Generator) -> Samples:
    """With the spectrum and the level of the recording's quietest moments."""
    size = RATE // 32
    frames = np.lib.stride_tricks.sliding_window_view(recording, size)[:: size // 2]
    quietest = frames[np.argsort(frames.var(axis=1))[:10]]
    offset = quietest.mean(axis=1, keepdims=True)
    power = np.square(np.abs(np.fft.rfft((quietest - offset) * np.hanning(size)))).mean(axis=0)
    hertz = np.fft.rfftfreq(size, 1 / RATE)
    noise = _filtered(random.standard_normal(length), lambda hz: np.interp(hz, hertz, power) ** 0.5)
    level = (quietest - offset).std()
    return (noise * level / (noise.std() or 1) + offset.mean()).astype(np.float32)


def cough(random: np.random.Generator) -> Samples:
    """One to three bursts of air through a throat, each closing on a falling voiced sound."""
    pitch, formants = random.uniform(110, 280), random.uniform([400, 1100, 2300], [750, 1700, 3000])

    def throat(source, width: float) -> Samples:
        def response(hz):
            peaks = zip(formants, (1, 0.6, 0.3), strict=True)
            return sum(height / (1 + 1j * (hz - centre) / width) for centre, height in peaks)

        return at_level(_filtered(source, response), 0)

    bursts = []
    for number in range(random.choice([1, 2, 3], p=[0.45, 0.4, 0.15])):
        length = random.uniform(0.22, 0.42)
        time = np.arange(int(length * RATE)) / RATE
        air = throat(random.standard_normal(len(time)), random.uniform(200, 500))
        air *= (1 - np.exp(-time / 0.004)) * (np.exp(-time / random.uniform(0.03, 0.08)) + 0.12)
        hertz = pitch * (1.3 - 0.5 * time / length) * (1 + 0.2 * random.standard_normal(len(time)))
        voice = throat(np.diff(np.floor(np.cumsum(hertz) / RATE), prepend=0), 70)
        closing = ((time - length) / random.uniform(0.08, 0.18) + 1).clip(0, 1)
        voice *= np.sin(np.pi * closing) * random.uniform(0.2, 0.7)
        bursts += [faded(air + voice) * 0.75**number, silence(int(random.integers(40, 160)))]
    return trimmed(np.concatenate(bursts))


def echo_path(rate: int, reverberation_s: float, random: np.random.Generator) -> Samples:
    """From speaker to microphone: 15 dB down in all, and 120 ms late.

    A room's tail falls by 60 dB in `reverberation_s`, and holds as much energy as the direct sound.
    """
    time = np.arange(int(reverberation_s * rate)) / rate
    tail = random.standard_normal(len(time)) * gain(-60 * time / (reverberation_s or 1))
    path = np.concatenate([np.zeros(rate * 120 // 1000), [1], tail / (np.linalg.norm(tail) or 1)])
    return (path * gain(-15) / np.linalg.norm(path)).astype(np.float32)
