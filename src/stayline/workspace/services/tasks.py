"""Tasks as tools. They belong to the session, so each call is passed back to the engine."""

from typing import Any

from stayline.protocol.operations import tasks
from stayline.protocol.operations.base import Operation, Result
from stayline.workspace.handle import WorkspaceHandle
from stayline.workspace.services import serves


@serves(tasks.Delegate)
@serves(tasks.Status)
@serves(tasks.Terminate)
async def pass_back(handle: WorkspaceHandle, operation: Operation[Any]) -> Result:
    return await handle.node.on_tasks(handle.project, handle.session_id, operation)
