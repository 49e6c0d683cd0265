"""Text to speech by `/audio/speech`, one request for each clause."""

import asyncio
import re
from collections.abc import AsyncGenerator

from stayline.audio.files import decode_audio
from stayline.audio.pcm import Audio, WholeSamples
from stayline.protocol.errors import InvalidRequest
from stayline.providers._vendors.openai.demands import HeedingRoute
from stayline.providers._vendors.openai.manifest import OpenAISpeakOptions
from stayline.providers._vendors.openai.routes import CHECK_SERVER, SPEECH, Server, body_of

_MAX_FILE_BYTES = 16 << 20
_SIGNATURE_BYTES = 12
_FILE_SIGNATURE = re.compile(rb"RIFF|FORM|fLaC|OggS|ID3|\x1a\x45\xdf\xa3|....ftyp", re.DOTALL)
_FILE_TYPES = {"audio/aac", "audio/mp3", "audio/mp4", "audio/mpeg", "audio/opus"}
# An MP3 with no tag starts with a frame, but so, rarely, do raw samples.
_MP3_FRAME = re.compile(rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb]")


class SpeechRoute:
    def __init__(self, options: OpenAISpeakOptions, server: Server) -> None:
        # tts-1 is the name that compatible servers answer to, but it takes no instructions.
        self.model = options.model or ("gpt-4o-mini-tts" if options.instructions else "tts-1")
        self._options, self._endpoint = options, server.endpoint
        self._route = server.route(SPEECH, self.model, HeedingRoute)

    async def speak(self, text: str) -> AsyncGenerator[Audio, None]:
        if not text.strip():
            return
        body = body_of(
            self._endpoint,
            model=self.model,
            input=text,
            voice=self._options.voice,
            speed=self._options.speed,
            instructions=self._options.instructions,
            response_format="pcm",
        )
        async with self._route.post(body) as answer:
            if answer.media_type.startswith("text/") or answer.media_type.endswith("json"):
                raise self._route.error("sent no audio", await answer.excerpt(), CHECK_SERVER)
            data = b""
            while len(data) < _SIGNATURE_BYTES and (chunk := await answer.chunk()):
                data += chunk
            if len(data) < 2:
                raise self._route.error("sent no audio", advice="Check model and voice.")
            is_file = answer.media_type in _FILE_TYPES or _FILE_SIGNATURE.match(data)
            if is_file or _MP3_FRAME.match(data):
                data += await answer.read(_MAX_FILE_BYTES)
                if audio := await asyncio.to_thread(_decoded, data):
                    yield audio
                    return
                if is_file:
                    advice = "Have the server send pcm, WAV, MP3, FLAC or Ogg."
                    raise self._route.error("sent audio that cannot be decoded", advice=advice)
            whole = WholeSamples()
            while data:
                if pcm := whole.feed(data):
                    yield Audio(pcm, self._options.sample_rate)
                data = await answer.chunk()


def _decoded(file: bytes) -> Audio | None:
    try:
        audio = decode_audio(file, "The answer")
    except InvalidRequest:
        return None
    return audio.resampled(min(max(audio.sample_rate, 8_000), 48_000))
