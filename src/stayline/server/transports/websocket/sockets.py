"""WebSockets as plain callbacks.

ASGI would put a queue and a task switch behind every audio frame. Here a frame goes from the
transport to its handler in one call.
"""

import asyncio
import json
from collections.abc import Callable, Sequence
from typing import Protocol, cast

from websockets.frames import CloseCode, Frame, Opcode
from websockets.http11 import Request
from websockets.protocol import State
from websockets.server import ServerProtocol
from websockets.typing import Subprotocol

from stayline.config.log import log
from stayline.protocol.errors import StaylineError
from stayline.protocol.principal import Principal
from stayline.server.http.guard import error_body
from stayline.server.http.message_limits import MAX_MESSAGE_BYTES
from stayline.server.transports.websocket.frames import FrameReader

_MAX_UNSENT_BYTES = 8 * 2**20
_PING_S = 20  # A client that sends nothing between two pings, not even the pong, is gone.
_CLOSE_S = 2
_DRAIN_S = 20
_HANG_UPS = (CloseCode.NORMAL_CLOSURE, CloseCode.NO_STATUS_RCVD)  # Not 1001, which a reload sends.
_SCHEMES = ("bearer", "token")


class Handler(Protocol):
    def on_text(self, data: bytes) -> None: ...
    def on_binary(self, data: bytes) -> None: ...
    def on_close(self) -> None: ...


Router = Callable[[Request, "Socket"], Handler]
"""Makes the handler for a request, or raises a `StaylineError` to refuse it."""


def credential(request: Request) -> str | None:
    """From the Authorization header, or, as a browser has to send it, the subprotocols."""
    for header in request.headers.get_all("Authorization"):
        if found := credential_in(header):
            return found
    offered = ",".join(request.headers.get_all("Sec-WebSocket-Protocol"))
    names = [Subprotocol(name.strip()) for name in offered.split(",")]
    scheme = _scheme_among(names[:-1])
    return names[names.index(scheme) + 1] if scheme else None


def credential_in(authorization: str) -> str | None:
    scheme, _, value = authorization.partition(" ")
    return value.strip() if scheme.lower() in _SCHEMES else None


def _scheme_among(offered: Sequence[Subprotocol]) -> Subprotocol | None:
    return next((name for name in offered if name.lower() in _SCHEMES), None)


class Socket(asyncio.Protocol):
    def __init__(self, route: Router) -> None:
        self.principal: Principal | None = None  # So that it can be closed if its key is revoked.
        self._route = route
        self._wire = ServerProtocol(
            max_size=MAX_MESSAGE_BYTES,
            select_subprotocol=lambda _, offered: _scheme_among(offered),
        )
        self._handler: Handler | None = None
        self._frames = FrameReader(self._deliver, self._parse)
        self._read: Callable[[bytes], bytes | None] = self._parse  # Until the handshake is done.
        self._begun, self._fragments = Opcode.TEXT, bytearray()
        self._heard = True
        self._writable = asyncio.Event()
        self._writable.set()

    def send_text(self, data: bytes) -> None:
        if self._wire.state is State.OPEN:
            self._wire.send_text(data)
            self._flush()

    def send_binary(self, data: bytes) -> None:
        if self._wire.state is State.OPEN:
            self._wire.send_binary(data)
            self._flush()

    async def drain(self) -> None:
        try:
            async with asyncio.timeout(_DRAIN_S):
                await self._writable.wait()
        except TimeoutError:
            self._transport.abort()

    def close(self, code: int = CloseCode.NORMAL_CLOSURE) -> None:
        if self._wire.state is State.OPEN:
            self._wire.send_close(code)
            self._flush()
        self._after(_CLOSE_S, self._transport.abort)

    @property
    def dropped(self) -> bool:
        """It closed with no word from the client that it meant to."""
        received = self._wire.close_rcvd
        return not received or received.code not in _HANG_UPS

    def abort(self) -> None:
        self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._timer = asyncio.get_running_loop().call_later(_PING_S, self._ping)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        self._wire.receive_eof()
        self._writable.set()
        handler, self._handler = self._handler, None
        if handler:
            handler.on_close()

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()

    def data_received(self, data: bytes) -> None:
        self._heard = True
        if rest := self._take(data):
            self._transport.pause_reading()
            asyncio.get_running_loop().call_soon(self._work_off, rest)

    def _work_off(self, unread: bytes) -> None:
        """One read can hold thousands of messages, and other sockets must not wait for them all."""
        if self._transport.is_closing():
            return
        if rest := self._take(unread):
            asyncio.get_running_loop().call_soon(self._work_off, rest)
        else:
            self._transport.resume_reading()

    def _take(self, data: bytes) -> bytes | None:
        try:
            return self._read(data)
        except Exception:
            log.exception("A socket's handler failed")
            self._wire.fail(CloseCode.INTERNAL_ERROR)
            self._flush()
            return None

    def _parse(self, data: bytes) -> None:
        self._wire.receive_data(data)
        for event in self._wire.events_received():
            if isinstance(event, Frame):
                self._receive(event)
            elif isinstance(event, Request):
                self._handshake(event)
        self._flush()

    def _deliver(self, data: bytes, binary: bool) -> None:
        if handler := self._handler:
            (handler.on_binary if binary else handler.on_text)(data)

    def _handshake(self, request: Request) -> None:
        response = self._wire.accept(request)
        if response.status_code == 101:
            try:
                self._handler = self._route(request, self)
                self._read = self._frames.feed
            except StaylineError as error:
                response = self._wire.reject(error.status, json.dumps(error_body(error)))
        self._wire.send_response(response)

    def _receive(self, frame: Frame) -> None:
        opcode, data = frame.opcode, frame.data
        if opcode is Opcode.CONT or not frame.fin:
            self._begun = self._begun if opcode is Opcode.CONT else opcode
            self._fragments += data  # Not a list: empty fragments count against no limit.
            if not frame.fin:
                return
            opcode, data, self._fragments = self._begun, self._fragments, bytearray()
        if opcode in (Opcode.TEXT, Opcode.BINARY):
            self._deliver(bytes(data), opcode is Opcode.BINARY)

    def _flush(self) -> None:
        if self._wire.eof_sent:
            self._frames.stop()
        for data in self._wire.data_to_send():
            if self._transport.is_closing():
                return
            if not data:
                self._transport.close()
                self._after(_CLOSE_S, self._transport.abort)
            elif self._transport.get_write_buffer_size() > _MAX_UNSENT_BYTES:
                self._transport.abort()
            else:
                self._transport.write(data)

    def _ping(self) -> None:
        if not self._heard or self._wire.state is not State.OPEN:
            self._transport.abort()
            return
        self._heard = False
        self._after(_PING_S, self._ping)
        self._wire.send_ping(b"")
        self._flush()

    def _after(self, seconds: float, callback: Callable[[], None]) -> None:
        self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(seconds, callback)
