"""One connection to an MCP server. Importing this loads the `mcp` package, which is slow."""

import asyncio
import json
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack
from typing import Any

import anyio
from mcp import Client, MCPError
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp.types import PARSE_ERROR, CallToolResult, Tool

from stayline.net.outbound import Outbound
from stayline.protocol.errors import Unavailable
from stayline.protocol.specs import McpServer
from stayline.tools.mcp_transport import transport
from stayline.tools.outcomes import UNSENT, Result, cause, not_run, unknown
from stayline.tools.templates import Unfillable, Values

_MAX_PAGES = 20


class McpConnection:
    """Lives in a task of its own, since the client must be opened and closed in the same one."""

    def __init__(self, outbound: Outbound, spec: McpServer, values: Values) -> None:
        self.tools: list[Tool] = []
        self.usable = True
        self._client: Client | None = None
        self._problem = "it closed the connection"
        self._calls, self._over_http = 0, bool(spec.url)
        self._settled = asyncio.Event()
        # Unlike Task.cancel, this respects the shield under which a child process is ended.
        self._scope = anyio.CancelScope()
        self.task = asyncio.create_task(self._hold(outbound, spec, values))

    async def connected(self, deadline_s: float) -> None:
        try:
            async with asyncio.timeout(deadline_s):
                await self._settled.wait()
        except TimeoutError:
            self._problem = f"it did not answer within {deadline_s:g} s"
            self.stop()
        if self._client is None:
            raise Unavailable(self._problem)

    async def call(self, name: str, arguments: Mapping[str, Any], call_id: str) -> Result | None:
        """None if the server has forgotten this connection, and so did not take the call."""
        if self._client is None or not self.usable:
            return None
        self._calls += 1
        try:
            meta: Any = {"idempotency_key": call_id}
            result = await self._client.call_tool(name, dict(arguments), meta=meta)
        except MCPError as error:
            if self._is_lost(error):
                self.usable = False
            return _failure(error)
        finally:
            self._calls -= 1
            if not self.usable:
                self._retire()
        return "error" if result.is_error else "ok", "\n".join(_texts(result))

    def stop(self) -> None:
        self.usable = False
        self._scope.cancel()

    def _is_lost(self, error: MCPError) -> bool:
        """Some servers report a lost session with an error of their own, not with a 404."""
        lost = isinstance(error, ConnectionClosedError | SessionNotFoundError)
        return lost or (self._over_http and "session" in error.message.lower())

    def _retire(self) -> None:
        """Takes no more calls, and closes once those that it has are over."""
        self.usable = False
        if not self._calls and self._settled.is_set():
            self.stop()

    async def _hold(self, outbound: Outbound, spec: McpServer, values: Values) -> None:
        try:
            async with AsyncExitStack() as stack:
                streams = await transport(stack, outbound, spec, values, self._retire)
                with self._scope:
                    async with Client(streams, cache=None, validate_tool_results=False) as client:
                        self.tools = [tool async for tool in _listed(client)]
                        self._client = client
                        self._settled.set()
                        await anyio.sleep_forever()
        except Exception as error:
            self._problem = _described(error)
        finally:
            self.usable = False
            self._settled.set()


async def _listed(client: Client) -> AsyncIterator[Tool]:
    cursor = None
    for _ in range(_MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        for tool in page.tools:
            yield tool
        if not (cursor := page.next_cursor):
            return


def _failure(error: MCPError) -> Result | None:
    if isinstance(error, SessionNotFoundError):
        return None
    if isinstance(error.__cause__, UNSENT):
        return not_run(f"its server could not be reached ({cause(error.__cause__)})")
    if isinstance(error, ConnectionClosedError):
        return unknown("the connection broke after the request was sent")
    # The package reports an event that is too large with a code that servers use too.
    if error.code == PARSE_ERROR or error.message.startswith("SSE stream"):
        return unknown("the answer could not be read")
    return "error", error.message


def _described(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, MCPError | Unfillable):
        return str(error)[:500]
    return cause(error)


def _texts(result: CallToolResult) -> list[str]:
    """The model is sent text alone, so any other content is only named."""
    blocks = [getattr(block, "resource", block) for block in result.content]
    texts = [getattr(block, "text", None) for block in blocks]
    if not any(texts) and result.structured_content is not None:
        return [json.dumps(result.structured_content, ensure_ascii=False)]
    return [
        text if text is not None else f"[{block.type}: {getattr(block, 'uri', 'not shown')}]"
        for block, text in zip(result.content, texts, strict=True)
    ]
