"""The connection to a session's models, and what is recorded while it is being replaced."""

from typing import Literal

from stayline.core import effects, inputs
from stayline.core.journal import records
from stayline.core.journal.history import Call
from stayline.core.journal.state import State
from stayline.core.step import Step
from stayline.core.tools import calls

Phase = Literal["closed", "opening", "connected", "reconnecting"]
Trigger = Literal["open", "opened", "lost", "restored", "closed"]

TRANSITIONS: dict[tuple[Phase, Trigger], Phase] = {
    ("closed", "open"): "opening",
    ("opening", "opened"): "connected",
    ("opening", "lost"): "reconnecting",
    ("opening", "closed"): "closed",
    ("connected", "lost"): "reconnecting",
    ("connected", "open"): "opening",  # The session was resumed before the last one had closed.
    ("connected", "closed"): "closed",
    ("reconnecting", "restored"): "connected",
    ("reconnecting", "open"): "opening",
    ("reconnecting", "closed"): "closed",
}


class ModelConnection:
    def __init__(self) -> None:
        self.phase: Phase = "closed"
        self._loss: tuple[inputs.ConnectionLost, int] | None = (
            None  # Not yet made good, and its time.
        )

    @property
    def is_lost(self) -> bool:
        return self._loss is not None

    def open(self, step: Step) -> None:
        self._move("open")
        step.do(effects.OpenResponder())

    def opened(self) -> None:
        self._move("opened")

    def closed(self) -> None:
        self._move("closed")

    def lost(self, step: Step, fact: inputs.ConnectionLost) -> None:
        self._move("lost")
        self._loss = fact, step.now_ms
        step.record(records.ConnectionRestarting(fact.provider, fact.reason, fact.error))

    def restored(self, step: Step, fact: inputs.ConnectionRestored) -> None:
        assert self._loss, "the connection was not lost"
        self._move("restored")
        (loss, lost_at_ms), self._loss = self._loss, None
        step.record(
            records.ConnectionRestarted(
                provider=fact.provider,
                reason=loss.reason,
                route=fact.route,
                gap_ms=step.now_ms - lost_at_ms,
                error=fact.error or loss.error,
                stages=fact.opened.stages,
            )
        )

    def _move(self, trigger: Trigger) -> None:
        self.phase = TRANSITIONS.get((self.phase, trigger), self.phase)


def spanning_calls(state: State) -> list[Call]:
    """The calls whose results the caller has not been told. A new connection may ask again."""
    replies = state.turn.replies if state.turn else []
    unreported = {message.answers.id for message in state.unreported if message.answers}
    recent = [call for entry in state.history[-20:] for call in entry.calls]
    found = [
        *calls.running_turn_calls(state),
        *(call for entry in replies for call in entry.calls),
        *(call for call in recent if call.request.id in unreported),
    ]
    return list({call.request.id: call for call in found}.values())


def usable_handle(state: State, provider: str, lifetime_s: float, now_ms: int) -> str | None:
    """A resumed call that spans the restart goes wrong in several ways, so then we seed instead."""
    saved = state.handle
    if not saved or saved.provider != provider or spanning_calls(state):
        return None
    return saved.handle if now_ms - state.handle_at_ms < lifetime_s * 1000 else None
