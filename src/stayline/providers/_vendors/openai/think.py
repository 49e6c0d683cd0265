"""Asks a language model, by Chat Completions unless it needs the Responses API."""

import logging
import re
from collections.abc import AsyncGenerator, Set
from contextlib import aclosing
from functools import partial
from typing import Any

from stayline.protocol.prompt import Prompt, ToolCall
from stayline.providers._shared.adapter import BEGINS_IN_REASONING, Endpoint
from stayline.providers._shared.http import Answer, ConnectionLost
from stayline.providers._shared.http_think import MAX_CALLS_SIZE, HttpThink
from stayline.providers._shared.optional_params import OptionalParams
from stayline.providers._vendors.openai.chat import chat_fields
from stayline.providers._vendors.openai.completion import Completion
from stayline.providers._vendors.openai.demands import (
    Demand,
    HeedingRoute,
    known_demands,
    meeting_demands,
)
from stayline.providers._vendors.openai.manifest import OpenAIThinkOptions
from stayline.providers._vendors.openai.refs import Refs
from stayline.providers._vendors.openai.reply import Reply
from stayline.providers._vendors.openai.responses import Response, response_fields
from stayline.providers._vendors.openai.routes import CHAT, RESPONSES, Server
from stayline.providers._vendors.openai.tuning import (
    chat_optional_params,
    reasons,
    response_optional_params,
)

_log = logging.getLogger(__name__)
_DEFAULT = OpenAIThinkOptions().model
# Presets stood for these, so stored sessions name them. Each is a small model like the default.
_SUCCEEDED = re.compile(r"gpt-(4o-mini|4\.1-mini|5-mini|5-nano)")


class OpenAIThink(HttpThink[OpenAIThinkOptions]):
    Options = OpenAIThinkOptions

    def __init__(self, options: OpenAIThinkOptions, endpoint: Endpoint, language: str) -> None:
        super().__init__(options, endpoint, language)
        self._server = Server.at(endpoint)
        self._route = self._server.route(CHAT, options.model)
        self.model = self._model(known_demands(endpoint.learnt))
        self.context_tokens = options.context_tokens
        self._can_meet = set(Demand)
        if not _SUCCEEDED.fullmatch(options.model):
            self._can_meet.remove(Demand.LIVE_MODEL)

    def think(self, prompt: Prompt) -> AsyncGenerator[str | ToolCall, None]:
        return meeting_demands(partial(self._ask, prompt), self._can_meet, self.endpoint.learnt)

    def _model(self, demands: Set[Demand]) -> str:
        return _DEFAULT if Demand.LIVE_MODEL in demands else self.options.model

    async def _ask(
        self, prompt: Prompt, demands: Set[Demand]
    ) -> AsyncGenerator[str | ToolCall, None]:
        options, server, model = self.options, self._server, self._model(demands)
        if Demand.LIVE_MODEL in demands - known_demands(self.endpoint.learnt):
            _log.warning("%s is not served, so %s is asked. Set model.", options.model, model)
        by_responses = (
            Demand.RESPONSES_API in demands
            or server.named_route == RESPONSES
            or (options.reasoning_effort == "max" and reasons(model))
        )
        route = server.route(RESPONSES if by_responses else CHAT, model, HeedingRoute)
        refs = Refs(route.url, model)
        body: dict[str, Any] = {"model": model, "stream": True}
        reply: Reply
        if by_responses:
            body |= {**response_fields(prompt, refs, demands), "model": server.deployment or model}
            choices, reply = response_optional_params(options, model), Response(route)
        else:
            body |= chat_fields(prompt, refs, demands)
            choices = chat_optional_params(options, model, server)
            reply = Completion(route, [tool.name for tool in prompt.tools])
        optional = OptionalParams(choices, self.endpoint.learnt)
        async with optional.post(route, body, self.endpoint.extra) as answer:
            async with aclosing(self._read(answer, reply)) as texts:
                async for text in texts:
                    yield text
            for call in reply.ended():
                yield ToolCall(call.name, call.arguments, refs.of(call.given))
            await answer.drain()

    async def _read(self, answer: Answer, reply: Reply) -> AsyncGenerator[str, None]:
        try:
            async with aclosing(answer.payloads()) as payloads:
                async for payload in payloads:
                    text = reply.add(payload)
                    if reply.reasoned:
                        self.endpoint.learnt[BEGINS_IN_REASONING] = False
                    if text:
                        yield text
                    if reply.over:
                        return
                    if reply.held_bytes > MAX_CALLS_SIZE:
                        raise self._route.error("sent tool calls or reasoning without end")
        except ConnectionLost:
            if not reply.finish_reason:
                raise
        if answer.media_type == "application/json":  # The server does not stream.
            reply.add(b"[DONE]")
