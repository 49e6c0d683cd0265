"""Recordings among the blobs. Each part is a FLAC file, named by its time and its length."""

import asyncio
import io
import struct
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stayline.config.log import log
from stayline.config.settings import BlobSettings
from stayline.engine.ops.recorder import FORMAT
from stayline.protocol.errors import (
    InvalidRequest,
    NotFound,
    StaylineError,
    Unavailable,
)
from stayline.protocol.places import Download
from stayline.protocol.views import RecordedSpan
from stayline.store.blobs import Blobs, open_blobs
from stayline.store.sessions import Store

_BYTES_PER_MS = 2 * FORMAT.bytes_in(1)
_LONGEST_GAP_MS = 10_000  # A longer one, such as a pause, is left out of the file.
_PAUSES_S = (0, 1, 5)
_PUT_S = 20
_LARGEST_WAV = 2**32 - 64


class _Part(NamedTuple):
    """`gap_ms` of silence go before it. If that is negative, so much of it is dropped."""

    key: str
    at_ms: int
    duration_ms: int
    gap_ms: int


class Recordings:
    def __init__(self, settings: BlobSettings, data: Path | None, store: Store) -> None:
        self._settings, self._data, self._store = settings, data, store
        self._unsaved = 0

    @cached_property
    def _blobs(self) -> Blobs:
        if not self._data:
            raise InvalidRequest("This engine has no data folder, so it can keep no recording.")
        return open_blobs(self._settings, self._data)

    async def keep(self, session_id: str, at_ms: int, samples: bytes) -> None:
        self._unsaved += 1
        try:
            await self._save(session_id, at_ms, samples)
        finally:
            self._unsaved -= 1

    async def settled(self) -> None:
        """For a worker that is ending: each call that it handed over has left a last part."""
        await asyncio.sleep(0)
        with suppress(TimeoutError):
            async with asyncio.timeout(_PUT_S):
                while self._unsaved:  # noqa: ASYNC110
                    await asyncio.sleep(0.05)

    async def _save(self, session_id: str, at_ms: int, samples: bytes) -> None:
        key = f"{_folder(session_id)}/{at_ms:015}-{len(samples) // _BYTES_PER_MS}.flac"
        flac, problem = await asyncio.to_thread(_encoded, samples), ""
        for pause_s in _PAUSES_S:
            await asyncio.sleep(pause_s)
            try:
                async with asyncio.timeout(_PUT_S):
                    await self._blobs.put(key, _once(flac))
                    if not await self._store.status(session_id):  # It was deleted meanwhile.
                        await self._blobs.delete([key])
                return
            except (StaylineError, TimeoutError) as error:
                problem = str(error) or "its store did not answer"
        log.error(f"Part of a recording was lost: {problem}", session=session_id)

    async def erase(self, session_id: str) -> None:
        if self._data and (keys := await self._blobs.list(_folder(session_id))):
            await self._blobs.delete(keys)

    async def spans(self, session_id: str) -> list[RecordedSpan]:
        spans: list[RecordedSpan] = []
        offset_ms = 0
        for part in await self._parts(session_id):
            at_ms, added_ms = part.at_ms - part.gap_ms, part.gap_ms + part.duration_ms
            if spans and (last := spans[-1]).at_ms + last.duration_ms == at_ms:
                spans[-1] = last.model_copy(update={"duration_ms": last.duration_ms + added_ms})
            else:
                spans.append(RecordedSpan(at_ms=at_ms, offset_ms=offset_ms, duration_ms=added_ms))
            offset_ms += added_ms
        return spans

    async def wav(self, session_id: str) -> Download:
        if not (parts := await self._parts(session_id)):
            raise NotFound("This session has no recording. Give its agent record = true.")
        size = sum(part.gap_ms + part.duration_ms for part in parts) * _BYTES_PER_MS

        async def chunks() -> AsyncGenerator[bytes, None]:
            yield header
            for part in parts:
                if not (found := await self._blobs.read(part.key)):
                    raise Unavailable("The recording was erased while it was being read.")
                samples = await asyncio.to_thread(_decoded, found[0])
                gap = part.gap_ms * _BYTES_PER_MS
                yield bytes(max(gap, 0)) + samples[max(-gap, 0) :]

        header = _wav_header(min(size, _LARGEST_WAV))
        return Download(len(header) + size, chunks())

    async def _parts(self, session_id: str) -> list[_Part]:
        return list(_in_order(await self._blobs.list(_folder(session_id))))


def _in_order(keys: Sequence[str]) -> Iterator[_Part]:
    """Two owners' parts can overlap, as a frozen one goes on when it wakes."""
    end_ms = None
    for key in keys:
        at_ms, duration_ms = map(int, Path(key).stem.split("-"))
        gap_ms = 0 if end_ms is None or at_ms - end_ms > _LONGEST_GAP_MS else at_ms - end_ms
        if duration_ms + gap_ms > 0:
            yield _Part(key, at_ms, duration_ms, gap_ms)
            end_ms = at_ms + duration_ms


def _folder(session_id: str) -> str:
    return f"recordings/v1/{session_id}"


def _wav_header(size: int) -> bytes:
    fields = (1, 2, FORMAT.sample_rate, _BYTES_PER_MS * 1000, 4, 16)
    chunks = b"WAVEfmt " + struct.pack("<IHHIIHH", 16, *fields) + b"data" + struct.pack("<I", size)
    return b"RIFF" + struct.pack("<I", len(chunks) + size) + chunks


async def _once(data: bytes) -> AsyncGenerator[bytes, None]:
    yield data


def _encoded(samples: bytes) -> bytes:
    import soundfile

    both = np.frombuffer(samples, "<i2").reshape(-1, 2)
    soundfile.write(file := io.BytesIO(), both, FORMAT.sample_rate, format="FLAC")
    return file.getvalue()


def _decoded(flac: bytes) -> bytes:
    import soundfile

    return bytes(soundfile.read(io.BytesIO(flac), dtype="int16")[0].astype("<i2").tobytes())
