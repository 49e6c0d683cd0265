"""A stand-in for the Gemini API's routes that generate content."""

import base64
import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

from stayline.protocol.prompt import ToolCall
from stayline.protocol.specs import Role
from stayline.testing._replies import ReplyingStandIn, require, words
from stayline.testing._stand_in import Rejected, Request, Response

_STATUSES = {
    400: "INVALID_ARGUMENT",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}
_BAD_KEY = "The key is not one of ours."
_SIGNATURE = base64.b64encode(b"signed by the stand-in").decode()
_UNSIGNED = "skip_thought_signature_validator"
_REROUTED = {"gemini-2.5-flash": "gemini-3.5-flash-lite", "gemini-2.5-pro": "gemini-3.8-flash"}
_NO_MINIMAL = ("gemini-3.1-pro", "gemini-3.7", "gemini-3.8", "gemini-4")
_SCHEMA_FIELDS = {
    *("type", "format", "title", "description", "nullable", "enum", "default", "example"),
    *("items", "minItems", "maxItems", "minLength", "maxLength", "pattern", "minimum", "maximum"),
    *("properties", "required", "minProperties", "maxProperties", "propertyOrdering", "anyOf"),
}


class GeminiStandIn(ReplyingStandIn):
    """Gemini on loopback, following a script.

        with GeminiStandIn(replies=[ToolCall("lookup"), "It has shipped."]) as vendor:
            think = {"provider": "gemini", "base_url": vendor.base_url}

    Replies are used in order, and the last one repeats. A reply is text, a tool call, a list of
    both, or a function of the request. With `api_key`, a request that lacks that key is refused.
    Calls are signed, and must come back with their signatures. Each model refuses the thinking
    settings that the real one does.
    """

    _too_long = "The input token count ({size}) exceeds the maximum allowed ({limit})."
    _roles: ClassVar[Mapping[str, Role]] = {
        "/v1*/models/*:streamGenerateContent": "think",
        "/v1*/models/*:generateContent": "think",
    }

    def _error(self, status: int, message: str) -> object:
        details, kind = [], "type.googleapis.com/google.rpc."
        if message == _BAD_KEY:
            details.append({"@type": f"{kind}ErrorInfo", "reason": "API_KEY_INVALID"})
        if status == 429 and self.retry_after:
            details.append({"@type": f"{kind}RetryInfo", "retryDelay": f"{self.retry_after}s"})
        name = _STATUSES.get(status, "INTERNAL")
        return {"error": {"code": status, "message": message, "status": name, "details": details}}

    def _refusal(self, status: int, message: str) -> Response:
        return replace(super()._refusal(status, message), headers={})  # There is no Retry-After.

    def _answer(self, request: Request) -> Response:
        offered = request.headers.get("x-goog-api-key")
        if self.api_key and not offered:
            raise Rejected(403, "This route is closed to unregistered callers.")
        require(not self.api_key or offered == self.api_key, _BAD_KEY)
        model, _, method = request.path.partition("/models/")[2].rpartition(":")
        model = _REROUTED.get(model, model)
        try:
            _check_thinking(request.body, model)
            _check(request.body, signed=not re.match(r"gemini-[12]\.", model))
        except (AttributeError, KeyError, TypeError) as error:
            raise Rejected(400, f"The request has the wrong shape: {error!r}.") from None
        text, calls = self._reply(request)
        try:
            called, ending = self._call_parts(calls), "STOP"
        except ValueError:
            called, ending = [], "MALFORMED_FUNCTION_CALL"
        head = {"modelVersion": model, "responseId": f"response-{next(self._ids)}"}
        usage = {
            "promptTokenCount": len(str(request.body)) // 4,
            "candidatesTokenCount": len(text) // 4,
        }

        def chunk(parts: list[dict[str, Any]], **fields: str) -> str:
            candidate = {"content": {"role": "model", "parts": parts}, "index": 0, **fields}
            return json.dumps({"candidates": [candidate], "usageMetadata": usage, **head})

        if method == "generateContent":
            parts = [{"text": text}, *called] if text else called
            return Response([chunk(parts, finishReason=ending).encode()])
        chunks = [chunk([{"text": word}]) for word in words(text)]
        chunks += [chunk([part]) for part in called]
        chunks.append(chunk([{"text": ""}], finishReason=ending))
        return Response([f"data: {each}\r\n\r\n".encode() for each in chunks], "text/event-stream")

    def _call_parts(self, calls: list[ToolCall]) -> list[dict[str, Any]]:
        parts: list[dict[str, Any]] = []
        for call in calls:
            call_id = call.ref or f"call-{next(self._ids)}"
            function = {"id": call_id, "name": call.name, "args": json.loads(call.arguments)}
            signature = {} if parts else {"thoughtSignature": _SIGNATURE}
            parts.append({"functionCall": function, **signature})
        return parts


