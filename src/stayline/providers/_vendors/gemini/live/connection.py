"""One open session: moves messages between the socket and the dialogue."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Sequence
from contextlib import suppress

import soxr

from stayline.audio.pcm import Audio
from stayline.protocol.errors import ProviderError
from stayline.protocol.prompt import ChatMessage
from stayline.providers._interfaces import realtime as model
from stayline.providers._shared.socket import VendorSocket
from stayline.providers._vendors.gemini.live import messages
from stayline.providers._vendors.gemini.live.dialogue import Dialogue
from stayline.providers._vendors.gemini.live.wire import ServerMessage

_RATE = 16_000
_SILENT_TURN_S = 2.0  # Some models close the turn of a tool call, and only then speak.


async def receive(socket: VendorSocket) -> ServerMessage:
    """The vendor sends its JSON in binary frames."""
    frame = await socket.receive()
    try:
        if isinstance(frame, bytes):
            return ServerMessage.model_validate_json(frame)
        return ServerMessage.model_validate(frame)
    except ValueError:
        raise socket.route.outage("sent what cannot be read", advice="Check base_url.") from None


class GeminiConnection(model.RealtimeConnection):
    def __init__(self, socket: VendorSocket, resumable: bool) -> None:
        self._socket, self._dialogue = socket, Dialogue(resumable)
        self._media: deque[messages.Json] = deque()
        self._resamplers: dict[int, soxr.ResampleStream] = {}
        self._stirred = asyncio.Event()
        self._writer = asyncio.create_task(self._write())

    async def events(self) -> AsyncGenerator[model.RealtimeEvent, None]:
        deadline: float | None = None
        while True:
            if not self._dialogue.unanswered:
                deadline = None
            elif deadline is None:
                deadline = asyncio.get_running_loop().time() + _SILENT_TURN_S
            try:
                async with asyncio.timeout_at(deadline):
                    events = list(self._dialogue.receive(await receive(self._socket)))
            except TimeoutError:
                events = list(self._dialogue.give_up())
            except ValueError:
                raise self._socket.route.outage("sent audio that cannot be read") from None
            self._stirred.set()
            for event in events:
                yield event

    def hear(self, audio: Audio) -> None:
        self._dialogue.attribution.heard(audio)
        if (rate := audio.sample_rate) != _RATE:
            if rate not in self._resamplers:
                self._resamplers[rate] = soxr.ResampleStream(rate, _RATE, 1, quality="LQ")
            audio = Audio.from_floats(self._resamplers[rate].resample_chunk(audio.floats()), _RATE)
        if audio.pcm:
            self._stream("audio", messages.blob(audio.pcm, f"audio/pcm;rate={_RATE}"))

    def see(self, image: bytes, media_type: str) -> None:
        self._dialogue.unseen_image = frame = messages.blob(image, media_type)
        self._stream("video", frame)

    def tell(self, messages: Sequence[ChatMessage]) -> None:
        self._dialogue.tell(messages)
        self._stirred.set()

    def respond(self, response: str, script: str | None = None) -> None:
        self._dialogue.respond(response, script)
        self._stirred.set()

    def cut(self, response: str, heard_ms: int) -> None:
        self._dialogue.cut(response)
        self._stirred.set()

    async def close(self) -> None:
        self._writer.cancel()
        await self._socket.close()
        await asyncio.wait([self._writer])

    def _stream(self, kind: str, blob: messages.Json) -> None:
        if not self._writer.done():
            self._media.append({"realtimeInput": {kind: blob}})
            self._stirred.set()

    async def _write(self) -> None:
        """Runs after its caller has finished, so a `tell` and a `respond` make one message."""
        with suppress(ProviderError):  # The reader sees the same failure.
            while True:
                await self._stirred.wait()
                self._stirred.clear()
                while message := self._media.popleft() if self._media else self._dialogue.due():
                    await self._socket.send(message)
