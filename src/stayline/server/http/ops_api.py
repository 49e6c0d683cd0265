"""The routes that an operator needs beside those of sessions: agents, exports and metrics."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import StreamingResponse

from stayline.protocol.base import Output
from stayline.protocol.views import ExportFormat, RecordedSpan
from stayline.server.http.requests import ERRORS, TheEngine, Who, principal

_MEDIA_TYPES = {"json": "application/json", "vtt": "text/vtt"}
_BATCH = 500


class NamedAgent(Output):
    name: str
    instructions: str
    greeting: str
    language: str


class AgentList(Output):
    agents: list[NamedAgent]


router = APIRouter(dependencies=[Depends(principal)], responses=ERRORS)


@router.get("/api/v1/agents")
async def list_agents(engine: TheEngine, who: Who) -> AgentList:
    """The operator's named agents."""
    offered = engine.agents(who).items()
    return AgentList(agents=[NamedAgent(name=name, **dict(agent)) for name, agent in offered])


@router.get(
    "/api/v1/sessions/{session_id}/export",
    response_class=Response,
    responses={200: {"content": {media_type: {} for media_type in _MEDIA_TYPES.values()}}},
)
async def export_session(
    engine: TheEngine,
    who: Who,
    session_id: str,
    form: Annotated[ExportFormat, Query(alias="format")] = "json",
) -> Response:
    """All of it as JSON, or its transcript as WebVTT."""
    pieces = await engine.export(who, session_id, form)
    return StreamingResponse(_in_batches(pieces), media_type=_MEDIA_TYPES[form])


@router.get(
    "/api/v1/sessions/{session_id}/recording",
    response_class=Response,
    responses={200: {"content": {"audio/wav": {}}}},
)
async def get_recording(engine: TheEngine, who: Who, session_id: str) -> Response:
    """The caller is on the left, and the agent on the right."""
    wav = await engine.recording(who, session_id)
    headers = {"Content-Length": str(wav.size)}
    return StreamingResponse(wav.chunks, headers=headers, media_type="audio/wav")


@router.get("/api/v1/sessions/{session_id}/recording/spans")
async def get_recording_spans(engine: TheEngine, who: Who, session_id: str) -> list[RecordedSpan]:
    """Where in the recording each stretch of the session is."""
    return await engine.recorded_spans(who, session_id)


@router.get("/metrics", include_in_schema=False)
async def metrics(engine: TheEngine, who: Who) -> Response:
    return Response(await engine.metrics(who), media_type="text/plain; version=0.0.4")


async def _in_batches(pieces: list[str]) -> AsyncIterator[str]:
    for at in range(0, len(pieces), _BATCH):
        yield "".join(pieces[at : at + _BATCH])
        await asyncio.sleep(0)
