"""A stand-in for Anthropic's Messages API."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

from stayline.protocol.specs import Role
from stayline.testing._replies import ReplyingStandIn, require, words
from stayline.testing._stand_in import Rejected, Request, Response

_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    404: "not_found_error",
    429: "rate_limit_error",
    503: "overloaded_error",
}
_IDENTIFIER = re.compile(r"[A-Za-z0-9_-]+")


class AnthropicStandIn(ReplyingStandIn):
    """Anthropic on loopback, following a script.

        with AnthropicStandIn(replies=[ToolCall("lookup"), "It has shipped."]) as vendor:
            think = {"provider": "anthropic", "base_url": vendor.base_url}

    Replies are used in order, and the last one repeats. A reply is text, a tool call, a list of
    both, or a function of the request. With `api_key`, a request that lacks that key is refused.
    Like the real Haiku 5.5, that model explains each call aloud if its thinking is turned off.
    """

    _too_long = "prompt is too long: {size} tokens > {limit} maximum"
    _roles: ClassVar[Mapping[str, Role]] = {"/v1/messages": "think"}

    def _error(self, status: int, message: str) -> object:
        error = {"type": _ERROR_TYPES.get(status, "api_error"), "message": message}
        return {"type": "error", "error": error, "request_id": None}

    def _answer(self, request: Request) -> Response:
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        if self.api_key and request.headers.get("x-api-key", bearer) != self.api_key:
            raise Rejected(401, "The request holds no valid key.")
        require("anthropic-version" in request.headers, "Send an anthropic-version header.")
        body = request.body
        try:
            _check(body)
        except (AttributeError, KeyError, TypeError) as error:
            raise Rejected(400, f"The request has the wrong shape: {error!r}.") from None
        text, calls = self._reply(request)
        unthinking = body.get("thinking", {}).get("type") == "disabled"
        if calls and unthinking and "claude-haiku-5-5" in body["model"]:
            text = f"The user needs {calls[0].name}, so I should call it. {text}"
        blocks: list[dict[str, Any]] = [{"type": "text", "text": text}] if text else []
        for call in calls:
            call_id = call.ref or f"toolu_{next(self._ids)}"
            blocks.append(
                {"type": "tool_use", "id": call_id, "name": call.name, "input": call.arguments}
            )
        ending = {"stop_reason": "tool_use" if calls else "end_turn", "stop_sequence": None}
        usage = {"input_tokens": len(json.dumps(body)) // 4, "output_tokens": len(text) // 4}
        message = {
            "id": f"msg_{next(self._ids)}",
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "usage": usage,
        }
        if not body.get("stream"):
            content = [b | {"input": json.loads(b["input"])} if "input" in b else b for b in blocks]
            return Response([json.dumps({**message, **ending, "content": content}).encode()])
        events = [
            _event("message_start", message={**message, "content": [], "stop_reason": None}),
            _event("ping"),
            *(event for at, block in enumerate(blocks) for event in _block_events(at, block)),
            _event("message_delta", delta=ending, usage=usage),
            _event("message_stop"),
        ]
        return Response(events, "text/event-stream")


def _check(body: dict[str, Any]) -> None:
    for name in ("model", "max_tokens", "messages"):
        require(body.get(name), f"{name} is missing or empty.")
    tools = body.get("tools", [])
    require(tools or "tool_choice" not in body, "tool_choice needs tools.")
    for tool in tools:
        schema = tool["input_schema"]
        require(_IDENTIFIER.fullmatch(tool["name"]), "A tool's name is not valid.")
        require(schema.get("type") == "object", "input_schema must describe an object.")
        require(not schema.keys() & {"allOf", "anyOf", "oneOf"}, "input_schema is a combination.")
    require(body["messages"][0]["role"] == "user", "The first message must be the user's.")
    require(body["messages"][-1]["role"] == "user", "The last message must be the user's.")
    seen: set[str] = set()
    unanswered: list[str] = []
    for at, message in enumerate(body["messages"]):
        where, content = f"messages.{at}", message["content"]
        require(message["role"] in ("user", "assistant"), f"{where} has no valid role.")
        require(content, f"{where} is empty.")
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        require(sorted(results) == sorted(unanswered), f"{where} must answer each tool_use before.")
        leading = all(block["type"] == "tool_result" for block in blocks[: len(results)])
        require(leading, f"{where} must start with its tool_result blocks.")
        unanswered = []
        for block in blocks:
            if block["type"] == "text":
                require(block["text"].strip(), f"{where} has a blank text block.")
                require(not re.search("[\ud800-\udfff]", block["text"]), f"{where} is not Unicode.")
            elif block["type"] == "tool_use":
                require(tools, f"{where} holds a tool_use, so the request needs tools.")
                valid = _IDENTIFIER.fullmatch(block["id"]) and block["id"] not in seen
                require(valid, f"{where} has a tool_use id that is not valid, or not unique.")
                require(isinstance(block["input"], dict), f"{where}: input must be an object.")
                seen.add(block["id"])
                unanswered.append(block["id"])


def _block_events(index: int, block: dict[str, Any]) -> Iterable[bytes]:
    if block["type"] == "text":
        start = block | {"text": ""}
        deltas = [{"type": "text_delta", "text": word} for word in words(block["text"])]
    else:
        start = block | {"input": {}}
        arguments = "" if block["input"] == "{}" else block["input"]
        pieces = ["", *re.findall(".{1,6}", arguments, re.DOTALL)]
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
    yield _event("content_block_start", index=index, content_block=start)
    for delta in deltas:
        yield _event("content_block_delta", index=index, delta=delta)
    yield _event("content_block_stop", index=index)


def _event(kind: str, **fields: object) -> bytes:
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode()
