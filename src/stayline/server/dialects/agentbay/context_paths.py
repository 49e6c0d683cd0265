"""AgentBay names a context's file by its full path in the session, and Stayline from the top.

A context that this client makes holds full paths: mounted at /tmp/box, its folder tmp/box is bound.
Any other is bound whole, as it is for Stayline's own SDK. Its files then answer to their full
paths as well as to their own. A label on the context says which path its top stands for.
"""

import re
from contextlib import suppress

from stayline.protocol.errors import FileMissing
from stayline.protocol.operations import contexts
from stayline.protocol.workspace import is_within
from stayline.server.dialects.agentbay.calls import Call

_TOP, _MADE = "agentbay_top", "agentbay_made"
NEW_LABELS = {_TOP: "/", _MADE: "true"}
_LONGEST_LABEL = 256


def full(path: str) -> str:
    """A mapping may name the path that the files had on Windows."""
    path = path.replace("\\", "/") if re.match(r"/?[A-Za-z]:\\", path) else path
    return "/" + "/".join(name for name in path.split("/") if name not in ("", "."))


async def was_made_by_client(call: Call, name: str) -> bool:
    return _MADE in (await call.do(contexts.Get(name=name))).labels


async def source_for(call: Call, name: str, path: str) -> str | None:
    """The context's folder for a mount at this full path, or None if it is bound whole."""
    if path == "/":
        return None
    labels = (await call.do(contexts.Get(name=name))).labels
    top = was = labels.get(_TOP)
    if top not in ("/", path):
        top = "/" if await _holds_only(call, name, path) else path
    if top and top != was and len(top) <= _LONGEST_LABEL:
        await call.do(contexts.SetLabels(name=name, labels=labels | {_TOP: top}))
    return path if top == "/" else None


async def meanings(call: Call, name: str, path: str) -> list[str]:
    """The paths in the context that a client may mean by this one, the likelier first."""
    top, path = (await call.do(contexts.Get(name=name))).labels.get(_TOP, "/"), full(path)
    return [full(path.removeprefix(top)), path] if top != "/" and is_within(path, top) else [path]


async def stored_path(call: Call, name: str, path: str) -> str:
    """Where the file is, or else where it would be written."""
    if len(paths := await meanings(call, name, path)) > 1:
        for each in paths:
            with suppress(FileMissing):
                await call.do(contexts.Stat(name=name, path=each))
                return each
    return paths[0]


async def _holds_only(call: Call, name: str, folder: str) -> bool:
    """Then it was filled by full paths, whoever made it."""
    at = "/"
    for step in folder.split("/")[1:]:
        entries = (await call.do(contexts.ListFiles(name=name, path=at, limit=2))).entries
        if [(entry.name, entry.is_dir) for entry in entries] != [(step, True)]:
            return False
        at = entries[0].path
    return True
