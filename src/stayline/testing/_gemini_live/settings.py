"""The stand-in's script and switches, which all of its connections share."""

from collections.abc import Iterable
from typing import Literal, get_args

from stayline.protocol.base import did_you_mean
from stayline.protocol.errors import InvalidRequest
from stayline.testing._replies import Replies, ReplyingStandIn, Script

SpanningCall = Literal["asks_again", "ignores_result", "ends_silently", "swallows_turn"]


class Settings(ReplyingStandIn):
    def __init__(
        self,
        transcripts: str | Iterable[str] = "Hello.",
        replies: Replies = "Hello from the stand-in.",
        *,
        api_key: str | None = None,
        ms_per_word: int = 100,
        word_gap_s: float = 0,
        silence_ms: int = 300,
        connection_limit: float = 600,
        go_away_s: float = 60,
        setup_delay_s: float = 0,
        handle_lifetime: float = 7_200,
        refuses_overlap: bool = True,
        refuses_handles: bool = False,
        withholds_handles: bool = True,
        forgets_seed: bool = False,
        late_transcripts: bool = False,
        finishes_transcripts: bool = False,
        url_safe: bool = False,
        pong_delay_s: float = 0,
        spanning_call: SpanningCall = "ignores_result",
    ) -> None:
        super().__init__(replies, api_key=api_key)
        if spanning_call not in (known := get_args(SpanningCall)):
            raise InvalidRequest(f"Unknown spanning_call. {did_you_mean(spanning_call, known)}")
        lines = [transcripts] if isinstance(transcripts, str) else transcripts
        self._transcripts = Script[str](lines, "transcripts")
        self.ms_per_word, self.word_gap_s, self.silence_ms = ms_per_word, word_gap_s, silence_ms
        self.connection_limit, self.go_away_s = connection_limit, go_away_s
        self.setup_delay_s, self.handle_lifetime = setup_delay_s, handle_lifetime
        self.refuses_overlap, self.refuses_handles = refuses_overlap, refuses_handles
        self.withholds_handles, self.forgets_seed = withholds_handles, forgets_seed
        self.late_transcripts, self.finishes_transcripts = late_transcripts, finishes_transcripts
        self.url_safe, self.pong_delay_s, self.spanning_call = url_safe, pong_delay_s, spanning_call
        self._soundless = 0  # So many of the next responses are words with no audio.
