"""Hanging up: the last words are heard first, but never waited for without end."""

from stayline.core import prompting
from stayline.core.journal import records
from stayline.core.journal.state import State
from stayline.core.step import Step
from stayline.core.turns.reply import Reply

TIMEOUT_MS = 30_000
STALL_MS = 4_000


def begin(
    step: Step,
    reason: str,
    *,
    command: str | None = None,
    goodbye: str | None = None,
    timeout_ms: int = TIMEOUT_MS,
) -> None:
    """Only a client's request may end a call with nothing said."""
    if not step.state.hang_up:
        if goodbye is None:
            goodbye = prompting.goodbye(step.state, or_built_in=command is None)
        step.record(records.HangUpRequested(reason, goodbye, timeout_ms, command))


def left_to_say(state: State) -> str:
    """Once the agent's turn is over. A model that has said its own goodbye gets no second one."""
    assert state.hang_up
    if any(t.cause == "goodbye" and t.started_at_ms >= state.hang_up_at_ms for t in state.turns):
        return ""
    said = (e.content for e in state.history[-1:] if e.role == "assistant" and not e.filler)
    return "" if state.hang_up.by_model and any(said) else state.hang_up.goodbye


def deadline_ms(state: State, reply: Reply | None) -> int | None:
    """A client may wait for a slow model or tool. Nobody waits for playback that has stalled."""
    if not (asked := state.hang_up):
        return None
    latest_ms = state.hang_up_at_ms + asked.timeout_ms
    if asked.command and not (reply and reply.playback.has_audio_left):
        return latest_ms
    return min(latest_ms, max(state.hang_up_at_ms, reply.progress_at_ms if reply else 0) + STALL_MS)
