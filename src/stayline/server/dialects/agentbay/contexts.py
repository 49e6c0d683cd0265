"""The actions on contexts, and file transfer.

The client moves a file through an "internal context". Ours stands for the workspace itself: its
signed URLs read and write the workspace's files, so nothing is staged and nothing is left behind.
"""

import json
import posixpath
from contextlib import suppress
from urllib.parse import urlencode

from stayline.protocol.errors import FileMissing, NotFound
from stayline.protocol.operations import contexts, fs
from stayline.protocol.places import ContextFile, WorkspaceFile
from stayline.server.dialects.agentbay import context_paths
from stayline.server.dialects.agentbay.calls import (
    Action,
    Call,
    Json,
    Page,
    action,
    timestamp,
)

TRANSFER = "transfer_"
TRANSFER_FOLDER = "/tmp/file-transfer"
_URL_TTL_S = 3_600


async def every(call: Call) -> list[contexts.ContextSummary]:
    found: list[contexts.ContextSummary] = []
    while True:
        page = await call.do(contexts.List(after=found[-1].name if found else "", limit=1_000))
        found += page.contexts
        if not (page.truncated and page.contexts):
            return found


async def name_of(call: Call, context_id: str) -> str:
    for each in await every(call):
        if each.id == context_id:
            return each.name
    raise NotFound(f"There is no context with the id {context_id}.")


async def place_of(call: Call, context_id: str, path: str) -> WorkspaceFile | ContextFile:
    if context_id.startswith(TRANSFER):
        return WorkspaceFile(context_id.removeprefix(TRANSFER), path)
    name = await name_of(call, context_id)
    return ContextFile(name, await context_paths.stored_path(call, name, path))


def file_scope(method: str, context_id: str, path: str) -> str:
    return json.dumps(["agentbay file", method, context_id, path])


def failure(code: str, message: str) -> Page:
    """With status 200, or the client would raise where it promises a result."""
    return Page(Success=False, Code=code, Message=message)


def _described(found: contexts.ContextSummary) -> Json:
    changed = getattr(found, "updated_at_ms", None)
    return {
        "Id": found.id,
        "Name": found.name,
        "State": "available",
        "CreateTime": timestamp(found.created_at_ms),
        "LastUsedTime": changed and timestamp(changed),
    }


@action("GetContext")
async def get(asked: Action) -> Json:
    name = asked.fields.get("Name") or await name_of(asked, asked.text("ContextId"))
    create = asked.flag("AllowCreate")
    wanted = contexts.Get(name=name, create=create, labels=context_paths.NEW_LABELS)
    return _described(await asked.do(wanted))


@action("ListContexts")
async def list_contexts(asked: Action) -> Page:
    """The newest first, or one that was just made might not be on the first page."""
    found = sorted(await every(asked), key=lambda each: each.created_at_ms, reverse=True)
    if asked.session_id:
        workspace = (await asked.info()).workspace
        found = [each for each in found if workspace and each.name in workspace.contexts]
    return asked.page(list(map(_described, found)), 10)


@action("ModifyContext")
async def rename(asked: Action) -> None:
    name = await name_of(asked, asked.text("Id"))
    await asked.do(contexts.Rename(name=name, new_name=asked.text("Name")))


@action("DeleteContext")
async def delete(asked: Action) -> None:
    await asked.do(contexts.Delete(name=await name_of(asked, asked.text("Id"))))


@action("ClearContext")
async def clear(asked: Action) -> None:
    await asked.do(contexts.Clear(name=await name_of(asked, asked.text("Id"))))


@action("DeleteContextFile")
async def delete_file(asked: Action) -> None:
    name = await name_of(asked, asked.text("ContextId"))
    path = await context_paths.stored_path(asked, name, asked.text("FilePath"))
    await asked.do(contexts.DeleteFile(name=name, path=path))


@action("DescribeContextFiles")
async def list_files(asked: Action) -> Page:
    name = await name_of(asked, asked.text("ContextId"))
    folder = context_paths.full(asked.fields.get("ParentFolderPath", ""))
    entries: dict[str, fs.Entry] = {}
    for path in await context_paths.meanings(asked, name, folder):
        entries = {entry.name: entry for entry in await _entries(asked, name, path)} | entries
    files = [
        {
            "FileId": entry.path,
            "FileName": entry.name,
            "FilePath": posixpath.join(folder, entry.name),
            "FileType": "FOLDER" if entry.is_dir else "FILE",
            "Size": entry.size,
            "Status": "available",
            "GmtModified": timestamp(entry.modified_at_ms),
        }
        for _, entry in sorted(entries.items())
    ]
    return asked.page(files, 50)


async def _entries(call: Call, name: str, folder: str) -> list[fs.Entry]:
    entries: list[fs.Entry] = []
    with suppress(FileMissing):  # As in an object store, a folder that is not there is empty.
        while True:
            after = entries[-1].path if entries else ""
            listing = await call.do(contexts.ListFiles(name=name, path=folder, after=after))
            entries += listing.entries
            if not listing.truncated:
                break
    return entries


@action("GetContextFileUploadUrl")
async def sign_upload(asked: Action) -> Json:
    context_id, path = asked.text("ContextId"), asked.text("FilePath")
    await place_of(asked, context_id, path)
    return _signed(asked, "PUT", context_id, path)


@action("GetContextFileDownloadUrl")
async def sign_download(asked: Action) -> Json:
    context_id, path = asked.text("ContextId"), asked.text("FilePath")
    if isinstance(place := await place_of(asked, context_id, path), ContextFile):
        try:
            await asked.do(contexts.Stat(name=place.context, path=place.path))
        except FileMissing as error:
            return failure(error.code, str(error))
    return _signed(asked, "GET", context_id, path)


def workspace_file_url(call: Call, path: str) -> str:
    """A signed URL to get a file of the call's session."""
    return str(_signed(call, "GET", TRANSFER + call.session_id, path)["Url"])


def _signed(call: Call, method: str, context_id: str, path: str) -> Json:
    scope = file_scope(method, context_id, path)
    token = call.engine.scoped_token(call.who, scope, _URL_TTL_S)
    query = urlencode({"context": context_id, "path": path, "signature": token})
    return {
        "Url": f"{call.base_url}/agentbay/file?{query}",
        "ExpireTime": call.engine.now_ms() // 1000 + _URL_TTL_S,
    }


@action("GetAndLoadInternalContext")
async def get_transfer_context(asked: Action) -> list[Json]:
    await asked.do(fs.MakeDirectory(path=TRANSFER_FOLDER))
    return [{"ContextId": TRANSFER + asked.session_id, "ContextPath": TRANSFER_FOLDER}]
