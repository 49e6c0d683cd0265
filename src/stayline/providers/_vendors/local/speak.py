"""Text to speech with Piper."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from stayline.audio.pcm import Audio
from stayline.protocol.errors import ProviderError
from stayline.protocol.fields import base_language
from stayline.protocol.options import LocalSpeakOptions
from stayline.protocol.prompt import Prompt
from stayline.providers._interfaces.stages import Speak
from stayline.providers._shared.adapter import Adapter, Download, Endpoint
from stayline.providers._vendors.local import cores
from stayline.providers._vendors.local.piper_voice import PiperFormat, Voice, hub_name
from stayline.providers._vendors.local.store import ModelFiles, cache_folder
from stayline.providers._vendors.local.worker import Job, Worker, shared_worker

_FORMAT = PiperFormat()
_DEFAULT_VOICES = {"en": "en_US-ljspeech-medium", "es": "es_ES-davefx-medium"}


class LocalSpeak(Adapter[LocalSpeakOptions], Speak):
    Options = LocalSpeakOptions
    operator_only = frozenset({"voice", "threads"})
    timeout = 15.0

    def __init__(self, options: LocalSpeakOptions, endpoint: Endpoint, language: str) -> None:
        super().__init__(options, endpoint, language)
        self.model = options.voice or _DEFAULT_VOICES.get(base_language(language))
        self._cache = cache_folder()

    def missing(self) -> Download | None:
        download = self._files().missing()
        return download and Download(self._name(), download.size_bytes)

    def fetch(self) -> None:
        self._files().fetch()

    async def open(self, prompt: Prompt) -> None:
        voice = await self._worker().loaded()
        if voice.language != base_language(prompt.language):
            raise ProviderError(
                f"The voice '{self.model}' speaks '{voice.language}', not '{prompt.language}'. "
                + _how_to_speak(prompt.language)
            )

    async def speak(self, text: str, language: str) -> AsyncGenerator[Audio, None]:
        def work(voice: Voice, job: Job[Audio]) -> None:
            with cores.for_speech():
                voice.speak(text, self.options.speed, job)

        async with aclosing(self._worker().stream(work)) as sentences:
            async for audio in sentences:
                yield audio

    def _name(self) -> str:
        if self.model is None:
            raise ProviderError(
                f"There is no default local voice for the language '{self.language}'. "
                + _how_to_speak(self.language)
            )
        return self.model

    def _files(self) -> ModelFiles:
        return ModelFiles(hub_name(self._name()), _FORMAT, self._cache)

    def _worker(self) -> Worker[Voice]:
        files, threads = self._files(), self.options.threads or cores.speech_threads()
        return shared_worker((files, threads), self._name(), lambda: Voice(files.path(), threads))


def _how_to_speak(language: str) -> str:
    voice = _DEFAULT_VOICES.get(base_language(language), "...")
    return (
        f'Set speak = {{ provider = "local", voice = "{voice}" }} to a voice for it from '
        "https://huggingface.co/rhasspy/piper-voices, or use a hosted provider."
    )
