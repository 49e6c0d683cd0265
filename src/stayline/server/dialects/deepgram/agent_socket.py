"""The agent socket: the order of its messages, its time limits and its end."""

import asyncio
from functools import partial
from uuid import uuid4

from pydantic import ValidationError

from stayline.engine.base.task_group import BackgroundTasks
from stayline.engine.engine import Engine
from stayline.protocol.errors import InvalidRequest, StaylineError
from stayline.protocol.principal import Principal
from stayline.server.dialects.deepgram import codes
from stayline.server.dialects.deepgram.call import Call
from stayline.server.dialects.deepgram.settings import MAX_DURATION_S, read_settings
from stayline.server.dialects.deepgram.wire import Fatal, Wire
from stayline.server.dialects.fields import Fields
from stayline.server.http.message_limits import check_message
from stayline.server.transports.caller_leg import CallerLeg
from stayline.server.transports.websocket.sockets import Socket

SILENCE_S: float = 30
_NOTICE_S = 300
_GOODBYE = b"\0"  # From the .NET SDK, as is the message `Close`.


class AgentSocket:
    def __init__(
        self, engine: Engine, principal: Principal, socket: Socket, tasks: BackgroundTasks
    ) -> None:
        self._engine, self._principal = engine, principal
        self._leg = CallerLeg(tasks, SILENCE_S, self._check_silence)
        self._wire, self._request_id = Wire(socket), str(uuid4())
        self._call: Call | None = None
        self._heard = self._over = False
        self._loop = asyncio.get_running_loop()
        self._silence: asyncio.TimerHandle | None = None
        self._notice = self._loop.call_later(
            MAX_DURATION_S - _NOTICE_S,
            self._wire.warn,
            "MAXIMUM_SESSION_LENGTH_APPROACHING",
            f"The call will end in {_NOTICE_S // 60} minutes.",
        )
        # The handshake is answered once this has returned.
        self._loop.call_soon(lambda: self._wire.send("Welcome", request_id=self._request_id))

    def on_binary(self, data: bytes) -> None:
        self._heard = True
        if data == _GOODBYE or self._over:
            self._end()
        elif self._call:
            self._leg.receive_audio(data)
        else:
            self._end(_too_early("Audio"))

    def on_text(self, data: bytes) -> None:
        self._heard = True
        if self._over:
            return
        try:
            check_message(data, self._principal)
            message = Fields.parse(data)
            self._receive(message.require("type", str)[:100], message, len(data))
        except InvalidRequest as error:
            self._end(Fatal(codes.UNPARSABLE, str(error)))
        except Fatal as error:
            self._end(error)

    def on_close(self) -> None:
        self._over = True
        self._notice.cancel()
        if self._silence:
            self._silence.cancel()
        if self._call:
            self._call.hang_up()
        self._loop.call_soon(self._leg.end)  # Not from inside the session, whose event may end it.

    def _receive(self, kind: str, message: Fields, size: int) -> None:
        if kind == "Close":
            self._end()
        elif kind == "Settings":
            self._start(message)
        elif self._call:
            self._call.take(kind, message, size)
        else:
            raise _too_early(kind)

    def _start(self, message: Fields) -> None:
        if self._call:
            raise Fatal("SETTINGS_ALREADY_APPLIED", "Send Settings once, and updates after that.")
        try:
            settings = read_settings(
                message, self._engine.config, self._principal, self._request_id
            )
        except ValidationError as error:
            raise Fatal(codes.INVALID_SETTINGS, codes.describe(error)) from None
        except StaylineError as error:
            raise codes.for_start(error) from None
        self._call = call = Call(self._leg, self._wire, settings, self._end)
        connect = partial(call.connect, self._engine, self._principal)
        self._leg.start(call, connect, settings.audio_in, ordered=True)
        self._check_silence()

    def _check_silence(self) -> None:
        """Ends the call after one whole period in which neither side did anything."""
        call = self._call
        if not (self._heard or (call and (call.busy or call.active))):
            message = f"Nothing came for {SILENCE_S:g} s. Send audio, or KeepAlive."
            self._end(Fatal("CLIENT_MESSAGE_TIMEOUT", message))
            return
        self._heard = False
        if call:
            call.active = False
        self._silence = self._loop.call_later(SILENCE_S, self._check_silence)

    def _end(self, error: Fatal | None = None) -> None:
        if not self._over:
            self._wire.close(error)
            self.on_close()


def _too_early(what: str) -> Fatal:
    return Fatal("NON_SETTINGS_MESSAGE_BEFORE_SETTINGS", f"{what} came first. Begin with Settings.")
