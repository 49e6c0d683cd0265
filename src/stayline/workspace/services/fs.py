"""The daemon has the files. One that is older than the server knows no `encoding`."""

from typing import Any

from stayline.protocol.operations import fs
from stayline.workspace.handle import WorkspaceHandle, checked
from stayline.workspace.services import serves


@serves(fs.Read)
@serves(fs.Edit)
async def with_encoding(handle: WorkspaceHandle, op: fs.Read | fs.Edit) -> Any:
    arguments = op.model_dump(exclude={"encoding"} if op.encoding == "utf-8" else None)
    return checked(op.returns, await handle.ask(op.op, arguments))
