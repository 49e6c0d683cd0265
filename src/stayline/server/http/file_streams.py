"""Files of any size, as the body of a request or a response."""

from collections.abc import AsyncIterator
from typing import Any

from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from stayline.engine.engine import Engine
from stayline.protocol.errors import InvalidRequest
from stayline.protocol.places import Source
from stayline.protocol.principal import Principal

_BYTES: dict[str, Any] = {"content": {"application/octet-stream": {}}}
GETS_BYTES: dict[str, Any] = {"response_class": Response, "responses": {200: _BYTES}}
TAKES_BYTES = {"requestBody": _BYTES}


async def body_chunks(request: Request) -> AsyncIterator[bytes]:
    try:
        async for chunk in request.stream():
            yield chunk
    except ClientDisconnect:
        raise InvalidRequest("The upload broke off, so nothing was written.") from None


class FileStream(Response):
    """An attachment by default: what a workspace wrote must never run as a page of ours."""

    def __init__(
        self, engine: Engine, who: Principal, source: Source, headers: dict[str, str] | None = None
    ) -> None:
        super().__init__()
        self._own_headers = headers or {}
        self._opening = engine.download(who, source)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with self._opening as download:
            headers = {
                "Content-Length": str(download.size),
                "Content-Disposition": "attachment",
                "X-Content-Type-Options": "nosniff",
                "Cache-Control": "no-store",
                **self._own_headers,
            }
            response = StreamingResponse(download.chunks, 200, headers, "application/octet-stream")
            await response(scope, receive, send)
