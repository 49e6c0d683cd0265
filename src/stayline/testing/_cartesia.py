"""A stand-in for Cartesia's speech socket."""

import asyncio
import re
from base64 import b64encode
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any, ClassVar

from stayline.audio.pcm import Audio
from stayline.protocol.specs import Role
from stayline.testing._sounds import tone
from stayline.testing._stand_in import Rejected, Request, StandIn
from stayline.testing._stand_in_socket import Message, StandInSocket

_IDLE_S = 300
_CONTEXT_EXPIRY_S = 1
_CHUNK_BYTES = 4_800
_RATES = (8_000, 16_000, 22_050, 24_000, 44_100, 48_000)


class CartesiaStandIn(StandIn):
    """Cartesia on loopback.

        with CartesiaStandIn() as vendor:
            speak = {"provider": "cartesia", "base_url": vendor.base_url}

    Speech is a tone that lasts `ms_per_char` for each character, and starts after `latency_s`.
    With `api_key`, a socket that lacks that key is refused. A socket may have `max_contexts` at
    once. `time_scale` multiplies the vendor's waits: for more text, and on an idle socket.
    """

    _roles: ClassVar[Mapping[str, Role]] = {"/tts/websocket": "speak"}

    def __init__(
        self,
        *,
        api_key: str | None = None,
        ms_per_char: int = 20,
        latency_s: float = 0,
        time_scale: float = 1,
        max_contexts: int = 15,
    ) -> None:
        super().__init__()
        self.api_key, self.ms_per_char, self.max_contexts = api_key, ms_per_char, max_contexts
        self.latency_s, self.time_scale = latency_s, time_scale

    def speech(self, text: str, sample_rate: int = 24_000) -> Audio:
        """The audio that `text` is answered with."""
        return tone(len(text) * self.ms_per_char, sample_rate)

    def _error(self, status: int, message: str) -> object:
        return _problem(status, message)

    def _converse(self, request: Request) -> Callable[[StandInSocket], Awaitable[None]]:
        if request.role is None:
            return super()._converse(request)
        if self.api_key and request.headers.get("authorization") != f"Bearer {self.api_key}":
            raise Rejected(401, "The API key is not valid.")
        if "cartesia-version" not in request.headers and "cartesia_version" not in request.body:
            raise Rejected(400, "The Cartesia-Version header is missing.")
        return lambda socket: _Connection(self, socket).run()


@dataclass(slots=True)
class _Context:
    request: dict[str, Any]
    spoken_ms: int = 0
    inputs: asyncio.Queue[dict[str, Any]] = field(default_factory=asyncio.Queue)


class _Connection:
    def __init__(self, vendor: CartesiaStandIn, socket: StandInSocket) -> None:
        self._vendor, self._socket = vendor, socket
        self._contexts: dict[str, _Context] = {}

    async def run(self) -> None:
        while True:
            try:
                async with asyncio.timeout(_IDLE_S * self._vendor.time_scale):
                    message = await self._socket.receive()
            except TimeoutError:
                await self._socket.close(1000, "The connection was idle.")
            fields = message if isinstance(message, dict) else {}
            try:
                self._take(fields)
            except Rejected as rejected:
                error = {"type": "error", "done": True, "status_code": rejected.status}
                problem = _problem(rejected.status, str(rejected))
                await self._socket.send(error | problem | {"context_id": fields.get("context_id")})

    def _take(self, message: dict[str, Any]) -> None:
        if not isinstance(name := message.get("context_id"), str):
            raise Rejected(400, "context_id is required.")
        if not message.get("cancel"):
            _check(message)
            if name not in self._contexts:
                if len(self._contexts) >= self._vendor.max_contexts:
                    raise Rejected(429, "The plan's limit on concurrent contexts is reached.")
                self._contexts[name] = _Context(message)
                self._socket.tasks.create_task(self._generate(name, self._contexts[name]))
        if context := self._contexts.get(name):
            context.inputs.put_nowait(message)

    async def _generate(self, name: str, context: _Context) -> None:
        """A cancellation drops buffered text. What is being spoken keeps coming."""
        text, more, flushes = "", True, 0
        delay_s = context.request.get("max_buffer_delay_ms", 3_000) / 1000
        while more:
            wait_s = (delay_s if text else _CONTEXT_EXPIRY_S) * self._vendor.time_scale
            try:
                async with asyncio.timeout(wait_s):
                    message = await context.inputs.get()
            except TimeoutError:
                message, more = {}, bool(text)
            else:
                if message.get("cancel"):
                    break
                text, more = text + message["transcript"], bool(message.get("continue"))
                if more and delay_s and not message.get("flush"):
                    continue
            if text:
                await asyncio.sleep(self._vendor.latency_s)
                await self._socket.answer(self._speech(name, context, text))
                text = ""
            if message.get("flush"):
                flushes += 1
                flushed = _event("flush_done", name, flush_id=flushes, flush_done=True)
                await self._socket.send(flushed)
        del self._contexts[name]
        await self._socket.send(_event("done", name) | {"done": True, "status_code": 200})

    def _speech(self, name: str, context: _Context, text: str) -> list[Message]:
        pcm = self._vendor.speech(text, context.request["output_format"]["sample_rate"]).pcm
        pieces = (pcm[at : at + _CHUNK_BYTES] for at in range(0, len(pcm), _CHUNK_BYTES))
        messages: list[Message] = [
            _event("chunk", name, data=b64encode(piece).decode(), step_time=1.0) for piece in pieces
        ]
        pace, words = self._vendor.ms_per_char, list(re.finditer(r"\S+", text))
        if context.request.get("add_timestamps"):
            timestamps = {
                "words": [word[0] for word in words],
                "start": [(context.spoken_ms + word.start() * pace) / 1000 for word in words],
                "end": [(context.spoken_ms + word.end() * pace) / 1000 for word in words],
            }
            messages.append(_event("timestamps", name, word_timestamps=timestamps))
        context.spoken_ms += len(text) * pace
        return messages


def _check(request: dict[str, Any]) -> None:
    for name, kind in (("model_id", str), ("transcript", str), ("voice", dict)):
        if not isinstance(request.get(name), kind):
            raise Rejected(400, f"{name} is required.")
    served = [{"container": "raw", "encoding": "pcm_s16le", "sample_rate": r} for r in _RATES]
    if request.get("output_format") not in served:
        raise Rejected(400, "The stand-in speaks only raw pcm_s16le, at the vendor's rates.")
    if request.get("max_buffer_delay_ms", 0) not in range(5_001):
        raise Rejected(400, "max_buffer_delay_ms must be from 0 to 5000.")
    for name, (least, most) in {"speed": (0.6, 1.5), "volume": (0.5, 2)}.items():
        if not least <= (request.get("generation_config") or {}).get(name, 1) <= most:
            raise Rejected(400, f"{name} must be from {least} to {most}.")
    if not re.fullmatch("[a-z]{2,3}", str(request.get("language") or "en")):
        raise Rejected(400, "language is not a language code.")


def _event(kind: str, context: str, **fields: Any) -> dict[str, Any]:
    return {"type": kind, "context_id": context, "done": False, "status_code": 206, **fields}


def _problem(status: int, message: str) -> dict[str, Any]:
    return {"title": HTTPStatus(status).phrase, "message": message}
