"""Speech to text with Whisper."""

from stayline.audio.pcm import Audio
from stayline.protocol.options import LocalListenOptions
from stayline.protocol.prompt import Prompt
from stayline.providers._interfaces.stages import Listen
from stayline.providers._shared.adapter import Adapter, Download, Endpoint
from stayline.providers._vendors.local import cores
from stayline.providers._vendors.local.store import ModelFiles, cache_folder
from stayline.providers._vendors.local.whisper import Whisper
from stayline.providers._vendors.local.whisper_format import WhisperFormat
from stayline.providers._vendors.local.worker import Job, Worker, shared_worker

_FORMAT = WhisperFormat()


class LocalListen(Adapter[LocalListenOptions], Listen):
    Options = LocalListenOptions
    operator_only = frozenset({"model", "threads", "window_seconds"})
    timeout = 25.0

    def __init__(self, options: LocalListenOptions, endpoint: Endpoint, language: str) -> None:
        super().__init__(options, endpoint, language)
        self.model = options.model
        self._files = ModelFiles(options.model, _FORMAT, cache_folder())
        self._keyterms: tuple[str, ...] = ()

    def missing(self) -> Download | None:
        return self._files.missing()

    def fetch(self) -> None:
        self._files.fetch()

    async def open(self, prompt: Prompt) -> None:
        self._keyterms = prompt.keyterms
        (await self._worker().loaded()).start_tokens(prompt.language)

    async def transcribe(self, audio: Audio, language: str) -> str:
        def work(whisper: Whisper, job: Job[str]) -> None:
            with cores.for_speech():
                whisper.transcribe(
                    audio, language, self.options.window_seconds, job, self._keyterms
                )

        return " ".join(await self._worker().run(work))

    def _worker(self) -> Worker[Whisper]:
        files, threads = self._files, self.options.threads or cores.speech_threads()
        return shared_worker(
            (files, threads), files.name, lambda: Whisper(files.name, files.path().parent, threads)
        )
