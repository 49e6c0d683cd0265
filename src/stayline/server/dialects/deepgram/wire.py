"""Our messages on the wire."""

from typing import Any

from pydantic_core import to_json

from stayline.server.dialects.fields import given
from stayline.server.transports.websocket.sockets import Socket


class Fatal(Exception):
    """An `Error` for the client, after which the socket closes."""

    def __init__(self, code: str, description: str) -> None:
        super().__init__(description)
        self.code = code


class Wire:
    def __init__(self, socket: Socket) -> None:
        self._socket = socket
        self.send_audio = socket.send_binary

    def send(self, kind: str, **fields: Any) -> None:
        self._socket.send_text(to_json({"type": kind, **given(**fields)}))

    def warn(self, code: str, description: str) -> None:
        self.send("Warning", code=code, description=description)

    def close(self, error: Fatal | None = None) -> None:
        """Always a normal closure: after any other, the JavaScript SDK reconnects by itself."""
        if error:
            # The .NET SDK's examples print `message`.
            self.send("Error", code=error.code, description=str(error), message=str(error))
        self._socket.close()
