"""Our messages as the vendor's conversation items."""

from base64 import b64encode
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

from stayline.protocol.prompt import ChatMessage

Item = dict[str, Any]
_CARRY_ON = (
    "The conversation above is still going on. Continue it in the same language, "
    "and do not greet the user again."
)


def seed(messages: Sequence[ChatMessage]) -> Iterator[Item]:
    """Calls get new ids, since another vendor's may be too long, repeated or missing."""
    numbers, unanswered = count(1), list[str]()
    for message in messages:
        if message.role == "tool":
            if unanswered:
                yield _output(unanswered.pop(0), message.content)
            continue
        if message.content:
            yield _text(message.role, message.content)
        unanswered = [f"call_seeded_{next(numbers)}" for _ in message.tool_calls]
        for call_id, call in zip(unanswered, message.tool_calls, strict=True):
            fields = {"call_id": call_id, "name": call.name, "arguments": call.arguments}
            yield {"type": "function_call", **fields}
    if any(message.role == "assistant" for message in messages):
        yield _text("system", _CARRY_ON)


def new_message(message: ChatMessage) -> Item:
    if message.answers:
        return _output(message.answers.ref, message.content)
    return _text(message.role, message.content)


def image(data: bytes, media_type: str) -> Item:
    url = f"data:{media_type};base64,{b64encode(data).decode()}"
    content = [{"type": "input_image", "image_url": url}]
    return {"type": "message", "role": "user", "content": content}


def _text(role: str, text: str) -> Item:
    kind = "output_text" if role == "assistant" else "input_text"
    return {"type": "message", "role": role, "content": [{"type": kind, "text": text}]}


def _output(call_id: str, output: str) -> Item:
    return {"type": "function_call_output", "call_id": call_id, "output": output}
