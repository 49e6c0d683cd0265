"""What is done before and after recognition, whichever the model."""

import re
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from stayline.audio.mel import SAMPLE_RATE
from stayline.audio.pcm import Audio
from stayline.providers._vendors.local.tones import is_only_tone

_SILENT_PEAK = 0.001
_MAX_KEYTERM_CHARS = 100


def audible_pieces(audio: Audio, longest_seconds: int) -> Iterator[NDArray[np.float32]]:
    """The audio at 16 kHz, in pieces that a model can take, less those of silence or a tone."""
    for piece in _pieces(audio.resampled(SAMPLE_RATE).floats(), longest_seconds * SAMPLE_RATE):
        if np.abs(piece).max() >= _SILENT_PEAK and not is_only_tone(piece):
            yield piece


def usable_terms(keyterms: Iterable[str]) -> Iterator[str]:
    for term in keyterms:
        text = " ".join(term.encode(errors="ignore").decode().split())
        if 0 < len(text) <= _MAX_KEYTERM_CHARS:
            yield text


def without_loop(text: str) -> str:
    """For text that ran to the cap on tokens: keeps the first round of what repeats."""
    return re.sub(r"(.{2,}?)\1{2,}.*", r"\1", text).strip()


def _pieces(samples: NDArray[np.float32], longest: int) -> Iterator[NDArray[np.float32]]:
    """Cuts at the quietest tenth of a second in the last ten seconds that fit."""
    block, earliest = SAMPLE_RATE // 10, longest - 10 * SAMPLE_RATE
    while len(samples) > longest:
        loudness = np.square(samples[earliest:longest]).reshape(-1, block).sum(axis=1)
        cut = earliest + int(loudness.argmin()) * block + block // 2
        yield samples[:cut]
        samples = samples[cut:]
    if len(samples):
        yield samples
