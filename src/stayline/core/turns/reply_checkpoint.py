"""A reply's text in the journal ahead of its audio, so that another worker can finish saying it."""

from dataclasses import dataclass

from stayline.core.journal import records
from stayline.core.step import Step
from stayline.core.turns.playback import SLOW_MS_PER_CHARACTER, Clause, Playback

_AHEAD_MS = 1_000


@dataclass(slots=True)
class Checkpoint:
    clauses: int = 0  # How many are in the journal.
    growing: Clause | None = None
    whole: bool = False  # The journal has all that the reply will say.

    def write_ahead(
        self, step: Step, playback: Playback, *, generated: bool, whole: bool, handing_over: bool
    ) -> None:
        """Clauses are gathered until one is nearly due, so that most replies take one record."""
        unwritten, heard_ms = playback.clauses[self.clauses :], playback.heard_ms
        due = unwritten and (generated or unwritten[0].start_ms <= heard_ms + _AHEAD_MS)
        if growing := playback.growing:  # Its length is a guess, so it is written again when known.
            first_heard = growing.start_ms < heard_ms and self.growing is not growing
            if due or first_heard or handing_over:
                unwritten, due, self.growing = [*unwritten, growing], True, growing
        if due or handing_over or (whole and playback.has_audio_left and not self.whole):
            clauses = [[c.text, c.start_ms, c.end_ms, list(c.word_ends_ms)] for c in unwritten]
            step.record(
                records.ReplyWritten(playback.reply, self.clauses, clauses, whole, heard_ms)
            )
            self.clauses, self.whole = len(playback.clauses), whole


def write_rest(step: Step, reply: int, text: str, *, whole: bool) -> None:
    """At once, as nothing else could give this text again."""
    clause = [text, 0, len(text) * SLOW_MS_PER_CHARACTER, []]
    step.record(records.ReplyWritten(reply, 0, [clause], whole, 0))
