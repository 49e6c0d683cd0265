"""What the services send their requests through."""

import asyncio
import inspect
import io
import os
import secrets
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import IO, Any

from stayline.protocol.errors import (
    InvalidRequest,
    LimitReached,
    StaylineError,
    Unavailable,
    WrongState,
)
from stayline.protocol.operations.base import Operation, R
from stayline.protocol.operations.fs import FileInfo
from stayline.protocol.places import Destination, Source
from stayline.sdk._channel import Channel
from stayline.sdk._channel.loop_thread import Backend
from stayline.sdk._checked import checked
from stayline.tools.threads import in_thread

Local = str | os.PathLike[str] | IO[bytes]
Remote = str | os.PathLike[str]
POLL_S = 30
_BLOCK_BYTES = 2**20
_PAUSED_POLL_S, _ROOM_POLL_S = 0.5, 0.05
_RETRY_PAUSES_S = (0.1, 0.5, 2)


class Port:
    """With no `session_id`, it serves only what concerns the whole project."""

    def __init__(
        self,
        backend: Backend,
        session_id: Callable[[], Awaitable[str]] | None = None,
        *,
        threaded: bool = False,
    ) -> None:
        self.backend, self._session_id, self._threaded = backend, session_id, threaded
        self.in_use: dict[int, object] = {}  # A task names its provider, and does not hold it.

    async def session_id(self) -> str:
        assert self._session_id
        return await self._session_id()

    async def ask(self, kind: type[Operation[R]], /, **arguments: Any) -> R:
        """An argument that is None is left to its default."""
        given = {
            name: os.fspath(value) if isinstance(value, os.PathLike) else value
            for name, value in arguments.items()
            if value is not None
        }
        with checked(kind.op):
            operation = kind.model_validate(given)
        session_id = await self.session_id() if kind.needs_session else None
        return await self.backend.call(lambda channel: channel.operate(session_id, operation))

    async def ask_past_pauses(self, kind: type[Operation[R]], /, **arguments: Any) -> R:
        """For a step of a call that was under way when the session was paused."""
        session_id, was_running = await self.session_id(), False
        while True:
            try:
                return await self.ask(kind, **arguments)
            except WrongState:
                info = await self.backend.call(lambda channel: channel.info(session_id))
                if info.status in ("paused", "starting"):
                    was_running = False
                    await asyncio.sleep(_PAUSED_POLL_S)
                elif info.status == "running" and not was_running:  # Perhaps only just.
                    was_running = True
                else:
                    raise

    async def ask_again_if_lost(self, kind: type[Operation[R]], /, **arguments: Any) -> R:
        """For a read, which does no harm twice: its worker may die while it waits."""
        for pause_s in _RETRY_PAUSES_S:
            with suppress(Unavailable):
                return await self.ask(kind, **arguments)
            await asyncio.sleep(pause_s)
        return await self.ask(kind, **arguments)

    @asynccontextmanager
    async def following(
        self,
        start: Callable[[], Coroutine[Any, Any, R]],
        stop: Callable[[R], Awaitable[object]],
        *,
        outlasts: tuple[type[Exception], ...] = (),
    ) -> AsyncIterator[R]:
        """Starts something, and stops it if the block is cancelled or fails, however early."""
        await self.session_id()
        starting = asyncio.create_task(start())
        try:
            yield await asyncio.shield(starting)
        except outlasts:
            raise
        except BaseException:
            with suppress(StaylineError):
                await stop(await starting)
            raise

    async def upload(self, source: Local | bytes, to: Destination) -> FileInfo:
        with ExitStack() as opened:
            if isinstance(source, bytes | bytearray | memoryview):
                file: IO[bytes] = io.BytesIO(source)
            elif isinstance(source, str | os.PathLike):
                file = opened.enter_context(_open(Path(source), "rb", Path(source)))
            else:
                file = _checked_file(source, "read")

            async def chunks() -> AsyncIterator[bytes]:
                while block := await _off_loop(file, file.read, _BLOCK_BYTES):
                    if not isinstance(block, bytes):
                        raise InvalidRequest('Open the file to upload in binary mode: "rb".')
                    yield block

            return await self.backend.call(lambda channel: channel.upload(to, chunks()))

    async def download(self, source: Source, to: Local) -> int:
        """Returns the size. A path is written whole or not at all."""
        if not isinstance(to, str | os.PathLike):
            return await self._download(source, _checked_file(to, "write"))
        if (path := Path(to)).exists() and not path.is_file():  # noqa: ASYNC240
            with await asyncio.to_thread(_open, path, "wb", path) as device_or_pipe:
                return await self._download(source, device_or_pipe)
        real = path.resolve()  # noqa: ASYNC240
        draft = real.parent / f".{real.name[:50]}.{secrets.token_hex(4)}"
        try:
            with _open(draft, "xb", path) as file:
                with suppress(FileNotFoundError):
                    shutil.copymode(real, draft)
                size = await self._download(source, file)
                file.flush()
                await asyncio.to_thread(os.fsync, file.fileno())
            draft.replace(real)
        finally:
            draft.unlink(missing_ok=True)
        return size

    async def read(self, source: Source) -> bytes:
        await self._download(source, buffer := io.BytesIO())
        return buffer.getvalue()

    async def notify(self, callback: Callable[..., object] | None, *arguments: object) -> None:
        """Calls a user's function. That of a sync user may block, so it gets a thread."""
        if callback:
            run = callback
            done = await in_thread(lambda: run(*arguments)) if self._threaded else run(*arguments)
            if inspect.isawaitable(done):
                await done

    async def _download(self, source: Source, file: IO[bytes]) -> int:
        async def copy(channel: Channel) -> int:
            async with channel.download(source) as download:
                try:
                    async for chunk in download.chunks:
                        await _off_loop(file, file.write, chunk)
                except Unavailable as error:  # In mid-answer, a server can only hang up.
                    raise Unavailable(
                        "The download broke off: the file changed, its workspace stopped, or the "
                        "connection was lost. Try again."
                    ) from error
                return download.size

        return await self.backend.call(copy)


