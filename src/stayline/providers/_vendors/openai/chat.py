"""A prompt as the messages and tools of Chat Completions. No I/O."""

import re
from collections.abc import Iterator, Set
from hashlib import sha256
from typing import Any

from stayline.protocol.prompt import Prompt, as_object
from stayline.providers._shared.alternation import Turn, turns_as_said, turns_of
from stayline.providers._shared.schemas import offered
from stayline.providers._vendors.openai.demands import Demand
from stayline.providers._vendors.openai.refs import Given, Refs

Message = dict[str, Any]


def chat_fields(prompt: Prompt, refs: Refs, demands: Set[Demand]) -> dict[str, Any]:
    alternate = Demand.ALTERNATING_ROLES in demands or Demand.NO_SYSTEM_ROLE in demands
    turns = turns_of(prompt) if alternate else turns_as_said(prompt)
    messages: list[Message] = []
    if Demand.NO_SYSTEM_ROLE in demands:
        turns[0].texts[:0] = filter(None, [prompt.instructions])
    elif prompt.instructions or not turns:
        messages.append({"role": "system", "content": prompt.instructions})
    for turn in turns:
        if turn.by_model:
            messages += _model_messages(turn, refs, demands)
        elif turn.texts or turn.images:
            if turn.uses:  # Where roles must alternate, a result is not the model's turn.
                messages.append({"role": "assistant", "content": "OK."})
            messages.append({"role": "user", "content": _user_content(turn)})
    if Demand.REASONING_ALWAYS in demands:
        for message in messages:
            if message["role"] == "assistant" and not message.get("reasoning_content"):
                message["reasoning_content"] = " "  # Kimi takes an empty one for none.
    tools = [{"type": "function", "function": offered(tool)} for tool in prompt.tools]
    return {"messages": messages, "tools": tools or None}


def _user_content(turn: Turn) -> str | list[dict[str, Any]]:
    text = "\n".join(turn.texts)
    if not turn.images:
        return text
    urls = (f"data:{image.media_type};base64,{image.base64}" for image in turn.images)
    images = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    return [{"type": "text", "text": text}, *images] if text else images


def _model_messages(turn: Turn, refs: Refs, demands: Set[Demand]) -> Iterator[Message]:
    """What the model said, and then the result of each of its calls."""
    text, kept = "\n".join(turn.texts), dict[str, Any]()
    calls: dict[str, dict[str, Any]] = {}
    for use in turn.uses:
        given = refs.given(use.call)
        if Demand.REASONING_NEVER in demands:
            given = Given(given.id)
        call_id = given.id if given.id and given.id not in calls else use.id
        if Demand.SHORT_CALL_IDS in demands and not re.fullmatch("[A-Za-z0-9]{9}", call_id):
            call_id = sha256(use.id.encode()).hexdigest()[:9]
        function = {"name": use.name, "arguments": as_object(use.call.arguments)}
        calls[call_id] = given.on_call | {"id": call_id, "type": "function", "function": function}
        kept |= given.on_message
    content: Any = text or None
    if isinstance(parts := kept.get("content"), list):
        content = [*parts, {"type": "text", "text": text}] if text else parts
    asked = {"tool_calls": list(calls.values())} if calls else {}
    yield kept | {"role": "assistant", "content": content, **asked}
    for call_id, use in zip(calls, turn.uses, strict=False):
        yield {"role": "tool", "tool_call_id": call_id, "content": use.result}
