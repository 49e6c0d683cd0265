"""A project's contexts."""

import asyncio

from stayline.protocol.operations import contexts as ops
from stayline.protocol.operations.base import Done
from stayline.protocol.operations.fs import FileInfo, Listing
from stayline.workspace.contexts import files
from stayline.workspace.contexts.catalog import describe
from stayline.workspace.keeper import Keeper
from stayline.workspace.services import serves


@serves(ops.Create)
async def create(keeper: Keeper, project: str, request: ops.Create) -> ops.ContextInfo:
    return await describe(await keeper.contexts.create(project, request.name, request.labels))


@serves(ops.Get)
async def get(keeper: Keeper, project: str, request: ops.Get) -> ops.ContextInfo:
    context = await keeper.contexts.open(
        project, request.name, create=request.create, labels=request.labels
    )
    return await describe(context)


@serves(ops.SetLabels)
async def set_labels(keeper: Keeper, project: str, request: ops.SetLabels) -> ops.ContextInfo:
    await (context := await keeper.contexts.open(project, request.name)).set_labels(request.labels)
    return await describe(context)


@serves(ops.List)
async def list_contexts(keeper: Keeper, project: str, request: ops.List) -> ops.ContextList:
    return await keeper.contexts.list(project, request.after, request.limit)


@serves(ops.Rename)
async def rename(keeper: Keeper, project: str, request: ops.Rename) -> ops.ContextInfo:
    context = await keeper.contexts.rename(project, request.name, request.new_name)
    return await describe(context)


@serves(ops.Delete)
async def delete(keeper: Keeper, project: str, request: ops.Delete) -> Done:
    await keeper.contexts.delete(project, request.name)
    return Done()


@serves(ops.Clear)
async def clear(keeper: Keeper, project: str, request: ops.Clear) -> ops.ContextInfo:
    await (context := await keeper.contexts.open(project, request.name)).clear()
    return await describe(context)


@serves(ops.ListFiles)
async def list_files(keeper: Keeper, project: str, request: ops.ListFiles) -> Listing:
    context = await keeper.contexts.open(project, request.name)
    return await asyncio.to_thread(
        files.listing, context, request.path, request.recursive, request.after, request.limit
    )


@serves(ops.Stat)
async def stat(keeper: Keeper, project: str, request: ops.Stat) -> FileInfo:
    return files.stat(await keeper.contexts.open(project, request.name), request.path)


@serves(ops.DeleteFile)
async def delete_file(keeper: Keeper, project: str, request: ops.DeleteFile) -> Done:
    context = await keeper.contexts.open(project, request.name)
    await files.delete(context, request.path, request.recursive)
    return Done()
