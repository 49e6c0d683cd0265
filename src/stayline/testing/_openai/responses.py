"""The Responses API, streamed and with nothing stored: its rules for input, and its events."""

import time
from collections.abc import Iterator
from typing import Any

from stayline.protocol.prompt import ToolCall
from stayline.testing._replies import require, words

Item = dict[str, Any]


def check_input(body: dict[str, Any]) -> None:
    require(body.get("stream"), "The stand-in serves this route only as a stream.")
    require(body.get("input"), "Missing required parameter: 'input'.")
    items = body["input"] if isinstance(body["input"], list) else []
    calls, outputs = (
        sorted(item["call_id"] for item in items if item.get("type") == kind)
        for kind in ("function_call", "function_call_output")
    )
    require(calls == outputs, "Each function call needs one output with its call_id.")
    for item in items:
        if item.get("type") == "reasoning":
            require(item.get("encrypted_content"), "Items are not persisted here.")


def events(body: dict[str, Any], number: int, text: str, calls: list[ToolCall]) -> Iterator[Item]:
    response = {
        "id": f"resp_{number}",
        "object": "response",
        "created_at": int(time.time()),
        "model": body["model"],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
    }
    output = list(_output(body, number, text, calls))
    yield {"type": "response.created", "response": {**response, "output": []}}
    for at, item in enumerate(output):
        where = {"item_id": item["id"], "output_index": at, "content_index": 0, "logprobs": []}
        for word in words(text) if item["type"] == "message" else ():
            yield {"type": "response.output_text.delta", **where, "delta": word}
        yield {"type": "response.output_item.done", "output_index": at, "item": item}
    asked, written = len(str(body["input"])) // 4, len(text) // 4
    usage = {
        "input_tokens": asked,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens": written,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": asked + written,
    }
    ended = {**response, "status": "completed", "output": output, "usage": usage}
    yield {"type": "response.completed", "response": ended}


def _output(body: dict[str, Any], number: int, text: str, calls: list[ToolCall]) -> Iterator[Item]:
    thought: Item = {"id": f"rs_{number}", "type": "reasoning", "summary": []}
    if "reasoning.encrypted_content" in body.get("include", ()):
        thought["encrypted_content"] = f"sealed-{number}"
    yield thought
    if text:
        yield {
            "id": f"msg_{number}",
            "type": "message",
            "role": "assistant",
            "status": "completed",
            "phase": "commentary" if calls else "final_answer",
            "content": [{"type": "output_text", "text": text, "annotations": []}],
        }
    for at, call in enumerate(calls):
        ids = {"id": f"fc_{number}_{at}", "call_id": call.ref or f"call_{number}_{at}"}
        yield {"type": "function_call", **ids, "name": call.name, "arguments": call.arguments}
