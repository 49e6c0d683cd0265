"""A stand-in for ElevenLabs' multi-context speech socket."""

import asyncio
import re
from base64 import b64encode
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, ClassVar, NoReturn

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from stayline.audio.pcm import Audio
from stayline.protocol.specs import Role
from stayline.testing._sounds import tone
from stayline.testing._stand_in import Rejected, Request, StandIn
from stayline.testing._stand_in_socket import Message, StandInSocket

_RETIRED_VOICES = ("21m00Tcm4TlvDq8ikWAM", "JBFqnCBsd6RMkjVDRZzb")
_MAX_CONTEXTS = 5
_BUFFER_CHARS = 120
_CHUNK_CHARS = 7  # So that some words span two chunks.


class ElevenLabsStandIn(StandIn):
    """ElevenLabs on loopback.

        with ElevenLabsStandIn() as vendor:
            speak = {"provider": "elevenlabs", "base_url": vendor.base_url}

    Speech is a tone that lasts `ms_per_char` for each character, and starts after `latency_s`.
    With `api_key`, a socket that lacks that key is refused. `time_scale` multiplies the time after
    which an idle socket is closed. The account lists one voice, though any id that the vendor
    has not retired is spoken with.
    """

    _base_path = "/v1"
    _roles: ClassVar[Mapping[str, Role]] = {"/text-to-speech/*/multi-stream-input": "speak"}

    def __init__(
        self,
        *,
        api_key: str | None = None,
        ms_per_char: int = 20,
        latency_s: float = 0,
        time_scale: float = 1,
    ) -> None:
        super().__init__()
        self.api_key, self.ms_per_char = api_key, ms_per_char
        self.latency_s, self.time_scale = latency_s, time_scale
        self._peak_contexts = 0  # The most that one socket has had open.
        self._voices: list[dict[str, Any]] = [{"voice_id": "designed", "category": "generated"}]
        self._listings = 0  # They are not in `requests`, and meet no fault.

    def _durations_ms(self, text: str) -> list[int]:
        """How long each character lasts. Override it for an uneven pace."""
        return [self.ms_per_char] * len(text)

    def speech(self, text: str, sample_rate: int = 24_000) -> Audio:
        """The audio that `text` is answered with."""
        return tone(sum(self._durations_ms(text)), sample_rate)

    def _error(self, status: int, message: str) -> object:
        kinds = {401: "invalid_api_key", 429: "too_many_concurrent_requests", 503: "system_busy"}
        return {"detail": {"status": kinds.get(status, "invalid_request"), "message": message}}

    async def _handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (scope.get("method"), scope["path"]) != ("GET", "/v2/voices"):
            await super()._handle(scope, receive, send)
            return
        self._listings += 1
        page = {"voices": self._voices, "has_more": False, "total_count": len(self._voices)}
        answer = JSONResponse(page)
        if self.api_key and Headers(scope=scope).get("xi-api-key") != self.api_key:
            answer = JSONResponse(self._error(401, "The API key is not valid."), 401)
        await answer(scope, receive, send)

    def _converse(self, request: Request) -> Callable[[StandInSocket], Awaitable[None]]:
        if request.role is None:
            return super()._converse(request)
        if self.api_key and request.headers.get("xi-api-key") != self.api_key:
            raise Rejected(401, "The API key is not valid.")
        query = {name: values[-1] for name, values in request.body.items()}
        if request.path.split("/")[3] in _RETIRED_VOICES:
            raise Rejected(404, "No voice has this id.")
        if query.get("model_id", "").startswith(("eleven_v3", "eleven_v4")):
            raise Rejected(400, "This model is not served on this socket.")
        pcm = r"pcm_(8000|16000|22050|24000|32000|44100|48000)"
        if not re.fullmatch(pcm, query.get("output_format", "")):
            raise Rejected(400, "The stand-in speaks only PCM. Set output_format.")
        idle = query.get("inactivity_timeout", "20")
        if not (idle.isdecimal() and 0 < int(idle) <= 180):
            raise Rejected(400, "inactivity_timeout must be from 1 to 180.")
        if "language_code" in query and not query.get("model_id", "").endswith("_v2_5"):
            raise Rejected(400, "This model takes no language_code.")
        return lambda socket: _Connection(self, socket, query).run()


