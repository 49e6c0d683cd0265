"""Asks for a message, and reads its stream."""

import json
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

from pydantic import Field, ValidationError

from stayline.protocol.base import Output
from stayline.protocol.prompt import Prompt, ToolCall
from stayline.providers._shared.adapter import Endpoint
from stayline.providers._shared.extra import refuse_reserved
from stayline.providers._shared.http import Route
from stayline.providers._shared.http_think import MAX_CALLS_SIZE, HttpThink
from stayline.providers._shared.optional_params import OptionalParams
from stayline.providers._shared.usage import report
from stayline.providers._vendors.anthropic.manifest import AnthropicThinkOptions
from stayline.providers._vendors.anthropic.request import body_of, optional_params_of

_READ = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
_CHECK_SERVER = "Check that base_url names a server of Anthropic's Messages API."


class _Part(Output):
    """A content block, or a change to one or to the message."""

    type: str = ""
    text: str = ""
    id: str = ""
    name: str = ""
    input: Any = None
    partial_json: str = ""
    stop_reason: str | None = None
    usage: Any = None


class _Event(Output):
    type: str = ""
    index: int = 0
    content_block: _Part = Field(default_factory=_Part)
    delta: _Part = Field(default_factory=_Part)
    message: _Part = Field(default_factory=_Part)
    usage: Any = None
    error: Any = None


@dataclass(slots=True)
class _Call:
    block: _Part
    arguments: str = ""

    def whole(self) -> ToolCall:
        arguments = self.arguments.strip() or json.dumps(self.block.input or {})
        return ToolCall(self.block.name, arguments, self.block.id)


class AnthropicThink(HttpThink[AnthropicThinkOptions]):
    Options = AnthropicThinkOptions

    def __init__(self, options: AnthropicThinkOptions, endpoint: Endpoint, language: str) -> None:
        super().__init__(options, endpoint, language)
        refuse_reserved(endpoint.extra, {"messages", "stream", "system", "tools"})
        self.model, self.context_tokens = options.model, options.context_tokens
        base = endpoint.base_url.rstrip("/").removesuffix("/messages").removesuffix("/v1")
        headers = {"anthropic-version": "2023-06-01"}
        if key := endpoint.key:
            # The vendor's client now sends the first. Older gateways know only the second.
            headers |= {"authorization": f"Bearer {key}", "x-api-key": key}
        self._route = Route(endpoint, f"{base}/v1/messages", headers)
        self._optional = OptionalParams(
            optional_params_of(options, endpoint.extra), endpoint.learnt
        )

    async def think(self, prompt: Prompt) -> AsyncGenerator[str | ToolCall, None]:
        calls: dict[int, _Call] = {}
        ending, spoke, call_bytes = None, False, 0
        body = body_of(prompt, self.options)
        async with (
            self._optional.post(self._route, body, self.endpoint.extra) as answer,
            aclosing(answer.payloads()) as payloads,
        ):
            async for payload in payloads:
                event = self._parse(payload)
                report(event.message.usage, read=_READ, written=())
                report(event.usage, read=(), written=("output_tokens",))
                block, delta = event.content_block, event.delta
                if text := block.text or delta.text:  # Thinking has a field of its own.
                    spoke = True
                    yield text
                elif block.type == "tool_use":
                    calls[event.index] = _Call(block)
                    call_bytes += len(payload)
                elif delta.partial_json and event.index in calls:
                    calls[event.index].arguments += delta.partial_json
                    call_bytes += len(payload)
                elif ending := delta.stop_reason:
                    break
                if call_bytes > MAX_CALLS_SIZE:
                    raise self._route.error("sent tool calls without end")
            self._check_ending(ending, usable=spoke and not calls)
            if not all(call.block.name for call in calls.values()):
                raise self._route.error("sent a tool call with no name")
            for call in calls.values():
                yield call.whole()
            await answer.drain()

    def _parse(self, payload: bytes) -> _Event:
        try:
            event = _Event.model_validate_json(payload)
        except ValidationError:
            event = _Event()
        if event.error:
            raise self._route.reported(payload)
        if not event.type:
            raise self._route.outage("sent something other than a reply", payload, _CHECK_SERVER)
        return event

    def _check_ending(self, ending: str | None, usable: bool) -> None:
        """Words that were cut short are still a reply. A call that was cut short is never run."""
        route = self._route
        if ending is None:
            raise route.outage("ended its answer before the reply was whole", advice=_CHECK_SERVER)
        if usable or ending in ("end_turn", "tool_use", "stop_sequence"):
            return
        if ending == "max_tokens":
            raise route.error("ran out of tokens before it could reply", advice="Raise max_tokens.")
        raise route.error("stopped without a reply", ending)
