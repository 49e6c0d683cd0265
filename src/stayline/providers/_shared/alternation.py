"""Any history, made fit for a vendor, which may want the user and the model to take turns."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from stayline.protocol.prompt import Image, Prompt, ToolCall
from stayline.protocol.specs import ToolSpec

_OPENING = "[The conversation begins.]"
_GO_ON = "[Go on.]"


@dataclass(slots=True)
class Use:
    """A call and its result. The name and id are valid, and the id is unique."""

    call: ToolCall
    id: str
    name: str
    arguments: dict[str, Any]
    result: str = "Outcome unknown."


@dataclass(slots=True)
class Turn:
    """The model's turn makes its `uses`, and the user's turn after it holds their results."""

    by_model: bool
    texts: list[str] = field(default_factory=list)
    uses: list[Use] = field(default_factory=list)
    images: tuple[Image, ...] = ()


def turns_of(prompt: Prompt) -> list[Turn]:
    """Turns that alternate, that start and end with the user's, and of which none is empty."""
    turns = [Turn(by_model=False)]
    for turn in turns_as_said(prompt):
        if (last := turns[-1]).by_model == turn.by_model:
            last.texts += turn.texts
            last.uses += turn.uses
            last.images += turn.images
        else:
            turns.append(turn)
    if not turns[0].texts:
        turns[0].texts.append(_OPENING)
    if turns[-1].by_model:
        turns.append(Turn(by_model=False, texts=[_GO_ON]))
    return turns


def turns_as_said(prompt: Prompt) -> list[Turn]:
    """A turn for each message that is not empty, with each call followed by exactly one result."""
    turns: list[Turn] = []
    unanswered: list[Use] = []
    ids: set[str] = set()
    for message in prompt.messages:
        if message.role == "tool":
            for at, use in enumerate(unanswered):
                if message.answers and message.answers.id == use.call.id:
                    unanswered.pop(at).result = message.content
                    break
            continue
        text, by_model = message.content.strip(), message.role == "assistant"
        uses = [_use(call, ids) for call in message.tool_calls] if by_model else []
        if text or uses:
            turns.append(Turn(by_model, [text] if text else [], uses))
        if uses:
            turns.append(Turn(by_model=False, uses=list(uses)))
            unanswered += uses
    if prompt.messages and (images := prompt.messages[-1].images):
        turns.append(Turn(by_model=False, images=images))
    return turns


def past_tools(turns: list[Turn]) -> list[ToolSpec]:
    """With no tools on offer, those in the history are declared, and calling is turned off."""
    names = dict.fromkeys(use.name for turn in turns for use in turn.uses)
    return [ToolSpec(name=name) for name in names]


def _use(call: ToolCall, taken: set[str]) -> Use:
    call_id = _identifier(call.id)
    while call_id in taken:
        call_id += f"_{len(taken)}"
    taken.add(call_id)
    return Use(call, call_id, _identifier(call.name), _as_object(call.arguments))


def _identifier(text: str) -> str:
    text = re.sub(r"[^A-Za-z0-9_-]", "_", text)
    return (text if re.match("[A-Za-z_]", text) else f"call_{text}")[:64]


def _as_object(arguments: str) -> dict[str, Any]:
    try:
        parsed = json.loads(arguments)
        json.dumps(parsed, allow_nan=False)
    except (ValueError, RecursionError):
        return {}
    return parsed if isinstance(parsed, dict) else {}
