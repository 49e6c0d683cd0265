"""Text to speech, one clause at a time."""

import asyncio
import textwrap
from collections.abc import AsyncGenerator
from contextlib import aclosing

from stayline.audio.pcm import Audio, WholeSamples
from stayline.protocol.errors import ProviderError
from stayline.protocol.fields import base_language
from stayline.protocol.prompt import Prompt
from stayline.providers._interfaces.stages import Speak
from stayline.providers._shared.adapter import Adapter, Endpoint
from stayline.providers._vendors.deepgram.allowance import Allowance
from stayline.providers._vendors.deepgram.manifest import DeepgramSpeakOptions
from stayline.providers._vendors.deepgram.service import Service
from stayline.providers._vendors.deepgram.voice import FlushRefused, Voice

_MAX_CHARACTERS = 2_000
_DEFAULT_VOICES = {
    "en": "aura-2-thalia-en",
    "es": "aura-2-celeste-es",
    "de": "aura-2-viktoria-de",
    "fr": "aura-2-agathe-fr",
    "it": "aura-2-livia-it",
}


class DeepgramSpeak(Adapter[DeepgramSpeakOptions], Speak):
    Options = DeepgramSpeakOptions

    def __init__(self, options: DeepgramSpeakOptions, endpoint: Endpoint, language: str) -> None:
        super().__init__(options, endpoint, language)
        usual = _DEFAULT_VOICES.get(base_language(language), _DEFAULT_VOICES["en"])
        self.model: str = options.model or usual
        self._service = Service(endpoint, "speak", self.model)
        self._query = {"sample_rate": options.sample_rate, "speed": options.speed}
        self._voice = Voice(self._service, self._query)
        self._allowance = Allowance()

    async def open(self, prompt: Prompt) -> None:
        # Any other voice was chosen on purpose, by someone who may have left `language` unset.
        if self.model.endswith("-en") and base_language(prompt.language) != "en":
            raise ProviderError(
                f"The voice '{self.model}' speaks English, not '{prompt.language}'. "
                "Set `model` to a voice for that language, or change the agent's `language`."
            )
        await self._voice.connect()

    async def close(self) -> None:
        await self._voice.close()

    async def speak(self, text: str, language: str) -> AsyncGenerator[Audio, None]:
        for piece in textwrap.wrap(text.strip(), _MAX_CHARACTERS):
            whole = WholeSamples()
            async with aclosing(self._say(piece)) as chunks:
                async for chunk in chunks:
                    if pcm := whole.feed(chunk):
                        yield Audio(pcm, self.options.sample_rate)

    async def _say(self, text: str) -> AsyncGenerator[bytes, None]:
        """By the socket while it has room, since that is quicker, and otherwise by a request."""
        now, begun = asyncio.get_running_loop().time, False
        if self._service.is_flux or self._allowance.take(len(text), now()):
            try:
                async with aclosing(self._voice.say(text)) as chunks:
                    async for chunk in chunks:
                        begun = True
                        yield chunk
                return
            except FlushRefused:
                self._allowance.exhaust(now())
                if begun:
                    raise
        route = self._service.http({**self._query, "container": "none"})
        async with route.post({"text": text}) as answer:
            if answer.media_type.startswith("text/") or answer.media_type.endswith("json"):
                raise route.error("sent no audio", await answer.excerpt(), "Check base_url.")
            while chunk := await answer.chunk():
                yield chunk
