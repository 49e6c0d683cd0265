"""The way in to a workspace's ports."""

from stayline.protocol.operations.system import GetLink, Link
from stayline.workspace.box import Box
from stayline.workspace.services import serves


@serves(GetLink)
async def get_link(box: Box, asked: GetLink) -> Link:
    return await box.keeper.links.make(box, asked)
