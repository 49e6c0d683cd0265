"""The channel to an engine in this process."""

import asyncio
from contextlib import AbstractAsyncContextManager, suppress
from pathlib import Path

from stayline.engine.embed import embedded_engine, load_config
from stayline.engine.engine import App, Engine
from stayline.engine.session.connection import Attached
from stayline.protocol import commands
from stayline.protocol.errors import InvalidRequest, StaylineError
from stayline.protocol.events import Event, Sink
from stayline.protocol.operations.base import Operation, R
from stayline.protocol.operations.fs import FileInfo
from stayline.protocol.phone import CallRequest
from stayline.protocol.places import (
    Chunks,
    Destination,
    Download,
    Source,
)
from stayline.protocol.principal import Principal
from stayline.protocol.specs import SessionFilter, SessionSpec
from stayline.protocol.views import (
    CallerToken,
    ExportFormat,
    Message,
    SessionInfo,
    SessionPage,
    Turn,
)
from stayline.sdk._channel import Outgoing

_OPERATOR = Principal("operator")


def embed(
    config: str | Path | None, data: str | Path | None, app: App | None = None
) -> "EmbeddedChannel":
    engine = embedded_engine(load_config(config), data, app)
    engine.keep_leases(resume=False)
    return EmbeddedChannel(engine)


class EmbeddedChannel:
    def __init__(self, engine: Engine, principal: Principal = _OPERATOR) -> None:
        self.engine, self._who = engine, principal

    async def create(self, spec: SessionSpec) -> SessionInfo:
        return await self.engine.create(self._who, spec)

    async def execute(self, session_id: str, command: commands.Command) -> None:
        await self.engine.execute(self._who, session_id, command)

    async def info(self, session_id: str) -> SessionInfo:
        return await self.engine.info(self._who, session_id)

    async def history(self, session_id: str) -> list[Message]:
        return await self.engine.history(self._who, session_id, lambda message: message)

    async def turns(self, session_id: str) -> list[Turn]:
        return await self.engine.turns(self._who, session_id, lambda turn: turn)

    async def events(self, session_id: str, after: int) -> list[Event]:
        return await self.engine.events(self._who, session_id, after, 1000)

    async def find(self, wanted: SessionFilter) -> SessionPage:
        return await self.engine.find(self._who, wanted)

    async def delete(self, session_id: str, sync_context: bool | None = None) -> None:
        await self.engine.delete(self._who, session_id, sync_context)

    async def operate(self, session_id: str | None, operation: Operation[R]) -> R:
        return await self.engine.operate(self._who, session_id, operation)

    async def upload(self, to: Destination, chunks: Chunks) -> FileInfo:
        return await self.engine.upload(self._who, to, chunks)

    def download(self, source: Source) -> AbstractAsyncContextManager[Download]:
        return self.engine.download(self._who, source)

    async def caller_token(self, session_id: str, ttl: float) -> CallerToken:
        return await self.engine.caller_token(self._who, session_id, ttl)

    async def connect(self, session_id: str, hello: commands.Hello, sink: Sink) -> "_Link":
        return _Link(await self.engine.connect(self._who, session_id, hello, sink), sink)

    async def export(self, session_id: str, form: ExportFormat) -> str:
        return "".join(await self.engine.export(self._who, session_id, form))

    async def recording(self, session_id: str) -> bytes:
        wav = await self.engine.recording(self._who, session_id)
        return b"".join([chunk async for chunk in wav.chunks])

    async def place_call(self, request: CallRequest) -> SessionInfo:
        raise InvalidRequest(
            "A phone call needs a server that the carrier can reach: Stayline(url, api_key)."
        )

    async def close(self) -> None:
        await self.engine.close(stop_sessions=True)


class _Link:
    def __init__(self, connection: Attached, sink: Sink) -> None:
        self._connection, self._sink, self._loop = connection, sink, asyncio.get_running_loop()

    def send(self, message: Outgoing) -> None:
        with suppress(RuntimeError):  # The engine's loop has closed.
            self._loop.call_soon_threadsafe(self._deliver, message)

    def close(self) -> None:
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._connection.disconnect)
        self._sink.close()

    def _deliver(self, message: Outgoing) -> None:
        try:
            if isinstance(message, bytes):
                self._connection.receive_audio(message)
            else:
                self._connection.receive(message)
        except StaylineError as error:
            self._connection.reject(error)
