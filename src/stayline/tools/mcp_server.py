"""An MCP server for the length of a session: connected again whenever it has dropped."""

import asyncio
from collections.abc import Mapping
from typing import Any, Self

from mcp.types import Tool

from stayline.net.outbound import Outbound
from stayline.protocol.errors import Unavailable
from stayline.protocol.specs import McpServer
from stayline.tools.mcp_connection import McpConnection
from stayline.tools.outcomes import Result, not_run
from stayline.tools.templates import Values

CONNECT_S = 10


class Connected:
    def __init__(self, outbound: Outbound, spec: McpServer, values: Values) -> None:
        self.spec, self._outbound, self._values = spec, outbound, values
        self._connections: list[McpConnection] = []
        self._holders = 1

    def shared(self) -> Self:
        """For one more holder. The server is let go when each has called `close`."""
        self._holders += 1
        return self

    async def tools(self) -> list[Tool]:
        """Raises Unavailable, with the reason."""
        return (await self._connection()).tools

    async def call(self, name: str, arguments: Mapping[str, Any], call_id: str) -> Result:
        for _ in range(2):  # Again only if the server surely did not take the call.
            try:
                connection = await self._connection()
            except Unavailable as error:
                return not_run(f"its server could not be reached ({error})")
            if result := await connection.call(name, arguments, call_id):
                return result
        return not_run("its server keeps dropping the connection")

    async def close(self) -> None:
        self._holders -= 1
        if self._holders > 0:
            return
        for connection in self._connections:
            connection.stop()
        if self._connections:
            await asyncio.wait([connection.task for connection in self._connections])

    async def _connection(self) -> McpConnection:
        if not self._connections or not self._connections[-1].usable:
            self._connections = [each for each in self._connections if not each.task.done()]
            self._connections.append(McpConnection(self._outbound, self.spec, self._values))
        connection = self._connections[-1]
        await connection.connected(CONNECT_S)
        return connection
