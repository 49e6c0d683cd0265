"""A loaded language model: its replies, and the checks on its tool calls."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from stayline.protocol.errors import ProviderError
from stayline.protocol.fields import base_language
from stayline.protocol.prompt import ChatMessage, Prompt, ToolCall
from stayline.protocol.specs import ToolSpec
from stayline.providers._interfaces.failures import ContextTooLong
from stayline.providers._vendors.local import tool_router
from stayline.providers._vendors.local.chat import Json, chat_request
from stayline.providers._vendors.local.claims import ClaimGuard
from stayline.providers._vendors.local.completion import Completion
from stayline.providers._vendors.local.grounding import invented, spoken_names
from stayline.providers._vendors.local.llama_process import LlamaProcess
from stayline.providers._vendors.local.worker import Job

Reply = Job[str | ToolCall]

_MOST_BANS = 4
_ASK = "Error: the user has not given the {0}. Ask the user for the {0}."
_SURE = 0.8  # Below this, a request that also lacks its arguments was probably no request.
_CHAT_SLOT, _ROUTER_SLOT = 0, 1  # Each keeps the prompt that it last read.


def prompt_room(context_size: int, max_tokens: int) -> int:
    return context_size - min(max_tokens, context_size // 4)


@dataclass(frozen=True, slots=True)
class Gate:
    """What a tool call must pass. By default, every call does."""

    confidence: float = 0  # The least probability of the token that opens it, or of its name.
    ask_for_missing: bool = False


_OPEN = Gate()


class Llama:
    def __init__(
        self, name: str, path: Path, context_size: int, threads: int, on_frozen: Callable[[], None]
    ) -> None:
        self._name, self._context_size = name, context_size
        self._start = partial(LlamaProcess, path, context_size, threads, on_frozen)
        self._process = self._start()
        self._template_has_tools = self._process.template_has_tools()

    @property
    def stalled(self) -> bool:
        return self._process.stalled

    def revive(self) -> None:
        if not self._process.alive:
            self._process = self._start()

    def prefill(self, prompt: Prompt, job: Job[float]) -> None:
        """Reads all that comes before the user's next words. Emits the seconds that are left."""
        self.revive()
        prompt = replace(prompt, messages=(*prompt.messages, ChatMessage("user", "")))
        if not self._template_has_tools:
            if prompt.tools:
                self._complete(_router_request(prompt) | {"max_tokens": 1}, job, Completion())
            prompt = tool_router.in_words(prompt)
        self._complete(_chat(prompt, {"max_tokens": 1}), job, Completion(on_progress=job.emit))

    def reply(self, prompt: Prompt, sampling: Json, job: Reply, gate: Gate = _OPEN) -> None:
        """Emits the text as it is written, and then any tool calls."""
        self.revive()
        if not self._template_has_tools:
            self._reply_by_router(prompt, sampling, job, gate)
        elif prompt.tools:
            self._reply_by_template(prompt, sampling, job, gate)
        else:
            self._say(_chat(prompt, sampling), prompt, job)

    def _say(self, request: Json, prompt: Prompt, job: Reply) -> None:
        guard = ClaimGuard(prompt, job.emit)
        self._complete(request, job, Completion(guard.feed))
        guard.finish()

    def _reply_by_router(self, prompt: Prompt, sampling: Json, job: Reply, gate: Gate) -> None:
        tool, confidence = self._route(prompt, job)
        if tool and confidence >= gate.confidence:
            call = ToolCall(tool.name, self._arguments(prompt, tool, sampling, job))
            if not (missing := invented(call, prompt) if gate.ask_for_missing else []):
                job.emit(call)
                return
            if confidence >= _SURE and base_language(prompt.language) == "en":
                job.emit(f"Could you tell me the {spoken_names(missing)}?")
                return
        self._say(_chat(tool_router.in_words(prompt), sampling), prompt, job)

    def _route(self, prompt: Prompt, job: Reply) -> tuple[ToolSpec | None, float]:
        """The tool that the user's last message needs, if any, and how sure the model is."""
        if not prompt.tools or not prompt.messages or prompt.messages[-1].role != "user":
            return None, 0

        def candidates() -> list[ToolSpec]:
            return [tool for tool in prompt.tools if f" {tool.name}\n".startswith(label.text)]

        label = Completion(lambda _: len(candidates()) < 2)
        self._complete(_router_request(prompt), job, label)
        found = candidates() if label.text else []
        return (found[0], label.probability) if len(found) == 1 else (None, 0)

    def _arguments(self, prompt: Prompt, tool: ToolSpec, sampling: Json, job: Reply) -> str:
        if not tool.parameters.get("properties"):
            return "{}"
        request = _chat(tool_router.for_arguments(prompt, tool), sampling)
        schema = {"additionalProperties": False} | tool.parameters
        written = self._complete(request | {"json_schema": schema}, job, Completion())
        written.check_call_is_whole()
        return (
            written.text
            if job.cancelled
            else json.dumps(json.loads(written.text), ensure_ascii=False)
        )

    def _reply_by_template(self, prompt: Prompt, sampling: Json, job: Reply, gate: Gate) -> None:
        calls = self._write(prompt, sampling, job, gate.confidence)
        missing = {call: invented(call, prompt) for call in calls if gate.ask_for_missing}
        if calls and missing and all(missing.values()):
            # Told only to use words, a small model claims to have done the thing.
            call, ask = (
                replace(calls[0], arguments="{}"),
                _ASK.format(spoken_names(missing[calls[0]])),
            )
            failed = ChatMessage("assistant", "", (call,)), ChatMessage("tool", ask, answers=call)
            self._write(replace(prompt, messages=prompt.messages + failed), sampling, job, math.inf)
        for call in calls:
            if not missing.get(call):
                job.emit(call)

    def _write(
        self, prompt: Prompt, sampling: Json, job: Reply, confidence: float
    ) -> list[ToolCall]:
        """A reply that opens a call in doubt is stopped, and begun again without that token.

        The prompt is the same, so it is still cached.
        """
        request = _chat(prompt, sampling) | {"n_probs": int(confidence > 0)}
        banned: list[int] = []
        while not job.cancelled:
            reply = Completion(job.emit)
            reply.least_confidence = confidence if len(banned) < _MOST_BANS else 0
            self._complete(
                request | {"logit_bias": [[token, False] for token in banned]}, job, reply
            )
            if reply.doubted is None:
                return [] if job.cancelled else reply.whole_calls()
            banned.append(reply.doubted)
        return []

    def _complete(self, request: Json, job: Job[Any], completion: Completion) -> Completion:
        room = prompt_room(self._context_size, request["max_tokens"])
        if not job.cancelled:
            self._process.chat(
                request | {"stream": True, "return_progress": True},
                lambda data: completion.take(data, room) or job.cancelled,
            )
        if completion.error:
            raise ProviderError(f"{self._name} failed: {completion.error}")
        if completion.too_long:
            raise ContextTooLong(
                f"The prompt does not fit the context of {self._name}. Shorten the "
                "instructions and tools, or raise `context_size`."
            )
        return completion


def _chat(prompt: Prompt, sampling: Json) -> Json:
    settings = {"id_slot": _CHAT_SLOT, "chat_template_kwargs": {"enable_thinking": False}}
    return chat_request(prompt) | sampling | settings


def _router_request(prompt: Prompt) -> Json:
    settings = {"id_slot": _ROUTER_SLOT, "temperature": 0, "n_probs": 1, "max_tokens": 32}
    return {"prompt": tool_router.question(prompt)} | settings
