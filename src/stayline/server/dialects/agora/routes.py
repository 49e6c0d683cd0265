"""The routes, below either prefix."""

import math
import re
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic_core import to_json

from stayline.config.log import log
from stayline.engine.engine import Window
from stayline.protocol import commands
from stayline.protocol.errors import InvalidRequest, NotFound
from stayline.protocol.principal import Principal
from stayline.protocol.views import ACTIVE, SessionInfo, SessionSummary, Turn
from stayline.server.dialects.agora import replies, translate
from stayline.server.dialects.agora.agents import (
    Agents,
    farewell_of,
    ignored_in,
    with_farewell,
)
from stayline.server.dialects.agora.auth import authenticate
from stayline.server.dialects.agora.errors import Refusal
from stayline.server.dialects.agora.replies import Json
from stayline.server.dialects.fields import Fields
from stayline.server.http.requests import TheEngine, base_url

_CALLER_TOKEN_TTL_S = 3_600
_LISTED_BY_DEFAULT_MS = 2 * 3_600_000
_MOST_TURNS = 500
_LONGEST_PAGE = 999


async def _agents(engine: TheEngine, request: Request, app_id: str) -> Agents:
    header = request.headers.get("authorization", "")
    app, scope = authenticate(engine.config.agora.projects, app_id, header, engine.now_ms())
    who = Principal("client", app.project, key_id=engine.key_id(app.key))
    engine.spend_request(who)
    return Agents(engine, app_id, who, scope)


async def _body(request: Request) -> Fields:
    return Fields.parse(await request.body())


TheAgents = Annotated[Agents, Depends(_agents)]
Body = Annotated[Fields, Depends(_body)]
UnixTime = Annotated[float | None, Query(allow_inf_nan=False)]

router = APIRouter(prefix="/v2/projects/{app_id}", dependencies=[Depends(_agents)])
telephony = APIRouter(prefix="/v2")


@router.post("/join")
async def join(agents: TheAgents, body: Body) -> Json:
    spec, farewell_s = translate.session(body), translate.farewell_seconds(body)
    ignored = translate.ignored(body)
    return replies.created(await agents.join(spec, farewell_s, ignored)) | {"ignored": ignored}


@router.post("/agents/{agent_id}/leave")
async def leave(agents: TheAgents, agent_id: str) -> Json:
    await agents.leave(agent_id)
    return {}


@router.post("/agents/{agent_id}/speak")
async def speak(agents: TheAgents, agent_id: str, body: Body) -> Json:
    info = await agents.command(agent_id, translate.say(body))
    return replies.accepted(info) | _report_ignored(agent_id, body)


@router.post("/agents/{agent_id}/interrupt")
async def interrupt(agents: TheAgents, agent_id: str) -> Json:
    return replies.accepted(await agents.command(agent_id, commands.Interrupt()))


@router.post("/agents/{agent_id}/think")
async def think(agents: TheAgents, agent_id: str, body: Body) -> Json:
    info = await agents.command(agent_id, translate.think(body))
    return replies.accepted(info) | _report_ignored(agent_id, body)


@router.post("/agents/{agent_id}/update")
async def update(agents: TheAgents, agent_id: str, body: Body) -> Json:
    info = await agents.get(agent_id)
    change = translate.update(body, _thinker(info))
    labels = with_farewell(info.labels, translate.farewell_seconds(body, farewell_of(info)))
    if labels != info.labels:
        change = commands.Update(agent=change.agent, options=change.options, labels=labels)
    await agents.command(agent_id, change)
    return replies.created(info) | _report_ignored(agent_id, body)


@router.get("/agents/{agent_id}")
async def get(agents: TheAgents, request: Request, agent_id: str) -> Json:
    """With the way into the channel, since this API carries no audio."""
    info, engine = await agents.get(agent_id), agents.engine
    reply = replies.agent(info) | {"ignored": ignored_in(info)}
    if info.status in ACTIVE:
        base = base_url(engine, request)
        caller = await engine.caller_token(agents.who, agent_id, _CALLER_TOKEN_TTL_S)
        reply["caller"] = {
            "token": caller.token,
            "expire_ts": caller.expires_at_ms // 1000,
            "socket_url": f"{re.sub('^http', 'ws', base)}/api/v1/sessions/{agent_id}/socket",
            "page_url": f"{base}/#token={caller.token}",
        }
    return reply


@router.get("/agents/{agent_id}/history")
async def history(agents: TheAgents, agent_id: str) -> Response:
    info = await agents.get(agent_id)
    contents = await agents.engine.history(agents.who, agent_id, replies.content)
    return Response(to_json(replies.history(info, contents)), media_type="application/json")


@router.get("/agents/{agent_id}/turns")
async def turns(
    agents: TheAgents,
    agent_id: str,
    page_index: Annotated[int, Query(ge=1)] = 1,
    page_size: Annotated[int, Query(ge=1)] = 50,
) -> Json:
    info = await agents.get(agent_id)
    every = await agents.engine.turns(agents.who, agent_id, Turn.model_dump_json)
    return replies.turns(info, every, page_index, min(page_size, _MOST_TURNS))


@router.get("/agents")
async def list_agents(
    agents: TheAgents,
    channel: str = "",
    from_time: UnixTime = None,
    to_time: UnixTime = None,
    state: Annotated[str, Query(pattern=r"^([0-6](, ?[0-6])*)?$")] = "",
    limit: Annotated[int, Query(ge=1)] = 20,
    cursor: str = "",
) -> Json:
    """The cursor is the id of the page's first agent, which may since have left the filter."""
    if cursor:
        try:
            await agents.get(cursor)
        except NotFound:
            raise InvalidRequest("cursor: it names no agent. List again without it.") from None
    since_ms = agents.engine.now_ms() - _LISTED_BY_DEFAULT_MS
    window = Window(
        since_ms if from_time is None else math.ceil(_storable(from_time) * 1000),
        None if to_time is None else math.floor(_storable(to_time)) * 1000 + 999,
        cursor or None,
    )
    states = {int(number) for number in state.split(",") if number}
    statuses = [status for status, (_, number) in replies.STATUSES.items() if number in states]
    limit, found, total = min(limit, _LONGEST_PAGE), list[SessionSummary](), 0
    if statuses or not states:
        found, total = await agents.page(window, statuses, channel or None, limit + 1)
    page = [replies.listed(session) for session in found[:limit]]
    return {
        "data": {"count": len(page), "list": page},
        "meta": {"cursor": found[limit].id if len(found) > limit else "", "total": total},
        "status": "ok",
    }


def _storable(unix_time: float) -> float:
    return min(max(unix_time, 0), 2**50)


def _report_ignored(agent_id: str, body: Fields) -> Json:
    """Logged too, since the official client drops the reply to most commands."""
    if ignored := translate.ignored(body):
        log.warning("These settings have no effect here", session=agent_id, ignored=ignored)
    return {"ignored": ignored}


async def _no_telephony() -> None:
    detail = "Agora's telephony routes (call, calls and phone-numbers) are not served here."
    raise Refusal(501, "NotImplemented", detail)


for _path in (
    "/projects/{app_id}/call",
    "/projects/{app_id}/calls/{rest:path}",
    "/phone-numbers",
    "/phone-numbers/{number}",
):
    telephony.add_api_route(_path, _no_telephony, methods=["GET", "POST", "PATCH", "DELETE"])


def _thinker(info: SessionInfo) -> str | None:
    match info.agent:
        case {"model": [_, *_]}:
            return None
        case {"think": [{"provider": str(vendor)}, *_]}:
            return vendor
    return "local"
