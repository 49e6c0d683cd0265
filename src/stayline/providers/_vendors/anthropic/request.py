"""The body of a request for a message. No I/O."""

import re
from collections.abc import Mapping
from typing import Any

from stayline.protocol.prompt import Prompt
from stayline.protocol.specs import ToolSpec
from stayline.providers._shared.alternation import Turn, past_tools, turns_of
from stayline.providers._shared.optional_params import Choices
from stayline.providers._shared.schemas import offered
from stayline.providers._vendors.anthropic.manifest import AnthropicThinkOptions

_LEAST_THINKING: list[dict[str, Any]] = [
    {"thinking": {"type": "disabled"}},
    {"thinking": {"type": "between_tools"}},
    {"output_config": {"effort": "low"}},
    {},
]
# With thinking off, it writes its reasons for a tool call into the text, which would be spoken.
_NARRATES = re.compile(r"claude-haiku-5[-.]5", re.IGNORECASE)


def optional_params_of(options: AnthropicThinkOptions, extra: Mapping[str, Any]) -> Choices:
    """Some models cannot stop thinking. Some take one sampling option only, and some none."""
    optional: dict[str, list[dict[str, Any]]] = {}
    for name in ("top_p", "temperature"):
        if (value := getattr(options, name)) is not None:
            optional[name] = [{name: value}, {}]
    if "thinking" not in extra:
        narrates = _NARRATES.search(options.model)
        optional["thinking|effort"] = _LEAST_THINKING[2:] if narrates else _LEAST_THINKING
    return optional


def body_of(prompt: Prompt, options: AnthropicThinkOptions) -> dict[str, Any]:
    turns = turns_of(prompt)
    tools = [_tool(tool) for tool in prompt.tools or past_tools(turns)]
    return {
        "model": options.model,
        "max_tokens": options.max_tokens,
        "stream": True,
        "system": prompt.instructions.strip() or None,
        "messages": [_message(turn) for turn in turns],
        "tools": tools or None,
        "tool_choice": {"type": "none"} if tools and not prompt.tools else None,
    }


def _message(turn: Turn) -> dict[str, Any]:
    texts = [{"type": "text", "text": text} for text in turn.texts]
    if turn.by_model:
        calls = [
            {"type": "tool_use", "id": use.id, "name": use.name, "input": use.arguments}
            for use in turn.uses
        ]
        return {"role": "assistant", "content": [*texts, *calls]}
    results = [
        {"type": "tool_result", "tool_use_id": use.id}
        | ({"content": use.result} if use.result.strip() else {})
        for use in turn.uses
    ]
    images = [
        {
            "type": "image",
            "source": {"type": "base64", "media_type": i.media_type, "data": i.base64},
        }
        for i in turn.images
    ]
    return {"role": "user", "content": [*results, *images, *texts]}


def _tool(tool: ToolSpec) -> dict[str, Any]:
    told = offered(tool)
    described = {"description": told["description"]} if told["description"] else {}
    return {"name": tool.name, **described, "input_schema": told["parameters"]}
