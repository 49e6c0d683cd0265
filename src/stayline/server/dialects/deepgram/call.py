"""One session, from Settings to its end."""

import asyncio
from collections.abc import Callable
from functools import partial

from stayline.engine.engine import Attached, Engine
from stayline.protocol import commands, events
from stayline.protocol.errors import InvalidRequest, StaylineError, error_from
from stayline.protocol.principal import Principal
from stayline.server.dialects.deepgram import codes
from stayline.server.dialects.deepgram.reports import Reports
from stayline.server.dialects.deepgram.requests import Requests
from stayline.server.dialects.deepgram.settings import Settings
from stayline.server.dialects.deepgram.wire import Fatal, Wire
from stayline.server.dialects.fields import Fields
from stayline.server.transports.caller_leg import CallerLeg


class Call:
    """Messages are carried out one at a time, so a turn sees the update that was sent before it."""

    _requests: Requests

    def __init__(
        self, leg: CallerLeg, wire: Wire, settings: Settings, end: Callable[[Fatal | None], None]
    ) -> None:
        self._leg, self._wire, self._settings, self._end = leg, wire, settings, end
        self._reports = Reports(wire, settings, end)
        self._answer: asyncio.Future[events.Ack | events.Rejected | None] | None = None
        self._asked = ""  # The id of the command that waits for it.
        self._dropping = self._over = False
        self.active = False  # Set by each turn's end, for whoever times the client's silence.

    @property
    def busy(self) -> bool:
        """The client has reason to wait: for the start, or for the agent's turn to end."""
        return self._leg.connecting or self._reports.turn is not None

    async def connect(self, engine: Engine, principal: Principal, sink: events.Sink) -> Attached:
        settings = self._settings
        notes = [(codes.IGNORED.lower(), codes.ignored(settings.ignored))]
        session_id, who = await engine.open_call(
            principal, settings.session, notes if settings.ignored else ()
        )
        info = partial(engine.info, who, session_id)
        self._requests = Requests(self._wire, settings.sections, self._reports, self._execute, info)
        hello = commands.Hello(
            audio_in=settings.audio_in, audio_out=settings.audio_out, after=0, tools=["*"]
        )
        return await engine.connect(who, session_id, hello, sink)

    def take(self, kind: str, message: Fields, size: int) -> None:
        obey = partial(self._obey, kind, message)
        try:
            self._leg.enqueue(obey, size, holds_audio=kind == "ForceEndTurn")
        except InvalidRequest as error:
            raise Fatal("TOO_MANY_MESSAGES", str(error)) from None

    def hang_up(self) -> None:
        self._over = True
        self._answered(None)

    def send_event(self, event: events.Event) -> None:
        if isinstance(event, events.Ack | events.Rejected):
            if event.id == self._asked:
                self._answered(event)
        elif not self._over:
            self.active |= isinstance(event, events.Ready | events.TurnEnded)
            self._reports.tell(event)

    def send_audio(self, chunk: events.AudioChunk) -> None:
        self._reports.speech.play(chunk)

    async def drain(self) -> None:
        """Only a new session's first few events are ever replayed."""

    def close(self) -> None:
        """The `closed` event that came just before has ended the call."""

    def fail(self, error: StaylineError) -> None:
        self._end(codes.for_start(error))

    def audio_dropped(self, error: StaylineError) -> None:
        if not self._dropping:
            self._dropping = True
            self._wire.warn("AUDIO_DROPPED", str(error))

    async def _obey(self, kind: str, message: Fields) -> None:
        try:
            if not self._over:
                await self._requests.obey(kind, message)
        except Fatal as error:
            self._end(error)

    async def _execute(self, command: commands.Command) -> None:
        assert self._leg.connection
        if self._over:
            return
        self._asked, self._answer = command.id, asyncio.get_running_loop().create_future()
        self._leg.connection.receive(command)
        if isinstance(answer := await self._answer, events.Rejected):
            raise error_from(answer.code, answer.message)

    def _answered(self, answer: events.Ack | events.Rejected | None) -> None:
        if self._answer and not self._answer.done():
            self._answer.set_result(answer)
