"""One session, from Settings to its end. It is the sink of the session's connection."""

import asyncio
from collections.abc import Callable
from functools import partial

from stayline.engine.engine import Engine
from stayline.engine.session.connection import Attached
from stayline.protocol import commands, events
from stayline.protocol.errors import StaylineError, error_from
from stayline.protocol.principal import Principal
from stayline.server.dialects.deepgram import codes
from stayline.server.dialects.deepgram.reports import Reports
from stayline.server.dialects.deepgram.requests import Requests
from stayline.server.dialects.deepgram.settings import Settings
from stayline.server.dialects.deepgram.wire import Fatal, Wire
from stayline.server.dialects.fields import Fields
from stayline.server.http.message_limits import MAX_MESSAGE_BYTES

_MAX_WAITING_AUDIO_MS = 50_000
_MESSAGE_OVERHEAD = 4_096  # So that the count of waiting messages is bounded too.


class Call:
    """Messages are carried out one at a time, so a turn sees the update that was sent before it."""

    def __init__(self, wire: Wire, settings: Settings, end: Callable[[Fatal | None], None]) -> None:
        self._wire, self._settings = wire, settings
        self._reports = Reports(wire, settings, end)
        self._connection: Attached | None = None
        self._inbox: asyncio.Queue[tuple[str, Fields, int] | bytearray | None] = asyncio.Queue()
        self._inbox_bytes = 0
        self._waiting_audio_bytes = 0
        self._last_audio: bytearray | None = None  # The inbox's last entry, if that is audio.
        self._turn_ends = 0  # Later audio must not overtake a ForceEndTurn.
        self._answer: asyncio.Future[events.Ack | events.Rejected | None] | None = None
        self._asked = ""  # The id of the command that waits for it.
        self._dropping = self._over = False
        self.active = False  # Set by each turn's end, for whoever times the client's silence.

    @property
    def busy(self) -> bool:
        """The client has reason to wait: for the start, or for the agent's turn to end."""
        return not self._connection or self._reports.turn is not None

    async def run(self, engine: Engine, principal: Principal) -> None:
        settings = self._settings
        notes = [(codes.IGNORED.lower(), codes.ignored(settings.ignored))]
        hello = commands.Hello(
            audio_in=settings.audio_in, audio_out=settings.audio_out, after=0, tools=["*"]
        )
        try:
            session_id, who = await engine.open_call(
                principal, settings.session, notes if settings.ignored else ()
            )
            self._connection = await engine.connect(who, session_id, hello, self)
        except StaylineError as error:
            raise codes.for_start(error) from None
        info = partial(engine.info, who, session_id)
        requests = Requests(self._wire, settings.sections, self._reports, self._execute, info)
        try:
            while (waiting := await self._inbox.get()) and not self._over:
                if isinstance(waiting, bytearray):
                    self._waiting_audio_bytes -= len(waiting)
                    if waiting is self._last_audio:
                        self._last_audio = None
                    self._pass_on(bytes(waiting))
                else:
                    kind, message, size = waiting
                    await requests.obey(kind, message)
                    self._inbox_bytes -= size
                    self._turn_ends -= kind == "ForceEndTurn"
        finally:
            self._connection.disconnect()

    def take(self, kind: str, message: Fields, size: int) -> None:
        if self._inbox_bytes > MAX_MESSAGE_BYTES:
            raise Fatal("TOO_MANY_MESSAGES", "Too many messages are waiting. Send them slower.")
        self._inbox_bytes += size + _MESSAGE_OVERHEAD
        self._inbox.put_nowait((kind, message, size + _MESSAGE_OVERHEAD))
        self._turn_ends += kind == "ForceEndTurn"
        self._last_audio = None

    def hear(self, data: bytes) -> None:
        """Audio skips the inbox, except before the start and behind a forced end of turn."""
        waiting = self._waiting_audio_bytes
        if self._connection and not waiting and not self._turn_ends:
            self._pass_on(data)
        elif self._settings.audio_in.ms_in(waiting + len(data)) > _MAX_WAITING_AUDIO_MS:
            self._drop_audio("Too much audio is waiting, so some was dropped. Send it slower.")
        elif data:
            if self._last_audio is None:
                self._last_audio = bytearray()
                self._inbox.put_nowait(self._last_audio)
            self._last_audio += data
            self._waiting_audio_bytes += len(data)

    def hang_up(self) -> None:
        self._over = True
        self._inbox.put_nowait(None)
        self._answered(None)

    def send_event(self, event: events.Event) -> None:
        if isinstance(event, events.Ack | events.Rejected):
            if event.id == self._asked:
                self._answered(event)
        elif not self._over:
            self.active |= isinstance(event, events.Ready | events.TurnEnded)
            self._reports.tell(event)

    def send_audio(self, chunk: events.AudioChunk) -> None:
        self._reports.speech.add(chunk)

    async def drain(self) -> None:
        """Only a new session's first few events are ever replayed."""

    def close(self) -> None:
        """The `closed` event that came just before has ended the call."""

    async def _execute(self, command: commands.Command) -> None:
        assert self._connection
        if self._over:
            return
        self._asked, self._answer = command.id, asyncio.get_running_loop().create_future()
        self._connection.receive(command)
        if isinstance(answer := await self._answer, events.Rejected):
            raise error_from(answer.code, answer.message)

    def _answered(self, answer: events.Ack | events.Rejected | None) -> None:
        if self._answer and not self._answer.done():
            self._answer.set_result(answer)

    def _pass_on(self, audio: bytes) -> None:
        assert self._connection
        try:
            self._connection.receive_audio(audio)
        except StaylineError as error:
            self._drop_audio(str(error))

    def _drop_audio(self, why: str) -> None:
        if not self._dropping:
            self._dropping = True
            self._wire.warn("AUDIO_DROPPED", why)
