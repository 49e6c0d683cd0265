"""Each session's MCP endpoint. It keeps nothing between requests, so any worker can answer."""

import asyncio
from importlib import import_module

from fastapi import APIRouter, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from stayline.protocol.errors import InvalidRequest
from stayline.server.http.requests import TheEngine, Who

router = APIRouter(prefix="/api/v1")


@router.post("/sessions/{session_id}/mcp", response_class=Response)
@router.api_route("/sessions/{session_id}/mcp", methods=["GET", "DELETE"], include_in_schema=False)
async def mcp(engine: TheEngine, who: Who, session_id: str) -> Response:
    """The workspace's tools, for an MCP client, over streamable HTTP."""
    if not (await engine.info(who, session_id)).workspace:
        raise InvalidRequest("This session has no workspace. Make one with workspace=True.")
    # The `mcp` package takes long enough to import that calls would stutter.
    await asyncio.to_thread(import_module, "stayline.server.http.mcp_tools")
    from stayline.server.http.mcp_tools import WorkspaceTools

    return _Answer(WorkspaceTools(engine, who, session_id))


class _Answer(Response):
    def __init__(self, app: ASGIApp) -> None:
        super().__init__()
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, send)
