"""Chat Completions: its rules for a history, and its answer."""

import json
import re
import time
from collections.abc import Iterable, Iterator
from typing import Any

from stayline.protocol.prompt import ToolCall
from stayline.testing._replies import words
from stayline.testing._stand_in import Rejected


class Answer:
    def __init__(
        self, body: dict[str, Any], ids: Iterator[int], text: str, calls: list[ToolCall]
    ) -> None:
        self._body, self._text = body, text
        self._calls = [
            {
                "id": call.ref or f"call_{next(ids)}",
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments},
            }
            for call in calls
        ]
        self._ending = {"index": 0, "finish_reason": "tool_calls" if calls else "stop"}
        self._head = {
            "id": f"chatcmpl-{next(ids)}",
            "created": int(time.time()),
            "model": body["model"],
        }
        asked, written = len(json.dumps(body["messages"])) // 4, len(text) // 4
        self._usage = {
            "prompt_tokens": asked,
            "completion_tokens": written,
            "total_tokens": asked + written,
        }

    def whole(self) -> dict[str, Any]:
        said = {"content": self._text or None, "tool_calls": self._calls or None}
        choices = [{**self._ending, "message": {"role": "assistant", **said}}]
        return {**self._head, "object": "chat.completion", "choices": choices, "usage": self._usage}

    def chunks(self) -> Iterator[dict[str, Any]]:
        head = {**self._head, "object": "chat.completion.chunk"}
        for delta in _deltas(self._text, self._calls):
            yield {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
        yield {**head, "choices": [{**self._ending, "delta": {}}]}
        if (self._body.get("stream_options") or {}).get("include_usage"):
            yield {**head, "choices": [], "usage": self._usage}


def require_text(body: dict[str, Any], name: str) -> str:
    value = body.get(name)
    if not value or not isinstance(value, str):
        raise Rejected(400, f"Missing required parameter: '{name}'.")
    return value


def check_history(messages: Any) -> None:
    if not messages or not isinstance(messages, list):
        raise Rejected(400, "'messages' must be an array of at least one message.")
    unanswered: list[str] = []
    for at, message in enumerate(messages):
        role = message.get("role") if isinstance(message, dict) else None
        if role not in ("system", "developer", "user", "assistant", "tool"):
            raise Rejected(400, f"messages[{at}] has no valid role.")
        if message.get("content") is None and not message.get("tool_calls"):
            raise Rejected(400, f"messages[{at}] has no content.")
        if role == "tool":
            if message.get("tool_call_id") not in unanswered:
                raise Rejected(400, f"messages[{at}] answers none of the tool_calls before it.")
            unanswered.remove(message["tool_call_id"])
        elif unanswered:
            break
        elif message.get("tool_calls") is not None:
            unanswered = [require_text(call, "id") for call in message["tool_calls"]]
            if not unanswered or len(set(unanswered)) < len(unanswered):
                raise Rejected(400, f"messages[{at}].tool_calls is empty, or repeats an id.")
    if unanswered:
        raise Rejected(400, f"These tool_calls have no tool message: {', '.join(unanswered)}.")


def _deltas(text: str, calls: list[dict[str, Any]]) -> Iterable[dict[str, Any]]:
    yield {"role": "assistant", "content": "", "refusal": None}
    for word in words(text):
        yield {"content": word}
    for index, call in enumerate(calls):
        function = call["function"]
        yield {"tool_calls": [{**call, "index": index, "function": {**function, "arguments": ""}}]}
        for piece in re.findall(".{1,6}", function["arguments"], re.DOTALL):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}
