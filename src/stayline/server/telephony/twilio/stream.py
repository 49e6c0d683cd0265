"""One Media Stream: a caller's connection, in Twilio's messages.

https://www.twilio.com/docs/voice/media-streams/websocket-messages
"""

from binascii import a2b_base64, b2a_base64
from contextlib import suppress
from functools import partial
from typing import Any

from pydantic_core import from_json, to_json
from websockets.frames import CloseCode

from stayline.config.log import log
from stayline.engine.base.task_group import BackgroundTasks
from stayline.engine.engine import Engine
from stayline.protocol import commands, events
from stayline.protocol.errors import InvalidRequest, StaylineError
from stayline.protocol.principal import Principal
from stayline.protocol.specs import AudioFormat
from stayline.server.http.message_limits import check_values
from stayline.server.transports.caller_leg import CallerLeg
from stayline.server.transports.websocket.sockets import Socket

_FORMAT = AudioFormat(encoding="mulaw", sample_rate=8_000)
_START_S = 5


class Stream:
    """When it closes, Twilio asks `CallControl` what is next: again, a transfer or the end.

    Its output is not ordered, since Twilio is sent only audio.
    """

    def __init__(self, engine: Engine, socket: Socket, tasks: BackgroundTasks) -> None:
        self._engine, self._socket = engine, socket
        late = InvalidRequest("No start message came.")
        self._leg = CallerLeg(tasks, _START_S, partial(self.fail, late))
        self._sid = ""
        self._marks: dict[str, commands.Playback] = {}  # Sent, and neither played nor cleared.
        self._marks_sent = 0
        self._closing = False

    def on_text(self, data: bytes) -> None:
        leg = self._leg
        try:
            check_values(data)
            message = from_json(data)
            match message["event"]:
                case "media" if leg.started:
                    leg.receive_audio(a2b_base64(message["media"]["payload"]))
                case "stop":
                    self._socket.close()
                    leg.end(dropped=self._closing)  # Unless we asked for it, the caller hung up.
                case _ if leg.connecting:
                    leg.enqueue(partial(self.on_text, data), len(data))
                case "start" if not (leg.started or self._closing):
                    self._start(message["start"])
                case "mark" if leg.connection:
                    if played := self._marks.pop(message["mark"]["name"], None):
                        leg.connection.receive(played)
                case "dtmf" if leg.connection:
                    leg.connection.receive(commands.Press(keys=message["dtmf"]["digit"]))
        except (ValueError, LookupError, TypeError, AttributeError, StaylineError) as error:
            if not leg.started:  # In a call, one bad message is no reason to end it.
                self.fail(error)

    def on_binary(self, data: bytes) -> None:
        """Twilio sends none."""

    def on_close(self) -> None:
        self._leg.end(dropped=True)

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

    def fail(self, error: Exception) -> None:
        why = str(error) if isinstance(error, StaylineError) else "It sent a malformed message."
        log.warning(f"A phone stream was refused: {why}")
        self._closing = True
        self._socket.close(CloseCode.POLICY_VIOLATION)

    def audio_dropped(self, error: StaylineError) -> None:
        """Twilio has no message for it."""

    def _start(self, start: dict[str, Any]) -> None:
        given = start["customParameters"]
        who, session_id = self._engine.authenticate_caller(given.get("token"))
        if given.get("seeks_room") == "yes" and self._engine.is_full():
            self._leg.end()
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
        connect = partial(self._engine.connect, who, session_id, hello)
        self._leg.start(self, connect, _FORMAT, then=partial(self._check_transfer, who, session_id))

    async def _check_transfer(self, who: Principal, session_id: str) -> None:
        with suppress(StaylineError):  # A transfer may have begun since the TwiML was written.
            info = await self._engine.info(Principal("operator", who.project), session_id)
            if info.phone and info.phone.transfer:
                self.close()

    def _send(self, event: str, **body: object) -> None:
        self._socket.send_text(to_json({"event": event, "streamSid": self._sid, **body}))
