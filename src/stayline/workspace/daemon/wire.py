"""One request for each connection, in frames: a kind, four bytes of length, and the content.

A request is a JSON frame, {"op", "args"}. The answer is one with "result" or "error". A stream of
bytes, either way, is a run of data frames that ends with an empty one.

While it waits for the answer, the server may call a command off. If it merely hangs up, it has
died or is being replaced, and the command goes on.
"""

from __future__ import annotations

import json
import socket

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

VERSION = 1  # A daemon outlives the server that started it, so only add to what it answers.
JSON, DATA, CALL_OFF = b"J", b"D", b"X"
HEADER_BYTES = 5
MAX_FRAME_BYTES = 32 * 2**20


class Refusal(Exception):
    """`code` is that of one of Stayline's errors."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def frame(kind: bytes, content: bytes) -> bytes:
    return kind + len(content).to_bytes(4) + content


def json_frame(message: dict[str, Any]) -> bytes:
    return frame(JSON, json.dumps(message, ensure_ascii=False).encode(errors="replace"))


class Peer:
    """The daemon's end. An operation whose first parameter is `peer` is given it."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self.answered = False

    def request(self) -> dict[str, Any]:
        message: dict[str, Any] = json.loads(self._frame())
        return message

    def chunks(self) -> Iterator[bytes]:
        """Raises `EOFError` if the sender leaves before the end."""
        return iter(self._frame, b"")

    def called_off(self) -> bool:
        """For a request that has no stream."""
        try:
            return self.socket.recv(1, socket.MSG_DONTWAIT | socket.MSG_PEEK) == CALL_OFF
        except OSError:
            return False

    def answer(self, result: dict[str, Any] | None = None) -> None:
        self.answered = True
        self.socket.sendall(json_frame({"result": result or {}}))

    def refuse(self, code: str, message: str) -> None:
        self.socket.sendall(json_frame({"error": {"code": code, "message": message}}))
        while self.socket.recv(2**16):  # To close on an upload could lose it the refusal.
            pass

    def send(self, chunk: bytes) -> None:
        self.socket.sendall(frame(DATA, chunk))

    def _frame(self) -> bytes:
        return self._exactly(int.from_bytes(self._exactly(HEADER_BYTES)[1:]))

    def _exactly(self, count: int) -> bytes:
        data = b""
        while len(data) < count:
            if not (more := self.socket.recv(count - len(data), socket.MSG_WAITALL)):
                raise EOFError
            data += more
        return data
