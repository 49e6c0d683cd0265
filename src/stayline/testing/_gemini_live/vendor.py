"""The stand-in as a test sees it."""

from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property, partial
from typing import Any, ClassVar

from stayline.protocol.specs import Role
from stayline.testing._gemini_live.session import Session, Sessions
from stayline.testing._gemini_live.settings import Settings
from stayline.testing._stand_in import Request
from stayline.testing._stand_in_socket import StandInSocket


class GeminiLiveStandIn(Settings):
    """Gemini Live on loopback.

        with GeminiLiveStandIn(transcripts=["Hi."], replies=["Hello."]) as vendor:
            model = GeminiLive(base_url=vendor.base_url, api_key="any")

    Each spoken turn is heard as the next of `transcripts`, and each response is the next of
    `replies`. The last of either repeats. Speech is a tone of `ms_per_word` for each word, and
    words are sent `word_gap_s` apart. A connection is set up in `setup_delay_s`, lasts
    `connection_limit` seconds, and is warned `go_away_s` before its end.

    Like the vendor, it goes by the model's name for what it refuses in a setup, and for whether a
    call waits for its result. A call loses each argument that its tool's `parameters` lack.

    These switch the vendor's oddities, and may be changed later as attributes:

    - `refuses_overlap`: resuming a session whose socket is still open is closed with 1011.
    - `refuses_handles`: any handle is closed with 1007, as an expired one is.
    - `withholds_handles`: no handle is given during a turn or a tool call.
    - `forgets_seed`: seeded history does not survive a resume.
    - `late_transcripts`: the user's last word comes after the model's first audio.
    - `finishes_transcripts`: the user's transcript is marked `finished`.
    - `url_safe`: audio is sent in the URL-safe base64 alphabet. Both are always read.
    - `pong_delay_s`: how long a ping waits for its answer, on new connections.
    - `spanning_call`: what the next connection does about a call that was left open. It
      `asks_again`, `ignores_result`, `ends_silently` on the result, or, if it was resumed,
      `swallows_turn` unless the call is answered first.
    """

    _roles: ClassVar[Mapping[str, Role]] = {
        "/ws/google.ai.generativelanguage.*.GenerativeService.BidiGenerateContent": "model"
    }

    @property
    def context(self) -> list[tuple[str, str]]:
        """What the latest session knows, by kind: `user`, `model`, `tool` or `image`."""
        return list(self._sessions.latest.context) if self._sessions.latest else []

    def go_away(self, in_s: float = 50) -> None:
        """Warns the latest connection now, and closes it in `in_s` seconds."""
        if session := self._sessions.latest:
            self._loopback.loop.call_soon_threadsafe(lambda: session.spawn(session.expire(0, in_s)))

    def drop(self, code: int = 1011) -> None:
        """Closes the latest connection with this code. `disconnect` cuts it without one."""
        if session := self._sessions.latest:
            close = partial(session.socket.close, code, "The session was ended.")
            self._loopback.loop.call_soon_threadsafe(lambda: session.spawn(close()))

    @cached_property
    def _sessions(self) -> Sessions:
        return Sessions()

    def _error(self, status: int, message: str) -> object:
        return {"error": {"code": status, "message": message}}

    def _converse(self, request: Request) -> Callable[[StandInSocket], Awaitable[None]]:
        if request.role is None:
            return super()._converse(request)
        return partial(self._serve_socket, request)

    async def _serve_socket(self, request: Request, socket: StandInSocket) -> None:
        if self.pong_delay_s:
            self._delay_pongs(request.client_port)
        await Session(self, self._sessions, request, socket).run()

    def _delay_pongs(self, port: int) -> None:
        """The server answers pings below ASGI, so its protocol object is where they can wait."""
        (connection,) = self._loopback.connections(port)
        protocol, transport, loop = connection.conn, connection.transport, self._loopback.loop
        send_frame = protocol.send_frame

        def write(data: bytes) -> None:
            if not transport.is_closing():
                transport.write(data)

        def delayed(frame: Any) -> None:
            if frame.opcode.name == "PONG":
                loop.call_later(self.pong_delay_s, write, frame.serialize(mask=False))
            else:
                send_frame(frame)

        protocol.send_frame = delayed
