"""Agora's `tools` and `mcp_servers`, in `llm` or `mllm`, as tools that the server runs."""

import re
from typing import Any

from pydantic import ValidationError

from stayline.protocol.base import explain
from stayline.protocol.errors import InvalidRequest
from stayline.protocol.specs import McpServer, ToolSpec
from stayline.server.dialects.fields import Fields, given

_DEFAULT_TIMEOUT_MS = 10_000
_OUR_SLOTS = {
    re.compile(r"\{\{\s*template_variables\."): "{{variables.",
    re.compile(r"\{\{\s*tool_call_id\s*\}\}"): "{{call_id}}",
}


def tool_settings(properties: Fields, llm: Fields) -> dict[str, Any]:
    """Unless tools are enabled they stay unread, and so are reported as having no effect."""
    if not properties.take("advanced_features.enable_tools", bool):
        return {}
    return given(
        tools=[_tool(each) for each in llm.blocks("tools")] or None,
        mcp_servers=[_server(each) for each in llm.blocks("mcp_servers")] or None,
    )


def _tool(tool: Fields) -> ToolSpec:
    _only(tool, "type", "function")
    tool.allow("execution.mode", "sync")
    method, body = tool.require("server.method", str), tool.take("server.body", dict[str, Any])
    http = given(
        method=method,
        url=tool.require("server.url", str),
        headers=tool.take("server.headers", dict[str, str]),
        body={} if body is None and method.upper() == "POST" else body,  # Only what is declared.
    )
    timeout_ms = tool.take("server.timeout_ms", float)
    values = given(
        name=tool.require("function.name", str),
        description=tool.take("function.description", str),
        parameters=tool.take("function.parameters", dict[str, Any]),
        http=_respelled(http),
        timeout=(_DEFAULT_TIMEOUT_MS if timeout_ms is None else timeout_ms) / 1000,
    )
    try:
        return ToolSpec(**values)
    except ValidationError as error:
        raise _refusal(tool, error) from None


def _server(server: Fields) -> McpServer:
    _only(server, "transport", "streamable_http")
    timeout_ms = server.take("timeout_ms", float)
    allowed = server.take("allowed_tools", list[str])
    values = given(
        name=server.require("name", str),
        url=_respelled(server.require("endpoint", str)),
        headers=_respelled(server.take("headers", dict[str, str])),
        allowed_tools=None if allowed and "*" in allowed else allowed,
        timeout=None if timeout_ms is None else timeout_ms / 1000,
    )
    try:
        return McpServer(**values)
    except ValidationError as error:
        raise _refusal(server, error) from None


def _only(block: Fields, field: str, served: str) -> None:
    if block.take(field, str) not in (None, served):
        raise InvalidRequest(f"{block.name(field)}: Stayline serves only '{served}'.")


def _refusal(block: Fields, error: ValidationError) -> InvalidRequest:
    return InvalidRequest(f"{block.name('').removesuffix('.')}: {explain(error)}")


def _respelled(template: Any) -> Any:
    if isinstance(template, dict):
        return {key: _respelled(value) for key, value in template.items()}
    if isinstance(template, list):
        return [_respelled(item) for item in template]
    if isinstance(template, str):
        for theirs, ours in _OUR_SLOTS.items():
            template = theirs.sub(ours, template)
    return template
