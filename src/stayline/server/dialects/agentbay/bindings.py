"""The actions on the contexts that a session has: binding more, syncing, and how that went."""

import json

from stayline.protocol.errors import (
    FileMissing,
    InvalidRequest,
    NotFound,
    StaylineError,
    WrongState,
)
from stayline.protocol.operations import context, fs
from stayline.protocol.workspace import is_within
from stayline.server.dialects.agentbay import contexts, policies
from stayline.server.dialects.agentbay.calls import (
    Action,
    Json,
    Page,
    action,
    timestamp,
    validating,
)
from stayline.server.dialects.agentbay.contexts import TRANSFER, failure


@action("BindContexts")
async def bind(asked: Action) -> Page | None:
    try:
        with validating():
            wanted = await policies.bindings(asked)
            await asked.do(context.Bind(contexts=wanted))
    except StaylineError as error:
        taken = isinstance(error, WrongState) and (await asked.info()).status == "running"
        return failure("PathAlreadyBound" if taken else error.code, str(error))
    return None


@action("DescribeSessionContexts")
async def list_bindings(asked: Action) -> list[Json]:
    bound_at = timestamp((await asked.info()).created_at_ms)
    return [
        {"ContextId": id_, "ContextName": bound.name, "Path": bound.path, "BindTime": bound_at}
        for id_, bound in await _bound(asked)
    ]


@action("SyncContext")
async def sync(asked: Action) -> Page | None:
    """It is over before the reply, so the client's first poll finds it so."""
    if (mode := asked.fields.get("Mode", "upload")) not in ("upload", "download"):
        raise InvalidRequest("Mode must be upload or download.")
    if asked.fields.get("ContextId", "").startswith(TRANSFER):
        return None
    bindings = [bound for _, bound in await _bound(asked)]
    if asked.fields.get("ContextId") or asked.fields.get("Path"):
        if not bindings:
            raise NotFound("The session has no such context at that path.")
    elif mode == "upload" and (writable := [b for b in bindings if not b.read_only]):
        # A delete sends this too, which must not overwrite a context that is only to be read.
        if not (bindings := [b for b in writable if b.sync_at_stop or not b.sync_at_start]):
            advice = "To upload a context that has auto_upload=False, give its context_id and path."
            return failure(InvalidRequest.code, f"Nothing was uploaded. {advice}")
    elif mode == "upload":
        return None
    for bound in bindings:
        await asked.do(context.Sync(direction="out" if mode == "upload" else "in", path=bound.path))
    return None


@action("GetContextInfo")
async def get_syncs(asked: Action) -> Json:
    context_id, kind = asked.fields.get("ContextId", ""), asked.fields.get("TaskType")
    if context_id.startswith(TRANSFER):
        path, problem = asked.text("Path"), None
        try:
            await asked.do(fs.Stat(path=path))
        except FileMissing as error:
            problem = str(error)
        syncs = [_sync(context_id, path, kind or "download", problem, asked.engine.now_ms())]
    else:
        syncs = [
            _sync(id_, bound.path, way, last.error, last.at_ms)
            for id_, bound in await _bound(asked)
            for way, last in (("download", bound.last_in), ("upload", bound.last_out))
            if last and kind in (None, way)
        ]
    return {"ContextStatus": json.dumps([{"type": "data", "data": json.dumps(syncs)}])}


def _sync(context_id: str, path: str, way: str, problem: str | None, at_ms: int) -> Json:
    return {
        "contextId": context_id,
        "path": path,
        "taskType": way,
        "status": "Failed" if problem else "Success",
        "errorMessage": problem or "",
        "finishTime": at_ms // 1000,
    }


async def _bound(asked: Action) -> list[tuple[str, context.BoundContext]]:
    """The session's contexts with their ids, narrowed to the id and path that were asked for."""
    wanted, path = asked.fields.get("ContextId"), asked.fields.get("Path")
    every = (await asked.do(context.List())).contexts
    ids = {each.name: each.id for each in await contexts.every(asked)} if every else {}
    return [
        (ids.get(bound.name, ""), bound)
        for bound in every
        if wanted in (None, ids.get(bound.name)) and (not path or is_within(path, bound.path))
    ]
