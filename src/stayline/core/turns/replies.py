"""Makes replies: each with a number of its own, and in the form that the caller can take."""

from dataclasses import dataclass

from stayline.core.journal.state import State
from stayline.core.step import Step
from stayline.core.turns.playback import Playback
from stayline.core.turns.reply import STALL_MS, Kind, Outlet, Reply

_GRACE_MS = 5_000  # For a fallback to answer, after a provider's own deadline.
_MOST_UNSTORED = 100  # Replies, in the seconds for which an owner goes on without the store.


@dataclass(slots=True)
class Replies:
    _last_id: int
    _caller_hears: bool = False
    _can_overlap: bool = True  # The responder can make a second reply while it is making one.

    def caller_joined(self, *, hears: bool) -> None:
        self._caller_hears = hears

    def responder_changed(self, *, server_vad: bool) -> None:
        self._can_overlap = not server_vad

    def outlet(self, state: State) -> Outlet:
        if state.agent.text_only or not state.had_caller:
            return "text"
        if not state.caller_connected:
            return "nobody"
        return "audio" if self._caller_hears else "text"

    def new(self, step: Step, kind: Kind, number: int | None = None) -> Reply:
        """Clients rely on numbers that rise, so one is set aside where a filler may come first."""
        state, agent, outlet = step.state, step.state.agent, self.outlet(step.state)
        may_fill = kind == "model" and agent.filler and outlet == "audio" and self._can_overlap
        if number is None:
            self._last_id = number = self._last_id + (2 if may_fill else 1)
        timeouts = (spec.timeout or 0 for spec in (*agent.think, *agent.speak, *agent.model))
        return Reply(
            Playback(number),
            kind,
            voiced=outlet != "text",
            started_at_ms=step.now_ms,
            progress_at_ms=step.now_ms,
            reports=state.reported + len(state.unreported),
            provider_ms=max(STALL_MS, round(max(timeouts, default=0) * 1000) + _GRACE_MS),
            filler_id=number - 1 if may_fill else None,
        )

    def skip_unstored(self, epoch: int) -> None:
        """A caller may have heard replies that an earlier owner did not live to store.

        If one's number were used again, the caller's reports of it would count for the new reply.
        Owners who stored none all see the same last number, so the epoch sets them apart.
        """
        self._last_id = max(self._last_id + _MOST_UNSTORED, epoch * 10 * _MOST_UNSTORED)
