"""A project's contexts."""

import asyncio

from stayline.protocol.operations import contexts as ops
from stayline.protocol.operations.base import Done
from stayline.protocol.operations.fs import FileInfo, Listing
from stayline.workspace.contexts import files
from stayline.workspace.contexts.catalog import describe
from stayline.workspace.manager import WorkspaceManager
from stayline.workspace.services import serves


@serves(ops.Create)
async def create(manager: WorkspaceManager, project: str, request: ops.Create) -> ops.ContextInfo:
    return await describe(await manager.contexts.create(project, request.name, request.labels))


@serves(ops.Get)
async def get(manager: WorkspaceManager, project: str, request: ops.Get) -> ops.ContextInfo:
    context = await manager.contexts.open(
        project, request.name, create=request.create, labels=request.labels
    )
    return await describe(context)


@serves(ops.SetLabels)
async def set_labels(
    manager: WorkspaceManager, project: str, request: ops.SetLabels
) -> ops.ContextInfo:
    await (context := await manager.contexts.open(project, request.name)).set_labels(request.labels)
    return await describe(context)


@serves(ops.List)
async def list_contexts(
    manager: WorkspaceManager, project: str, request: ops.List
) -> ops.ContextList:
    return await manager.contexts.list(project, request.after, request.limit)


@serves(ops.Rename)
async def rename(manager: WorkspaceManager, project: str, request: ops.Rename) -> ops.ContextInfo:
    context = await manager.contexts.rename(project, request.name, request.new_name)
    return await describe(context)


@serves(ops.Delete)
async def delete(manager: WorkspaceManager, project: str, request: ops.Delete) -> Done:
    await manager.contexts.delete(project, request.name)
    return Done()


@serves(ops.Clear)
async def clear(manager: WorkspaceManager, project: str, request: ops.Clear) -> ops.ContextInfo:
    await (context := await manager.contexts.open(project, request.name)).clear()
    return await describe(context)


@serves(ops.ListFiles)
async def list_files(manager: WorkspaceManager, project: str, request: ops.ListFiles) -> Listing:
    context = await manager.contexts.open(project, request.name)
    return await asyncio.to_thread(
        files.listing, context, request.path, request.recursive, request.after, request.limit
    )


@serves(ops.Stat)
async def stat(manager: WorkspaceManager, project: str, request: ops.Stat) -> FileInfo:
    return files.stat(await manager.contexts.open(project, request.name), request.path)


@serves(ops.DeleteFile)
async def delete_file(manager: WorkspaceManager, project: str, request: ops.DeleteFile) -> Done:
    context = await manager.contexts.open(project, request.name)
    await files.delete(context, request.path, request.recursive)
    return Done()
