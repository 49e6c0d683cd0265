"""What the conversation does while its model's connection is being replaced."""

from dataclasses import dataclass

from stayline.core import inputs
from stayline.core.journal import records
from stayline.core.journal.history import Call
from stayline.core.journal.state import State
from stayline.core.step import Step
from stayline.core.tools import calls as tools
from stayline.core.turns.user_turn import Listener


@dataclass(slots=True)
class Link:
    down_at_ms: int = 0
    cause: inputs.LinkDown | None = None

    def notice(self, step: Step, fact: inputs.LinkFact, listener: Listener) -> None:
        match fact:
            case inputs.HandleIssued():
                step.record(records.HandleSaved(fact.provider, fact.handle))
            case inputs.LinkDown():
                self.down_at_ms, self.cause = step.now_ms, fact
                step.record(records.ConnectionRestarting(fact.provider, fact.reason, fact.error))
                listener.hold(step)
            case inputs.LinkUp() if self.cause:
                step.record(
                    records.ConnectionRestarted(
                        provider=fact.provider,
                        reason=self.cause.reason,
                        route=fact.route,
                        gap_ms=step.now_ms - self.down_at_ms,
                        error=fact.error or self.cause.error,
                        stages=fact.opened.stages,
                    )
                )
                self.cause = None
                listener.release(step, self_starting=fact.opened.self_starting)


def spanning_calls(state: State) -> list[Call]:
    """The calls whose results the caller has not been told. A new connection may ask again."""
    replies = state.turn.replies if state.turn else []
    unreported = {message.answers.id for message in state.unreported if message.answers}
    recent = [call for entry in state.history[-20:] for call in entry.calls]
    calls = [
        *tools.running_for_turns(state),
        *(call for entry in replies for call in entry.calls),
        *(call for call in recent if call.request.id in unreported),
    ]
    return list({call.request.id: call for call in calls}.values())


def usable_handle(state: State, provider: str, lifetime_s: float, now_ms: int) -> str | None:
    """A resumed call that spans the restart goes wrong in several ways, so then we seed instead."""
    saved = state.handle
    if not saved or saved.provider != provider or spanning_calls(state):
        return None
    return saved.handle if now_ms - state.handle_at_ms < lifetime_s * 1000 else None
