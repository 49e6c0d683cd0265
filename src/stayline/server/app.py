"""Every HTTP route of the server, on one port."""

import asyncio
from functools import cache
from importlib.metadata import version
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.cors import CORSMiddleware
from fastapi.openapi.utils import get_openapi
from fastapi.responses import JSONResponse
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from stayline.engine import model_downloads
from stayline.engine.engine import Engine
from stayline.protocol.base import explain
from stayline.protocol.errors import InvalidRequest, StaylineError
from stayline.server.dialects import agentbay, agora, deepgram
from stayline.server.http import mcp_endpoint, native_api, ops_api, replay_api, workspace_api
from stayline.server.http.guard import Guard, GuardMiddleware, error_response
from stayline.server.http.requests import principal
from stayline.server.telephony import twilio
from stayline.server.web import static_files

_ROUTERS = (
    native_api.router,
    workspace_api.router,
    replay_api.router,
    ops_api.router,
    mcp_endpoint.router,
    agentbay.router,  # Before the talk page, whose path it shares.
    static_files.router,
    deepgram.router,
    twilio.router,
    twilio.calls_router,
)


def http_app(engine: Engine) -> FastAPI:
    app = FastAPI(title="Stayline", version=version("stayline"), openapi_url=None)
    app.state.engine = engine
    guard = Guard(engine.config)
    app.add_middleware(
        CORSMiddleware, allow_origins=list(guard.origins), allow_methods=["*"], allow_headers=["*"]
    )
    app.add_middleware(GuardMiddleware, guard=guard)
    for kind in (StaylineError, RequestValidationError, ValidationError, HTTPException):
        app.add_exception_handler(kind, _answer_error)
    for router in _ROUTERS:
        app.include_router(router)
    agora.mount(app)

    @cache
    def description() -> dict[str, Any]:
        routes = [*app.routes, *workspace_api.described()]
        return get_openapi(title=app.title, version=app.version, routes=routes)

    @app.get("/healthz")
    async def healthz() -> dict[str, str]:
        """The process is alive."""
        return {"status": "ok"}

    @app.get("/readyz")
    async def readyz() -> dict[str, str]:
        """The server takes calls, its store takes writes, and its local models answer."""
        await engine.check_ready()
        await model_downloads.check(engine.catalog)
        return {"status": "ready"}

    @app.get("/openapi.json", include_in_schema=False, dependencies=[Depends(principal)])
    async def openapi() -> dict[str, Any]:
        return await asyncio.to_thread(description)

    return app


async def _answer_error(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        code = "not_found" if error.status_code == 404 else "invalid_request"
        message = f"{request.method} {request.url.path}: {error.detail}. See /openapi.json."
        body = {"error": {"code": code, "message": message}}
        return JSONResponse(body, error.status_code, error.headers)
    if isinstance(error, RequestValidationError | ValidationError):
        error = InvalidRequest(explain(error).replace("body.", ""))
    assert isinstance(error, StaylineError)
    return error_response(error)
