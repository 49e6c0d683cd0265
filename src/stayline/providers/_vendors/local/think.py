"""Replies from a language model on llama.cpp."""

import os
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from stayline.protocol.errors import ProviderError
from stayline.protocol.fields import base_language
from stayline.protocol.prompt import Prompt, ToolCall
from stayline.providers._interfaces.stages import PrefillingThink
from stayline.providers._shared.adapter import Adapter, Download, Endpoint
from stayline.providers._vendors.local import cores
from stayline.providers._vendors.local.gguf_format import GgufFormat
from stayline.providers._vendors.local.llama import Gate, Llama, prompt_room
from stayline.providers._vendors.local.manifest import LocalThinkOptions
from stayline.providers._vendors.local.store import ModelFiles, cache_folder
from stayline.providers._vendors.local.worker import Job, Worker, shared_worker

_FORMAT = GgufFormat()
_ENGLISH_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
_SMALL_MODEL = "ibm-granite/granite-4.0-350m"
_LANGUAGES = {
    _ENGLISH_MODEL: ("en",),
    _SMALL_MODEL: ("ar", "cs", "de", "en", "es", "fr", "it", "ja", "ko", "nl", "pt", "zh"),
}
_GATES = {  # From the tuning half of bench/chats.
    _ENGLISH_MODEL: Gate(confidence=0.4, ask_for_missing=True),
    _SMALL_MODEL: Gate(confidence=0.8, ask_for_missing=True),
}
_UNREAD_S = 8  # A greeting and the caller's first words take about this long.


def _default_model(language: str) -> str:
    usual = _ENGLISH_MODEL if base_language(language) == "en" else _SMALL_MODEL
    return os.environ.get("STAYLINE_LOCAL_LLM") or usual


class LocalThink(Adapter[LocalThinkOptions], PrefillingThink):
    Options = LocalThinkOptions
    # Sessions take turns on one model, so a client must not choose how long its turn may be.
    operator_only = frozenset({"model", "threads", "context_size", "max_tokens"})
    timeout = 25.0

    def __init__(self, options: LocalThinkOptions, endpoint: Endpoint, language: str) -> None:
        super().__init__(options, endpoint, language)
        self.model: str = options.model or _default_model(language)
        self.context_tokens = prompt_room(options.context_size, options.max_tokens)
        usual = _GATES.get(self.model, Gate())
        self._gate = Gate(
            usual.confidence if options.tool_confidence is None else options.tool_confidence,
            usual.ask_for_missing if options.ask_for_missing is None else options.ask_for_missing,
        )
        self.vets_calls = self._gate != Gate()
        self._files = ModelFiles(self.model, _FORMAT, cache_folder())
        self._reading: AsyncGenerator[float, None] | None = None

    def missing(self) -> Download | None:
        return self._files.missing()

    def fetch(self) -> None:
        self._files.fetch()

    async def open(self, prompt: Prompt) -> None:
        known = _LANGUAGES.get(self.model)
        if known and base_language(prompt.language) not in known:
            raise ProviderError(
                f"'{self.model}' was trained for {', '.join(known)}, not '{prompt.language}'. "
                "Set `model` to one that knows the language, or use a hosted provider."
            )
        worker = self._worker()
        await worker.loaded()
        await self.close()
        # However long the prompt is, so little of it is left that the first reply is in time.
        reading: AsyncGenerator[float, None] = worker.stream(
            lambda llama, job: llama.prefill(prompt, job)
        )
        with suppress(ProviderError):  # The first reply meets the same trouble, and reports it.
            async for left_s in reading:
                if left_s < _UNREAD_S:
                    break
        self._reading = reading

    async def close(self) -> None:
        if self._reading:
            await self._reading.aclose()

    async def prefill(self, prompt: Prompt) -> None:
        await self._worker().run(lambda llama, job: llama.prefill(prompt, job))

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
