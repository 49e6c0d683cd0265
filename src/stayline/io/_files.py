"""Audio files in, and a recording out."""

import asyncio
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Self

from stayline.audio.files import read_audio, wav_bytes
from stayline.audio.pauses import as_one_turn
from stayline.audio.pcm import Audio
from stayline.protocol import events
from stayline.protocol.errors import InvalidRequest
from stayline.sdk._session.caller import AgentAudio, AwaitAnswer

_FRAME_S, _FRAME_BYTES = 0.02, 640
_SILENCE_MS = 400


class AudioFile:
    """An input that speaks each file as one turn, in real time, and waits for its answer."""

    def __init__(self, *paths: str | Path) -> None:
        self._clips = [as_one_turn(read_audio(path), _SILENCE_MS) for path in paths]

    async def __aiter__(self) -> AsyncIterator[Audio | AwaitAnswer]:
        loop = asyncio.get_running_loop()
        for clip in self._clips:
            pcm, start = clip.pcm, loop.time()
            for frame, offset in enumerate(range(0, len(pcm), _FRAME_BYTES), 1):
                await asyncio.sleep(start + frame * _FRAME_S - loop.time())
                yield Audio(pcm[offset : offset + _FRAME_BYTES], clip.sample_rate)
            yield AwaitAnswer()


class Recorder:
    """An output that writes the agent's voice to a WAV file when the run ends, however it ends."""

    def __init__(self, path: str | Path) -> None:
        self._path = Path(path)
        if self._path.is_dir() or not self._path.absolute().parent.is_dir():
            raise InvalidRequest(f"Recorder: {path} must be a file in a folder that exists.")

    async def __aenter__(self) -> Self:
        self._pcm, self._sample_rate, self._plays_until = bytearray(), 24_000, 0.0
        return self

    async def __aexit__(self, *_: object) -> None:
        self._path.write_bytes(wav_bytes(Audio(bytes(self._pcm), self._sample_rate)))

    async def __call__(self, event: object) -> None:
        now = asyncio.get_running_loop().time()
        if isinstance(event, AgentAudio):
            self._pcm += event.audio.pcm
            self._sample_rate = event.audio.sample_rate
            self._plays_until = max(now, self._plays_until) + event.audio.duration_ms / 1000
        elif isinstance(event, events.AudioClear):
            unplayed = int(max(0, self._plays_until - now) * self._sample_rate) * 2
            del self._pcm[max(0, len(self._pcm) - unplayed) :]
            self._plays_until = now
