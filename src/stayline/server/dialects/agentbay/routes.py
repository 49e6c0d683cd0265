"""The three kinds of HTTP route: control actions, direct tool calls and signed file URLs.

The client may put its key in the query, so no query is ever logged or quoted.
"""

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from starlette.routing import Match
from starlette.types import Scope

from stayline.config.log import log
from stayline.net.urls import url_at
from stayline.protocol.base import did_you_mean
from stayline.protocol.errors import InvalidRequest, StaylineError
from stayline.protocol.operations.base import new_request_id
from stayline.server.dialects.agentbay import contexts, links, sessions, tools
from stayline.server.dialects.agentbay.calls import (
    ACTIONS,
    OBJECT,
    Action,
    Call,
    Page,
    session_scope,
    validating,
)
from stayline.server.http.file_streams import FileStream, body_chunks
from stayline.server.http.guard import error_headers
from stayline.server.http.message_limits import parse_form
from stayline.server.http.requests import TheEngine, parse_json, while_connected
from stayline.server.transports.websocket.sockets import credential_in

router = APIRouter(include_in_schema=False)
_CODES: dict[type[StaylineError], str] = {
    sessions.Released: "InvalidMcpSession.NotFound",
    links.BadPort: "InvalidPort",
}


@router.post("/")
async def control(engine: TheEngine, request: Request) -> Response:
    form = await parse_form(await request.body())
    fields = {**request.query_params, **{name: value for name, value in form if value}}
    name = fields.get("Action", "")
    try:
        who = engine.authenticate_controller(credential_in(fields.pop("Authorization", "")))
        if name not in ACTIONS:
            raise InvalidRequest(f"There is no such Action. {did_you_mean(name, ACTIONS)}")
        session_id = fields.get("SessionId", "")
        asked = Action(engine, who, session_id, fields, base_url=_base_url(engine, request))
        async with sessions.noticing_release(asked):
            with validating():
                work = ACTIONS[name](asked)
                is_tool = ACTIONS[name] is tools.call_tool
                data = await (while_connected(request.receive, work) if is_tool else work)
    except StaylineError as error:
        return _refusal(name, error)
    head = {"Success": True, "Code": "ok", "HttpStatusCode": 200, "RequestId": new_request_id()}
    return JSONResponse(head | (data if isinstance(data, Page) else {"Data": data}))


class _ActionInQuery(APIRoute):
    """TypeScript's client sends one action as a GET. With no action, that is the talk page."""

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        match, found = super().matches(scope)
        named = match is Match.FULL and "Action" in Request(scope).query_params
        return (match, found) if named else (Match.NONE, {})


router.add_api_route("/", control, route_class_override=_ActionInQuery)


def _base_url(engine: TheEngine, request: Request) -> str:
    return (engine.config.public_url or url_at(*request.scope["server"])).rstrip("/")


def _refusal(name: str, error: StaylineError) -> Response:
    """With an error status, because some of the client's methods never look at `Success`."""
    code, status, request_id = error.code, error.status, error.request_id or new_request_id()
    if theirs := _CODES.get(type(error)):
        code, status = theirs, 400
    elif name in ACTIONS and isinstance(error, InvalidRequest):
        # Others, such as browser.initialize, return False and drop the reason.
        log.warning(f"AgentBay's {name} was refused: {error}", request=request_id)
    body = {"Success": False, "Code": code, "Message": str(error), "RequestId": request_id}
    return JSONResponse(body | {"HttpStatusCode": status}, status, error_headers(status))


@router.post("/agentbay/sessions/{session_id}/callTool")
async def call_tool(engine: TheEngine, request: Request, session_id: str) -> Response:
    who = engine.authenticate(request.headers.get("x-access-token"), session_scope(session_id))
    body = OBJECT.validate_python(parse_json(await request.body()))
    arguments = OBJECT.validate_python(body.get("args") or {})
    call = Call(engine, who, session_id, base_url=_base_url(engine, request))
    running = tools.run(call, str(body.get("tool")), arguments)
    result = await while_connected(request.receive, running)
    return JSONResponse({"data": {"result": result}})


@router.api_route("/agentbay/file", methods=["GET", "PUT"])
async def signed_file(
    engine: TheEngine, request: Request, context: str, path: str, signature: str
) -> Response:
    who = engine.authenticate(signature, contexts.file_scope(request.method, context, path))
    place = await contexts.place_of(Call(engine, who, ""), context, path)
    if request.method == "GET":
        return FileStream(engine, who, place)
    await engine.upload(who, place, body_chunks(request))
    return Response()
