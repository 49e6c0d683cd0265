"""The log-mel spectrogram that Whisper and Smart Turn read."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

SAMPLE_RATE = 16_000
HOP = 160
_FFT = 400
_HANN = np.hanning(_FFT + 1)[:-1].astype(np.float32)


def log_mel(samples: NDArray[np.float32], bands: int, frames: int) -> NDArray[np.float32]:
    """The samples followed by silence, with shape (1, bands, frames)."""
    padded = np.pad(np.pad(samples, (0, _FFT)), (_FFT // 2, 0), "reflect")
    windows = np.lib.stride_tricks.sliding_window_view(padded, _FFT)[::HOP][:frames]
    power = np.abs(np.fft.rfft(windows * _HANN)) ** 2
    mel = np.zeros((1, bands, frames), np.float32)
    # Not `@`: that wakes the BLAS threads, which then spin while the model needs the cores.
    mel[0, :, : len(windows)] = np.einsum("bk,fk->bf", _filters(bands), power)
    logs = np.log10(np.maximum(mel, 1e-10))
    scaled: NDArray[np.float32] = (np.maximum(logs, logs.max() - 8) + 4) / 4
    return scaled


@cache
def _filters(bands: int) -> NDArray[np.float32]:
    """Triangles of equal area on Slaney's scale: linear to 1 kHz (15 mel), then logarithmic."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(SAMPLE_RATE / 2000) / step, bands + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp((mels - 15) * step))[:, None]
    low, peak, high = edges[:-2], edges[1:-1], edges[2:]
    hertz = np.fft.rfftfreq(_FFT, 1 / SAMPLE_RATE)
    triangles = np.minimum((hertz - low) / (peak - low), (high - hertz) / (high - peak))
    return np.asarray(triangles.clip(0) * 2 / (high - low), np.float32)
