"""Text to speech with Piper or Kokoro."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from stayline.audio.pcm import Audio
from stayline.protocol.errors import ProviderError
from stayline.protocol.fields import base_language
from stayline.protocol.prompt import Prompt
from stayline.providers._interfaces.stages import Speak, WordEnd
from stayline.providers._shared.adapter import Adapter, Download, Endpoint
from stayline.providers._vendors.local import cores, kokoro_files
from stayline.providers._vendors.local.kokoro import KokoroVoice
from stayline.providers._vendors.local.manifest import LocalSpeakOptions
from stayline.providers._vendors.local.piper_voice import PiperFormat, PiperVoice, hub_name
from stayline.providers._vendors.local.store import ModelFiles, cache_folder, missing_of
from stayline.providers._vendors.local.worker import Job, Worker, shared_worker

_PIPER = PiperFormat()
_KOKORO, _KOKORO_VOICE = kokoro_files.ModelFormat(), kokoro_files.VoiceFormat()
_DEFAULT_VOICES = {"en": "en_US-ljspeech-medium", "es": "es_ES-davefx-medium"}

_Voice = PiperVoice | KokoroVoice


class LocalSpeak(Adapter[LocalSpeakOptions], Speak):
    Options = LocalSpeakOptions
    operator_only = frozenset({"voice", "model", "threads"})
    timeout = 15.0

    def __init__(self, options: LocalSpeakOptions, endpoint: Endpoint, language: str) -> None:
        super().__init__(options, endpoint, language)
        if options.voice == "kokoro":
            self.model = kokoro_files.voice_for(language)
        else:
            self.model = options.voice or _DEFAULT_VOICES.get(base_language(language))
        self._cache = cache_folder()

    def missing(self) -> Download | None:
        download = missing_of(*self._files())
        return download and Download(self._name(), download.size_bytes)

    def fetch(self) -> None:
        for files in self._files():
            files.fetch()

    async def open(self, prompt: Prompt) -> None:
        voice = await self._worker().loaded()
        if voice.language != base_language(prompt.language):
            raise ProviderError(
                f"The voice '{self.model}' speaks '{voice.language}', not '{prompt.language}'. "
                + _how_to_speak(prompt.language)
            )

    async def speak(self, text: str, language: str) -> AsyncGenerator[Audio | WordEnd, None]:
        def work(voice: _Voice, job: Job[Audio | WordEnd]) -> None:
            with cores.for_speech():
                voice.speak(text, self.options.speed, job)

        async with aclosing(self._worker().stream(work)) as items:
            async for item in items:
                yield item

    def _name(self) -> str:
        if self.model is None:
            kind = "Kokoro" if self.options.voice else "default local"
            raise ProviderError(
                f"There is no {kind} voice for the language '{self.language}'. "
                + _how_to_speak(self.language)
            )
        return self.model

    def _files(self) -> tuple[ModelFiles, ...]:
        """The voice's, and then for Kokoro the model's, so that a wrong name costs no download."""
        name, model = self._name(), self.options.model
        if voice := kokoro_files.voice_file(name):
            return (
                ModelFiles(voice, _KOKORO_VOICE, self._cache),
                ModelFiles(model or kokoro_files.MODEL, _KOKORO, self._cache),
            )
        if model:
            raise ProviderError(
                f"Speak's `model` is for Kokoro, and '{name}' is not one of its voices. "
                'Leave it out, or set voice = "kokoro".'
            )
        return (ModelFiles(hub_name(name), _PIPER, self._cache),)

    def _worker(self) -> Worker[_Voice]:
        key = (self._files(), self.options.threads or cores.speech_threads())
        return shared_worker(key, self._name(), lambda: _load(*key))


def _load(files: tuple[ModelFiles, ...], threads: int) -> _Voice:
    voice, *model = (each.path() for each in files)
    return KokoroVoice(model[0], voice, threads) if model else PiperVoice(voice, threads)


def _how_to_speak(language: str) -> str:
    voice = _DEFAULT_VOICES.get(base_language(language)) or kokoro_files.voice_for(language)
    return (
        f'Set speak = {{ provider = "local", voice = "{voice or "..."}" }}, name a voice for it '
        "from https://huggingface.co/rhasspy/piper-voices, or use a hosted provider."
    )
