"""The native API's routes for workspaces and contexts: one for each operation, and the streams."""

import inspect
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response
from starlette.routing import BaseRoute

from stayline.protocol.base import did_you_mean
from stayline.protocol.errors import NotFound
from stayline.protocol.operations import operations
from stayline.protocol.operations.fs import FileInfo
from stayline.protocol.places import ContextFile, ShownFile, WorkspaceFile
from stayline.server.http.file_streams import GETS_BYTES, TAKES_BYTES, FileStream, body_chunks
from stayline.server.http.requests import (
    ERRORS,
    TheEngine,
    Who,
    parse_json,
    principal,
    while_connected,
)

router = APIRouter(
    prefix="/api/v1",
    dependencies=[Depends(principal)],
    responses=ERRORS,
)


@router.post("/sessions/{session_id}/workspace/{service}/{verb}", include_in_schema=False)
async def operate(
    engine: TheEngine, who: Who, request: Request, session_id: str, service: str, verb: str
) -> Response:
    if not (kind := operations().get(name := f"{service}.{verb}")):
        raise NotFound(f"There is no operation {name}. {did_you_mean(name, operations())}")
    body = await request.body()
    operation = kind.model_validate(parse_json(body) if body else {})
    calling = engine.operate(who, session_id, operation)
    result = await while_connected(request.receive, calling)
    return Response(result.model_dump_json(), media_type="application/json")


@router.post("/contexts/{verb}", include_in_schema=False)
async def operate_on_contexts(engine: TheEngine, who: Who, request: Request, verb: str) -> Response:
    return await operate(engine, who, request, "", "contexts", verb)


@router.post("/network/{verb}", include_in_schema=False)
async def operate_on_networks(engine: TheEngine, who: Who, request: Request, verb: str) -> Response:
    return await operate(engine, who, request, "", "network", verb)


def described() -> list[BaseRoute]:
    """A typed route for each operation, for /openapi.json. They are too slow to make at start."""

    def parameter(name: str, annotation: Any) -> inspect.Parameter:
        return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation)

    typed = APIRouter(prefix=router.prefix, dependencies=router.dependencies, responses=ERRORS)
    for name, kind in operations().items():

        def endpoint() -> None: ...

        session = [parameter("session_id", str)] if kind.needs_session else []
        vars(endpoint)["__signature__"] = inspect.Signature([*session, parameter("body", kind)])
        prefix = "/sessions/{session_id}/workspace" if kind.needs_session else ""
        typed.add_api_route(
            f"{prefix}/{name.replace('.', '/')}",
            endpoint,
            methods=["POST"],
            name=name,
            description=inspect.cleandoc(kind.__doc__ or ""),
            response_model=kind.returns,
        )
    return typed.routes


@router.put("/sessions/{session_id}/workspace/file", openapi_extra=TAKES_BYTES)
async def upload_file(
    engine: TheEngine,
    who: Who,
    request: Request,
    session_id: str,
    path: str,
    append: bool = False,
    mode: Annotated[int | None, Query(ge=0, le=0o777)] = None,
) -> FileInfo:
    """The body is the file, of any size."""
    place = WorkspaceFile(session_id, path, append, mode)
    return await engine.upload(who, place, body_chunks(request))


@router.get("/sessions/{session_id}/workspace/file", **GETS_BYTES)
async def download_file(engine: TheEngine, who: Who, session_id: str, path: str) -> Response:
    return FileStream(engine, who, WorkspaceFile(session_id, path))


@router.get("/sessions/{session_id}/shown/{file_id}", **GETS_BYTES)
async def download_shown(engine: TheEngine, who: Who, session_id: str, file_id: str) -> Response:
    """The content for a `file.shown` event. The session's caller may fetch it too."""
    return FileStream(engine, who, ShownFile(session_id, file_id))


@router.put("/contexts/{context}/file", openapi_extra=TAKES_BYTES)
async def upload_to_context(
    engine: TheEngine, who: Who, request: Request, context: str, path: str
) -> FileInfo:
    return await engine.upload(who, ContextFile(context, path), body_chunks(request))


@router.get("/contexts/{context}/file", **GETS_BYTES)
async def download_from_context(engine: TheEngine, who: Who, context: str, path: str) -> Response:
    return FileStream(engine, who, ContextFile(context, path))
