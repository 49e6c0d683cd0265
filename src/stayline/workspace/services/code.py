"""The server's side of running code. The daemon has the queue and the kernel."""

import asyncio
import math
import os
from contextlib import suppress

from stayline.protocol.errors import StaylineError
from stayline.protocol.operations import code
from stayline.workspace.handle import WorkspaceHandle, checked
from stayline.workspace.services import serves

_POLL_S = 30
_QUEUED_S = 3_600
_PROCESSES_PER_THREAD = 16


@serves(code.Start)
async def start(handle: WorkspaceHandle, cell: code.Start) -> code.Queued:
    arguments = {**cell.model_dump(mode="json"), "threads": _threads(handle)}
    return checked(code.Queued, await handle.ask(cell.op, arguments))


@serves(code.Run)
async def run(handle: WorkspaceHandle, cell: code.Run) -> code.CodeResult:
    """It polls, since a cell's time-out does not count its wait in the queue."""
    starting = asyncio.create_task(start(handle, code.Start(**cell.model_dump())))
    try:
        queued = await asyncio.shield(starting)
        async with handle.within(cell.patience + _QUEUED_S):
            while not (output := await handle.call(code.Read(id=queued.id, wait=_POLL_S))).result:
                continue
    except asyncio.CancelledError:
        with suppress(StaylineError):
            cell_id = (await starting).id
            if not handle.node.leaving:  # No answer is waited for, since it may be paused.
                (await handle.begin("code.interrupt", {"id": cell_id})).close()
        raise
    return output.result


def _threads(handle: WorkspaceHandle) -> int:
    """BLAS starts one for each of the host's cores, and fails if the workspace allows fewer."""
    threads = os.cpu_count() or 1
    if limits := handle.instance and handle.instance.enforced:
        threads = min(threads, math.ceil(limits.cpus or threads))
        if limits.processes:
            threads = min(threads, limits.processes // _PROCESSES_PER_THREAD)
    return max(threads, 1)
