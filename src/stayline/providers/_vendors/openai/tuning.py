"""A think provider's options, as the fields that each model takes. No I/O."""

import re
from typing import Any

from stayline.providers._vendors.groq.manifest import GroqThinkOptions
from stayline.providers._vendors.openai.manifest import OpenAIThinkOptions
from stayline.providers._vendors.openai.routes import Server

Alternatives = list[dict[str, Any]]
_REASONS = re.compile(r"o\d|gpt-[5-9]")
_MAY_STOP_REASONING = re.compile(r"(openai/)?gpt-(5\.\d|[6-9])")
_EFFORT_REFUSED = r"reasoning.effort|'(none|minimal)' is not supported"
_GROQ_EFFORTS = {"minimal": "low", "xhigh": "high", "max": "high"}


def reasons(model: str) -> bool:
    """Whether it is named like one of OpenAI's reasoning models."""
    return bool(_REASONS.match(model))


def chat_optional_params(
    options: OpenAIThinkOptions, model: str, server: Server
) -> dict[str, Alternatives]:
    optional = _sampling(options)
    optional[_EFFORT_REFUSED] = [{"reasoning_effort": each} for each in _efforts(options, model)]
    if options.max_tokens:
        # Ollama ignores the newer name, and OpenAI's reasoning models refuse the older one.
        names = ["max_tokens", "max_completion_tokens"]
        if server.is_openai or isinstance(options, GroqThinkOptions) or reasons(model):
            names.reverse()
        optional["max_completion_tokens"] = [{name: options.max_tokens} for name in names]
    if server.is_openai or server.azure_query:  # Some others refuse it.
        optional["stream_options"] = [{"stream_options": {"include_usage": True}}, {}]
    return optional


def response_optional_params(options: OpenAIThinkOptions, model: str) -> dict[str, Alternatives]:
    return _sampling(options) | {
        _EFFORT_REFUSED: [
            {"reasoning": {"effort": each}} if each else {} for each in _efforts(options, model)
        ],
        "max_output_tokens": [{"max_output_tokens": options.max_tokens}],
    }


def _sampling(options: OpenAIThinkOptions) -> dict[str, Alternatives]:
    """A model that is reasoning takes neither of these."""
    values = {"temperature": options.temperature, "top_p": options.top_p}
    return {f"unsupported.{{0,99}}{k}": [{k: v}, {}] for k, v in values.items() if v is not None}


def _efforts(options: OpenAIThinkOptions, model: str) -> list[str | None]:
    """Best first. Unless more is asked for, the least that the model allows."""
    effort = options.reasoning_effort
    if isinstance(options, GroqThinkOptions):  # It has fewer levels, and gpt-oss always thinks.
        if "gpt-oss" in model and effort in (None, "none"):
            return ["low"]
        return [_GROQ_EFFORTS.get(effort, effort) if effort else None]
    if effort == "minimal":
        return ["minimal", "none", "low"]
    if effort not in (None, "none"):
        return [effort]
    if effort or _MAY_STOP_REASONING.match(model):
        return ["none", "low", None]
    return [None, "none", "low"]  # A deployment's name says nothing, but its refusal does.
