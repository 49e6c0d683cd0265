"""The way in to a workspace's ports, and to its desktop."""

from stayline.protocol.operations.computer import GetLiveView
from stayline.protocol.operations.system import GetLink, Link
from stayline.workspace.handle import WorkspaceHandle
from stayline.workspace.services import serves


@serves(GetLink)
async def get_link(handle: WorkspaceHandle, asked: GetLink) -> Link:
    return await handle.links.make(handle, asked)


@serves(GetLiveView)
async def get_live_view(handle: WorkspaceHandle, asked: GetLiveView) -> Link:
    return await handle.links.make_view(handle, asked)
