"""Replies from a language model on llama.cpp."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from stayline.protocol.errors import ProviderError
from stayline.protocol.fields import base_language
from stayline.protocol.options import LocalThinkOptions
from stayline.protocol.prompt import Prompt, ToolCall
from stayline.providers._interfaces.stages import Think
from stayline.providers._shared.adapter import Adapter, Download, Endpoint
from stayline.providers._vendors.local import cores
from stayline.providers._vendors.local.gguf_format import GgufFormat
from stayline.providers._vendors.local.llama import Gate, Llama, prompt_room
from stayline.providers._vendors.local.store import ModelFiles, cache_folder
from stayline.providers._vendors.local.worker import Job, Worker, shared_worker

_FORMAT = GgufFormat()
_DEFAULT_MODEL = LocalThinkOptions.model_fields["model"].default
_DEFAULT_MODEL_LANGUAGES = ("ar", "cs", "de", "en", "es", "fr", "it", "ja", "ko", "nl", "pt", "zh")
_DEFAULT_MODEL_GATE = Gate(confidence=0.8, ask_for_missing=True)  # From bench/tool_calls.py.


class LocalThink(Adapter[LocalThinkOptions], Think):
    Options = LocalThinkOptions
    # Sessions take turns on one model, so a client must not choose how long its turn may be.
    operator_only = frozenset({"model", "threads", "context_size", "max_tokens"})
    timeout = 25.0

    def __init__(self, options: LocalThinkOptions, endpoint: Endpoint, language: str) -> None:
        super().__init__(options, endpoint, language)
        self.model = options.model
        self.context_tokens = prompt_room(options.context_size, options.max_tokens)
        usual = _DEFAULT_MODEL_GATE if options.model == _DEFAULT_MODEL else Gate()
        self._gate = Gate(
            usual.confidence if options.tool_confidence is None else options.tool_confidence,
            usual.ask_for_missing if options.ask_for_missing is None else options.ask_for_missing,
        )
        self.vets_calls = self._gate != Gate()
        self._files = ModelFiles(options.model, _FORMAT, cache_folder())
        self._prefill: Job[str | ToolCall] | None = None

    def missing(self) -> Download | None:
        return self._files.missing()

    def fetch(self) -> None:
        self._files.fetch()

    async def open(self, prompt: Prompt) -> None:
        known = _DEFAULT_MODEL_LANGUAGES
        if self.model == _DEFAULT_MODEL and base_language(prompt.language) not in known:
            raise ProviderError(
                f"'{self.model}' was trained for {', '.join(known)}, not '{prompt.language}'. "
                "Set `model` to one that knows the language, or use a hosted provider."
            )
        worker = self._worker()
        await worker.loaded()
        await self.close()
        # The server keeps the prompt that it last read, so the first reply skips this part.
        self._prefill = worker.start(lambda llama, job: llama.reply(prompt, {"max_tokens": 1}, job))

    async def close(self) -> None:
        if self._prefill:
            self._prefill.cancel()

    async def think(self, prompt: Prompt) -> AsyncGenerator[str | ToolCall, None]:
        sampling = self.options.model_dump(include={"temperature", "top_p", "max_tokens"})

        def work(llama: Llama, job: Job[str | ToolCall]) -> None:
            llama.reply(prompt, sampling, job, self._gate)

        async with aclosing(self._worker().stream(work)) as reply:
            async for piece in reply:
                yield piece

    def _worker(self) -> Worker[Llama]:
        files, context_size = self._files, self.options.context_size
        threads = self.options.threads or cores.think_threads()

        def replace_frozen() -> None:
            worker.start(lambda llama, job: llama.revive())

        worker: Worker[Llama] = shared_worker(
            (files, context_size, threads),
            files.name,
            lambda: Llama(files.name, files.path(), context_size, threads, replace_frozen),
            lambda llama: llama.stalled,
        )
        return worker
