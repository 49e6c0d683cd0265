"""The native socket: JSON commands and events in text frames, audio in binary ones."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial

from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json
from websockets.frames import CloseCode

from stayline.engine.base.task_group import BackgroundTasks
from stayline.engine.engine import Engine
from stayline.protocol import commands
from stayline.protocol.base import explain
from stayline.protocol.errors import InvalidRequest, StaylineError
from stayline.protocol.events import AudioChunk, Event, Pulse, Rejected
from stayline.protocol.principal import Principal
from stayline.server.http.message_limits import MAX_VALUES, check_message
from stayline.server.transports.caller_leg import CallerLeg
from stayline.server.transports.websocket.sockets import Socket

SOCKET_PATH = r"/api/v1/sessions/(?P<session_id>[\w-]+)/socket"
_HELLO_S = 10
_RENEW_S = 60
_END_BYTES = 1_024
_HELLO_FIRST = 'Send {"type": "hello"} first.'

_Message = commands.Command | commands.Playback | commands.Offer | commands.Hello


@cache
def parser() -> TypeAdapter[_Message]:
    return TypeAdapter(commands.ClientMessage)


class NativeSocket:
    """Its output is not ordered: every chunk names its reply, so nothing need wait for a commit."""

    def __init__(
        self,
        engine: Engine,
        principal: Principal,
        session_id: str,
        socket: Socket,
        tasks: BackgroundTasks,
    ) -> None:
        self._engine, self._principal, self._session_id = engine, principal, session_id
        self._socket = socket
        no_hello = InvalidRequest(f"No hello came within {_HELLO_S} s. Send one first.")
        self._leg = CallerLeg(tasks, _HELLO_S, partial(self.fail, no_hello))
        self.on_binary: Callable[[bytes], None] = self._audio_before_hello
        self._next_pulse: asyncio.TimerHandle | None = None
        self._renew_at = 0.0

    def on_text(self, data: bytes) -> None:
        leg = self._leg
        try:
            if leg.connecting:  # It is parsed later, so that no answer comes before `ready`.
                leg.enqueue(partial(self.on_text, data), len(data))
                return
            check_message(data, self._principal)
            message = parser().validate_json(data)
            if isinstance(message, commands.Hello):
                self._hello(message)
            elif leg.connection:
                leg.connection.receive(message)
            else:
                raise InvalidRequest(_HELLO_FIRST)
        except ValidationError as error:
            self._reject(InvalidRequest(explain(error)), _id_in(data))
        except StaylineError as error:
            self._reject(error, _id_in(data))

    def on_close(self) -> None:
        if self._next_pulse:
            self._next_pulse.cancel()
        self._leg.end(dropped=self._socket.dropped)

    def send_event(self, event: Event) -> None:
        self._socket.send_text(event.__pydantic_serializer__.to_json(event))

    def send_audio(self, chunk: AudioChunk) -> None:
        self._socket.send_binary(chunk.pack())

    async def drain(self) -> None:
        await self._socket.drain()

    def close(self) -> None:
        self._socket.close()

    def fail(self, error: StaylineError) -> None:
        self._reject(error)
        self._socket.close(CloseCode.POLICY_VIOLATION)

    def audio_dropped(self, error: StaylineError) -> None:
        self._reject(error)

    def _audio_before_hello(self, _: bytes) -> None:
        self._reject(InvalidRequest(_HELLO_FIRST))

    def _hello(self, hello: commands.Hello) -> None:
        if self._leg.started:
            raise InvalidRequest("This socket has had its hello. Open another to change it.")
        connect = partial(self._engine.connect, self._principal, self._session_id, hello)
        pulse = partial(self._pulse, hello.pulse_ms / 1000) if hello.pulse_ms else None
        self._leg.start(self, connect, hello.audio_in, then=pulse)
        self.on_binary = self._leg.receive_audio

    def _pulse(self, every_s: float) -> None:
        assert self._leg.connection
        loop, token = asyncio.get_running_loop(), None
        if loop.time() >= self._renew_at:
            self._renew_at = loop.time() + _RENEW_S
            token = self._engine.renewed_token(self._principal)
        self.send_event(Pulse(heard_ms=self._leg.connection.heard_ms(), token=token))
        self._next_pulse = loop.call_later(every_s, self._pulse, every_s)

    def _reject(self, error: StaylineError, command_id: str | None = None) -> None:
        self.send_event(Rejected(id=command_id, code=error.code, message=str(error)))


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
