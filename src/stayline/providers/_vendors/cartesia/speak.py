"""Cartesia's text to speech, over its socket."""

import json
from base64 import b64decode
from collections.abc import Iterator

from stayline.protocol.errors import ProviderError
from stayline.protocol.fields import base_language
from stayline.providers._interfaces.stages import WordEnd
from stayline.providers._shared.adapter import Endpoint
from stayline.providers._shared.extra import refuse_reserved
from stayline.providers._shared.multiplexed_tts import ContextSpeak, Json, Reader, overlaid
from stayline.providers._shared.socket import VendorSocket
from stayline.providers._vendors.cartesia.manifest import CartesiaSpeakOptions

_PATH = "/tts/websocket"
_VERSION = "2026-08-14"
_RESERVED = {"transcript", "context_id", "continue", "cancel", "flush", "output_format"}


class CartesiaSpeak(ContextSpeak[CartesiaSpeakOptions]):
    """The vendor has no keep-alive message. A socket that it closes as idle is replaced."""

    Options = CartesiaSpeakOptions
    max_contexts = 15  # The most that any plan allows at once.

    def __init__(self, options: CartesiaSpeakOptions, endpoint: Endpoint, language: str) -> None:
        refuse_reserved(endpoint.extra, _RESERVED)
        url = endpoint.base_url.rstrip("/").removesuffix(_PATH) + _PATH
        super().__init__(options, endpoint, language, url, options.sample_rate)
        self.model = options.model_id

    async def _dial(self) -> VendorSocket:
        headers = {"cartesia-version": _VERSION}
        if self._key:
            headers["authorization"] = f"Bearer {self._key}"
        return await VendorSocket.dial(self.endpoint, self._route.url, headers)

    def _request(self, context: str, text: str, language: str) -> list[Json]:
        options = self.options
        fields = {
            "context_id": context,
            "model_id": options.model_id,
            "transcript": text,
            "voice": {"mode": "id", "id": options.voice_id},
            "language": base_language(options.language or language),
            "output_format": {
                "container": "raw",
                "encoding": "pcm_s16le",
                "sample_rate": options.sample_rate,
            },
            "generation_config": options.model_dump(include={"speed", "volume", "emotion"}),
            "add_timestamps": True,
            "max_buffer_delay_ms": 0,
            "continue": False,
        }
        return [overlaid(fields, self.endpoint.extra)]

    def _cancellation(self, context: str) -> Json:
        return {"context_id": context, "cancel": True}

    def _reader(self, text: str) -> Reader:
        return _read

    def _status(self, message: Json) -> tuple[str | None, bool | ProviderError]:
        context = message.get("context_id")
        if message.get("type") != "error":
            return context, message.get("type") == "done" or message.get("done") is True
        said = ": ".join(str(message[k]) for k in ("title", "message", "error") if message.get(k))
        status = int(message.get("status_code") or 500)
        if status in (400, 404, 422):
            advice = "Check voice_id, model_id, the language and extra."
            return context, self._route.error(f"refused to speak, with {status}", said, advice)
        return context, self._route.refused(status, json.dumps({"message": said}))


def _read(message: Json) -> Iterator[bytes | WordEnd]:
    if message.get("type") == "chunk":
        yield b64decode(message["data"], validate=True)
    for seconds in (message.get("word_timestamps") or {}).get("end") or ():
        yield WordEnd(round(seconds * 1000))
