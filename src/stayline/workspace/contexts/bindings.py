"""A workspace's bindings: those that it was made with, and those that were added as it ran.

The added ones are noted beside the workspace, since any worker of its node may be the one to stop
it, and a worker's copy of the spec is as old as its hold on the workspace.
"""

import asyncio
import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from pydantic import TypeAdapter

from stayline.protocol.errors import InvalidRequest, LimitReached, Unavailable, WrongState
from stayline.protocol.workspace import MAX_CONTEXTS, ContextBinding, check_places, place_of
from stayline.store.blobs_disk import flush_folder
from stayline.workspace.handle import WorkspaceHandle

_ADDED = "bindings.json"


def bound_to(handle: WorkspaceHandle) -> list[ContextBinding]:
    file = handle.folder / _ADDED
    added = _codec().validate_json(file.read_bytes()) if file.exists() else []
    return list({binding.path: binding for binding in [*handle.spec.contexts, *added]}.values())


async def add(handle: WorkspaceHandle, wanted: Sequence[ContextBinding]) -> list[ContextBinding]:
    """Returns those that are new. To bind the very same again is no error."""
    bound = bound_to(handle)
    new = [binding for binding in wanted if binding not in bound]
    places = {place_of(handle.spec, binding) for binding in new}
    for other in bound:
        if place_of(handle.spec, other) in places:
            raise WrongState(f"The context '{other.name}' is bound at {other.path} already.")
    if len(bound) + len(new) > MAX_CONTEXTS:
        raise LimitReached(f"A workspace has at most {MAX_CONTEXTS} contexts.")
    try:
        check_places(handle.spec, new)
    except ValueError as error:
        raise InvalidRequest(f"Cannot bind: {error}.") from None
    await asyncio.to_thread(_keep, handle.folder, [*bound, *new])
    return new


async def remove(handle: WorkspaceHandle, added: Sequence[ContextBinding]) -> None:
    rest = [binding for binding in bound_to(handle) if binding not in added]
    await asyncio.to_thread(_keep, handle.folder, rest)


def _keep(folder: Path, bindings: list[ContextBinding]) -> None:
    try:
        with (draft := folder / f"{_ADDED}.draft").open("wb") as file:
            file.write(_codec().dump_json(bindings, exclude_defaults=True))
            file.flush()
            os.fsync(file.fileno())
        draft.rename(folder / _ADDED)
        flush_folder(folder)
    except OSError as error:
        raise Unavailable(f"The binding could not be stored: {error.strerror}.") from None


@cache
def _codec() -> TypeAdapter[list[ContextBinding]]:
    return TypeAdapter(list[ContextBinding])
