"""Files, in the plain text that the client parses."""

import asyncio
import base64
import codecs
import posixpath
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Literal

from pydantic import NonNegativeInt

from stayline.protocol.errors import InvalidRequest, WrongState
from stayline.protocol.operations import fs
from stayline.protocol.places import WorkspaceFile
from stayline.protocol.workspace import ROOT
from stayline.server.dialects.agentbay.calls import Call, Json, timestamp
from stayline.server.dialects.agentbay.tools.table import tool

_MAX_READ_BYTES = 32 * 2**20
_EVENTS = {"created": "create", "modified": "modify", "deleted": "delete", "overflow": "modify"}
_WATCH_EVERY_S = 0.25


@tool()
async def read_file(
    call: Call,
    /,
    path: str,
    offset: NonNegativeInt = 0,
    length: NonNegativeInt = 0,
    format: Literal["text", "binary"] = "text",
) -> str:
    """Read a file, or a part of it, as text or in base64."""
    lead_in = min(offset, 3) if format == "text" else 0  # A part may begin inside a character.
    data, at = bytearray(), 0
    place = WorkspaceFile(call.session_id, path)
    async with call.engine.download(call.who, place) as download:
        end = min(offset + length, download.size) if length else download.size
        if end - offset > _MAX_READ_BYTES:
            raise InvalidRequest(f"{path} is over {_MAX_READ_BYTES >> 20} MiB. Use download_file.")
        async for chunk in download.chunks:
            data += chunk[max(offset - lead_in - at, 0) : end - at]
            if (at := at + len(chunk)) >= end:
                break
    if format == "binary":
        return base64.b64encode(data).decode()
    decoder = codecs.getincrementaldecoder("utf-8")("ignore")
    decoder.decode(data[:lead_in])
    decoder.errors = "strict"
    try:
        return decoder.decode(data[lead_in:], final=end == download.size)
    except UnicodeDecodeError:
        raise InvalidRequest(f'{path} is not UTF-8 text. Read it with format="bytes".') from None


@tool()
async def read_multiple_files(call: Call, /, paths: list[str]) -> str:
    """Read several text files at once."""
    blocks, size = [], 0
    for path in paths:
        text = await read_file(call, path)
        if ":" in path or "---" in map(str.strip, text.split("\n")):
            raise InvalidRequest(
                f"The client would garble {path} at a --- or colon. Use read_file."
            )
        if (size := size + len(text)) > _MAX_READ_BYTES:
            raise InvalidRequest("These files are too large together. Use read_file for each.")
        blocks.append(f"{path}:\n{text}")
    return "\n---\n".join(blocks)


@tool()
async def write_file(
    call: Call, /, path: str, content: str, mode: Literal["overwrite", "append"] = "overwrite"
) -> None:
    """Write text to a file, or add it to the end. Its folders are made too."""
    await call.do(fs.Write(path=path, content=content, append=mode == "append"))


@tool()
async def edit_file(
    call: Call,
    /,
    path: str,
    edits: list[dict[str, str]],
    dryRun: bool = False,
) -> str:
    """Replace pieces of text in a file, and get the difference."""
    if any(edit.keys() != {"oldText", "newText"} for edit in edits):
        raise InvalidRequest("Each edit must have oldText and newText.")
    changes = [fs.Replacement(old=edit["oldText"], new=edit["newText"]) for edit in edits]
    return (await call.do(fs.Edit(path=path, edits=changes, dry_run=dryRun))).as_text()


@tool()
async def create_directory(call: Call, /, path: str) -> None:
    """Make a folder, and those above it."""
    await call.do(fs.MakeDirectory(path=path))


@tool()
async def delete_file(call: Call, /, path: str) -> None:
    """Delete a file or an empty folder."""
    await call.do(fs.Delete(path=path))


@tool()
async def move_file(call: Call, /, source: str, destination: str) -> None:
    """Move or rename a file or a folder."""
    await call.do(fs.Move(source=source, destination=destination))


@tool()
async def list_directory(call: Call, /, path: str) -> str:
    """List the files and folders in a folder."""
    if (listing := await call.do(fs.List(path=path, limit=50_000))).truncated:
        raise InvalidRequest(f"{path} has too many entries to list. Use search_files.")
    return "\n".join(f"[{'DIR' if entry.is_dir else 'FILE'}] {entry.name}" for entry in listing)


@tool()
async def get_file_info(call: Call, /, path: str) -> str:
    """Get a file's size, type, permissions and time of change."""
    found = await call.do(fs.Stat(path=path))
    facts = {
        "size": found.size,
        "modified": timestamp(found.modified_at_ms),
        "isDirectory": found.is_dir,
        "isFile": found.type == "file",
        "permissions": f"{found.mode & 0o777:o}",
    }
    return "\n".join(f"{name}: {value}" for name, value in facts.items())


@tool()
async def search_files(
    call: Call, /, path: str, pattern: str, excludePatterns: str | list[str] = ""
) -> str:
    """Find files below a folder by name, such as *.csv. An empty pattern finds all."""
    given = excludePatterns.split(",") if isinstance(excludePatterns, str) else excludePatterns
    exclude = list(filter(None, given))
    found = await call.do(
        fs.Search(path=path, pattern=pattern or "*", exclude=exclude, limit=10_000)
    )
    if found.truncated:
        raise InvalidRequest("Too many files match. Narrow the path or the pattern.")
    return "\n".join(match.path for match in found) or "No matches found"


@tool()
async def get_file_change(call: Call, /, path: str) -> list[Json]:
    """Get the changes in a folder, and below it, since this was last asked."""
    changes = (await call.do(fs.Changes(id=posixpath.join(ROOT, path)))).changes
    modified = {change.path for change in changes if change.type == "modified"}
    events = []
    for change in changes:
        where = {"path": change.path, "pathType": "directory" if change.is_dir else "file"}
        events.append({"eventType": _EVENTS[change.type], **where})
        # AgentBay makes a file and then fills it. Ours arrives whole, by a rename.
        if change.type == "created" and not change.is_dir and change.path not in modified:
            events.append({"eventType": "modify", **where})
    return events


async def stream(call: Call, path: str) -> AsyncIterator[Json]:
    """From the same watch as the client's own polls, which a long wait here would hold up."""
    while True:
        with suppress(WrongState):  # It is paused.
            if events := await get_file_change(call, path):
                yield {"eventType": "file_change", "path": path, "events": events}
        await asyncio.sleep(_WATCH_EVERY_S)
