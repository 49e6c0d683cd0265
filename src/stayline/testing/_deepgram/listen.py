"""The vendor's side of a connection to Nova or Flux."""

import asyncio
import hashlib
import itertools
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

from stayline.testing._stand_in_socket import Message, StandInSocket

_STEP_MS = 20
_LEAST_FINALISED_S = 0.1
_UPDATE_MS = 240
_WORD_S = 0.3


class _Listener(ABC):
    def __init__(
        self,
        line: StandInSocket,
        model: str,
        sample_rate: int,
        transcript: Callable[[], str],
        endpointing_ms: int | None,
    ) -> None:
        self._line, self._model, self._transcript = line, model, transcript
        self._bytes_per_s, self._endpointing_ms = 2 * sample_rate, endpointing_ms
        self._id, self._digest = str(uuid4()), hashlib.sha256()
        self._sequence = itertools.count()
        self._received = self._quiet_bytes = 0
        self._start_s, self._spoke_at_s, self._speaking = 0.0, 0.0, False
        self._text: str | None = None

    async def serve(self, idle_s: float) -> None:
        clock = asyncio.get_running_loop().time
        since = clock()
        while True:
            since = clock() if self._received else since  # Until there is audio, nothing counts.
            try:
                async with asyncio.timeout_at(None if self._line.stalled else since + idle_s):
                    message = await self._line.receive()
            except TimeoutError:
                await self._hang_up_idle()
                return
            if isinstance(message, bytes):
                await self._hear(message)
            else:
                await self._obey(message.get("type"))

    @property
    def _now_s(self) -> float:
        return self._received / self._bytes_per_s

    async def _hear(self, pcm: bytes) -> None:
        self._digest.update(pcm)
        step = self._bytes_per_s * _STEP_MS // 1000
        while pcm:
            size = step - self._received % step
            piece, pcm = pcm[:size], pcm[size:]
            self._received += len(piece)
            began = any(piece) and not self._speaking
            if began:
                self._speaking, self._spoke_at_s = True, self._now_s
            self._quiet_bytes = 0 if any(piece) else self._quiet_bytes + len(piece)
            await self._progress(began)
            quiet_ms = self._quiet_bytes * 1000 / self._bytes_per_s
            if self._speaking and self._endpointing_ms and quiet_ms >= self._endpointing_ms:
                await self._end(asked=False)

    async def _heard(self) -> str:
        if self._speaking and self._text is None:
            # A script may block, to act as a slow model, without holding up other connections.
            self._text = await asyncio.to_thread(self._transcript)
        return self._text or ""

    async def _guess(self) -> str:
        """The transcript comes a word at a time, and all of it once there is silence."""
        if self._quiet_bytes >= self._bytes_per_s * _STEP_MS // 1000:
            return await self._heard()
        count = int((self._now_s - self._spoke_at_s) / _WORD_S)
        return " ".join((await self._heard()).split()[:count]) if count else ""

    async def _end(self, *, asked: bool) -> None:
        messages = self._ending(await self._heard(), asked)
        self._start_s, self._speaking, self._text = self._now_s, False, None
        await self._line.answer(messages)

    def _words(self, text: str) -> list[dict[str, Any]]:
        words = text.split()
        each = (self._now_s - self._start_s) / max(1, len(words))
        starts = (self._start_s + at * each for at in itertools.count())
        return [
            {"word": word, "start": start, "end": start + each, "confidence": 0.99}
            for word, start in zip(words, starts, strict=False)
        ]

    @abstractmethod
    async def _progress(self, began: bool) -> None: ...

    @abstractmethod
    async def _obey(self, kind: object) -> None: ...

    @abstractmethod
    async def _hang_up_idle(self) -> None: ...

    @abstractmethod
    def _ending(self, text: str, asked: bool) -> list[Message]: ...


