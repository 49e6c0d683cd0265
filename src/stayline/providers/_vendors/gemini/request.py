"""The body of a request for content. No I/O."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, urlencode

from stayline.protocol.prompt import Prompt
from stayline.protocol.specs import ToolSpec
from stayline.providers._shared.alternation import Turn, Use, past_tools, turns_of
from stayline.providers._shared.optional_params import Choices
from stayline.providers._vendors.gemini.manifest import GeminiThinkOptions
from stayline.providers._vendors.gemini.wire import version_of

_UNSIGNED = "skip_thought_signature_validator"  # Stands for a call that this model did not make.
_BUDGETS = {"low": 1_024, "medium": 8_192, "high": 24_576}
# Google serves these names with 3.x models. A gateway may still serve the models themselves.
_REROUTED = re.compile(r"(models/)?gemini-2\.5-(flash|pro)(-\d{3})?")
_THINKING_REFUSED = "thinking|budget|contains an invalid argument"  # Some say no more than that.


def ref_of(model: str, call_id: str, signature: str) -> str:
    """What must go back with a call. It names the model, since no other can check the signature."""
    return f"gemini:{model}?{urlencode({'id': call_id, 'signature': signature})}"


def camel_cased(extra: Mapping[str, Any]) -> dict[str, Any]:
    """The API takes either spelling of a field, but not both at once."""
    fields = {re.sub("_([a-z])", lambda m: m[1].upper(), k): v for k, v in extra.items()}
    for name in ("generationConfig", "thinkingConfig"):
        if isinstance(config := fields.get(name), dict):
            fields[name] = camel_cased(config)
    return fields


def optional_params_of(options: GeminiThinkOptions, extra: Mapping[str, Any]) -> Choices:
    """Unless more is asked for, the least thinking that the model allows."""
    config, effort = extra.get("generationConfig"), options.reasoning_effort or "none"
    if isinstance(config, dict) and "thinkingConfig" in config:
        return {}
    least = effort not in _BUDGETS
    settings: list[dict[str, Any]] = []
    if _is_modern(options.model):
        levels = ("MINIMAL", "LOW") if least else (effort.upper(),)
        settings += [{"thinkingLevel": level} for level in levels]
    if version_of(options.model) < (3, 0):
        budgets = (0, 128) if least else (_BUDGETS[effort],)
        settings += [{"thinkingBudget": budget} for budget in budgets]
    choices = [{"generationConfig": {"thinkingConfig": setting}} for setting in settings]
    return {_THINKING_REFUSED: [*choices, {}] if least else choices}


def ignored_options(options: GeminiThinkOptions) -> list[str]:
    """From 3.5 on, a model samples in its own way, whatever it is sent."""
    ignores = version_of(options.model) >= (3, 5) or _REROUTED.fullmatch(options.model)
    return [n for n in ("temperature", "top_p") if ignores and getattr(options, n) is not None]


def _is_modern(model: str) -> bool:
    """Older models count thinking in tokens, and sign no call."""
    return version_of(model) >= (3, 0) or bool(_REROUTED.fullmatch(model))


def body_of(prompt: Prompt, options: GeminiThinkOptions) -> dict[str, Any]:
    turns, instructions = turns_of(prompt), prompt.instructions.strip()
    tools = [_declaration(tool) for tool in prompt.tools or past_tools(turns)]
    no_calls = {"functionCallingConfig": {"mode": "NONE"}}
    config = {
        "temperature": options.temperature,
        "topP": options.top_p,
        "maxOutputTokens": options.max_tokens,
    }
    return {
        "systemInstruction": {"parts": [{"text": instructions}]} if instructions else None,
        "contents": [content for turn in turns for content in _contents(turn, options.model)],
        "tools": [{"functionDeclarations": tools}] if tools else None,
        "toolConfig": no_calls if tools and not prompt.tools else None,
        "generationConfig": {name: value for name, value in config.items() if value is not None},
    }


def _contents(turn: Turn, model: str) -> list[dict[str, Any]]:
    texts = [{"text": "\n".join(turn.texts)}] if turn.texts else []
    if turn.by_model:
        calls = [_call(use, model) for use in turn.uses]
        if calls and _is_modern(model):  # Of parallel calls, only the first is signed.
            calls[0].setdefault("thoughtSignature", _UNSIGNED)
        return [{"role": "model", "parts": [*texts, *calls]}]
    results = [
        {"functionResponse": {**_named(use, model), "response": {"output": use.result}}}
        for use in turn.uses
    ]
    images = [{"inlineData": {"mimeType": i.media_type, "data": i.base64}} for i in turn.images]
    # Results stand alone: there must be as many parts as there were calls.
    return [{"role": "user", "parts": parts} for parts in (results, [*images, *texts]) if parts]


def _call(use: Use, model: str) -> dict[str, Any]:
    part: dict[str, Any] = {"functionCall": {**_named(use, model), "args": use.arguments}}
    if signature := _kept(use, model).get("signature"):
        part["thoughtSignature"] = signature
    return part


def _named(use: Use, model: str) -> dict[str, str]:
    call_id = _kept(use, model).get("id")
    return {"name": use.name, "id": call_id} if call_id else {"name": use.name}


def _kept(use: Use, model: str) -> dict[str, str]:
    mark, _, fields = use.call.ref.rpartition("?")
    return dict(parse_qsl(fields)) if mark == f"gemini:{model}" else {}


def _declaration(tool: ToolSpec) -> dict[str, Any]:
    declaration: dict[str, Any] = {"name": tool.name, "description": tool.description or tool.name}
    schema = {key: value for key, value in tool.parameters.items() if key != "$schema"}
    if any(value for key, value in schema.items() if key not in ("type", "title", "description")):
        # Unlike `parameters`, this field takes JSON Schema as it is, with `$defs` and the like.
        declaration["parametersJsonSchema"] = {**schema, "type": "object"}
    return declaration