class Service:
    def __init__(self, port: Port) -> None:
        self._port, self._backend = port, port.backend


async def when_there_is_room(send: Callable[[], Awaitable[object]]) -> None:
    """Like a pipe, it waits while the process is far behind with its input."""
    while True:
        with suppress(LimitReached):
            await send()
            return
        await asyncio.sleep(_ROOM_POLL_S)


async def _off_loop(file: IO[bytes], method: Callable[[Any], Any], argument: Any) -> Any:
    in_memory = isinstance(file, io.BytesIO)
    return method(argument) if in_memory else await asyncio.to_thread(method, argument)


def as_bytes(data: str | bytes, name: str) -> bytes:
    if not isinstance(data, str | bytes | bytearray | memoryview):
        raise InvalidRequest(f"{name} must be text or bytes.")
    return data.encode() if isinstance(data, str) else bytes(data)


def as_content(content: str | bytes) -> bytes:
    if not isinstance(content, str | bytes | bytearray | memoryview):
        raise InvalidRequest("content must be text or bytes. For a local file, use upload.")
    return content.encode() if isinstance(content, str) else content


def as_text(data: bytes, path: Remote, encoding: str) -> str:
    try:
        return data.decode(encoding)
    except UnicodeDecodeError:
        message = f"{path} is not {encoding} text. Use read_bytes, or name its encoding."
        raise InvalidRequest(message) from None


def _checked_file(file: IO[bytes], method: str) -> IO[bytes]:
    if not hasattr(file, method) or isinstance(file, io.TextIOBase):
        raise InvalidRequest("local must be a path, or a file that is open in binary mode.")
    return file


def _open(path: Path, mode: str, meant: Path) -> IO[bytes]:
    try:
        if meant.is_dir():
            raise InvalidRequest(f"{meant} is a folder on this machine. Name a file.")
        return path.open(mode)
    except OSError as error:
        raise type(error)(error.errno, f"{error.strerror}, on this machine", str(meant)) from None
