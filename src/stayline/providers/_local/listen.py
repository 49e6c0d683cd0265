"""Speech to text with Whisper."""

from pydantic import Field

from stayline.audio.pcm import Audio
from stayline.protocol.base import Input
from stayline.protocol.prompt import Prompt
from stayline.providers._adapter import Adapter, Download, Endpoint
from stayline.providers._local import cores
from stayline.providers._local.store import ModelFiles, cache_folder
from stayline.providers._local.whisper import FULL_WINDOW_SECONDS, Whisper
from stayline.providers._local.whisper_format import WhisperFormat
from stayline.providers._local.worker import Job, Worker, shared_worker
from stayline.providers._roles import Listen

_FORMAT = WhisperFormat()


class ListenOptions(Input):
    model: str = Field(default="openai/whisper-base", min_length=1)
    threads: int | None = Field(default=None, ge=1, le=256)
    window_seconds: int = Field(
        default=10,
        ge=10,
        le=FULL_WINDOW_SECONDS,
        description="The least audio that the encoder reads. Shorter is faster.",
    )


class LocalListen(Adapter[ListenOptions], Listen):
    Options = ListenOptions
    operator_only = frozenset({"model", "threads", "window_seconds"})
    timeout = 25.0

    def __init__(self, options: ListenOptions, endpoint: Endpoint, language: str) -> None:
        super().__init__(options, endpoint, language)
        self.model = options.model
        self._files = ModelFiles(options.model, _FORMAT, cache_folder())

    def missing(self) -> Download | None:
        return self._files.missing()

    def fetch(self) -> None:
        self._files.fetch()

    async def open(self, prompt: Prompt) -> None:
        (await self._worker().loaded()).start_tokens(prompt.language)

    async def transcribe(self, audio: Audio, language: str) -> str:
        def work(whisper: Whisper, job: Job[str]) -> None:
            with cores.for_speech():
                whisper.transcribe(audio, language, self.options.window_seconds, job)

        return " ".join(await self._worker().run(work))

    def _worker(self) -> Worker[Whisper]:
        files, threads = self._files, self.options.threads or cores.speech_threads()
        return shared_worker(
            (files, threads), files.name, lambda: Whisper(files.name, files.path().parent, threads)
        )
