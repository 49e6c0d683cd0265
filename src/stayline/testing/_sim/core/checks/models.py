"""A lost connection is made good, a handle is never stale, and an update takes effect."""

from stayline.core import State, Step, effects, inputs, records
from stayline.protocol.prompt import Prompt
from stayline.testing._sim.core.checks.base import Check, Journal, made


class ConnectionCheck(Check):
    def resuming(self, handle: str, journal: Journal) -> None:
        """The model goes back to its context as it was when it issued the handle."""
        for record, _ in reversed(journal):
            if isinstance(record, records.HandleSaved) and record.handle == handle:
                return
            updated = isinstance(record, records.SessionUpdated) and record.agent
            stale = updated or isinstance(record, records.ReplyStarted | records.HandleSaved)
            assert not stale, "2: a stale handle was resumed"

    def handled(self, event: inputs.Input, step: Step) -> None:
        if isinstance(event, inputs.ResponderFailed):
            assert step.state.status == "error", "1: a session went on with no model"
            assert made(records.ProblemReported, step), "1: a failure was not reported"

    def settled(self, state: State, journal: Journal) -> None:
        lost_at_ms, owed = None, False  # A session that stops running no longer needs it.
        for record, at_ms in journal:
            match record:
                case records.ConnectionRestarting():
                    assert not owed, "1: a lost connection was never made good"
                    lost_at_ms, owed = at_ms, True
                case records.ConnectionRestarted():
                    assert lost_at_ms is not None, "a connection that was not lost was restored"
                    assert record.gap_ms == at_ms - lost_at_ms, "a gap was misreported"
                    lost_at_ms, owed = None, False
                case records.StatusChanged():
                    owed = False
        assert not owed, "1: a lost connection was never made good"


class UpdateCheck(Check):
    def __init__(self) -> None:
        self._instructions = ""
        self._written_under: dict[int, str] = {}

    def new_owner(self, state: State, now_ms: int) -> None:
        self._instructions, self._written_under = state.agent.instructions, {}

    def handled(self, event: inputs.Input, step: Step) -> None:
        if isinstance(event, inputs.Updated) and event.agent:
            self._instructions = event.agent["instructions"]
        for asked in made(effects.StartReply, step):
            if isinstance(asked.source, Prompt):
                self._written_under[asked.reply] = asked.source.instructions
                assert asked.source.instructions == self._instructions, "an update had no effect"
        opened = {turn.turn for turn in made(records.TurnStarted, step)}
        for reply in made(records.ReplyStarted, step):
            if reply.turn in opened and (under := self._written_under.get(reply.reply)):
                assert under == self._instructions, "5: a draft from before an update was used"
