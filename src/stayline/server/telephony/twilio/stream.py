"""One Media Stream: a caller's connection, in Twilio's messages.

https://www.twilio.com/docs/voice/media-streams/websocket-messages
"""

import asyncio
from binascii import a2b_base64, b2a_base64
from contextlib import suppress
from typing import Any

from pydantic_core import from_json, to_json

from stayline.config.log import log
from stayline.engine.base.task_group import BackgroundTasks
from stayline.engine.engine import Engine
from stayline.engine.session.connection import Attached
from stayline.protocol import commands, events
from stayline.protocol.errors import Forbidden, InvalidRequest, StaylineError
from stayline.protocol.principal import Principal
from stayline.protocol.specs import AudioFormat
from stayline.server.http.message_limits import check_values
from stayline.server.transports.websocket.sockets import Socket

_FORMAT = AudioFormat(encoding="mulaw", sample_rate=8_000)
_START_S = 5
_MOST_EARLY_BYTES = 2**20
_POLICY_VIOLATION = 1008


class Stream:
    """When it closes, Twilio asks the switchboard what is next: again, a transfer or the end."""

    def __init__(self, engine: Engine, socket: Socket, tasks: BackgroundTasks) -> None:
        self._engine, self._socket, self._tasks = engine, socket, tasks
        self._sid: str | None = None
        self._connection: Attached | None = None
        self._early: list[bytes] = []
        self._early_bytes = 0
        self._marks: dict[str, commands.Playback] = {}  # Sent, and neither played nor cleared.
        self._marks_sent = 0
        self._closing = self._closed = self._hung_up = False
        late = InvalidRequest("No start message came.")
        self._timer = asyncio.get_running_loop().call_later(_START_S, self._refuse, late)

    def on_text(self, data: bytes) -> None:
        try:
            check_values(data)
            message = from_json(data)
            if message["event"] == "stop":
                self._hung_up = not self._closing
                self._socket.close()
                self.on_close()
            elif self._connection:
                self._receive(self._connection, message)
            elif self._sid:
                self._early_bytes += len(data)
                self._early += [data] if self._early_bytes < _MOST_EARLY_BYTES else []
            elif message["event"] == "start" and not self._closing:
                self._start(message["start"])
        except (ValueError, LookupError, TypeError, AttributeError, StaylineError) as error:
            if not self._connection:  # In a call, one bad message is no reason to end it.
                self._refuse(error)

    def on_binary(self, data: bytes) -> None:
        """Twilio sends none."""

    def on_close(self) -> None:
        self._closed = True
        self._timer.cancel()
        if self._connection:
            self._connection.disconnect(dropped=not self._hung_up)

    def send_audio(self, chunk: events.AudioChunk) -> None:
        self._marks_sent += 1
        name, end_ms = str(self._marks_sent), chunk.offset_ms + _FORMAT.ms_in(len(chunk.data))
        self._marks[name] = commands.Playback(reply=chunk.reply, played_ms=end_ms)
        self._send("media", media={"payload": b2a_base64(chunk.data, newline=False).decode()})
        self._send("mark", mark={"name": name})

    def send_event(self, event: events.Event) -> None:
        if isinstance(event, events.AudioClear):
            self._marks.clear()  # Twilio returns those of dropped audio as if it had played.
            self._send("clear")
        elif isinstance(event, events.StatusChanged) and event.reason == "transfer":
            self.close()

    async def drain(self) -> None:
        """No event is replayed."""

    def close(self) -> None:
        self._closing = True
        self._socket.close()

    def _start(self, start: dict[str, Any]) -> None:
        given = start["customParameters"]
        who = self._engine.authenticate(given.get("token"))
        if not (who.kind == "caller" and who.session_id):
            raise Forbidden("A stream needs the token from its call's TwiML.")
        if given.get("seeks_room") == "yes" and self._engine.overflow.full:
            self._timer.cancel()
            self.close()
            return
        hello = commands.Hello(
            audio_in=_FORMAT,
            audio_out=_FORMAT,
            reports_playback=True,
            instance=start["callSid"],
            resuming=True,  # It was admitted by its webhook.
            audio_from_ms=None,
        )
        self._sid, self._socket.principal = str(start["streamSid"]), who
        self._timer.cancel()
        self._tasks.spawn(self._connect(who, who.session_id, hello))

    async def _connect(self, who: Principal, session_id: str, hello: commands.Hello) -> None:
        try:
            connection = await self._engine.connect(who, session_id, hello, self)
        except StaylineError as error:
            self._refuse(error)
            return
        self._connection, early, self._early = connection, self._early, []
        for data in early:
            self.on_text(data)
        if self._closed:
            self.on_close()
        with suppress(StaylineError):  # A transfer may have begun since the TwiML was written.
            info = await self._engine.info(Principal("operator", who.project), session_id)
            if info.phone and info.phone.transfer:
                self.close()

    def _receive(self, connection: Attached, message: dict[str, Any]) -> None:
        match message["event"]:
            case "media":
                connection.receive_audio(a2b_base64(message["media"]["payload"]))
            case "mark" if played := self._marks.pop(message["mark"]["name"], None):
                connection.receive(played)
            case "dtmf":
                connection.receive(commands.Press(keys=message["dtmf"]["digit"]))

    def _send(self, event: str, **body: object) -> None:
        self._socket.send_text(to_json({"event": event, "streamSid": self._sid, **body}))

    def _refuse(self, error: Exception) -> None:
        why = str(error) if isinstance(error, StaylineError) else "It sent a malformed message."
        log.warning(f"A phone stream was refused: {why}")
        self._closing = True
        self._socket.close(_POLICY_VIOLATION)
