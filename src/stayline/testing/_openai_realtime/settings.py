"""The stand-in's script and switches, which all of its connections share."""

from collections.abc import Callable, Iterable
from typing import Any

from stayline.testing._replies import Replies, ReplyingStandIn, Script
from stayline.testing._stand_in import Request


class Settings(ReplyingStandIn):
    def __init__(
        self,
        transcripts: Iterable[str | Callable[[Request], str]] = ("Hello.",),
        replies: Replies = "Hello from the stand-in.",
        *,
        api_key: str | None = None,
        ms_per_char: int = 20,
        silence_ms: int = 300,
        transcript_delay_s: float = 0.2,
        done_delay_s: float = 0,
        setup_delay_s: float = 0,
        connection_limit: float = 3_600,
    ) -> None:
        super().__init__(replies, api_key=api_key)
        lines = [transcripts] if isinstance(transcripts, str) else transcripts
        self._transcripts = Script[str](lines, "transcripts")
        self.ms_per_char, self.silence_ms = ms_per_char, silence_ms
        self.transcript_delay_s, self.done_delay_s = transcript_delay_s, done_delay_s
        self.setup_delay_s, self.connection_limit = setup_delay_s, connection_limit
        self._sent: list[dict[str, Any]] = []
        """Every event for a client, on all connections. What clients sent is in `requests`."""
        self._stall_after_ms: int | None = None
        """The next response goes quiet after this much audio, until it is cancelled."""
        self._race_next_request = False
        """The next `response.create` finds that the server has just begun a response."""
        self._poisoned: Request | None = None
