"""Speaks over the multi-context socket."""

import json
from base64 import b64decode
from collections.abc import Iterator
from urllib.parse import quote, urlencode

from stayline.protocol.errors import InvalidRequest, ProviderError
from stayline.protocol.fields import base_language
from stayline.providers._interfaces.failures import KeyRejected, Outage
from stayline.providers._interfaces.stages import WordEnd
from stayline.providers._shared.adapter import Endpoint
from stayline.providers._shared.extra import refuse_reserved
from stayline.providers._shared.http import Route
from stayline.providers._shared.multiplexed_tts import ContextSpeak, Json, Reader, overlaid
from stayline.providers._shared.socket import VendorSocket
from stayline.providers._vendors.elevenlabs import voices
from stayline.providers._vendors.elevenlabs.manifest import ElevenLabsSpeakOptions

_IDLE_CONTEXT = "idle"
_VOICE_SETTINGS = {"stability", "similarity_boost", "style", "use_speaker_boost", "speed"}
# What `extra` puts in a context's first message. The rest of it goes in the query.
_OPENING_FIELDS = {"voice_settings", "generation_config", "pronunciation_dictionary_locators"}
_RESERVED = {
    *("text", "context_id", "flush", "close_context", "close_socket", "output_format"),
    *("xi_api_key", "xi-api-key", "single_use_token"),
}
_KEY_ERRORS = {"invalid_api_key", "auth_error", "authentication_required", "needs_authorization"}
_PASSING_ERRORS = {
    "input_timeout_exceeded",
    "internal_error",
    "max_active_conversations",
    "rate_limit_exceeded",
    "system_busy",
    "too_many_concurrent_requests",
}


class ElevenLabsSpeak(ContextSpeak[ElevenLabsSpeakOptions]):
    Options = ElevenLabsSpeakOptions
    max_contexts = 4  # The vendor allows five, and one keeps the socket alive.

    def __init__(self, options: ElevenLabsSpeakOptions, endpoint: Endpoint, language: str) -> None:
        refuse_reserved(endpoint.extra, _RESERVED)
        if options.voice_id and not options.voice_id.strip("."):  # A server resolves any dots.
            raise InvalidRequest("voice_id is not a voice's id. Copy it from the voice library.")
        self._base = endpoint.base_url.rstrip("/").removesuffix("/v1")
        self._voice: str = options.voice_id or endpoint.learnt.get("voice", "")
        url = self._url()
        super().__init__(options, endpoint, language, url, options.sample_rate)
        self.model = options.model_id
        self._opening = overlaid(
            {"text": " ", "voice_settings": options.model_dump(include=_VOICE_SETTINGS)},
            {name: value for name, value in endpoint.extra.items() if name in _OPENING_FIELDS},
        )
        self._idling_on: VendorSocket | None = None

    def _url(self) -> str:
        return f"{self._base}/v1/text-to-speech/{quote(self._voice, safe='')}/multi-stream-input"

    def _query(self) -> str:
        # Other models refuse a language, and go by the text.
        takes_language = self.options.model_id.endswith("_v2_5")
        fields = overlaid(
            {
                "model_id": self.options.model_id,
                "output_format": f"pcm_{self.options.sample_rate}",
                "language_code": base_language(self.language) if takes_language else None,
                "inactivity_timeout": 180,
                "auto_mode": True,
                "sync_alignment": True,
            },
            {k: v for k, v in self.endpoint.extra.items() if k not in _OPENING_FIELDS},
        )
        return urlencode({k: v if isinstance(v, str) else json.dumps(v) for k, v in fields.items()})

    async def _dial(self) -> VendorSocket:
        headers = {"xi-api-key": self._key} if self._key else {}
        if not self._voice:
            listing = Route(self.endpoint, f"{self._base}/v2/voices", headers, voices.QUERY)
            self._voice = self.endpoint.learnt["voice"] = await voices.first_voice(listing)
            self._route = Route(self.endpoint, self._url(), {})
        try:
            return await VendorSocket.dial(self.endpoint, f"{self._url()}?{self._query()}", headers)
        except ProviderError as error:
            if not isinstance(error, Outage):
                self._doubt_voice()
            raise

    def _doubt_voice(self) -> None:
        """A voice that was picked may since have been removed. The next session picks again."""
        self.endpoint.learnt.pop("voice", None)

    def _use_language(self, language: str) -> None:
        if language != self.language:
            before, self.language = self._query(), language
            if self._query() != before:
                self._kept.replace()

    async def _keep_alive(self, socket: VendorSocket) -> None:
        """Only a message to an open context counts as activity."""
        message = {"text": ""} if self._idling_on is socket else self._opening
        self._idling_on = socket
        await socket.send({**message, "context_id": _IDLE_CONTEXT})

    def _request(self, context: str, text: str, language: str) -> list[Json]:
        return [
            {**self._opening, "context_id": context},
            {"text": f"{text} ", "context_id": context, "flush": True},
            self._cancellation(context),  # What was flushed is still spoken, and then it is final.
        ]

    def _cancellation(self, context: str) -> Json:
        return {"context_id": context, "close_context": True}

    def _reader(self, text: str) -> Reader:
        return _Words().read

    def _status(self, message: Json) -> tuple[str | None, bool | ProviderError]:
        if error := message.get("error"):
            return None, self._failure(str(error), message.get("message"))
        return message.get("contextId") or message.get("context_id"), _is_final(message)

    def _failure(self, error: str, said: object) -> ProviderError:
        if error in _KEY_ERRORS:
            advice = "Check api_key." if self._key else "Set api_key."
            return KeyRejected(str(self._route.error("wants a valid key", advice=advice)))
        said = f"{error}: {said}" if said else error
        if error in _PASSING_ERRORS:
            advice = "Try again later, or add a fallback provider."
            return Outage(str(self._route.error("is unavailable", said, advice)))
        self._doubt_voice()
        advice = "Check voice_id, model_id, extra, and the account's plan and quota."
        return self._route.error("refused to speak", said, advice)


class _Words:
    """Finds word ends in the timings of characters. A word may span two messages."""

    def __init__(self) -> None:
        self._reached_ms = 0
        self._word_end_ms: int | None = None

    def read(self, message: Json) -> Iterator[bytes | WordEnd]:
        if audio := message.get("audio"):
            yield b64decode(audio, validate=True)
        alignment = message.get("alignment") or {}
        starts = alignment.get("charStartTimesMs") or []
        # Times run from the start of the context or, without sync_alignment, of each message.
        offset_ms = self._reached_ms if starts and starts[0] < self._reached_ms / 2 else 0
        chars, durations = alignment.get("chars") or [], alignment.get("charDurationsMs") or []
        for char, start_ms, duration_ms in zip(chars, starts, durations, strict=False):
            self._reached_ms = round(offset_ms + start_ms + duration_ms)
            if char.isspace():
                yield from self._end_word()
            else:
                self._word_end_ms = self._reached_ms
        if _is_final(message):
            yield from self._end_word()

    def _end_word(self) -> Iterator[WordEnd]:
        if self._word_end_ms is not None:
            yield WordEnd(self._word_end_ms)
        self._word_end_ms = None


def _is_final(message: Json) -> bool:
    return bool(message.get("isFinal") or message.get("is_final"))
