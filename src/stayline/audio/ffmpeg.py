"""Compressed audio, through PyAV. FFmpeg skips what it cannot read, and only logs that it did."""

import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby

import av
import av.logging
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from stayline.audio.containers import Damaged
from stayline.protocol.errors import InvalidRequest

_OPTIONS = {
    # No playlists, or any other format that has FFmpeg open what it names.
    "format_whitelist": "aac,amr,asf,au,caf,flac,matroska,mov,mp3,nistsphere,ogg,w64,wav",
    "protocol_whitelist": "none",
}
_CONTAINERS = ("matroska", "mov", "ogg")  # Other kinds may be a guess, at what is not audio.
_GUESSED_LENGTH = "Estimating duration from bitrate"
_PADDING_S = 0.2  # A stated length may count the silence that an encoder adds.
_log_settings = threading.Lock()

_Log = list[tuple[int, str, str]]


def decoded(file: bytes, name: str) -> Iterator[tuple[NDArray[np.float32], int]]:
    """Samples by channel, and their rate, for each stretch in which those stay the same."""
    with _logged() as log:
        try:
            container = av.open(io.BytesIO(file), "r", options=_OPTIONS, metadata_errors="ignore")
        except av.FFmpegError as error:
            if causes := [text for _, by, text in log if by.partition(",")[0] in _CONTAINERS]:
                raise Damaged(causes[0].strip()) from None
            raise InvalidRequest(
                f"{name} is damaged, or is not an audio file ({error.strerror}). If it holds raw "
                "samples, give it a header: sox -t raw -r 16000 -e signed -b 16 -c 1 FILE out.wav"
            ) from None
        with container:
            try:
                frames = _frames(container, log) if container.streams.audio else []
            except av.FFmpegError as error:
                raise Damaged(error.strerror) from None
    for (sample_rate, *_), same in groupby(frames, _kind):
        to_floats = av.AudioResampler("flt")
        blocks = [
            floats.to_ndarray().reshape(floats.samples, -1)
            for frame in same
            for floats in to_floats.resample(frame)
        ]
        yield np.concatenate(blocks, dtype=np.float32), sample_rate


def _kind(frame: av.AudioFrame) -> tuple[int, str, str]:
    return frame.sample_rate, frame.layout.name, frame.format.name


def _frames(container: InputContainer, log: _Log) -> list[av.AudioFrame]:
    stream, kind = container.streams.audio[0], container.format.name
    if not stream.codec_context:
        raise Damaged("its codec is unknown")
    stream.codec_context.thread_count = 1  # Another thread's log would not be caught.
    stream.codec_context.options = {"err_detect": "crccheck+explode"}
    is_guess = any(text.startswith(_GUESSED_LENGTH) for *_, text in log)
    stated_s = 0.0 if is_guess else float((stream.duration or 0) * (stream.time_base or 0))

    frames: list[av.AudioFrame] = []
    read_s, broken = 0.0, False
    for packet in container.demux(stream):
        try:
            more = stream.decode(packet)
        except av.InvalidDataError:
            more, broken = [], True
        # Taggers leave all manner of things after an MP3's last frame.
        if broken and (more or kind != "mp3"):
            raise Damaged(f"it cannot be decoded at {read_s:.1f} s")
        frames += more
        read_s += sum(frame.samples / frame.sample_rate for frame in more)

    skipped = [text for level, by, text in log if level <= av.logging.ERROR and by == kind]
    if skipped and kind != "mp3" and not 0 < stated_s <= read_s + 0.01:
        raise Damaged(skipped[0].strip())
    if read_s < stated_s - _PADDING_S:
        raise Damaged(f"{read_s:.1f} of its {stated_s:.1f} seconds are there")
    return frames


@contextmanager
def _logged() -> Iterator[_Log]:
    """PyAV's log is off by default. Its settings are the whole process's, so they are put back."""
    with _log_settings, av.logging.Capture() as log:
        level, skips = av.logging.get_level(), av.logging.get_skip_repeated()
        av.logging.set_level(av.logging.WARNING)
        av.logging.set_skip_repeated(False)
        try:
            yield log
        finally:
            av.logging.set_level(level)
            av.logging.set_skip_repeated(skips)
