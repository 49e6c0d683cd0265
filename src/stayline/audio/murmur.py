"""Tells "mm-hmm", "uh-huh" or a cough from words, by the sound: the mouth does not move.

A recogniser writes any short sound as some word, so its transcript cannot tell them apart.
"""

import numpy as np
from numpy.typing import NDArray

from stayline.audio.pcm import Audio
from stayline.audio.silero import WINDOW_MS

_SHORTEST_MS, _LONGEST_MS = 600, 1_700  # With the quiet that comes before it.
_SHORTEST_IN_ONE_BEAT_MS = 800  # A hum is drawn out for longer than a word is.
# The share of the sound that one spectrum, made louder and softer, does not account for. A word
# of one syllable can measure as low as "uh-huh" does, but it has no second beat.
_MOST_MOVEMENT, _MOST_IN_TWO_BEATS = 0.035, 0.06
_BEAT_OVER_GAP, _QUIETEST_BEAT = 4, 0.1  # In power, of the gap and of the loudest moment.
_LOWEST_HERTZ = 250
_HERTZ = np.arange(3_500 * WINDOW_MS // 1000) * 1000 / WINDOW_MS
# Nine bands that any line carries, wider as they rise. Speech falls with pitch, so they tilt up.
_CENTRES = np.interp(np.linspace(0, 1, 11), [0, 0.45, 1], [200, 1_200, 3_500])
_BANDS = np.array([np.interp(_HERTZ, _CENTRES[n : n + 3], [0, 1, 0]) for n in range(9)]) * _HERTZ


def is_murmur(audio: Audio) -> bool:
    """Give a sound from a little before its start, so that the line's noise can be taken off."""
    if not _SHORTEST_MS <= audio.duration_ms <= _LONGEST_MS:
        return False
    size = audio.sample_rate * WINDOW_MS // 1000
    frames = np.lib.stride_tricks.sliding_window_view(audio.floats(), size)[:: size // 2]
    spectra = np.square(np.abs(np.fft.rfft(frames * np.hanning(size))[:, : len(_HERTZ)]))
    powers = np.einsum("fk,bk->fb", spectra, _BANDS)  # `@` would wake the BLAS threads.
    levels = np.sqrt(np.maximum(powers - 2 * np.percentile(powers, 20, axis=0), 0))
    shares = np.square(np.linalg.svd(levels, compute_uv=False))
    two_beats = _has_two_beats(spectra[:, _HERTZ >= _LOWEST_HERTZ].sum(axis=1))
    if not two_beats and audio.duration_ms < _SHORTEST_IN_ONE_BEAT_MS:
        return False
    most = _MOST_IN_TWO_BEATS if two_beats else _MOST_MOVEMENT
    return bool(shares[1:].sum() < most * shares.sum())


def _has_two_beats(powers: NDArray[np.float64]) -> bool:
    """Whether some moment is much quieter than the loudest before it and the loudest after it."""
    powers = np.convolve(powers, np.ones(3), "same")
    around = np.minimum(np.maximum.accumulate(powers), np.maximum.accumulate(powers[::-1])[::-1])
    return bool((around > np.maximum(_BEAT_OVER_GAP * powers, _QUIETEST_BEAT * powers.max())).any())