class NovaListener(_Listener):
    interim_results = False
    _interims = 0  # Since the last final result. One comes for each second of audio.

    async def _progress(self, began: bool) -> None:
        if self.interim_results and self._now_s - self._start_s >= self._interims + 1:
            self._interims += 1
            await self._line.send(self._result(await self._guess(), final=False))

    async def _obey(self, kind: object) -> None:
        if kind in ("Finalize", "CloseStream"):
            if self._speaking or self._now_s - self._start_s >= _LEAST_FINALISED_S:
                await self._end(asked=kind == "Finalize")
        elif kind != "KeepAlive":
            problem = {"variant": "SchemaError", "description": f"There is no message {kind}."}
            await self._line.send({"type": "Error", **problem})
        if kind == "CloseStream":
            summary = {
                "type": "Metadata",
                "transaction_key": "deprecated",
                "request_id": self._id,
                "sha256": self._digest.hexdigest(),
                "created": datetime.now(UTC).isoformat(),
                "duration": self._now_s,
                "channels": 1,
            }
            await self._line.send(summary)
            await self._line.close()

    async def _hang_up_idle(self) -> None:
        await self._line.close(1011, "NET-0001: the client has gone quiet.")

    def _ending(self, text: str, asked: bool) -> list[Message]:
        self._interims = 0
        return [self._result(text, final=True, asked=asked)]

    def _result(self, text: str, *, final: bool, asked: bool = False) -> Message:
        best = {"transcript": text, "confidence": 0.99, "words": self._words(text)}
        model = {"name": self._model, "version": "stand-in", "arch": self._model}
        return {
            "type": "Results",
            "channel_index": [0, 1],
            "start": self._start_s,
            "duration": self._now_s - self._start_s,
            "is_final": final,
            "speech_final": final and not asked,
            "from_finalize": asked,
            "channel": {"alternatives": [best]},
            "metadata": {"request_id": self._id, "model_uuid": self._id, "model_info": model},
        }


class FluxListener(_Listener):
    _turn = 0

    async def serve(self, idle_s: float) -> None:
        await self._line.send(self._message("Connected"))
        await super().serve(idle_s)

    async def _progress(self, began: bool) -> None:
        if began:
            await self._line.send(self._turn_info("StartOfTurn"))
        elif self._received % (self._bytes_per_s * _UPDATE_MS // 1000) == 0:
            await self._line.send(self._turn_info("Update", await self._guess()))

    async def _obey(self, kind: object) -> None:
        if kind == "CloseStream":
            await self._line.close()
        elif kind != "ForceEndTurn":
            await self._give_up("UNPARSABLE_CLIENT_MESSAGE", f"There is no message {kind}.")
        elif self._speaking:
            await self._end(asked=True)
        else:
            code, description = "FORCE_END_TURN_NO_ACTIVE_TURN", "No turn is under way."
            await self._line.answer([self._message("Warning", code=code, description=description)])

    async def _hang_up_idle(self) -> None:
        await self._give_up("INACTIVE_CLIENT", "The client has gone quiet.")

    async def _give_up(self, code: str, description: str) -> None:
        problem = {"sequence_id": next(self._sequence), "code": code, "description": description}
        await self._line.send({"type": "Error", **problem})
        await self._line.close(1011, code)

    def _ending(self, text: str, asked: bool) -> list[Message]:
        update, end = self._turn_info("Update", text), self._turn_info("EndOfTurn", text)
        self._turn += 1
        end |= {"trigger": "manual" if asked else "model", "end_of_turn_confidence": 1.0}
        return [update, end]

    def _turn_info(self, event: str, text: str = "") -> dict[str, Any]:
        return self._message(
            "TurnInfo",
            event=event,
            turn_index=self._turn,
            audio_window_start=self._start_s,
            audio_window_end=self._now_s,
            transcript=text,
            words=self._words(text),
            end_of_turn_confidence=0.9 if re.search("[.?!]$", text.strip()) else 0.1,
        )

    def _message(self, kind: str, **fields: object) -> dict[str, Any]:
        return {"type": kind, "request_id": self._id, "sequence_id": next(self._sequence), **fields}
