"""The native socket: JSON commands and events in text frames, audio in binary ones."""

import asyncio
from contextlib import suppress
from functools import cache

from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json

from stayline.engine.base.task_group import BackgroundTasks
from stayline.engine.engine import Engine
from stayline.engine.session.connection import Attached
from stayline.protocol import commands
from stayline.protocol.base import explain
from stayline.protocol.errors import InvalidRequest, StaylineError
from stayline.protocol.events import AudioChunk, Event, Pulse, Rejected
from stayline.protocol.principal import Principal
from stayline.server.http.message_limits import MAX_MESSAGE_BYTES, MAX_VALUES, check_message
from stayline.server.transports.websocket.sockets import Socket

_HELLO_S = 10
_RENEW_S = 60
_END_BYTES = 1_024
_POLICY_VIOLATION = 1008

_Message = commands.Command | commands.Playback | commands.Offer | commands.Hello


@cache
def parser() -> TypeAdapter[_Message]:
    return TypeAdapter(commands.ClientMessage)


class NativeSocket:
    """Both the socket's handler, and the sink of the connection that it carries."""

    def __init__(
        self,
        engine: Engine,
        principal: Principal,
        session_id: str,
        socket: Socket,
        tasks: BackgroundTasks,
    ) -> None:
        self._engine, self._principal, self._session_id = engine, principal, session_id
        self._socket, self._tasks = socket, tasks
        self._connection: Attached | None = None
        self._early: list[tuple[bool, bytes]] | None = None  # Sent after hello, before ready.
        self._early_bytes = 0
        self._closed = False
        self._renew_at = 0.0
        no_hello = InvalidRequest(f"No hello came within {_HELLO_S} s. Send one first.")
        self._timer = asyncio.get_running_loop().call_later(_HELLO_S, self._refuse, no_hello)

    def on_binary(self, data: bytes) -> None:
        try:
            if self._connection:
                self._connection.receive_audio(data)
            else:
                self._hold(data, is_text=False)
        except StaylineError as error:
            self._reject(error)

    def on_text(self, data: bytes) -> None:
        try:
            if self._early is not None:
                self._hold(data, is_text=True)
                return
            check_message(data, self._principal)
            message = parser().validate_json(data)
            if isinstance(message, commands.Hello):
                self._hello(message)
            elif self._connection:
                self._connection.receive(message)
            else:
                self._hold(data, is_text=True)
        except ValidationError as error:
            self._reject(InvalidRequest(explain(error)), _id_in(data))
        except StaylineError as error:
            self._reject(error, _id_in(data))

    def on_close(self) -> None:
        self._closed = True
        self._timer.cancel()
        if self._connection:
            self._connection.disconnect(dropped=self._socket.dropped)

    def send_event(self, event: Event) -> None:
        self._socket.send_text(event.__pydantic_serializer__.to_json(event))

    def send_audio(self, chunk: AudioChunk) -> None:
        self._socket.send_binary(chunk.pack())

    async def drain(self) -> None:
        await self._socket.drain()

    def close(self) -> None:
        self._socket.close()

    def _hello(self, hello: commands.Hello) -> None:
        if self._connection:
            raise InvalidRequest("This socket has had its hello. Open another to change it.")
        self._timer.cancel()
        self._early = []
        self._tasks.spawn(self._connect(hello))

    async def _connect(self, hello: commands.Hello) -> None:
        try:
            connection = await self._engine.connect(self._principal, self._session_id, hello, self)
        except StaylineError as error:
            self._refuse(error)
            return
        self._connection, early, self._early = connection, self._early or [], None
        for is_text, data in early:
            (self.on_text if is_text else self.on_binary)(data)
        if self._closed:
            connection.disconnect(dropped=self._socket.dropped)
        elif hello.pulse_ms:
            self._pulse(connection, hello.pulse_ms / 1000)

    def _pulse(self, connection: Attached, every_s: float) -> None:
        loop, token = asyncio.get_running_loop(), None
        if loop.time() >= self._renew_at:
            self._renew_at = loop.time() + _RENEW_S
            token = self._engine.renewed_token(self._principal)
        self.send_event(Pulse(heard_ms=connection.heard_ms(), token=token))
        self._timer = loop.call_later(every_s, self._pulse, connection, every_s)

    def _hold(self, data: bytes, *, is_text: bool) -> None:
        if self._early is None:
            raise InvalidRequest('Send {"type": "hello"} first.')
        self._early_bytes += len(data) + 64
        if self._early_bytes > MAX_MESSAGE_BYTES:
            raise InvalidRequest("Too much was sent before ready, so this was dropped.")
        self._early.append((is_text, data))

    def _reject(self, error: StaylineError, command_id: str | None = None) -> None:
        self.send_event(Rejected(id=command_id, code=error.code, message=str(error)))

    def _refuse(self, error: StaylineError) -> None:
        self._reject(error)
        self._socket.close(_POLICY_VIOLATION)


def _id_in(data: bytes) -> str | None:
    """The id of a command that did not parse, so that its sender can stop waiting."""
    whole = len(data) < MAX_VALUES  # Of a long one, only each end is looked at.
    for part in (
        (data,) if whole else (data[:_END_BYTES], b"{" + data[data.rfind(b'"id"') :][:_END_BYTES])
    ):
        with suppress(ValueError, AttributeError):
            if isinstance(found := from_json(part, allow_partial=not whole).get("id"), str):
                return found[:128]
    return None
