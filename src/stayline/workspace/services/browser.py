"""The browser's CDP address: a link to its port, which also gives Chromium the Host it wants."""

from pydantic import Field

from stayline.protocol.operations.base import Result
from stayline.protocol.operations.browser import CdpUrl, GetCdpUrl
from stayline.protocol.operations.system import GetLink
from stayline.workspace.handle import WorkspaceHandle, checked
from stayline.workspace.services import serves


class _Address(Result):
    port: int = Field(ge=1, le=65_535)
    path: str = Field(pattern=r"^/devtools/browser/[\w-]+$")


@serves(GetCdpUrl)
async def cdp_url(handle: WorkspaceHandle, asked: GetCdpUrl) -> CdpUrl:
    inside = checked(_Address, await handle.ask("browser.address", {}))
    link = await handle.call(GetLink(port=inside.port, protocol="ws", ttl=asked.ttl))
    return CdpUrl(url=link.url + inside.path[1:], expires_at_ms=link.expires_at_ms)
