"""A reply's text in the journal ahead of its audio, so that another worker can finish saying it."""

from stayline.core.journal import records
from stayline.core.step import Step
from stayline.core.turns.reply import SLOW_MS_PER_CHARACTER, Clause, Reply

_AHEAD_MS = 1_000


def write_ahead(step: Step, reply: Reply, *, handing_over: bool = False) -> None:
    """Clauses are gathered until one is nearly due, so that most replies take one record."""
    if reply.orphaned or reply.filler or not reply.voiced:
        return
    unwritten = reply.clauses[reply.written :]
    if reply.continues and not reply.generated:  # Its whole text is there, if not yet its timing.
        return
    whole = reply.generated and not (
        reply.calls or reply.error or reply.unfinished or reply.is_a_part
    )
    due = unwritten and (reply.generated or unwritten[0].start_ms <= reply.heard_ms + _AHEAD_MS)
    unheard = reply.heard_ms < reply.audio_ms
    if growing := reply.growing:  # Its length is a guess, so it is written again when known.
        first_heard = growing.start_ms < reply.heard_ms and reply.written_growing is not growing
        if due or first_heard or handing_over:
            unwritten, due, reply.written_growing = [*unwritten, growing], True, growing
    if due or handing_over or (whole and unheard and not reply.written_whole):
        clauses = [[c.text, c.start_ms, c.end_ms, list(c.word_ends_ms)] for c in unwritten]
        step.record(records.ReplyWritten(reply.id, reply.written, clauses, whole, reply.heard_ms))
        reply.written, reply.written_whole = len(reply.clauses), whole


def write_rest(step: Step, reply: Reply, text: str) -> None:
    """At once, as nothing else could give this text again."""
    clause = [text, 0, len(text) * SLOW_MS_PER_CHARACTER, []]
    step.record(records.ReplyWritten(reply.id, 0, [clause], not reply.is_a_part, 0))


def orphan(step: Step, reply_id: int) -> Reply:
    """The open reply of an earlier owner: its text, and none of its audio."""
    turn, now_ms = step.state.open_turn, step.now_ms
    reply = Reply(reply_id, turn.by_model, True, now_ms, now_ms, 0, turn.speaking.filler)
    reply.orphaned = reply.committed = reply.generated = True
    reply.written_whole, reply.heard_ms = turn.written_whole, turn.heard_ms
    reply.said = turn.speaking.content[turn.said_before :]
    skip = len(reply.said)
    for text, start_ms, end_ms, word_ends_ms in turn.clauses:
        if 0 < skip < len(text):  # Part of it is in the history already.
            start_ms += (end_ms - start_ms) * skip // len(text)
        if text[skip:]:
            reply.unheard.append(
                Clause(text[skip:], start_ms, end_ms, () if skip else tuple(word_ends_ms))
            )
        skip = max(skip - len(text), 0)
    return reply
