"""What the routes share: the engine, who is asking, how a body is read, and an error's shape."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Request, Response
from fastapi.routing import APIRoute
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic_core import from_json
from starlette.datastructures import MutableHeaders
from starlette.types import Receive

from stayline.engine.engine import Engine
from stayline.protocol.base import Output
from stayline.protocol.errors import InvalidRequest
from stayline.protocol.principal import Principal

T = TypeVar("T")


async def _engine(request: Request) -> Engine:
    engine: Engine = request.app.state.engine
    return engine


TheEngine = Annotated[Engine, Depends(_engine)]
_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


async def principal(engine: TheEngine, bearer: _Bearer) -> Principal:
    return engine.authenticate(bearer.credentials if bearer else None)


Who = Annotated[Principal, Depends(principal)]


class ErrorDetail(Output):
    code: str
    message: str
    request_id: str | None = None


class ErrorResponse(Output):
    error: ErrorDetail


ERRORS: dict[int | str, dict[str, Any]] = {"4XX": {"model": ErrorResponse}}


def base_url(engine: Engine, request: Request) -> str:
    """Where the asker can reach this server."""
    return (engine.config.public_url or f"{request.url.scheme}://{request.url.netloc}").rstrip("/")


def parse_json(body: bytes) -> Any:
    """Stricter than `json.loads`: no NaN, half characters or bottomless nesting."""
    try:
        return from_json(body.removeprefix(b"\xef\xbb\xbf"), allow_inf_nan=False)
    except ValueError as error:
        raise InvalidRequest(f"The body is not valid JSON: {error}.") from None


async def while_connected(receive: Receive, work: Awaitable[T]) -> T:
    """Cancels the work if the client hangs up. The request's body must have been read."""

    async def watch() -> None:
        while (await receive())["type"] != "http.disconnect":
            continue
        left.reschedule(0)

    try:
        async with asyncio.timeout(None) as left:
            watching = asyncio.create_task(watch())
            try:
                return await work
            finally:
                watching.cancel()
    except TimeoutError:
        if not left.expired():
            raise
        raise InvalidRequest("The client hung up, so its call was cancelled.") from None


class JsonRoute(APIRoute):
    """Takes any body for JSON, so that `curl -d` needs no header."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_json(request: Request) -> Response:
            if body := await request.body():
                parse_json(body)
                MutableHeaders(raw=request.scope["headers"])["content-type"] = "application/json"
                vars(request).pop("_headers", None)
            return await handle(request)

        return handle_json
