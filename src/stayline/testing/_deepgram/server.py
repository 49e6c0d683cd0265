"""The handshakes, the script and the limits."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import ClassVar
from uuid import uuid4

from stayline.audio.pcm import Audio
from stayline.protocol.specs import Role
from stayline.testing._deepgram.listen import FluxListener, NovaListener
from stayline.testing._deepgram.speak import MAX_CHARACTERS, AuraVoice, FluxVoice, chunks_of
from stayline.testing._replies import Script, require
from stayline.testing._sounds import tone
from stayline.testing._stand_in import Rejected, Request, Response, StandIn
from stayline.testing._stand_in_socket import StandInSocket

_RATES = ("8000", "16000", "24000", "32000", "44100", "48000")


class DeepgramStandIn(StandIn):
    """Deepgram on loopback, following a script. It takes and makes linear16 audio only.

        with DeepgramStandIn(transcripts=["Where is my order?"]) as vendor:
            listen = {"provider": "deepgram", "base_url": vendor.base_url}

    Each utterance gets the next transcript, and the last one repeats; a function of the request
    may stand for any. Samples that are all zero have no words. With `endpointing_ms`, that much
    of them ends an utterance unasked. Interim results gain a word for each 300 ms of speech. Flux
    is 0.9 sure that a turn is over if its transcript ends a sentence, and otherwise 0.1.
    Speech is a tone that lasts `ms_per_char` for each character.
    With `api_key`, a request that lacks that key is refused.

    The limits are the vendor's unless set: a recogniser hangs up after `idle_s` without a
    message or before its first audio, a voice after `lifetime_s`, and Aura takes
    `flushes_per_minute`.
    """

    _roles: ClassVar[Mapping[str, Role]] = {"/v[12]/listen": "listen", "/v[12]/speak": "speak"}

    def __init__(
        self,
        transcripts: Iterable[str | Callable[[Request], str]] | Callable[[Request], str] = "Hello.",
        *,
        api_key: str | None = None,
        ms_per_char: int = 20,
        endpointing_ms: int | None = None,
        idle_s: float = 10,
        lifetime_s: float = 3_600,
        flushes_per_minute: int = 20,
    ) -> None:
        super().__init__()
        if isinstance(transcripts, str) or callable(transcripts):
            transcripts = [transcripts]
        self._transcripts = Script[str](transcripts, "transcripts")
        self.api_key, self.ms_per_char, self.endpointing_ms = api_key, ms_per_char, endpointing_ms
        self.idle_s, self.lifetime_s = idle_s, lifetime_s
        self.flushes_per_minute = flushes_per_minute

    def speech(self, text: str, sample_rate: int = 24_000) -> Audio:
        """The audio that `text` is answered with."""
        return tone(len(text) * self.ms_per_char, sample_rate=sample_rate)

    def _error(self, status: int, message: str) -> object:
        code = {401: "INVALID_AUTH", 429: "TOO_MANY_REQUESTS"}.get(status, f"HTTP_{status}")
        return {"err_code": code, "err_msg": message, "request_id": str(uuid4())}

    def _answer(self, request: Request) -> Response:
        if request.path != "/v1/speak":
            raise Rejected(404, f"The stand-in serves {request.path} only as a socket.")
        _, rate = self._admit(request, request.query)
        if request.query.get("container") != ["none"]:
            raise Rejected(400, "The stand-in speaks only with container=none.")
        text = request.body.get("text")
        if not text or not isinstance(text, str):
            raise Rejected(400, "The body needs a text.")
        if len(text) > MAX_CHARACTERS:
            raise Rejected(413, f"The text is longer than {MAX_CHARACTERS} characters.")
        return Response(chunks_of(self.speech(text, rate).pcm), "audio/l16")

    def _converse(self, request: Request) -> Callable[[StandInSocket], Awaitable[None]]:
        if request.role is None:
            return super()._converse(request)
        model, rate = self._admit(request, request.body)
        flux = model.startswith("flux")

        def transcript() -> str:
            return self._transcripts.next(request)

        def speech(text: str) -> Audio:
            return self.speech(text, rate)

        async def converse(line: StandInSocket) -> None:
            if request.role == "listen":
                kind = FluxListener if flux else NovaListener
                listener = kind(line, model, rate, transcript, self.endpointing_ms)
                if isinstance(listener, NovaListener):
                    listener.interim_results = request.body.get("interim_results") == ["true"]
                await listener.serve(self.idle_s)
            elif flux:
                await FluxVoice(line, model, speech).serve(self.lifetime_s)
            else:
                await AuraVoice(line, model, speech, self.flushes_per_minute).serve(self.lifetime_s)

        return converse

    def _admit(self, request: Request, query: Mapping[str, list[str]]) -> tuple[str, int]:
        """The model and the sample rate."""
        offered = request.headers.get("authorization", "")
        if self.api_key and offered not in (f"Token {self.api_key}", f"Bearer {self.api_key}"):
            raise Rejected(401, "The key is not valid.")
        model, rate = query.get("model", [""])[0], query.get("sample_rate", ["24000"])[0]
        if model.startswith("flux") != request.path.startswith("/v2"):
            raise Rejected(400, f"The model '{model}' is not served at {request.path}.")
        if query.get("encoding", ["linear16"]) != ["linear16"] or rate not in _RATES:
            raise Rejected(400, f"The stand-in takes only linear16, at {', '.join(_RATES)} Hz.")
        if "keywords" in query and model.startswith(("nova-3", "flux")):
            raise Rejected(400, f"'{model}' takes keyterm, not keywords.")
        require(len(query.get("keywords", ())) <= 100, "There may be at most 100 keywords.")
        tokens = sum(-(-len(term) // 3) for term in query.get("keyterm", ()))  # A guess.
        require(tokens <= 500, "Keyterm limit exceeded. All key terms may have 500 tokens.")
        if "speed" in query:
            flux, speed = model.startswith("flux"), float(query["speed"][0])
            require((0.5 if flux else 0.7) <= speed <= 1.5, "SPEED_OUT_OF_RANGE")
            require(not flux or round(speed * 20, 6).is_integer(), "SPEED_INCREMENT_INVALID")
        return model, int(rate)
