"""Speech to text, while it is spoken."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing
from itertools import accumulate

from stayline.audio.pcm import Audio
from stayline.protocol.errors import InvalidRequest, ProviderError
from stayline.protocol.fields import base_language
from stayline.protocol.prompt import Prompt
from stayline.providers._interfaces.failures import Outage
from stayline.providers._interfaces.stages import StreamingListen
from stayline.providers._shared.adapter import Adapter, Endpoint
from stayline.providers._vendors.deepgram.manifest import FLUX_ONLY, DeepgramListenOptions
from stayline.providers._vendors.deepgram.service import Service
from stayline.providers._vendors.deepgram.stream import Stream

_NOVA_ONLY = ("smart_format", "punctuate")
_MOST_KEYWORDS = 100
# Key terms may hold 500 tokens, and only Deepgram can count them. 500 bytes cannot be more.
_KEYTERM_BYTES = (4_000, 2_500, 1_500, 1_000, 700, 500)
# Deepgram refuses a region that it has no model for, so any other is left off.
_REGIONAL = {
    tag.lower(): tag
    for tags in (
        ("en-AU", "en-GB", "en-IN", "en-NZ", "en-US", "es-419", "fr-CA", "pt-BR", "pt-PT"),
        ("de-CH", "nl-BE", "zh-CN", "zh-HK", "zh-TW", "zh-Hans", "zh-Hant"),
    )
    for tag in tags
}


class DeepgramListen(Adapter[DeepgramListenOptions], StreamingListen):
    Options = DeepgramListenOptions

    def __init__(self, options: DeepgramListenOptions, endpoint: Endpoint, language: str) -> None:
        super().__init__(options, endpoint, language)
        self.model = options.model
        self._service = Service(endpoint, "listen", options.model)
        self._english_only = self._service.is_flux and options.model.endswith("-en")
        foreign: tuple[str, ...] = _NOVA_ONLY if self._service.is_flux else FLUX_ONLY
        foreign += ("language_hints",) if self._english_only else ()
        if given := [name for name in foreign if getattr(options, name) not in (None, [])]:
            raise InvalidRequest(
                f"'{options.model}' does not take {' or '.join(given)}. "
                "Leave it out, or choose another model."
            )
        older = options.model.startswith(("nova-2", "nova-general", "enhanced", "base"))
        self._takes_keywords = older or options.model == "nova"
        self._keyterms: tuple[str, ...] = ()
        self._stream = self._new_stream(language)

    async def open(self, prompt: Prompt) -> None:
        language = self.options.language or prompt.language
        if self._english_only and base_language(language) != "en":
            raise ProviderError(
                f"'{self.model}' cannot recognise the language '{language}'. "
                "Use 'flux-general-multi' or 'nova-3', or change the agent's `language`."
            )
        terms = prompt.keyterms
        tries = [terms[:_MOST_KEYWORDS]] if self._takes_keywords else _fewer_and_fewer(terms)
        for self._keyterms in tries:
            earlier, self._stream = self._stream, self._new_stream(prompt.language)
            await earlier.aclose()
            try:
                await self._stream.connect()
                break
            except ProviderError as refusal:
                if isinstance(refusal, Outage) or self._keyterms is tries[-1]:
                    raise
        if len(self._keyterms) < len(terms):
            self.warnings = [
                f"Deepgram takes only the first {len(self._keyterms)} of the agent's {len(terms)} "
                "keyterms. Shorten the list, or put those that matter most first."
            ]

    async def close(self) -> None:
        await self._stream.aclose()

    def hear(self, audio: Audio) -> None:
        self._stream.hear(audio)
        # While none come, only a flush can tell words from noise, or find that the stream is lost.
        self.gives_interims = self._stream.keeps_up

    def flush(self) -> asyncio.Future[str]:
        return self._stream.flush()

    async def transcribe(self, audio: Audio, language: str) -> str:
        async with aclosing(self._new_stream(language, live=False)) as stream:
            stream.hear(audio)
            return await stream.flush()

    def _new_stream(self, language: str, *, live: bool = True) -> Stream:
        flux = self._service.is_flux
        query = self._flux_query(language) if flux else self._nova_query(language, live)
        return Stream(self._service, query, self._pass_on if live else None)

    def _pass_on(self, text: str, end_of_turn: bool) -> None:
        self.interim(text, end_of_turn=end_of_turn)

    def _nova_query(self, language: str, live: bool) -> dict[str, object]:
        options = self.options
        tag = _REGIONAL.get(language.lower().replace("_", "-"), base_language(language))
        return {
            "language": options.language or tag,
            "interim_results": live or None,
            "punctuate": options.punctuate is not False,
            "smart_format": options.smart_format,
            "keywords" if self._takes_keywords else "keyterm": self._keyterms,
        }

    def _flux_query(self, language: str) -> dict[str, object]:
        options, hints = self.options, self.options.language_hints
        code = base_language(options.language or language)
        if hints is None and not self._english_only and code != "multi":
            hints = [code]
        return {
            "language_hint": hints,
            "eot_threshold": options.eot_threshold,
            "eager_eot_threshold": options.eager_eot_threshold,
            "eot_timeout_ms": options.eot_timeout_ms,
            "keyterm": self._keyterms,
        }


def _fewer_and_fewer(terms: tuple[str, ...]) -> Sequence[tuple[str, ...]]:
    """Lists to try in turn. Each is the start of `terms`, and the last is sure to fit."""
    sizes = list(accumulate(len(term.encode(errors="replace")) + 1 for term in terms))
    counts = dict.fromkeys(sum(size <= most for size in sizes) for most in _KEYTERM_BYTES)
    return [terms[:count] for count in counts]
