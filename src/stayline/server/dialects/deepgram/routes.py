"""The two HTTP routes: token grants and the list of models."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute

from stayline.protocol.errors import InvalidRequest, StaylineError
from stayline.protocol.principal import Principal
from stayline.providers._vendors.anthropic.manifest import AnthropicThinkOptions
from stayline.providers._vendors.gemini.manifest import GeminiThinkOptions
from stayline.providers._vendors.openai.manifest import OpenAIThinkOptions
from stayline.server.dialects.fields import Fields
from stayline.server.http.guard import error_headers
from stayline.server.http.requests import TheEngine
from stayline.server.transports.websocket.sockets import credential_in

_DEFAULT_TTL_S, _MAX_TTL_S = 30, 3_600
_ERROR_CODES = {
    400: "BAD_REQUEST",
    401: "INVALID_AUTH",
    403: "FORBIDDEN",
    404: "NOT_FOUND",
    429: "TOO_MANY_REQUESTS",
}


class _Route(APIRoute):
    """Answers errors as `{err_code, err_msg}`."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def translated(request: Request) -> Response:
            try:
                return await handle(request)
            except StaylineError as error:
                code = _ERROR_CODES.get(error.status, "INTERNAL_SERVER_ERROR")
                headers = error_headers(error.status, "Token")
                return JSONResponse(
                    {"err_code": code, "err_msg": str(error)}, error.status, headers
                )

        return translated


async def _principal(engine: TheEngine, request: Request) -> Principal:
    return engine.authenticate(credential_in(request.headers.get("authorization", "")))


router = APIRouter(prefix="/v1", route_class=_Route, include_in_schema=False)


@router.post("/auth/grant")
async def grant(
    engine: TheEngine, who: Annotated[Principal, Depends(_principal)], request: Request
) -> Response:
    body = Fields.parse(await request.body())
    ttl, agent = body.take("ttl_seconds", float), body.take("agent", str)
    ttl = _DEFAULT_TTL_S if ttl is None else ttl
    if not 0 < ttl <= _MAX_TTL_S:
        raise InvalidRequest(f"ttl_seconds must be above 0, and at most {_MAX_TTL_S}.")
    # A slip in `agent` must not give a token that allows more than was meant.
    if agent == "":
        raise InvalidRequest("agent is empty. Name an agent, or leave it out.")
    if unknown := next(body.unread(), None):
        raise InvalidRequest(f"{unknown}: unknown key. A grant takes ttl_seconds and agent.")
    answer = {"access_token": engine.grant(who, ttl, agent), "expires_in": ttl}
    return JSONResponse(answer, headers={"Cache-Control": "no-store"})


@router.get("/agent/settings/think/models")
async def think_models() -> Response:
    """The server's own stage, under a type that every SDK knows, and each vendor's default.

    The JavaScript SDK asks with no key, so the list must be the same on every server.
    """
    defaults = {
        "open_ai": OpenAIThinkOptions().model,
        "anthropic": AnthropicThinkOptions().model,
        "google": GeminiThinkOptions().model,
    }
    own = {"id": "local", "name": "This server's own model", "provider": "open_ai"}
    hosted = [{"id": model, "name": model, "provider": kind} for kind, model in defaults.items()]
    return JSONResponse({"models": [own, *hosted]})
