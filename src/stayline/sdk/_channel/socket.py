"""One WebSocket to a session on a server."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import cache
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError
from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from stayline.protocol import commands
from stayline.protocol.base import as_sent
from stayline.protocol.errors import InvalidRequest
from stayline.protocol.events import AudioChunk, Event, ServerMessage
from stayline.sdk._channel import Outgoing
from stayline.sdk._objects import PREFIX

_FLUSH_S = 1


@cache
def _events() -> TypeAdapter[Event]:
    return TypeAdapter(ServerMessage)


def dump(model: BaseModel) -> str:
    if f'"provider": "{PREFIX}' in (text := json.dumps(as_sent(model))):
        raise InvalidRequest(
            "Your own provider runs in this process, so a server cannot use it. Use an embedded "
            "Stayline(), or load the agent into the server with: stayline serve --app"
        )
    return text


def parse_event(data: Any) -> Event | None:
    try:
        return _events().validate_python(data)
    except ValidationError:
        return None  # A newer server's.


class SocketWire:
    def __init__(self, socket: ClientConnection) -> None:
        self._socket = socket
        # Bounded by the link, which gives up a socket that has gone silent.
        self._outbox: asyncio.Queue[str | bytes | None] = asyncio.Queue()
        self._writing = asyncio.create_task(self._write())

    def send(self, message: Outgoing | commands.Hello) -> None:
        self._outbox.put_nowait(message if isinstance(message, bytes) else dump(message))

    async def __aiter__(self) -> AsyncIterator[Event | AudioChunk]:
        with suppress(ConnectionClosed):
            async for frame in self._socket:
                if isinstance(frame, bytes):
                    yield AudioChunk.unpack(frame)
                elif event := parse_event(json.loads(frame)):
                    yield event

    async def close(self, *, hang_up: bool) -> None:
        try:
            if hang_up:
                self._outbox.put_nowait(None)
                await asyncio.wait([self._writing], timeout=_FLUSH_S)
        finally:
            self._writing.cancel()
            self._socket.transport.abort()

    async def _write(self) -> None:
        with suppress(ConnectionClosed):
            while (message := await self._outbox.get()) is not None:
                await self._socket.send(message)
            await self._socket.close()
