"""A workspace's tools in MCP's terms, on the official server."""

from base64 import b64encode
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import quote

from mcp import MCPError, types
from mcp.server.lowlevel.server import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import Receive, Scope, Send

from stayline.engine.engine import Engine
from stayline.protocol.errors import NotFound, StaylineError
from stayline.protocol.operations.system import CallTool, ListTools, ToolFile
from stayline.protocol.principal import Principal
from stayline.server.http.requests import while_connected

_INSTRUCTIONS = "These tools work on one isolated Linux computer. Its files are in /workspace."
# Clients pass image content on to models, whose vendors refuse a request with any other kind.
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_TEXTS = ("text/", "application/json", "image/svg+xml")


class WorkspaceTools:
    """An ASGI app for one request."""

    def __init__(self, engine: Engine, who: Principal, session_id: str) -> None:
        self._engine, self._who, self._session_id = engine, who, session_id

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        server = Server(
            "stayline",
            version=scope["app"].version,
            instructions=_INSTRUCTIONS,
            get_tool_input_schema=lambda _: None,  # No tool takes an argument from a header.
            on_list_tools=self._list,
            on_call_tool=partial(self._call, receive),
        )
        manager = StreamableHTTPSessionManager(server, json_response=True, stateless=True)
        async with manager.run():
            await manager.handle_request(scope, receive, send)

    async def _list(self, _: Any, __: Any) -> types.ListToolsResult:
        try:
            listed = await self._engine.operate(self._who, self._session_id, ListTools())
        except StaylineError as error:
            raise MCPError(types.INVALID_REQUEST, str(error)) from None
        return types.ListToolsResult(
            tools=[
                types.Tool(name=t.name, description=t.description, input_schema=t.input_schema)
                for t in listed.tools
            ]
        )

    async def _call(
        self, receive: Receive, _: Any, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        call = CallTool(name=params.name, arguments=params.arguments or {})
        try:
            calling = self._engine.operate(self._who, self._session_id, call)
            result = await while_connected(receive, calling)
        except NotFound as error:
            raise MCPError(types.INVALID_PARAMS, str(error)) from None
        except StaylineError as error:
            return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)
        return types.CallToolResult(
            content=[types.TextContent(text=result.text), *map(_content, result.files)],
            is_error=result.is_error,
            **({} if result.data is None else {"structured_content": result.data}),
        )


def _content(file: ToolFile) -> types.ImageContent | types.EmbeddedResource:
    kind, uri = file.media_type, f"workspace:///{quote(file.name)}"
    if kind.startswith(_TEXTS):
        with suppress(UnicodeDecodeError):
            text = types.TextResourceContents(uri=uri, mime_type=kind, text=file.data.decode())
            return types.EmbeddedResource(resource=text)
    data = b64encode(file.data).decode()
    if kind in _IMAGES:
        return types.ImageContent(data=data, mime_type=kind)
    blob = types.BlobResourceContents(uri=uri, mime_type=kind, blob=data)
    return types.EmbeddedResource(resource=blob)
