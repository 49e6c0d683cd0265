"""The server's end of a connection to a daemon. A workspace can say anything, so all is bounded."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

from pydantic_core import from_json

from stayline.protocol.errors import TimedOut, Unavailable, WorkspaceError, error_from
from stayline.protocol.places import CHUNK_BYTES, Chunks
from stayline.workspace.daemon import wire
from stayline.workspace.launcher import Instance

_STALL_S = 300
_CODES = (
    *("invalid_request", "not_found", "wrong_state", "timed_out", "unsupported"),
    *("missing_program", "file_missing", "file_exists", "file_denied", "limit_reached"),
)


class Lost(WorkspaceError):
    def __init__(self) -> None:
        super().__init__("The workspace stopped before it answered. Its files are kept.")


class Garbled(WorkspaceError):
    def __init__(self) -> None:
        super().__init__("The workspace gave an answer that makes no sense.")


class Exchange:
    """One request. After a tunnel's answer, `reader` and `writer` are the tunnel."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader, self.writer = reader, writer
        self._answer: asyncio.Future[dict[str, Any]] | None = None

    @classmethod
    async def begin(cls, instance: Instance, op: str, arguments: Mapping[str, Any]) -> "Exchange":
        try:
            connection = await instance.connect()
        except BlockingIOError:
            raise Unavailable("The workspace has too many requests waiting. Try again.") from None
        except OSError:
            raise Lost from None
        exchange = cls(*await asyncio.open_unix_connection(sock=connection, limit=CHUNK_BYTES))
        exchange.writer.write(wire.json_frame({"op": op, "args": arguments}))
        return exchange

    def __enter__(self) -> "Exchange":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.writer.transport.abort()

    def call_off(self) -> None:
        if not self.writer.is_closing():
            self.writer.write(wire.frame(wire.CALL_OFF, b""))

    async def send(self, chunks: Chunks) -> None:
        """Stops early if the daemon has refused, which `result` then tells."""
        answered = self._answer = asyncio.ensure_future(self._result())
        try:
            async for chunk in chunks:
                for at in range(0, len(chunk), CHUNK_BYTES):
                    if answered.done() or not await self._write(chunk[at : at + CHUNK_BYTES]):
                        return
            await self._write(b"")
        except BaseException:
            answered.cancel()
            await asyncio.gather(answered, return_exceptions=True)
            raise

    async def result(self) -> dict[str, Any]:
        return await (self._answer or self._result())

    async def receive(self, size: int) -> AsyncGenerator[bytes, None]:
        """Exactly `size` bytes, after which the connection is closed."""
        with self:
            while size > 0:
                async with _unless_stalled():
                    kind, chunk = await self._frame()
                if kind != wire.DATA or not 0 < len(chunk) <= size:
                    raise WorkspaceError("The file changed while it was being read. Try again.")
                size -= len(chunk)
                yield chunk

    async def stream(self) -> AsyncGenerator[bytes, None]:
        """The next run of data frames, of any length. A refusal in its midst is raised."""
        while True:
            kind, chunk = await self._frame()
            if kind != wire.DATA:
                _parsed(chunk)
                raise Garbled
            if not chunk:
                return
            yield chunk

    async def _write(self, chunk: bytes) -> bool:
        async with _unless_stalled():
            with suppress(OSError, RuntimeError):
                self.writer.write(wire.frame(wire.DATA, chunk))
                await self.writer.drain()
                return True
        return False

    async def _result(self) -> dict[str, Any]:
        return _parsed((await self._frame())[1])

    async def _frame(self) -> tuple[bytes, bytes]:
        try:
            header = await self.reader.readexactly(wire.HEADER_BYTES)
            if (length := int.from_bytes(header[1:])) > wire.MAX_FRAME_BYTES:
                raise WorkspaceError("The workspace's answer is too large. Ask for less at once.")
            return header[:1], await self.reader.readexactly(length)
        except (asyncio.IncompleteReadError, OSError):
            raise Lost from None


@asynccontextmanager
async def _unless_stalled() -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(_STALL_S):
            yield
    except TimeoutError:
        raise TimedOut(
            f"The transfer stood still for {_STALL_S} s, as it does in a pause. Try again."
        ) from None


def _parsed(content: bytes) -> dict[str, Any]:
    try:
        answer = from_json(content)
    except ValueError:
        answer = None
    match answer:
        case {"result": dict() as result}:
            return result
        case {"error": {"code": str() as code, "message": str() as message}}:
            raise error_from(code if code in _CODES else "workspace_failed", message[:2000])
    raise Garbled
