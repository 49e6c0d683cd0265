"""The stand-in's settings, and its routes."""

import io
import json
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from datetime import date
from typing import Any, ClassVar

import numpy as np
import soundfile

from stayline.audio.files import decode_audio
from stayline.audio.pcm import Audio
from stayline.protocol.errors import InvalidRequest
from stayline.protocol.specs import Role
from stayline.providers._registry.retirements import shutdown
from stayline.testing._openai import chat, responses
from stayline.testing._openai.chat import require_text
from stayline.testing._openai.models import check_tuning
from stayline.testing._openai.schemas import check_schema
from stayline.testing._openai.speech import Reading
from stayline.testing._replies import Replies, ReplyingStandIn, Script, require, words
from stayline.testing._sounds import tone
from stayline.testing._stand_in import Rejected, Request, Response
from stayline.testing._stand_in_socket import StandInSocket

_SAMPLE_RATE = 24_000
_AUDIO_CHUNK_BYTES = 4_801  # Odd, because the vendor's chunks split samples too.
_MEDIA_TYPES = {"pcm": "audio/pcm", "wav": "audio/wav", "flac": "audio/flac", "mp3": "audio/mpeg"}
_ERROR_CODES = {401: "invalid_api_key", 429: "rate_limit_exceeded"}


class OpenAIStandIn(ReplyingStandIn):
    """OpenAI on loopback, following a script.

        with OpenAIStandIn(replies=[ToolCall("lookup", '{"id": 7}'), "It has shipped."]) as vendor:
            think = {"provider": "openai", "base_url": vendor.base_url}

    Replies and transcripts are used in order, and the last one repeats. A reply is text, a tool
    call, or a list of both; a function of the request may stand for any reply or transcript.
    Speech, by `/audio/speech` or by Realtime, is a tone that lasts `ms_per_char` for each
    character. With `api_key`, a request that lacks that key is refused. With `as_of`, so is a model
    that OpenAI has shut down by that day.
    """

    _base_path = "/v1"
    _too_long = "This model's maximum context length is {limit} tokens. You sent {size}."
    _roles: ClassVar[Mapping[str, Role]] = {
        "/audio/transcriptions": "listen",
        "/chat/completions": "think",
        "/responses": "think",
        "/audio/speech": "speak",
        "/realtime": "speak",
    }

    def __init__(
        self,
        replies: Replies = "Hello from the stand-in.",
        transcripts: Iterable[str | Callable[[Request], str]] | Callable[[Request], str] = "Hello.",
        *,
        api_key: str | None = None,
        ms_per_char: int = 20,
        as_of: date | None = None,
    ) -> None:
        super().__init__(replies, api_key=api_key)
        if isinstance(transcripts, str) or callable(transcripts):
            transcripts = [transcripts]
        self._transcripts = Script[str](transcripts, "transcripts")
        self.ms_per_char, self.as_of = ms_per_char, as_of
        self._realtime_wait_s = 0.0
        """Before a Realtime response begins, and again before its audio."""

    def speech(self, text: str) -> Audio:
        """The audio that `text` is answered with."""
        return tone(len(text) * self.ms_per_char, _SAMPLE_RATE)

    def _error(self, status: int, message: str) -> object:
        kind = "server_error" if status >= 500 else "invalid_request_error"
        code = _ERROR_CODES.get(status)
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}

    def _answer(self, request: Request) -> Response:
        if request.path.endswith("/realtime"):
            return super()._answer(request)
        self._admit(request, request.body)
        if request.role == "think":
            return self._think(request)
        return self._transcribe(request) if request.role == "listen" else self._speak(request)

    def _converse(self, request: Request) -> Callable[[StandInSocket], Awaitable[None]]:
        if not request.path.endswith("/realtime"):
            return super()._converse(request)
        self._admit(request, {"model": next(iter(request.body.get("model", ())), None)})
        return lambda socket: Reading(socket, self.speech, self._realtime_wait_s).run()

    def _admit(self, request: Request, body: dict[str, Any]) -> None:
        offered = request.headers.get("authorization", "")
        if self.api_key and offered != f"Bearer {self.api_key}":
            raise Rejected(401, f"Incorrect API key provided: {offered.removeprefix('Bearer ')}.")
        model = require_text(body, "model")
        if self.as_of and (day := shutdown("openai", model)) and day <= self.as_of:
            raise Rejected(404, f"The model `{model}` has been deprecated.")

    def _think(self, request: Request) -> Response:
        body, by_chat = request.body, request.path.endswith("/completions")
        if by_chat:
            chat.check_history(body.get("messages"))
            require(body.get("tools") != [], "'tools' cannot be an empty array.")
        else:
            responses.check_input(body)
        check_tuning(body, chat=by_chat)
        for tool in body.get("tools") or ():
            function = tool.get("function", tool)
            check_schema(require_text(function, "name"), function.get("parameters"))
        text, calls = self._reply(request)
        if not by_chat:
            events = enumerate(responses.events(body, next(self._ids), text, calls))
            return _events({**event, "sequence_number": at} for at, event in events)
        answer = chat.Answer(body, self._ids, text, calls)
        return (
            _events([*answer.chunks(), "[DONE]"]) if body.get("stream") else _json(answer.whole())
        )

    def _transcribe(self, request: Request) -> Response:
        body = request.body
        try:
            decode_audio(request.files.get("file", b""), "file")
        except InvalidRequest:
            raise Rejected(400, "'file' is missing, or is not an audio file.") from None
        if "language" in body and "languages" in body:
            raise Rejected(400, "Send 'language' or 'languages', not both.")
        for code in body.get("languages") or [body.get("language", "en")]:
            if not re.fullmatch("[a-z]{2,3}", code):
                raise Rejected(400, f"The language '{code}' is not an ISO-639-1 code.")
        text = self._transcripts.next(request)
        if body.get("stream") == "true":
            deltas = [{"type": "transcript.text.delta", "delta": word} for word in words(text)]
            return _events([*deltas, {"type": "transcript.text.done", "text": text}, "[DONE]"])
        if body.get("response_format") == "text":
            return Response([text.encode()], "text/plain; charset=utf-8")
        return _json({"text": text})

    def _speak(self, request: Request) -> Response:
        text = require_text(request.body, "input")
        require_text(request.body, "voice")
        if len(text) > 4096:
            raise Rejected(400, "'input' is longer than 4096 characters.")
        encoding = request.body.get("response_format", "mp3")
        if encoding not in _MEDIA_TYPES:
            raise Rejected(400, f"The stand-in speaks only {', '.join(_MEDIA_TYPES)}.")
        data = self.speech(text).pcm
        if encoding != "pcm":
            file = io.BytesIO()
            soundfile.write(file, np.frombuffer(data, "<i2"), _SAMPLE_RATE, format=encoding)
            data = file.getvalue()
        size = _AUDIO_CHUNK_BYTES
        chunks = [data[at : at + size] for at in range(0, len(data), size)]
        return Response(chunks, _MEDIA_TYPES[encoding])


def _json(body: object) -> Response:
    return Response([json.dumps(body).encode()])


def _events(events: Iterable[object]) -> Response:
    payloads = (e if isinstance(e, str) else json.dumps(e, ensure_ascii=False) for e in events)
    return Response([f"data: {payload}\n\n".encode() for payload in payloads], "text/event-stream")
