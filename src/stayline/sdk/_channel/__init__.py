"""What carries commands and events. Embedded and remote differ in nothing else."""

import asyncio
from collections import deque
from contextlib import AbstractAsyncContextManager, suppress
from typing import Protocol
from urllib.parse import urlsplit

from stayline.protocol import commands
from stayline.protocol.errors import InvalidRequest, Unavailable, error_from
from stayline.protocol.events import AudioChunk, Event, Ready, Rejected, Sink
from stayline.protocol.operations.base import Operation, R
from stayline.protocol.operations.fs import FileInfo
from stayline.protocol.phone import CallRequest
from stayline.protocol.places import (
    Chunks,
    Destination,
    Download,
    Source,
)
from stayline.protocol.specs import SessionFilter, SessionSpec
from stayline.protocol.views import (
    CallerToken,
    ExportFormat,
    Message,
    SessionInfo,
    SessionPage,
    Turn,
)

Outgoing = commands.Command | commands.Playback | commands.Offer | bytes
_MAX_UNREAD = 50_000


def check_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https", "ws", "wss") or not parts.hostname:
        raise InvalidRequest(f"'{url}' is not a server's URL, such as http://127.0.0.1:8470")
    scheme = parts.scheme.replace("ws", "http")
    return parts._replace(scheme=scheme, query="", fragment="").geturl().rstrip("/")


class Link(Protocol):
    """A connection to a session. Its methods never wait, and may be called from any thread."""

    def send(self, message: Outgoing) -> None: ...
    def close(self) -> None: ...


class Channel(Protocol):
    """Use a channel on the event loop that made it."""

    async def create(self, spec: SessionSpec) -> SessionInfo: ...
    async def execute(self, session_id: str, command: commands.Command) -> None: ...
    async def info(self, session_id: str) -> SessionInfo: ...
    async def history(self, session_id: str) -> list[Message]: ...
    async def turns(self, session_id: str) -> list[Turn]: ...
    async def events(self, session_id: str, after: int) -> list[Event]: ...
    async def find(self, wanted: SessionFilter) -> SessionPage: ...
    async def delete(self, session_id: str, sync_context: bool | None = None) -> None: ...
    async def operate(self, session_id: str | None, operation: Operation[R]) -> R: ...
    async def upload(self, to: Destination, chunks: Chunks) -> FileInfo: ...
    def download(self, source: Source) -> AbstractAsyncContextManager[Download]: ...
    async def caller_token(self, session_id: str, ttl: float) -> CallerToken: ...
    async def connect(self, session_id: str, hello: commands.Hello, sink: Sink) -> Link: ...
    async def export(self, session_id: str, form: ExportFormat) -> str: ...
    async def recording(self, session_id: str) -> bytes: ...
    async def place_call(self, request: CallRequest) -> SessionInfo: ...
    async def close(self) -> None: ...


class Inbox:
    """A sink to iterate over, on the loop that made it. It may be filled from any thread."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._items: deque[Event | AudioChunk] = deque()
        self._filled = asyncio.Event()
        self._closed = False

    def __aiter__(self) -> "Inbox":
        return self

    async def __anext__(self) -> Event | AudioChunk:
        while True:
            self._filled.clear()
            closed = self._closed
            if self._items:
                return self._items.popleft()
            if closed:
                raise StopAsyncIteration
            await self._filled.wait()

    async def ready(self) -> Ready:
        """The answer to hello."""
        try:
            async with asyncio.timeout(30):
                first = await anext(self, None)
        except TimeoutError:
            first = None
        if isinstance(first, Rejected):
            raise error_from(first.code, first.message)
        if not isinstance(first, Ready):
            raise Unavailable("The server did not answer hello.")
        return first

    def send_event(self, event: Event | AudioChunk) -> None:
        if len(self._items) >= _MAX_UNREAD:
            self._closed = True
        elif not self._closed:
            self._items.append(event)
        self._wake()

    def send_audio(self, chunk: AudioChunk) -> None:
        self.send_event(chunk)

    async def drain(self) -> None:
        await asyncio.sleep(0)

    def close(self) -> None:
        self._closed = True
        self._wake()

    def _wake(self) -> None:
        with suppress(RuntimeError):  # The reader's loop has closed.
            self._loop.call_soon_threadsafe(self._filled.set)
