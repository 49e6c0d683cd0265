"""Files that were shown to the caller. They are kept beside the workspace, out of its reach."""

import asyncio
import os
import re
import secrets
from collections.abc import AsyncGenerator
from pathlib import Path

from stayline.core import inputs
from stayline.protocol.errors import LimitReached, NotFound, StaylineError, WorkspaceError
from stayline.protocol.operations.base import Result
from stayline.protocol.operations.system import McpToolResult, ToolFile
from stayline.protocol.places import CHUNK_BYTES, Download
from stayline.store.blobs_disk import flush_folder
from stayline.store.disk import require_room
from stayline.workspace.handle import WorkspaceHandle
from stayline.workspace.services import tools

_FOLDER = "shown"
_MAX_BYTES = 256 * 2**20
_MODEL_CHARS = 8_000


async def keep(handle: WorkspaceHandle, result: Result) -> tuple[Result, list[inputs.FileKept]]:
    """A tool's result comes back as a model is to be told it."""
    if not isinstance(result, McpToolResult):
        return result, [
            await _keep(handle, await tools.fetch(handle, e)) for e in result._exhibits()
        ]
    text, kept = tools.shortened(result.text, _MODEL_CHARS), []
    try:
        for file in result.files:
            kept.append(await _keep(handle, file))
    except StaylineError as error:
        text += f"\n[Nothing was shown to the user: {error}]"
    return McpToolResult(text=text, is_error=result.is_error, data=None, files=[]), kept


def fetch(folder: Path, file_id: str) -> Download:
    path = folder / _FOLDER / file_id
    if not (re.fullmatch(r"file_\w{1,64}", file_id) and path.is_file()):
        raise NotFound(f"This session has shown no file '{file_id}'.")

    async def chunks() -> AsyncGenerator[bytes, None]:
        with path.open("rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                yield chunk

    return Download(path.stat().st_size, chunks())


async def _keep(handle: WorkspaceHandle, file: ToolFile) -> inputs.FileKept:
    folder, file_id = handle.folder / _FOLDER, f"file_{secrets.token_hex(10)}"

    def write() -> None:
        folder.mkdir(exist_ok=True)
        if sum(each.stat().st_size for each in folder.iterdir()) > _MAX_BYTES:
            raise LimitReached(f"A session can show {_MAX_BYTES >> 20} MiB in all.")
        require_room(folder, len(file.data))
        with (folder / file_id).open("wb") as kept:
            kept.write(file.data)
            kept.flush()
            os.fsync(kept.fileno())
        flush_folder(folder)
        flush_folder(handle.folder)

    try:
        await asyncio.to_thread(write)
    except OSError as error:
        raise WorkspaceError(f"{file.name} could not be kept: {error.strerror}.") from None
    return inputs.FileKept(file_id, file.name, file.media_type, len(file.data), "")
