"""The stand-in as a test sees it."""

from collections.abc import Awaitable, Callable, Mapping
from typing import ClassVar

from stayline.protocol.specs import Role
from stayline.testing._openai_realtime.connection import Connection
from stayline.testing._openai_realtime.settings import Settings
from stayline.testing._replies import require
from stayline.testing._stand_in import Rejected, Request
from stayline.testing._stand_in_socket import StandInSocket


class OpenAIRealtimeStandIn(Settings):
    """OpenAI's Realtime API on loopback.

        with OpenAIRealtimeStandIn(["Hello?"], ["Hi there."]) as vendor:
            model = {"provider": "openai", "base_url": vendor.base_url}

    Any sound followed by `silence_ms` of quiet is a turn. It is answered with the next of
    `replies`, and `transcript_delay_s` later it is reported as the next of `transcripts`. The last
    of each repeats. A response whose own instructions end in a JSON string says that string.
    Speech is a tone of `ms_per_char` for each character.

    A connection takes `setup_delay_s` to start, and expires after `connection_limit` seconds. A
    response stays active for `done_delay_s` after its last output, or after it is cancelled. With
    `api_key`, a socket that lacks that key is refused.
    """

    _base_path = "/v1"
    _roles: ClassVar[Mapping[str, Role]] = {"/realtime": "model"}

    @property
    def _errors(self) -> list[str]:
        """The code of each `error` event so far."""
        return [event["error"]["code"] for event in self._sent if event["type"] == "error"]

    def _poison(self) -> None:
        """Fails every later response on the newest connection. Other connections work."""
        self._poisoned = self.requests[-1]

    def _error(self, status: int, message: str) -> object:
        kind = "server_error" if status >= 500 else "invalid_request_error"
        code = {401: "invalid_api_key", 429: "rate_limit_exceeded"}.get(status)
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}

    def _converse(self, request: Request) -> Callable[[StandInSocket], Awaitable[None]]:
        if request.role is None:
            return super()._converse(request)
        if self.api_key and request.headers.get("authorization") != f"Bearer {self.api_key}":
            raise Rejected(401, "The API key is not valid.")
        require(any(request.body.get("model", ())), "Name a model in the query.")
        return lambda socket: Connection(self, request, socket).run()
