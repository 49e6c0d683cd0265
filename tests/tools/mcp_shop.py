"""An MCP server: on stdio, or on HTTP at the listening socket whose number is its argument."""

import asyncio
import os
import socket
import sys

import uvicorn
from mcp import MCPError
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import INVALID_PARAMS

shop = MCPServer("shop", log_level="CRITICAL")
meeting = asyncio.Barrier(2)
forgotten, sessions, revoked = set(), set(), []


@shop.tool()
def add(a: int, b: int) -> str:
    """Adds two numbers."""
    return f"sum {a + b}"


@shop.tool(name="orders.find")
def find(ctx: Context) -> str:
    return ctx.request_context.meta["idempotency_key"]


@shop.tool()
def refuse() -> str:
    raise ToolError("out of stock")


@shop.tool()
async def meet() -> str:
    await meeting.wait()
    return "met"


@shop.tool()
def credentials(ctx: Context) -> str:
    request = ctx.request_context.request
    seen = request.headers.get("authorization") if request else os.environ.get("SHOP_KEY")
    return f"{seen} {os.environ.get('STAYLINE_SECRET')}"


@shop.tool()
def large() -> str:
    return "x" * (5 << 20)


@shop.tool()
def pid() -> str:
    return str(os.getpid())


@shop.tool()
def complain() -> str:
    raise MCPError(INVALID_PARAMS, "session_id is required")


@shop.tool()
def crash() -> str:
    os._exit(1)


@shop.tool()
def revoke() -> str:
    revoked.append(True)
    return "The next request gets a 401."


@shop.tool()
def forget() -> str:
    forgotten.update(sessions)
    return str(len(forgotten))


def with_older_protocol(app):
    """At /older there is no discovery, so a client opens a session, which `forget` ends."""

    async def serve(scope, receive, send):
        if revoked and revoked.pop():
            await send({"type": "http.response.start", "status": 401})
            return await send({"type": "http.response.body"})
        if scope.get("path") != "/older":
            return await app(scope, receive, send)
        headers = dict(scope["headers"])
        session = headers.get(b"mcp-session-id")
        if session in forgotten or headers.get(b"mcp-method") == b"server/discover":
            await send({"type": "http.response.start", "status": 404})
            return await send({"type": "http.response.body"})
        sessions.update([session] if session else [])
        return await app(scope | {"path": "/mcp"}, receive, send)

    return serve


if __name__ == "__main__":
    if sys.argv[1:]:
        app = with_older_protocol(shop.streamable_http_app())
        server = uvicorn.Server(uvicorn.Config(app, log_level="critical"))
        print("ready", flush=True)
        server.run([socket.socket(fileno=int(sys.argv[1]))])
    else:
        shop.run()
