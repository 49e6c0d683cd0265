"""A prompt in the form that chat templates take."""

from typing import Any

from stayline.protocol.prompt import Prompt, ToolCall, as_object, declared

Json = dict[str, Any]

_OPENING = "Hello."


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
    tools = [{"type": "function", "function": declared(tool)} for tool in prompt.tools]
    return {"messages": messages, "tools": tools} if tools else {"messages": messages}


def _id(call: ToolCall) -> str:
    return call.id or call.ref or "call"


def _call(call: ToolCall) -> Json:
    function = {"name": call.name, "arguments": as_object(call.arguments)}
    return {"id": _id(call), "type": "function", "function": function}
