"""Speech to text with Moonshine or Whisper."""

from stayline.audio.pcm import Audio
from stayline.protocol.fields import base_language
from stayline.protocol.prompt import Prompt
from stayline.providers._interfaces.stages import Listen
from stayline.providers._shared.adapter import Adapter, Download, Endpoint
from stayline.providers._vendors.local import cores, recognisers
from stayline.providers._vendors.local.manifest import LocalListenOptions
from stayline.providers._vendors.local.recognisers import MOONSHINE, WHISPER, Recogniser
from stayline.providers._vendors.local.store import ModelFiles, missing_of
from stayline.providers._vendors.local.worker import Job, Worker, shared_worker


class LocalListen(Adapter[LocalListenOptions], Listen):
    Options = LocalListenOptions
    operator_only = frozenset({"model", "threads", "window_seconds"})
    timeout = 25.0

    def __init__(self, options: LocalListenOptions, endpoint: Endpoint, language: str) -> None:
        super().__init__(options, endpoint, language)
        # A session may ask for any language and starts no download, so both are fetched.
        english = options.model or (WHISPER if options.window_seconds else MOONSHINE)
        self._english = recognisers.files_of(english)
        self._other = recognisers.files_of(options.model or WHISPER)
        self.model = self._files(language).name
        self._keyterms: tuple[str, ...] = ()

    def missing(self) -> Download | None:
        return missing_of(self._english, self._other)

    def fetch(self) -> None:
        self._english.fetch()
        self._other.fetch()

    async def open(self, prompt: Prompt) -> None:
        self._keyterms = prompt.keyterms
        (await self._worker(prompt.language).loaded()).check_language(prompt.language)

    async def transcribe(self, audio: Audio, language: str) -> str:
        def work(recogniser: Recogniser, job: Job[str]) -> None:
            with cores.for_speech():
                recogniser.transcribe(audio, language, job, self._keyterms)

        return " ".join(await self._worker(language).run(work))

    def _files(self, language: str) -> ModelFiles:
        return self._english if base_language(language) == "en" else self._other

    def _worker(self, language: str) -> Worker[Recogniser]:
        files, threads = self._files(language), self.options.threads or cores.speech_threads()
        key = (files, threads, self.options.window_seconds)
        return shared_worker(key, files.name, lambda: recognisers.load(*key))
