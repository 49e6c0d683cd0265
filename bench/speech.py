"""The questions that benchmark callers ask."""

import subprocess
from functools import cache

import numpy as np

from stayline.audio.files import decode_audio
from stayline.audio.pcm import Audio

RATE = 16_000
FRAME_S, FRAME_BYTES = 0.02, 640
BOOKING = [
    "Do you have a table for tonight?",
    "What time do you close today?",
    "Can I book for two people?",
]


@cache
def clip(text: str) -> Audio:
    """Synthetic speech in whole frames, of which the last ends on the last audible sample."""
    wav = subprocess.check_output(["espeak-ng", "-v", "en-us", "--stdout", text])
    samples = np.frombuffer(decode_audio(wav, "espeak-ng's output").resampled(RATE).pcm, "<i2")
    audible = np.flatnonzero(np.abs(samples) > 300)
    pcm = samples[audible[0] : audible[-1] + 1].tobytes()
    return Audio(bytes(-len(pcm) % FRAME_BYTES) + pcm, RATE)
