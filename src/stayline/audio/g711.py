"""The telephone codecs, mu-law and A-law (ITU-T G.711), as lookup tables."""

from functools import cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Law = Literal["mulaw", "alaw"]


def decode(data: bytes, law: Law) -> bytes:
    return _samples(law).take(np.frombuffer(data, np.uint8)).tobytes()


def encode(pcm: bytes, law: Law) -> bytes:
    return _codes(law).take(np.frombuffer(pcm, "<u2")).tobytes()


@cache
def _samples(law: Law) -> NDArray[np.int16]:
    """The sample for each of the 256 codes."""
    code = np.arange(256) ^ (0xFF if law == "mulaw" else 0x55)
    segment, step, sign_bit = (code >> 4) & 7, code & 15, code >= 0x80
    if law == "mulaw":
        level = 0x84 - (((step << 3) + 0x84) << segment)
    else:
        level = np.where(segment == 0, (step << 4) + 8, (((step << 4) + 0x108) << segment) >> 1)
    samples: NDArray[np.int16] = np.where(sign_bit, level, -level).astype("<i2")
    return samples


@cache
def _codes(law: Law) -> NDArray[np.uint8]:
    """The code for each of the 65,536 samples, indexed by the sample's bits."""
    sample = np.arange(65536).astype(np.uint16).view(np.int16).astype(np.int32)
    if law == "mulaw":
        size = np.minimum(np.abs(sample >> 2) + 0x21, 0x1FFF)
        segment = np.frexp(size)[1] - 6
        step, mask = (size >> (segment + 1)) & 15, np.where(sample < 0, 0x7F, 0xFF)
    else:
        size = np.where(sample < 0, ~sample, sample) >> 3
        segment = np.maximum(np.frexp(size)[1] - 5, 0)
        step, mask = (size >> np.maximum(segment, 1)) & 15, np.where(sample < 0, 0x55, 0xD5)
    codes: NDArray[np.uint8] = (((segment << 4) | step) ^ mask).astype(np.uint8)
    return codes
