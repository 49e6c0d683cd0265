"""uvicorn hands each upgraded connection to this class, in place of its own ASGI one."""

import asyncio
from typing import Any, cast

from uvicorn.server import ServerState
from websockets.frames import CloseCode

from stayline.server.transports.websocket.sockets import Router, Socket


class ServedSocket(Socket):
    def __init__(self, route: Router, *, server_state: ServerState, **_: Any) -> None:
        super().__init__(route)
        self._connections = cast(set[object], server_state.connections)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._connections.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._connections.discard(self)
        super().connection_lost(exc)

    def shutdown(self) -> None:
        """Called by uvicorn as it stops."""
        self.close(CloseCode.SERVICE_RESTART)

    def retire(self, within: float) -> None:
        """Called by uvicorn before it stops. A WebSocket has no way to pass that on."""
