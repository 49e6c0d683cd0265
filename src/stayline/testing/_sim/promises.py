"""The promises, checked from outside the core against what really happened."""

from collections import Counter, defaultdict

from stayline.core import effects
from stayline.core.journal import records
from stayline.core.journal.state import State
from stayline.protocol.prompt import Prompt

# The longest that a turn may go with no sign of life: a tool's time-out, then a stalled reply.
SILENCE_LIMIT_MS = 65_000


class Promises:
    def __init__(self) -> None:
        self.written: dict[int, list[tuple[str, int]]] = defaultdict(list)  # Words, and their ends.
        self.confirmed_ms: dict[int, int] = defaultdict(int)
        self.acknowledged: set[str] = set()
        self.tool_runs: Counter[str] = Counter()
        self.real_results: dict[str, str] = {}
        self.user_words: set[str] = set()
        self._turned: set[str] = set()
        self._as_text: set[int] = set()
        self._said: dict[int, list[str]] = defaultdict(list)
        self._speaking: int | None = None
        self._orphan: int | None = None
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
        self._alive_at_ms = now_ms

    def confirm(self, reply: int, played_ms: int) -> None:
        self.confirmed_ms[reply] = max(self.confirmed_ms[reply], played_ms)

    def sign_of_life(self, now_ms: int) -> None:
        self._alive_at_ms = now_ms

    def check_time(self, state: State, now_ms: int) -> None:
        if state.turn is None:
            self._alive_at_ms = now_ms
        assert now_ms - self._alive_at_ms <= SILENCE_LIMIT_MS, "1: a turn has gone silent"

    def sent_as_text(self, reply: int) -> None:
        self._as_text.add(reply)

    def check_record(self, record: records.Record) -> None:
        match record:
            case records.ReplyStarted():
                assert self._speaking is None, "5: two replies at once"
                self._speaking = record.reply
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
            case records.ToolStarted():
                assert record.reply == self._speaking, "4: a draft or an ended reply ran a tool"
            case records.StatusChanged(status="paused" | "stopping") | records.HangUpRequested():
                self.user_words &= self._turned  # What has yet to become a turn never will.
            case records.UserSaid():
                self._turned.update(record.text.split())
            case records.TurnEnded():
                assert record.outcome != "ok" or record.text, "1: a turn said nothing"

    def check_effect(self, effect: effects.Effect, started: set[int]) -> None:
        if isinstance(effect, effects.Play):
            assert effect.reply in started, "5: a draft or an ended reply was played"
        if isinstance(effect, effects.StartReply | effects.AdoptReply) and not effect.voiced:
            self._as_text.add(effect.reply)
        if isinstance(effect, effects.StartReply) and isinstance(effect.source, Prompt):
            _check_well_formed(effect.source)

    def check_stored(self, journal: list[records.Record]) -> None:
        commands = {getattr(record, "command", None) for record in journal}
        assert self.acknowledged <= commands, "3: an acknowledged command was lost"
        queued = Counter(r.command for r in journal if isinstance(r, records.RequestQueued))
        assert set(queued.values()) <= {1}, "3: a command was applied twice"
        started = {r.call_id for r in journal if isinstance(r, records.ToolStarted)}
        assert set(self.tool_runs) <= started, "4: a tool ran before its start was stored"
        assert set(self.tool_runs.values()) <= {1}, "4: a tool ran twice"

    def check_settled(self, state: State) -> None:
        """Once the faults have stopped, and there has been time."""
        assert state.turn is None and not state.requests, "1: a turn or a request never ended"
        assert not state.unreported, "4: a tool's outcome never reached the model"
        calls = {call.request.id: call for entry in state.history for call in entry.calls}
        assert all(call.status not in ("running", "waiting") for call in calls.values()), (
            "4: a tool never ended"
        )
        for call_id, result in self.real_results.items():
            assert calls[call_id].result == result, "4: a real result was lost"
        said = {word for e in state.history if e.role == "user" for word in e.content.split()}
        assert self.user_words <= said, "1: what the user said never became a turn"


def _check_well_formed(prompt: Prompt) -> None:
    expected: list[str] = []
    for message in prompt.messages:
        if message.answers:
            assert message.answers.id == expected.pop(0), "4: a result without its call"
        else:
            assert not expected, "4: a call without its result"
            assert message.content or message.tool_calls, "an empty message"
            expected = [call.id for call in message.tool_calls]
    assert not expected and prompt.messages[-1].role != "assistant", "nothing to answer"
