"""The part of a session object that is its workspace."""

import asyncio
from collections.abc import Mapping
from typing import Any, TypeVar, get_args

from stayline.protocol.errors import InvalidRequest
from stayline.protocol.operations import system
from stayline.protocol.operations.browser import GetCdpUrl
from stayline.protocol.places import Replay, ReplayFormat, ShownFile
from stayline.sdk._channel.blocking import Blocking, blocking
from stayline.sdk._workspace.browser import AsyncBrowser, Browser
from stayline.sdk._workspace.code import AsyncCode, Code
from stayline.sdk._workspace.command import AsyncCommands, Commands
from stayline.sdk._workspace.computer import AsyncComputer, Computer
from stayline.sdk._workspace.context import AsyncSessionContexts, SessionContexts
from stayline.sdk._workspace.env import AsyncEnv, Env
from stayline.sdk._workspace.fs import AsyncFiles, Files
from stayline.sdk._workspace.git import AsyncGit, Git
from stayline.sdk._workspace.mobile import AsyncMobile, Mobile
from stayline.sdk._workspace.oss import AsyncOss, Oss
from stayline.sdk._workspace.port import Local, Port, Service
from stayline.sdk._workspace.pty import AsyncTerminals, Terminals
from stayline.sdk._workspace.tasks import AsyncTasks, Tasks


class AsyncServices(Service):
    def __init__(self, port: Port) -> None:
        super().__init__(port)
        self.fs = self.files = self.filesystem = AsyncFiles(port)
        self.command = AsyncCommands(port)
        self.code = AsyncCode(port)
        self.pty = AsyncTerminals(port)
        self.git = AsyncGit(port)
        self.env = AsyncEnv(port)
        self.context = AsyncSessionContexts(port)
        self.oss = AsyncOss(port)
        self.browser = AsyncBrowser(port)
        self.computer = AsyncComputer(port)
        self.mobile = AsyncMobile(port)
        self.tasks = AsyncTasks(port)

    async def get_metrics(self) -> system.Metrics:
        return await self._port.ask(system.GetMetrics)

    async def get_link(
        self,
        protocol: system.LinkProtocol | None = None,
        port: int | None = None,
        *,
        ttl: float = 3_600,
    ) -> system.Link:
        """A URL to a port inside, which works for `ttl` seconds for anyone who has it.

        With neither a protocol nor a port, it is the browser's `cdp_url`.
        """
        if protocol is None and port is None:
            return system.Link(**dict(await self._port.ask(GetCdpUrl, ttl=ttl)))
        return await self._port.ask(system.GetLink, protocol=protocol, port=port, ttl=ttl)

    async def list_mcp_tools(self) -> list[system.McpTool]:
        return (await self._port.ask(system.ListTools)).tools

    async def get_mcp_server_for_tool(self, name: str) -> str:
        """The service that has this tool, or "" if none does."""
        return next((tool.server for tool in await self.list_mcp_tools() if tool.name == name), "")

    async def call_mcp_tool(
        self, name: str, arguments: Mapping[str, Any] | None = None
    ) -> system.McpToolResult:
        """If the tool fails, that is in the result."""
        return await self._port.ask(system.CallTool, name=name, arguments=arguments)

    async def get_shown_file(self, file_id: str) -> bytes:
        """The content for a `file.shown` event, even after the session has stopped."""
        return await self._port.read(ShownFile(await self._port.session_id(), file_id))

    async def get_replay(self, format: ReplayFormat = "html") -> bytes:
        """What the browser has shown, even after a stop: in a player, or as JSON Lines."""
        return await self._port.read(await self._replay(format))

    async def save_replay(self, local: Local, format: ReplayFormat = "html") -> int:
        """Writes what `get_replay` returns to a path or a binary file. Returns the size."""
        return await self._port.download(await self._replay(format), local)

    async def _replay(self, format: ReplayFormat) -> Replay:
        if format not in get_args(ReplayFormat):
            raise InvalidRequest(f'format must be "html" or "jsonl", not {format!r}.')
        return Replay(await self._port.session_id(), format)


Twin = TypeVar("Twin", bound=AsyncServices)


class Services(Blocking[Twin]):
    get_metrics = blocking(AsyncServices.get_metrics)
    get_link = blocking(AsyncServices.get_link)
    list_mcp_tools = blocking(AsyncServices.list_mcp_tools)
    get_mcp_server_for_tool = blocking(AsyncServices.get_mcp_server_for_tool)
    call_mcp_tool = blocking(AsyncServices.call_mcp_tool)
    get_shown_file = blocking(AsyncServices.get_shown_file)
    get_replay = blocking(AsyncServices.get_replay)
    save_replay = blocking(AsyncServices.save_replay)

    def __init__(self, twin: Twin, loop: asyncio.AbstractEventLoop | None = None) -> None:
        super().__init__(twin, loop)
        self.fs = self.files = self.filesystem = Files(twin.fs, loop)
        self.command = Commands(twin.command, loop)
        self.code = Code(twin.code, loop)
        self.pty = Terminals(twin.pty, loop)
        self.git = Git(twin.git, loop)
        self.env = Env(twin.env, loop)
        self.context = SessionContexts(twin.context, loop)
        self.oss = Oss(twin.oss, loop)
        self.browser = Browser(twin.browser, loop)
        self.computer = Computer(twin.computer, loop)
        self.mobile = Mobile(twin.mobile, loop)
        self.tasks = Tasks(twin.tasks, loop)
