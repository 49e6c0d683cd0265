"""Asks for content, and reads its stream."""

import json
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any
from urllib.parse import quote

from pydantic import Field, ValidationError

from stayline.protocol.errors import ProviderError
from stayline.protocol.prompt import Prompt, ToolCall
from stayline.providers._shared.adapter import Endpoint
from stayline.providers._shared.extra import refuse_reserved
from stayline.providers._shared.http import Route
from stayline.providers._shared.http_think import MAX_CALLS_SIZE, HttpThink
from stayline.providers._shared.optional_params import OptionalParams
from stayline.providers._shared.usage import report
from stayline.providers._vendors.gemini.manifest import GeminiThinkOptions
from stayline.providers._vendors.gemini.request import (
    body_of,
    camel_cased,
    ignored_options,
    optional_params_of,
    ref_of,
)
from stayline.providers._vendors.gemini.wire import BAD_KEY, ENDING, Function, Wire

_CHECK_SERVER = "Check that base_url names a server of the Gemini API."
_RETRY_DELAY = re.compile(r'"retryDelay":\s*"([\d.]+)s"')


class _Part(Wire):
    text: str = ""
    thought: bool = False
    thought_signature: str = ""
    function_call: Function | None = None


class _Content(Wire):
    parts: list[_Part] = Field(default_factory=list)


class _Candidate(Wire):
    index: int = 0
    content: _Content = Field(default_factory=_Content)
    finish_reason: str | None = None


class _Feedback(Wire):
    block_reason: str | None = None


class _Chunk(Wire):
    candidates: list[_Candidate] = Field(default_factory=list)
    prompt_feedback: _Feedback | None = None
    usage_metadata: Any = None
    response_id: Any = None
    error: Any = None


class _GeminiRoute(Route):
    def refused(self, status: int, body: str, retry_after: str | None = None) -> ProviderError:
        """A bad key is a 400, a missing one a 403, and the time to wait is in the body."""
        if status in (400, 403) and BAD_KEY.search(body):
            return self.key_rejected(status)
        delay = _RETRY_DELAY.search(body)
        return super().refused(status, body, retry_after or (delay[1] if delay else None))


class GeminiThink(HttpThink[GeminiThinkOptions]):
    Options = GeminiThinkOptions

    def __init__(self, options: GeminiThinkOptions, endpoint: Endpoint, language: str) -> None:
        super().__init__(options, endpoint, language)
        self.model, self._extra = options.model, camel_cased(endpoint.extra)
        self.context_tokens = options.context_tokens
        refuse_reserved(self._extra, {"contents", "systemInstruction", "tools"})
        base = ENDING.sub(lambda end: end[1] or "/v1beta", endpoint.base_url.rstrip("/"), count=1)
        model = quote(options.model.removeprefix("models/"), safe="", errors="replace")
        key = endpoint.key
        url = f"{base}/models/{model}:streamGenerateContent"
        self._route = _GeminiRoute(endpoint, url, {"x-goog-api-key": key} if key else {}, "alt=sse")
        self._optional = OptionalParams(optional_params_of(options, self._extra), endpoint.learnt)
        if ignored := ignored_options(options):
            self.warnings.append(
                f"'{options.model}' is served by Gemini 3.5 or later, which ignores "
                f"{' and '.join(ignored)}. Steer it by the instructions instead."
            )

    async def think(self, prompt: Prompt) -> AsyncGenerator[str | ToolCall, None]:
        calls: list[ToolCall] = []
        ending, spoke, call_bytes = None, False, 0
        async with (
            self._optional.post(self._route, body_of(prompt, self.options), self._extra) as answer,
            aclosing(answer.payloads()) as payloads,
        ):
            async for payload in payloads:
                candidate = self._parse(payload)
                for part in candidate.content.parts:
                    if function := part.function_call:
                        arguments = json.dumps(function.args or {}, ensure_ascii=False)
                        ref = ref_of(self.options.model, function.id, part.thought_signature)
                        calls.append(ToolCall(function.name, arguments, ref))
                        call_bytes += len(function.name) + len(arguments) + len(ref)
                    elif part.text and not part.thought:
                        spoke = True
                        yield part.text
                if call_bytes > MAX_CALLS_SIZE:
                    raise self._route.error("sent tool calls without end")
                if ending := candidate.finish_reason:
                    break
            self._check_ending(ending, usable=spoke and not calls)
            for call in calls:
                yield call
            await answer.drain()

    def _parse(self, payload: bytes) -> _Candidate:
        try:
            chunk = _Chunk.model_validate_json(payload)
        except ValidationError:
            chunk = _Chunk()
        if chunk.error:
            raise self._route.reported(payload)
        if not chunk.model_fields_set:
            raise self._route.outage("sent something other than a reply", payload, _CHECK_SERVER)
        if chunk.prompt_feedback and (reason := chunk.prompt_feedback.block_reason):
            raise self._route.error("blocked the prompt under its content filter", reason)
        written = ("candidatesTokenCount", "thoughtsTokenCount")
        report(chunk.usage_metadata, read=("promptTokenCount",), written=written)
        return next((each for each in chunk.candidates if not each.index), _Candidate())

    def _check_ending(self, ending: str | None, usable: bool) -> None:
        """Words that were cut short are still a reply, unless they led up to a failed call."""
        route = self._route
        if ending is None:
            raise route.outage("ended its answer before the reply was whole", advice=_CHECK_SERVER)
        if ending == "STOP" or (usable and not re.search("CALL|MALFORMED|OTHER", ending)):
            return
        if ending == "MAX_TOKENS":
            raise route.error("ran out of tokens before it could reply", advice="Raise max_tokens.")
        raise route.error("stopped without a whole reply", ending)