@dataclass(slots=True)
class _Context:
    id: str
    buffer: str = ""
    spoken_ms: int = 0
    closed: bool = False
    flushed: asyncio.Queue[str | None] = field(default_factory=asyncio.Queue)


class _Connection:
    def __init__(
        self, vendor: ElevenLabsStandIn, socket: StandInSocket, query: dict[str, str]
    ) -> None:
        self._vendor, self._socket, self._query = vendor, socket, query
        self._contexts: dict[str, _Context] = {}

    async def run(self) -> None:
        idle_s = int(self._query.get("inactivity_timeout", 20)) * self._vendor.time_scale
        while True:
            try:
                async with asyncio.timeout(idle_s):
                    message = await self._socket.receive()
            except TimeoutError:
                await self._refuse("input_timeout_exceeded", "No text came in time.")
            if isinstance(message, bytes) or not isinstance(message.get("text", ""), str):
                await self._refuse("invalid_message", "Send JSON whose text is a string.")
            if message.get("close_socket"):
                await self._socket.close()
            await self._take(message)

    async def _take(self, message: dict[str, Any]) -> None:
        name, text = str(message.get("context_id", "default")), message.get("text", "")
        context = self._contexts.get(name) or (await self._open(name) if text else None)
        if not context or context.closed:
            return
        context.buffer += text
        eager = self._query.get("auto_mode") == "true" or len(context.buffer) >= _BUFFER_CHARS
        if context.buffer.strip() and (eager or message.get("flush")):
            context.flushed.put_nowait(context.buffer.strip())
            context.buffer = ""
        if message.get("close_context"):
            context.closed = True
            context.flushed.put_nowait(None)

    async def _open(self, name: str) -> _Context:
        context = self._contexts[name] = _Context(name)
        self._vendor._peak_contexts = max(self._vendor._peak_contexts, len(self._contexts))
        if len(self._contexts) > _MAX_CONTEXTS:
            await self._refuse("max_active_conversations", "A socket may hold five contexts.")
        self._socket.tasks.create_task(self._generate(context))
        return context

    async def _generate(self, context: _Context) -> None:
        """Flushed text is spoken to its end, even once its context has been closed."""
        while (text := await context.flushed.get()) is not None:
            await asyncio.sleep(self._vendor.latency_s)
            await self._socket.answer(self._chunks(context, text))
        if not self._socket.stalled:
            del self._contexts[context.id]
            await self._socket.send({"isFinal": True, "contextId": context.id})

    def _chunks(self, context: _Context, text: str) -> list[Message]:
        rate = int(self._query["output_format"].removeprefix("pcm_"))
        pcm, durations = self._vendor.speech(text, rate).pcm, self._vendor._durations_ms(text)
        starts, chunks = [0, *accumulate(durations)], list[Message]()
        for first in range(0, len(text), _CHUNK_CHARS):
            last = min(first + _CHUNK_CHARS, len(text))
            synced = self._query.get("sync_alignment") == "true"
            shift_ms = context.spoken_ms if synced else -starts[first]
            alignment = {
                "chars": list(text[first:last]),
                "charStartTimesMs": [start + shift_ms for start in starts[first:last]],
                "charDurationsMs": durations[first:last],
            }
            audio = pcm[starts[first] * rate // 1000 * 2 : starts[last] * rate // 1000 * 2]
            chunks.append(
                {
                    "audio": b64encode(audio).decode(),
                    "alignment": alignment,
                    "normalizedAlignment": alignment,
                    "contextId": context.id,
                }
            )
        context.spoken_ms += starts[-1]
        return chunks

    async def _refuse(self, error: str, message: str) -> NoReturn:
        await self._socket.send({"error": error, "message": message, "code": 1008})
        await self._socket.close(1008, message)
