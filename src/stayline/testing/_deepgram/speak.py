"""The vendor's side of a connection to an Aura or a Flux voice."""

import asyncio
import itertools
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from uuid import uuid4

from stayline.audio.pcm import Audio
from stayline.testing._stand_in_socket import StandInSocket

MAX_CHARACTERS = 2_000
_CHUNK_BYTES = 4_801  # Odd, so that a client has to cope with a split sample.


def chunks_of(pcm: bytes) -> list[bytes]:
    return [pcm[at : at + _CHUNK_BYTES] for at in range(0, len(pcm), _CHUNK_BYTES)]


class _Voice(ABC):
    def __init__(self, line: StandInSocket, model: str, speech: Callable[[str], Audio]) -> None:
        self._line, self._speech, self._text = line, speech, ""
        self._about = {"request_id": str(uuid4()), "model_name": model, "model_version": "stand-in"}

    async def serve(self, lifetime_s: float) -> None:
        await self._line.send(self._greeting())
        with suppress(TimeoutError):
            async with asyncio.timeout(lifetime_s):
                while isinstance(message := await self._line.receive(), dict):
                    await self._obey(message)
                await self._line.close(1008, "DATA-0000: a voice takes no audio.")
        await self._line.close(1011, "NET-0003: the connection is too old.")

    @abstractmethod
    def _greeting(self) -> dict[str, Any]: ...

    @abstractmethod
    async def _obey(self, message: dict[str, Any]) -> None: ...

    async def _warn(self, code: str, description: str) -> None:
        await self._line.send({"type": "Warning", "code": code, "description": description})


class AuraVoice(_Voice):
    def __init__(
        self, line: StandInSocket, model: str, speech: Callable[[str], Audio], flush_limit: int
    ) -> None:
        super().__init__(line, model, speech)
        self._flush_limit, self._sequence = flush_limit, itertools.count()
        self._flushed_at: list[float] = []

    def _greeting(self) -> dict[str, Any]:
        return {"type": "Metadata", **self._about, "model_uuid": str(uuid4())}

    async def _obey(self, message: dict[str, Any]) -> None:
        match message:
            case {"type": "Speak", "text": str(text)} if len(text) > MAX_CHARACTERS:
                await self._line.close(1009, "BIG-0001: the text is too long.")
            case {"type": "Speak", "text": str(text)}:
                self._text += text
            case {"type": "Flush"}:
                await self._flush()
            case {"type": "Clear"}:
                self._text = ""
                await self._line.send({"type": "Cleared", "sequence_id": next(self._sequence)})
            case {"type": "Close"}:
                await self._line.close()
            case _:
                await self._line.close(1008, "DATA-0000: the message is not known.")

    async def _flush(self) -> None:
        now = time.monotonic()
        self._flushed_at = [at for at in self._flushed_at if at > now - 60]
        if len(self._flushed_at) >= self._flush_limit:
            await self._warn("EXCESSIVE_FLUSH", "Too many Flush messages in this minute.")
            return
        self._flushed_at.append(now)
        audio, self._text = self._speech(self._text), ""
        flushed = {"type": "Flushed", "sequence_id": next(self._sequence)}
        await self._line.answer([*chunks_of(audio.pcm), flushed])


class FluxVoice(_Voice):
    _total_ms = _total_characters = 0

    def _greeting(self) -> dict[str, Any]:
        return {"type": "Connected", **self._about, "model_uuids": [str(uuid4())]}

    async def _obey(self, message: dict[str, Any]) -> None:
        match message:
            case {"type": "Speak", "text": str(text)}:
                self._text += text
            case {"type": "Flush"} if self._text:
                await self._flush()
            case {"type": "Flush" | "Interrupt"}:  # A turn's audio is all sent at its Flush.
                self._text = ""
                await self._warn("NO_ACTIVE_SPEECH", "Nothing is being said.")
            case {"type": "Close"}:
                totals = {
                    "total_audio_duration_ms": self._total_ms,
                    "total_input_character_count": self._total_characters,
                    "total_billable_character_count": self._total_characters,
                }
                await self._line.send({"type": "SessionMetadata", **totals})
                await self._line.close()
            case _:
                problem = {"code": "MESSAGE-0000", "description": "The message is not known."}
                await self._line.send({"type": "Error", **problem})
                await self._line.close(1008)

    async def _flush(self) -> None:
        text, self._text = self._text, ""
        audio, turn = self._speech(text), {"speech_id": f"dg_sp_{uuid4().hex[:12]}"}
        self._total_ms += int(audio.duration_ms)
        self._total_characters += len(text)
        controls = ("pronunciations_applied", "breaks_applied", "pronunciation_warnings")
        summary = {
            "type": "SpeechMetadata",
            **turn,
            "audio_duration_ms": int(audio.duration_ms),
            "input_character_count": len(text),
            "billable_character_count": len(text),
            "controls_applied": dict.fromkeys(controls, 0),
        }
        started, flushed = {"type": "SpeechStarted", **turn}, {"type": "Flushed", **turn}
        *most, last = chunks_of(audio.pcm) or [b""]
        await self._line.answer([started, *most, flushed, last, summary])
