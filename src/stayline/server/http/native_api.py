"""The native REST API, under /api/v1."""

from typing import Annotated

from fastapi import APIRouter, Body, Depends, Query, Request, Response
from pydantic import Field

from stayline.protocol import commands, events
from stayline.protocol.base import Input
from stayline.protocol.errors import InvalidRequest
from stayline.protocol.fields import Name
from stayline.protocol.specs import SessionFilter, SessionSpec, Status
from stayline.protocol.views import CallerToken, Message, SessionInfo, SessionPage, Turn
from stayline.server.http.message_limits import check_message
from stayline.server.http.requests import ERRORS, JsonRoute, TheEngine, Who, principal


class JoinRequest(Input):
    agent: Name | None = None
    text_only: bool = False


class TokenRequest(Input):
    ttl: float = Field(default=300, description="Seconds in which the token can open a socket.")


router = APIRouter(
    prefix="/api/v1",
    route_class=JsonRoute,
    dependencies=[Depends(principal)],
    responses=ERRORS,
)


@router.post("/sessions", status_code=201)
async def create_session(
    engine: TheEngine, who: Who, spec: SessionSpec | None = None, start: bool = True
) -> SessionInfo:
    """Creates a session, and starts it unless `start` is false."""
    info = await engine.create(who, spec or SessionSpec())
    if not start:
        return info
    await engine.execute(who, info.id, commands.Start())
    return await engine.info(who, info.id)


@router.get("/sessions")
async def list_sessions(
    engine: TheEngine,
    who: Who,
    status: Annotated[list[Status] | None, Query()] = None,
    label: Annotated[list[str] | None, Query(description="key=value")] = None,
    name: str | None = None,
    channel: str | None = None,
    text: Annotated[str | None, Query(description="Something that was said.")] = None,
    limit: int = 50,
    cursor: str | None = None,
) -> SessionPage:
    """Lists sessions, newest first."""
    if any("=" not in pair for pair in label or ()):
        raise InvalidRequest("label: write it as key=value.")
    labels = dict(pair.split("=", 1) for pair in label or ())
    wanted = SessionFilter(
        status=status or [],
        labels=labels,
        name=name,
        channel=channel,
        text=text,
        limit=limit,
        cursor=cursor,
    )
    return await engine.find(who, wanted)


@router.get("/sessions/{session_id}")
async def get_session(engine: TheEngine, who: Who, session_id: str) -> SessionInfo:
    return await engine.info(who, session_id)


@router.delete("/sessions/{session_id}", status_code=204)
async def delete_session(
    engine: TheEngine, who: Who, session_id: str, sync_context: bool | None = None
) -> None:
    """Ends the session and erases it. If its contexts are to be synced and that fails, it stays."""
    await engine.delete(who, session_id, sync_context)


@router.post("/sessions/{session_id}/commands")
async def send_command(
    engine: TheEngine,
    who: Who,
    session_id: str,
    command: Annotated[commands.Command, Body(discriminator="type")],
    request: Request,
) -> events.Ack:
    """Answers once the command has had its effect, and that is stored."""
    check_message(await request.body(), who)
    await engine.execute(who, session_id, command)
    return events.Ack(id=command.id)


@router.get("/sessions/{session_id}/history", response_model=list[Message])
async def get_history(engine: TheEngine, who: Who, session_id: str) -> Response:
    return _as_list(await engine.history(who, session_id, Message.model_dump_json))


@router.get("/sessions/{session_id}/turns", response_model=list[Turn])
async def get_turns(engine: TheEngine, who: Who, session_id: str) -> Response:
    return _as_list(await engine.turns(who, session_id, Turn.model_dump_json))


@router.get("/sessions/{session_id}/events")
async def get_events(
    engine: TheEngine,
    who: Who,
    session_id: str,
    after: Annotated[int, Query(ge=0, lt=2**63)] = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 1000,
) -> list[events.ServerMessage]:
    """The durable events after a number."""
    return await engine.events(who, session_id, after, limit)


@router.post("/sessions/{session_id}/tokens", status_code=201)
async def create_caller_token(
    engine: TheEngine, who: Who, session_id: str, request: TokenRequest | None = None
) -> CallerToken:
    """Makes a token that lets its holder be this session's caller, and no more."""
    return await engine.caller_token(who, session_id, (request or TokenRequest()).ttl)


@router.post("/join")
async def join(engine: TheEngine, who: Who, request: JoinRequest | None = None) -> CallerToken:
    """Tells a page where to call: the session of a caller's token, or else a new one."""
    request = request or JoinRequest()
    return await engine.join(who, request.agent, request.text_only)


def _as_list(items: list[str]) -> Response:
    return Response(f"[{','.join(items)}]", media_type="application/json")
