"""The agent is never silent, its history is what was delivered, and cancelled work is unheard."""

from collections import defaultdict

from stayline.core import Conversation, State, Step, effects, inputs, records
from stayline.protocol import commands
from stayline.protocol.prompt import Prompt
from stayline.testing._sim.core.checks.base import Check, Journal, made

# The longest that a turn may go with no sign of life: a tool's time-out, then a stalled reply.
SILENCE_LIMIT_MS = 65_000


class ReplyCheck(Check):
    def __init__(self) -> None:
        self.written: dict[int, list[tuple[str, int]]] = defaultdict(list)  # Words, and their ends.
        self.confirmed_ms: dict[int, int] = defaultdict(int)
        self._as_text: set[int] = set()
        self._said: dict[int, list[str]] = defaultdict(list)
        self._speaking: int | None = None
        self._orphan: int | None = None
        self._turn: records.TurnStarted | None = None
        self._caller_reads = False
        self._alive_at_ms = 0

    def new_owner(self, state: State, now_ms: int) -> None:
        """Only the open reply lives on. Numbers that were never stored may be used again."""
        turn = state.turn
        self._speaking = self._orphan = turn.open_reply if turn else None
        for per_reply in (self.written, self.confirmed_ms, self._said):
            for reply in per_reply.keys() - {self._orphan}:
                del per_reply[reply]
        if turn and self._orphan:
            self._said[self._orphan] = turn.speaking.content[turn.said_before :].split()
        self._as_text &= {self._orphan}
        self._turn = turn.start if turn else None
        self._caller_reads, self._alive_at_ms = False, now_ms

    def handled(self, event: inputs.Input, step: Step) -> None:
        if isinstance(event, inputs.CallerJoined):
            self._caller_reads = not event.hears
        if isinstance(event, inputs.Played):
            self._alive_at_ms = step.now_ms
        turn, playable = self._turn, {self._speaking}
        if self._caller_reads and self._speaking:
            self._as_text.add(self._speaking)
        for effect in step.effects:
            if isinstance(effect, effects.StartReply | effects.AdoptReply) and not effect.voiced:
                self._as_text.add(effect.reply)
            if isinstance(effect, effects.StartReply) and isinstance(effect.source, Prompt):
                check_well_formed(effect.source)
        for record in step.records:
            self._check(record)
            playable.add(self._speaking)
            self._alive_at_ms = step.now_ms
        for play in made(effects.Play, step):
            assert play.reply in playable, "5: a draft or an ended reply was played"
        if isinstance(event, inputs.CallerLeft):
            self._caller_reads = False
        if isinstance(event, inputs.ReplyWithdrawn) and event.for_good:
            assert event.reply != self._speaking, "5: a withdrawn reply goes on"
        asked = any(
            isinstance(r, records.InterruptRequested | records.KeysPressed) for r in step.records
        )
        if turn and asked and _cuts(event, turn, step.state):
            assert self._turn is not turn, "5: an interrupted turn goes on"

    def waiting(self, core: Conversation, now_ms: int) -> None:
        if core.state.turn is None:
            self._alive_at_ms = now_ms
        assert now_ms - self._alive_at_ms <= SILENCE_LIMIT_MS, "1: a turn has gone silent"

    def settled(self, state: State, journal: Journal) -> None:
        assert state.turn is None and not state.requests, "1: a turn or a request never ended"

    def _check(self, record: records.Record) -> None:
        match record:
            case records.ReplyStarted():
                assert self._speaking is None, "5: two replies at once"
                self._speaking = record.reply
                if self._caller_reads:
                    self._as_text.add(record.reply)
            case records.AgentSaid():
                assert record.reply == self._speaking, "5: an ended reply reached the history"
                said = self._said[record.reply]
                said += record.text.split()
                written = self.written[record.reply][: len(said)]
                assert said == [word for word, _ in written], "2: words are lost or repeated"
                if written and record.reply not in self._as_text:
                    heard_ms = self.confirmed_ms[record.reply]
                    assert written[-1][1] <= heard_ms + 200, "2: an unheard word is in the history"
            case records.ReplyEnded() if record.reply == self._orphan:
                self._speaking = self._orphan = None  # What was played of it may have been lost.
            case records.ReplyEnded():
                self._speaking = None
                heard_ms = self.confirmed_ms[record.reply]
                heard = [
                    w for w, end_ms in self.written[record.reply] if 0 < end_ms < heard_ms - 200
                ]
                assert len(self._said[record.reply]) >= len(heard), "2: a heard word is missing"
            case records.ToolStarted() if not record.task_id:
                assert record.reply == self._speaking, "4: a draft or an ended reply ran a tool"
            case records.TurnStarted():
                self._turn = record
            case records.TurnEnded():
                self._turn = None
                assert record.outcome != "ok" or record.text, "1: a turn said nothing"


def _cuts(event: inputs.Input, turn: records.TurnStarted, state: State) -> bool:
    if isinstance(event, commands.Press | commands.StartTurn):
        return turn.interruptable and state.status == "running" and not state.hang_up
    return isinstance(event, commands.Interrupt)


def check_well_formed(prompt: Prompt) -> None:
    expected: list[str] = []
    for message in prompt.messages:
        if message.answers:
            assert message.answers.id == expected.pop(0), "4: a result without its call"
        else:
            assert not expected, "4: a call without its result"
            assert message.content or message.tool_calls, "an empty message"
            expected = [call.id for call in message.tool_calls]
    assert not expected and prompt.messages[-1].role != "assistant", "nothing to answer"
