"""The Responses API, where some models alone take tools: the request, and its stream. No I/O."""

import json
from collections.abc import Iterator, Set
from typing import Any

from pydantic import Field, ValidationError

from stayline.protocol.base import Output
from stayline.protocol.prompt import Prompt, as_object
from stayline.providers._shared.alternation import Turn, turns_as_said, turns_of
from stayline.providers._shared.http import Route
from stayline.providers._shared.schemas import offered
from stayline.providers._shared.usage import report
from stayline.providers._vendors.openai.demands import Demand
from stayline.providers._vendors.openai.refs import Given, Refs
from stayline.providers._vendors.openai.reply import Call, Reply
from stayline.providers._vendors.openai.routes import CHECK_SERVER

Item = dict[str, Any]
_CUT_SHORT = {"max_output_tokens": "length", "content_filter": "content_filter"}


def response_fields(prompt: Prompt, refs: Refs, demands: Set[Demand]) -> dict[str, Any]:
    """Nothing is stored at the vendor, so its reasoning comes to us encrypted, and goes back."""
    turns = turns_as_said(prompt) or turns_of(prompt)
    # Unless told otherwise, this API would make every property of a tool a required one.
    tools = [{"type": "function", **offered(tool), "strict": False} for tool in prompt.tools]
    return {
        "instructions": prompt.instructions or None,
        "input": [
            item
            for turn in turns
            for item in (_model_items(turn, refs, demands) if turn.by_model else _user_items(turn))
        ],
        "tools": tools or None,
        "store": False,
        "include": ["reasoning.encrypted_content"],
    }


def _user_items(turn: Turn) -> Iterator[Item]:
    parts: list[Item] = [{"type": "input_text", "text": text} for text in turn.texts]
    for image in turn.images:
        url = f"data:{image.media_type};base64,{image.base64}"
        parts.append({"type": "input_image", "image_url": url, "detail": "auto"})
    if parts:
        yield {"role": "user", "content": parts}


def _model_items(turn: Turn, refs: Refs, demands: Set[Demand]) -> Iterator[Item]:
    given = [refs.given(use.call) for use in turn.uses]
    kept = {name: value for each in given for name, value in each.on_message.items()}
    if Demand.REASONING_NEVER not in demands and isinstance(kept.get("reasoning"), list):
        yield from kept["reasoning"]
    phase = {"phase": kept["phase"]} if kept.get("phase") else {}
    yield from ({"role": "assistant", "content": text, **phase} for text in turn.texts)
    uses = {each.id or use.id: use for each, use in zip(given, turn.uses, strict=True)}
    for call_id, use in uses.items():
        function = {"name": use.name, "arguments": as_object(use.call.arguments)}
        yield {"type": "function_call", "call_id": call_id, **function}
    for call_id, use in uses.items():
        yield {"type": "function_call_output", "call_id": call_id, "output": use.result}


class _Item(Output):
    type: str = ""
    call_id: str = ""
    name: str = ""
    arguments: Any = ""
    phase: str | None = None
    summary: Any = None
    encrypted_content: str | None = None


class _Response(Output):
    usage: Any = None
    error: Any = None
    incomplete_details: dict[str, Any] | None = None


class _Event(Output):
    type: str
    delta: Any = ""
    item: _Item = Field(default_factory=_Item)
    response: _Response = Field(default_factory=_Response)


class Response(Reply):
    def __init__(self, route: Route) -> None:
        super().__init__(route)
        self._asked: list[Call] = []
        self._kept: dict[str, Any] = {}

    def add(self, payload: bytes) -> str:
        try:
            event = _Event.model_validate_json(payload)
        except ValidationError:
            what = "sent something other than a reply"
            raise self._route.outage(what, payload, CHECK_SERVER) from None
        response = event.response
        match event.type:
            case "response.output_text.delta" | "response.refusal.delta":
                self.spoke = True
                return str(event.delta)
            case "response.output_item.done":
                self.held_bytes += len(payload)
                self._take(event.item)
            case "response.completed" | "response.incomplete":
                report(response.usage, read=("input_tokens",), written=("output_tokens",))
                reason = (response.incomplete_details or {}).get("reason")
                self.finish_reason = _CUT_SHORT.get(reason, "error") if reason else "stop"
                self.over = True
            case "response.failed":
                raise self._route.reported(json.dumps({"error": response.error}).encode())
            case "error":
                raise self._route.reported(payload)
        return ""

    def _take(self, item: _Item) -> None:
        if item.type == "function_call":
            self._asked.append(Call(item.name, str(item.arguments or "{}"), Given(item.call_id)))
        elif item.type == "reasoning" and item.encrypted_content:
            # With its id, it would be refused unless all that followed it came back word for word.
            kept = item.model_dump(include={"type", "summary", "encrypted_content"})
            self._kept.setdefault("reasoning", []).append(kept)
        elif item.phase:
            self._kept["phase"] = item.phase

    def _calls(self) -> list[Call]:
        if self._asked:
            self._asked[0].given.on_message = self._kept
        return self._asked
