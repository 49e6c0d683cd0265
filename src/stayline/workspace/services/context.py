"""The contexts that are bound to a workspace."""

from collections.abc import Awaitable

from stayline.protocol.base import did_you_mean
from stayline.protocol.errors import InvalidRequest, NotFound, SyncFailed, TimedOut
from stayline.protocol.operations.context import (
    Bind,
    BoundContext,
    BoundContexts,
    List,
    Sync,
    Synced,
)
from stayline.protocol.workspace import whole_path
from stayline.workspace.contexts import syncing
from stayline.workspace.contexts.bindings import bound_to
from stayline.workspace.contexts.notes import Notes, Way
from stayline.workspace.handle import WorkspaceHandle
from stayline.workspace.services import serves


@serves(Sync)
async def sync(handle: WorkspaceHandle, request: Sync) -> Synced:
    if not (bound := bound_to(handle)):
        raise InvalidRequest("This workspace has no context. Make it with Workspace(contexts=...).")
    if not (chosen := [binding for binding in bound if request.context in (None, binding.name)]):
        hint = did_you_mean(request.context or "", {binding.name for binding in bound})
        raise NotFound(f"This workspace has no context '{request.context}'. {hint}")
    if request.path:
        chosen = [binding for binding in chosen if binding.path == whole_path(request.path)]
        if not chosen:
            raise NotFound(f"No such context is bound at {request.path}. See context.list().")
    if request.direction == "out" and all(binding.read_only for binding in chosen):
        raise InvalidRequest(f"The context '{chosen[0].name}' is read-only. It can be synced in.")
    ways: list[Way] = ["out", "in"] if request.direction == "both" else [request.direction]
    return await _within(handle, request.timeout, syncing.sync(handle, chosen, ways))


@serves(Bind)
async def bind(handle: WorkspaceHandle, request: Bind) -> Synced:
    return await _within(handle, request.timeout, syncing.bind(handle, request.contexts))


async def _within(handle: WorkspaceHandle, seconds: float, work: Awaitable[Synced]) -> Synced:
    try:
        async with handle.within(seconds):
            return await work
    except TimedOut:
        raise SyncFailed(f"The sync did not finish within {seconds:g} s.") from None


@serves(List)
async def list_bound(handle: WorkspaceHandle, _: List) -> BoundContexts:
    found = []
    for binding in bound_to(handle):
        notes = Notes(handle, binding)
        last = {"last_in": await notes.last("in"), "last_out": await notes.last("out")}
        found.append(BoundContext(**binding.model_dump(), **last))
    return BoundContexts(contexts=found)
