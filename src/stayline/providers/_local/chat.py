"""A prompt in the form that chat templates take, and cut down to fit a context."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from stayline.protocol.prompt import ChatMessage, Prompt, ToolCall

Json = dict[str, Any]

_OPENING = "Hello."
_DROP_STEP = 8
_SHORTEST_CLIP = 200


def chat_request(prompt: Prompt) -> Json:
    """Many templates insist that the user goes first, and that the two sides take turns."""
    messages: list[Json] = []
    if not prompt.messages or prompt.messages[0].role != "user":
        messages.append({"role": "user", "content": _OPENING})
    for message in prompt.messages:
        if message.role != "tool" and messages and messages[-1]["role"] == message.role:
            messages[-1]["content"] = f"{messages[-1]['content']} {message.content}".strip()
        else:
            messages.append({"role": message.role, "content": message.content})
        if message.tool_calls:
            messages[-1]["tool_calls"] = [_call(call) for call in message.tool_calls]
        if message.answers:
            messages[-1] |= {"tool_call_id": _id(message.answers), "name": message.answers.name}
    if prompt.instructions:
        messages.insert(0, {"role": "system", "content": prompt.instructions})
    tools = [
        {
            "type": "function",
            "function": t.model_dump(include={"name", "description", "parameters"}),
        }
        for t in prompt.tools
    ]
    return {"messages": messages, "tools": tools} if tools else {"messages": messages}


def _id(call: ToolCall) -> str:
    return call.id or call.ref or "call"


def _call(call: ToolCall) -> Json:
    try:
        valid = isinstance(json.loads(call.arguments), dict)
    except ValueError:
        valid = False
    # llama.cpp refuses the whole prompt over one past call with malformed arguments.
    function = {"name": call.name, "arguments": call.arguments if valid else "{}"}
    return {"id": _id(call), "type": "function", "function": function}


def shortened(prompt: Prompt, excess: float) -> Prompt | None:
    """The prompt less about this share of its text, or None if nothing more can go.

    The oldest messages go first. The latest exchange stays, but its longest message is clipped.
    """
    messages = prompt.messages
    surplus = excess * (len(prompt.instructions) + sum(map(_size, messages)))
    if cut := _cut(messages, surplus):
        return replace(prompt, messages=messages[cut:])
    longest = max(messages, key=lambda message: len(message.content), default=None)
    if longest is None or len(longest.content) <= _SHORTEST_CLIP:
        return None
    keep = max(_SHORTEST_CLIP, int((len(longest.content) - surplus) * 0.9)) // 2 - 3
    clipped = replace(longest, content=f"{longest.content[:keep]} ... {longest.content[-keep:]}")
    return replace(prompt, messages=tuple(clipped if m is longest else m for m in messages))


def _size(message: ChatMessage) -> int:
    """Characters, with an allowance for what the template adds."""
    return 20 + len(message.content) + sum(60 + len(c.arguments) for c in message.tool_calls)


def _cut(messages: Sequence[ChatMessage], surplus: float) -> int:
    """How many messages to drop. Cutting only before a user's keeps calls with their results."""
    count = 0
    while count < len(messages) and surplus > 0:
        surplus -= _size(messages[count])
        count += 1
    starts = [n for n, message in enumerate(messages) if message.role == "user"]
    # In steps, so that the next few turns make the same cut and find their prompt cached.
    stepped = count + -count % _DROP_STEP
    for least in stepped, count:
        if later := [n for n in starts if n >= least]:
            return later[0]
    return starts[-1] if starts else 0
