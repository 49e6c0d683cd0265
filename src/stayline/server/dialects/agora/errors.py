"""Errors as Agora's clients expect them: `{reason, detail}`."""

import json

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from stayline.protocol.base import explain
from stayline.protocol.errors import StaylineError
from stayline.server.dialects.fields import Malformed, Missing
from stayline.server.http.guard import error_headers

_REASONS = {
    "invalid_request": "InvalidFieldValue",
    "unauthorized": "InvalidPermission",
    "forbidden": "InvalidPermission",
    "not_found": "TaskNotFound",
    "wrong_state": "TaskConflict",
    "provider_failed": "ResourceAllocationFailed",
    "timed_out": "TaskOperationTimeout",
    "rate_limited": "ConcurrencyLimitExceeded",
    "unavailable": "ServiceUnavailable",
    "overloaded": "ServiceUnavailable",
}


class Refusal(Exception):
    """An error that none of our own codes stands for. `fields` are added to its body."""

    def __init__(self, status: int, reason: str, detail: str, **fields: str) -> None:
        super().__init__(detail)
        self.status, self.body = status, {"reason": reason, "detail": detail, **fields}

    def response(self) -> Response:
        return JSONResponse(self.body, self.status, error_headers(self.status, "agora"))


def answer_in(api: FastAPI) -> None:
    for kind in (Refusal, StaylineError, RequestValidationError, ValidationError, HTTPException):
        api.add_exception_handler(kind, _answer)
    api.add_exception_handler(Exception, _answer)  # Which is then raised again, and logged.


async def _answer(request: Request, error: Exception) -> Response:
    return _refusal(request, error).response()


def _refusal(request: Request, error: Exception) -> Refusal:
    match error:
        case Refusal():
            return error
        case Malformed():
            return Refusal(400, "InvalidRequestBody", str(error))
        case Missing():
            return Refusal(400, "MissingRequiredField", str(error))
        case StaylineError():
            return _translated(error.status, error.code, str(error))
        case RequestValidationError() | ValidationError():
            return Refusal(400, "InvalidFieldValue", explain(error))
        case HTTPException():
            detail = f"There is no route {request.method} {request.url.path}."
            return Refusal(error.status_code, "NotImplemented", detail)
    return Refusal(500, "InternalError", "The request failed. The server's log has the details.")


def _translated(status: int, code: str, message: str) -> Refusal:
    return Refusal(status, _REASONS.get(code, "InternalError"), message)


class GuardRefusals:
    """The guard answers before any route is chosen, and so in the native shape."""

    def __init__(self, app: ASGIApp, prefixes: tuple[str, ...]) -> None:
        self._app, self._prefixes = app, prefixes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not scope["path"].startswith(self._prefixes):
            await self._app(scope, receive, send)
            return
        held: list[Message] = []

        async def hold(message: Message) -> None:
            held.append(message)
            if message["type"] != "http.response.body" or message.get("more_body"):
                return
            status, body = held[0]["status"], held[1].get("body", b"")
            if status >= 400 and body.startswith(b'{"error":'):
                error = json.loads(body)["error"]
                refusal = _translated(status, error["code"], error["message"])
                await refusal.response()(scope, receive, send)
            else:
                for each in held:
                    await send(each)

        await self._app(scope, receive, hold)
