"""Speech to text, one finished utterance at a time."""

import json
from typing import Any

from pydantic import ValidationError

from stayline.audio.files import wav_bytes
from stayline.audio.pcm import Audio
from stayline.protocol.base import Output
from stayline.protocol.fields import base_language
from stayline.protocol.prompt import Prompt
from stayline.providers._interfaces.stages import Listen
from stayline.providers._shared.adapter import Adapter, Endpoint
from stayline.providers._vendors.openai.manifest import OpenAIListenOptions
from stayline.providers._vendors.openai.routes import CHECK_SERVER, TRANSCRIPTIONS, Server, body_of
from stayline.text.echo import confirmed, may_be_echo

_MAX_ANSWER_BYTES = 1 << 20


class _Transcription(Output):
    text: str


class OpenAIListen(Adapter[OpenAIListenOptions], Listen):
    Options = OpenAIListenOptions

    def __init__(self, options: OpenAIListenOptions, endpoint: Endpoint, language: str) -> None:
        super().__init__(options, endpoint, language)
        self.model = options.model
        self._route = Server.at(endpoint).route(TRANSCRIPTIONS, options.model)
        self._keyterms: tuple[str, ...] = ()

    async def open(self, prompt: Prompt) -> None:
        self._keyterms = prompt.keyterms

    async def transcribe(self, audio: Audio, language: str) -> str:
        if not audio.pcm:
            return ""
        vocabulary = self._vocabulary()
        text = await self._request(audio, language, vocabulary)
        given = " ".join([vocabulary["prompt"] or "", *vocabulary.get("keywords", ())])
        if may_be_echo(text, given):
            return confirmed(text, await self._request(audio, language, {}), language)
        return text

    async def _request(self, audio: Audio, language: str, vocabulary: dict[str, Any]) -> str:
        upload = {"file": ("speech.wav", wav_bytes(audio), "audio/wav")}
        async with self._route.post(self._form(language, vocabulary), upload) as answer:
            body = await answer.read(_MAX_ANSWER_BYTES)
        try:
            return _Transcription.model_validate_json(body).text.strip()
        except ValidationError:
            raise self._route.error("sent no transcript", body, CHECK_SERVER) from None

    def _form(self, language: str, vocabulary: dict[str, Any]) -> dict[str, str | list[str]]:
        options = self.options
        code = base_language(options.language or language)
        hint: dict[str, Any] = {}
        if code and not {"language", "languages"} & self.endpoint.extra.keys():
            # gpt-transcribe takes a list where other models take one language; never send both.
            listed = options.model.startswith("gpt-transcribe")
            hint = {"languages": [code]} if listed else {"language": code}
        body = body_of(
            self.endpoint,
            model=options.model,
            response_format="json",
            **vocabulary,
            **hint,
        )
        return _as_form(body)

    def _vocabulary(self) -> dict[str, Any]:
        model, prompt, terms = self.options.model, self.options.prompt, self._keyterms
        if not terms or "diarize" in model:  # That model takes neither keywords nor a prompt.
            return {"prompt": prompt}
        if model.startswith("gpt-transcribe"):
            return {"prompt": prompt, "keywords": list(terms)}
        return {"prompt": f"{prompt or ''} {', '.join(terms)}.".lstrip()}


def _as_form(body: dict[str, Any], parent: str = "") -> dict[str, str | list[str]]:
    """Flattens JSON as the vendor's own client does: `list[]` and `object[key]`."""
    form: dict[str, str | list[str]] = {}
    for key, value in body.items():
        name = f"{parent}[{key}]" if parent else key
        if isinstance(value, dict):
            form |= _as_form(value, name)
        elif isinstance(value, list):
            form[name.removesuffix("[]") + "[]"] = [_as_text(item) for item in value]
        else:
            form[name] = _as_text(value)
    return form


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)
