"""A loaded language model, and the reading of its streamed replies."""

import json
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from stayline.protocol.errors import ProviderError
from stayline.protocol.prompt import Prompt, ToolCall
from stayline.providers._local.chat import Json, chat_request, shortened
from stayline.providers._local.llama_process import LlamaProcess
from stayline.providers._local.worker import Job


class Llama:
    def __init__(self, name: str, path: Path, context_size: int, threads: int) -> None:
        self._name, self._context_size = name, context_size
        self._start = partial(LlamaProcess, path, context_size, threads)
        self._process = self._start()

    def reply(self, prompt: Prompt, sampling: Json, job: Job[str | ToolCall]) -> None:
        """Emits the text as it is written, and then any tool calls."""
        if not self._process.alive:
            self._process = self._start()
        while not job.cancelled:
            reply = _Reply(job, self._context_size, sampling["max_tokens"])
            request = chat_request(prompt) | sampling
            request |= {"stream": True, "return_progress": True}
            request |= {"chat_template_kwargs": {"enable_thinking": False}}
            self._process.chat(request, reply.take)
            if reply.error:
                raise ProviderError(f"{self._name} failed: {reply.error}")
            if not reply.excess:
                reply.finish()
                return
            if (shorter := shortened(prompt, reply.excess)) is None:
                raise ProviderError(
                    f"The instructions and tools do not fit the {reply.context_size} tokens that "
                    f"{self._name} can read. Shorten them, or raise `context_size`."
                )
            prompt = shorter


@dataclass(slots=True)
class _Reply:
    """Gathers one streamed response."""

    job: Job[str | ToolCall]
    context_size: int
    max_tokens: int
    excess: float = 0  # The share of the prompt that does not fit.
    error: str | None = None
    finish_reason: str | None = None
    calls: dict[int, dict[str, str]] = field(default_factory=dict)

    def take(self, data: str) -> bool:
        """Reads one chunk, and says whether to stop."""
        try:
            parsed = json.loads(data)
            for chunk in parsed if isinstance(parsed, list) else [parsed]:
                self._read(chunk)
        except Exception as error:  # Raising would leave the server halfway through a reply.
            self.error = f"unreadable output ({error!r})"
        return bool(self.job.cancelled or self.error or self.excess)

    def finish(self) -> None:
        if self.job.cancelled:
            return
        if self.calls and self.finish_reason == "length":
            raise ProviderError("The model ran out of tokens in a tool call. Raise `max_tokens`.")
        for call in self.calls.values():
            self.job.emit(ToolCall(call["name"], call["arguments"] or "{}", ref=call["id"]))

    def _read(self, chunk: Json) -> None:
        if error := chunk.get("error", chunk if "message" in chunk else None):
            if "n_prompt_tokens" in error:
                self.context_size = error["n_ctx"]  # The model's own limit may be the lower.
                self._measure(error["n_prompt_tokens"])
            else:
                self.error = error["message"]
        if progress := chunk.get("prompt_progress"):
            self._measure(progress["total"])
        for choice in chunk.get("choices", ()):
            self.finish_reason = choice.get("finish_reason")
            if text := choice["delta"].get("content"):
                self.job.emit(text)
            for part in choice["delta"].get("tool_calls", ()):
                call = self.calls.setdefault(part["index"], {"id": "", "name": "", "arguments": ""})
                for key in call:
                    call[key] += (part | part.get("function", {})).get(key) or ""

    def _measure(self, prompt_tokens: int) -> None:
        room = self.context_size - min(self.max_tokens, self.context_size // 4)
        self.excess = max(0, 1 - room / prompt_tokens)
