"""Puts the routes and sockets of every API on one port, behind one guard."""

import asyncio
import re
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
from websockets import http11

from stayline.engine import model_downloads
from stayline.engine.base.task_group import BackgroundTasks
from stayline.engine.engine import Engine
from stayline.protocol.base import explain
from stayline.protocol.errors import InvalidRequest, NotFound, StaylineError
from stayline.server.apis import APIS, Upgrade
from stayline.server.http import workspace_api
from stayline.server.http.guard import Guard, GuardMiddleware, error_response
from stayline.server.http.requests import principal
from stayline.server.telephony.carrier import Carrier
from stayline.server.transports.websocket.sockets import Handler, Router, Socket


def http_app(engine: Engine, carrier: Carrier | None = None) -> FastAPI:
    app = FastAPI(title="Stayline", version=version("stayline"), openapi_url=None)
    app.state.engine, app.state.carrier = engine, carrier
    guard = Guard(engine.config)
    app.add_middleware(
        CORSMiddleware, allow_origins=list(guard.origins), allow_methods=["*"], allow_headers=["*"]
    )
    app.add_middleware(GuardMiddleware, guard=guard)
    for kind in (StaylineError, RequestValidationError, ValidationError, HTTPException):
        app.add_exception_handler(kind, _answer_error)
    for api in APIS:
        for router in api.routers:
            app.include_router(router)
        if api.setup and api.is_on(engine.config):
            api.setup(app)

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


def socket_router(engine: Engine, tasks: BackgroundTasks) -> Router:
    guard, served = Guard(engine.config), (api for api in APIS if api.is_on(engine.config))
    openers = {re.compile(path): opener for api in served for path, opener in api.sockets.items()}

    def route(request: http11.Request, socket: Socket) -> Handler:
        host, origin = (",".join(request.headers.get_all(name)) for name in ("Host", "Origin"))
        guard.check(host, origin)
        for path, opener in openers.items():
            if found := path.fullmatch(request.path):
                return opener(Upgrade(engine, request, found.groupdict(), socket, tasks))
        raise NotFound("There is no socket here. A session's is /api/v1/sessions/{id}/socket.")

    return route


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
