"""Messages on the wire: reading the client's, and writing ours."""

from typing import Any, TypeVar

from pydantic_core import to_json

from stayline.protocol.errors import InvalidRequest
from stayline.server.dialects.fields import Fields, given
from stayline.server.requests import parse_json
from stayline.server.sockets import Socket

__all__ = ["Fatal", "Fields", "Wire", "given", "parse_object", "required"]

T = TypeVar("T")


class Fatal(Exception):
    """An `Error` for the client, after which the socket closes."""

    def __init__(self, code: str, description: str) -> None:
        super().__init__(description)
        self.code = code


def parse_object(data: bytes) -> dict[str, Any]:
    if not isinstance(parsed := parse_json(data), dict):
        raise InvalidRequest("Send a JSON object.")
    return parsed


def required(fields: Fields, name: str, kind: type[T]) -> T:
    if (value := fields.take(name, kind)) is None:
        raise InvalidRequest(f"{fields.name(name)} is required.")
    return value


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
            self.send("Error", code=error.code, description=str(error))
        self._socket.close()