def check_parameters(schema: dict[str, Any]) -> None:
    """A declaration's `parameters` are a subset of OpenAPI, and not JSON Schema."""
    for name in schema.keys() - _SCHEMA_FIELDS:
        raise Rejected(400, f'Unknown name "{name}" in parameters: Cannot find field.')
    kind, fields = schema.get("type", ""), schema.get("properties", {})
    require(isinstance(kind, str), "type is not repeating, and cannot be a list.")
    kind = kind.upper()
    require(kind or schema.get("anyOf"), "A schema did not specify its type.")
    require(bool(schema.get("items")) == (kind == "ARRAY"), "items belongs to each ARRAY alone.")
    require(not fields or kind == "OBJECT", "properties: only allowed for OBJECT type.")
    require(set(schema.get("required", ())) <= fields.keys(), "required: property is not defined.")
    for value in schema.get("enum", ()):
        require(kind == "STRING" and value and isinstance(value, str), "enum: only for strings.")
    items = [schema["items"]] if kind == "ARRAY" else []
    for inner in (*fields.values(), *schema.get("anyOf", ()), *items):
        check_parameters(inner)


def _check_thinking(body: dict[str, Any], model: str) -> None:
    asked = body.get("generationConfig", {}).get("thinkingConfig", {})
    if level := asked.get("thinkingLevel"):
        lacking = ("gemini-2.", *(_NO_MINIMAL if level.upper() == "MINIMAL" else ()))
        require(not model.startswith(lacking), f"Thinking level {level} is not supported.")
    if model == "gemini-3.5-flash-lite":
        require(asked.get("thinkingBudget") != 0, "Request contains an invalid argument.")


def _check(body: dict[str, Any], signed: bool) -> None:
    contents = body.get("contents", [])
    require(contents, "contents is missing or empty.")
    require(contents[-1].get("role") != "model", "The last content must be the user's.")
    for part in body.get("systemInstruction", {}).get("parts", ()):
        require(part["text"], "systemInstruction has an empty part.")
    for tool in body.get("tools", ()):
        for declared in tool.get("functionDeclarations", ()):
            if "parameters" in declared:
                check_parameters(declared["parameters"])
    unanswered: list[tuple[str, str | None]] = []
    before = None
    for at, content in enumerate(contents):
        where, role, parts = f"contents[{at}]", content.get("role", "user"), content["parts"]
        require(role in ("user", "model"), f"{where} has no valid role.")
        require(parts and {"text": ""} not in parts, f"{where} is empty, or has an empty part.")
        results = _functions(parts, "functionResponse")
        require(results == unanswered, f"{where} must answer exactly the calls before it.")
        require(len(results) in (0, len(parts)), f"{where} mixes results with other parts.")
        if unanswered := _functions(parts, "functionCall"):
            require((before, role) == ("user", "model"), f"{where}: a call must follow the user.")
            calls = [part for part in parts if "functionCall" in part]
            for part in calls:
                require(
                    isinstance(part["functionCall"].get("args", {}), dict), f"{where}: bad args."
                )
                known = part.get("thoughtSignature") in (None, _SIGNATURE, _UNSIGNED)
                require(known, f"{where} has a thought signature that is not valid.")
            require(not signed or "thoughtSignature" in calls[0], f"{where} lacks a signature.")
        before = role


def _functions(parts: list[dict[str, Any]], kind: str) -> list[tuple[str, str | None]]:
    return [(part[kind]["name"], part[kind].get("id")) for part in parts if kind in part]
