"""A loaded language model, and the reading of its streamed replies."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from stayline.protocol.errors import ProviderError
from stayline.protocol.prompt import ChatMessage, Prompt, ToolCall
from stayline.providers._interfaces.failures import ContextTooLong
from stayline.providers._vendors.local.chat import Json, chat_request
from stayline.providers._vendors.local.grounding import invented
from stayline.providers._vendors.local.llama_process import LlamaProcess
from stayline.providers._vendors.local.worker import Job

_CALL_OPENERS = ("<", "[", "{")  # Each template has its own syntax, and no speech starts so.
_MOST_BANS = 4
_ASK = "Error: the user has not given the {0}. Ask the user for the {0}."


def prompt_room(context_size: int, max_tokens: int) -> int:
    return context_size - min(max_tokens, context_size // 4)


@dataclass(frozen=True, slots=True)
class Gate:
    """What a tool call must pass. By default, every call does."""

    confidence: float = 0  # The least probability of the token that opens it.
    ask_for_missing: bool = False


_OPEN = Gate()


class Llama:
    def __init__(
        self, name: str, path: Path, context_size: int, threads: int, on_frozen: Callable[[], None]
    ) -> None:
        self._name, self._context_size = name, context_size
        self._start = partial(LlamaProcess, path, context_size, threads, on_frozen)
        self._process = self._start()

    @property
    def stalled(self) -> bool:
        return self._process.stalled

    def revive(self) -> None:
        if not self._process.alive:
            self._process = self._start()

    def reply(
        self, prompt: Prompt, sampling: Json, job: Job[str | ToolCall], gate: Gate = _OPEN
    ) -> None:
        """Emits the text as it is written, and then any tool calls."""
        self.revive()
        calls = self._write(prompt, sampling, job, gate.confidence if prompt.tools else 0)
        missing = {call: invented(call, prompt) for call in calls if gate.ask_for_missing}
        if calls and missing and all(missing.values()):
            # Told only to use words, a small model claims to have done the thing.
            call = replace(calls[0], arguments="{}")
            ask = _ASK.format(" and the ".join(missing[calls[0]]).replace("_", " "))
            failed = ChatMessage("assistant", "", (call,)), ChatMessage("tool", ask, answers=call)
            self._write(replace(prompt, messages=prompt.messages + failed), sampling, job, math.inf)
        for call in calls:
            if not missing.get(call):
                job.emit(call)

    def _write(
        self, prompt: Prompt, sampling: Json, job: Job[str | ToolCall], confidence: float
    ) -> list[ToolCall]:
        """A reply that opens a call in doubt is stopped, and begun again without that token.

        The prompt is the same, so it is still cached.
        """
        request = chat_request(prompt) | sampling
        request |= {"stream": True, "return_progress": True, "n_probs": int(confidence > 0)}
        request |= {"chat_template_kwargs": {"enable_thinking": False}}
        banned: list[int] = []
        while not job.cancelled:
            least = confidence if len(banned) < _MOST_BANS else 0
            reply = _Reply(job, prompt_room(self._context_size, sampling["max_tokens"]), least)
            bias = [[token, False] for token in banned]
            self._process.chat(request | {"logit_bias": bias}, reply.take)
            if reply.error:
                raise ProviderError(f"{self._name} failed: {reply.error}")
            if reply.too_long:
                raise ContextTooLong(
                    f"The prompt does not fit the context of {self._name}. Shorten the "
                    "instructions and tools, or raise `context_size`."
                )
            if reply.doubted is None:
                return [] if job.cancelled else reply.whole_calls()
            banned.append(reply.doubted)
        return []


@dataclass(slots=True)
class _Reply:
    """Gathers one streamed response."""

    job: Job[str | ToolCall]
    room: int
    least_confidence: float
    begun: bool = False
    doubted: int | None = None  # The first token, if it opens a call with too little confidence.
    too_long: bool = False
    error: str | None = None
    finish_reason: str | None = None
    calls: dict[int, dict[str, str]] = field(default_factory=dict)

    def take(self, data: str) -> bool:
        """Reads one token's chunks, and says whether to stop."""
        try:
            parsed = json.loads(data)
            chunks = parsed if isinstance(parsed, list) else [parsed]
            for chunk in chunks:
                self._judge(chunk)
            for chunk in chunks if self.doubted is None else ():
                self._read(chunk)
        except Exception as error:  # Raising would leave the server halfway through a reply.
            self.error = f"unreadable output ({error!r})"
        return bool(self.job.cancelled or self.error or self.too_long or self.doubted is not None)

    def whole_calls(self) -> list[ToolCall]:
        if self.calls and self.finish_reason == "length":
            raise ProviderError("The model ran out of tokens in a tool call. Raise `max_tokens`.")
        return [ToolCall(c["name"], c["arguments"] or "{}", c["id"]) for c in self.calls.values()]

    def _judge(self, chunk: Json) -> None:
        for choice in chunk.get("choices", ()):
            if not self.begun and choice.get("logprobs"):
                self.begun, first = True, choice["logprobs"]["content"][0]
                opens_call = first["token"].lstrip().startswith(_CALL_OPENERS)
                if opens_call and math.exp(first["logprob"]) < self.least_confidence:
                    self.doubted = first["id"]

    def _read(self, chunk: Json) -> None:
        if error := chunk.get("error", chunk if "message" in chunk else None):
            self.too_long = "n_prompt_tokens" in error
            self.error = None if self.too_long else error["message"]
        if progress := chunk.get("prompt_progress"):
            self.too_long = progress["total"] > self.room
        for choice in chunk.get("choices", ()):
            self.finish_reason = choice.get("finish_reason")
            if text := choice["delta"].get("content"):
                self.job.emit(text)
            for part in choice["delta"].get("tool_calls", ()):
                call = self.calls.setdefault(part["index"], {"id": "", "name": "", "arguments": ""})
                for key in call:
                    call[key] += (part | part.get("function", {})).get(key) or ""
