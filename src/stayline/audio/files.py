"""Audio files, as people have them. One that cannot be read whole is refused."""

import io
import wave
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

from stayline.audio import containers
from stayline.audio.containers import Damaged
from stayline.audio.pcm import Audio
from stayline.config.extras import how_to_install
from stayline.protocol.errors import InvalidRequest, Unavailable


class _Bytes(io.BytesIO):
    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        """A damaged header can point before the start. An error in libsndfile's call is printed."""
        try:
            return super().seek(offset, whence)
        except (ValueError, OverflowError):
            return super().seek(0, io.SEEK_END)


def read_audio(path: str | Path) -> Audio:
    """Goes by what is in the file, whatever it is called, and mixes it to mono."""
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise InvalidRequest(f"Cannot read {path}: {error.strerror}.") from None
    return decode_audio(data, str(path))


def decode_audio(data: bytes, name: str) -> Audio:
    if not data:
        raise InvalidRequest(f"{name} is empty. Record or export it again.")
    try:
        parts = [
            _mono(channels, sample_rate)
            for file in containers.files_in(data)
            for channels, sample_rate in _decoded(file, name)
        ]
    except Damaged as error:
        raise InvalidRequest(
            f"{name} is damaged or cut short ({str(error).rstrip('.')}). Export it again, or keep "
            "what can be read: ffmpeg -i FILE out.wav"
        ) from None
    if not parts:
        raise InvalidRequest(f"{name} has a header but no audio. Record or export it again.")
    sample_rate = max(part.sample_rate for part in parts)
    return Audio(b"".join(part.resampled(sample_rate).pcm for part in parts), sample_rate)


def wav_bytes(audio: Audio) -> bytes:
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setparams((1, 2, audio.sample_rate, 0, "NONE", ""))
        file.writeframes(audio.pcm)
    return buffer.getvalue()


def _decoded(file: bytes, name: str) -> Iterator[tuple[NDArray[np.float32], int]]:
    """FFmpeg is large, and built with GPL code, so plain samples are read without it."""
    if containers.is_wav_or_aiff(file):
        return _plain_samples(containers.with_true_size(file))
    if not find_spec("av"):
        raise Unavailable(f"{name} is not WAV or AIFF. {how_to_install('audio')}")
    from stayline.audio import ffmpeg

    return ffmpeg.decoded(file, name)


def _plain_samples(data: bytes) -> Iterator[tuple[NDArray[np.float32], int]]:
    try:
        with soundfile.SoundFile(_Bytes(data)) as file:
            blocks = []
            # Block by block, as a damaged header may claim any length.
            while len(block := file.read(1 << 16, dtype="float32", always_2d=True)):
                blocks.append(block)
            if blocks:
                yield np.concatenate(blocks), file.samplerate
    except soundfile.LibsndfileError as error:
        raise Damaged(error.error_string) from None


def _mono(channels: NDArray[np.float32], sample_rate: int) -> Audio:
    channels = np.nan_to_num(channels)
    mono = channels.mean(axis=1)
    loudest = channels[:, np.square(channels).sum(axis=0).argmax()]
    if np.square(mono).sum() < np.square(loudest).sum() / 3:
        mono = loudest  # The others are silent, or wired out of phase.
    return Audio.from_floats(mono / max(1.0, float(np.abs(mono).max())), sample_rate)
