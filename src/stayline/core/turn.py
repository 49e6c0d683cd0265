"""The agent's side of one turn: replies and tool rounds, until it has answered or apologised."""

from dataclasses import dataclass, field

from stayline.core import effects, prompting, records, tools
from stayline.core.inputs import Failure, Milestone
from stayline.core.reply import STALL_MS, Replies, Reply
from stayline.core.step import Step
from stayline.protocol.prompt import ChatMessage
from stayline.protocol.views import TurnOutcome

MAX_TOOL_ROUNDS = 5
MAX_RETRIES = 10
_STAGES: dict[Milestone, str] = {"token": "think", "clause": "clause", "audio": "speak"}


@dataclass(slots=True)
class AgentTurn:
    """What a turn needs beyond the journal. After a crash it is made afresh from the open turn."""

    replies: Replies
    input_at_ms: int | None  # When the user finished; None after a crash.
    stages_ms: dict[str, int] = field(default_factory=dict)
    news: tuple[ChatMessage, ...] = ()
    reply: Reply | None = None
    awaited: set[str] = field(default_factory=set)
    tools_at_ms: int | None = None
    latency_ms: int | None = None
    retries: int = 0
    apologised: bool = False

    def take(self, step: Step, reply: Reply) -> None:
        self.reply = reply
        reply.commit(step, step.state.open_turn.start.turn)

    def advance(self, step: Step, *, user_has_floor: bool) -> None:
        """Does all that can be done now. The turn is over when the state has no open turn."""
        while step.state.turn:
            if self.reply:
                if not self._advance_reply(step, self.reply):
                    return
            elif not self._next_reply(step, user_has_floor):
                return

    def check_deadline(self, step: Step) -> None:
        reply = self.reply
        if not reply or reply.deadline_ms is None or step.now_ms < reply.deadline_ms:
            return
        if self.replies.outlet == "nobody":
            self.end(step, "interrupted", "caller_left")
        elif reply.voiced and reply.heard_ms < reply.audio_ms:
            message = "The caller stopped reporting playback, so the reply was cut there."
            step.record(records.ProblemReported("warning", "playback_stalled", message))
            self.end(step, "interrupted", "playback_stalled")
        else:
            reply.generated, reply.audio_ms = True, reply.heard_ms
            reply.error = Failure(f"The reply made no progress for {STALL_MS // 1000} s.", "think")

    def fail(self, step: Step, failure: Failure, code: str = "provider_failed") -> None:
        step.record(records.ProblemReported("error", code, failure.message, failure.stage))

    def end(self, step: Step, outcome: TurnOutcome, reason: str | None = None) -> None:
        if self.reply:
            self._time(self.reply)
            self.reply.end(step, "cut")
            self.reply = None
        turn = step.state.open_turn
        step.record(
            records.TurnEnded(
                turn=turn.start.turn,
                outcome=outcome,
                reason=reason,
                text=turn.said,
                commands=turn.start.commands,
                latency_ms=self.latency_ms,
                stages_ms=self.stages_ms,
            )
        )

    def _advance_reply(self, step: Step, reply: Reply) -> bool:
        """Returns whether the reply has ended."""
        reply.deliver(step, self.replies.outlet)
        if reply.calls and not reply.yielding:  # The user may be saying "no, wait".
            calls, reply.calls = reply.calls[: tools.MAX_CALLS_PER_REPLY], ()
            if (
                reply.by_model
                and len(step.state.open_turn.replies) - self.retries <= MAX_TOOL_ROUNDS
            ):
                self.awaited = {tools.start(step, reply.id, call) for call in calls}
                self.tools_at_ms = step.now_ms
        if reply.calls or not reply.delivered:
            return False
        self._time(reply)
        reply.end(step, "failed" if reply.error or reply.unfinished else "complete")
        self.reply = None
        if reply.error:
            self.fail(step, reply.error)
        elif reply.unfinished:
            self.retries += 1
            if self.retries > MAX_RETRIES:
                self.fail(step, Failure("The model's replies kept breaking off.", "model"))
        return True

    def _next_reply(self, step: Step, user_has_floor: bool) -> bool:
        """Starts a reply or ends the turn. Returns False if it has to wait."""
        state, turn = step.state, step.state.open_turn
        script = turn.start.script
        if turn.error:
            if self.apologised:
                self.end(step, "error", turn.error)
            else:
                self.apologised = True
                self._start(step, prompting.apology(state))
        elif script is not None:
            rest = _rest_of(script, "".join(entry.content for entry in turn.replies))
            if turn.last_outcome == "complete" or not rest.strip():
                self.end(step, "ok")
            else:
                self._start(step, rest)
        elif not turn.replies:
            self._start(step)
        elif self.awaited or turn.last_outcome != "complete":
            if user_has_floor or any(c.request.id in self.awaited for c in tools.running(state)):
                return False
            if self.tools_at_ms is not None and self.latency_ms is None:
                spent_ms = step.now_ms - self.tools_at_ms
                self.stages_ms["tools"] = self.stages_ms.get("tools", 0) + spent_ms
            self.awaited, self.tools_at_ms = set(), None
            self._start(step)
        elif turn.replies[-1].content.strip():
            self.end(step, "ok")
        elif turn.said or turn.start.cause in ("tool_result", "model"):
            self.end(step, "passed")
        else:
            self.fail(step, Failure("The model's reply had no words.", "think"), "empty_reply")
        return True

    def _start(self, step: Step, script: str | None = None) -> None:
        state = step.state
        reply = self.replies.new(step, by_model=script is None)
        if script is None:
            nudge = prompting.nudge(state)
            may_call = len(state.open_turn.replies) - self.retries < MAX_TOOL_ROUNDS
            prompt = prompting.prompt(state, nudge, tools=may_call)
            news, self.news = (*state.unreported, *self.news, *nudge), ()
            step.do(effects.StartReply(reply.id, prompt, reply.voiced, news))
        else:
            step.do(effects.StartReply(reply.id, script, reply.voiced))
        self.take(step, reply)

    def _time(self, reply: Reply) -> None:
        """Notes where the time went, for the reply that gave the turn its first output."""
        output_at_ms = reply.milestones.get("output")
        if self.latency_ms is not None or self.input_at_ms is None or output_at_ms is None:
            return
        self.latency_ms = max(0, output_at_ms - self.input_at_ms)
        since_ms = reply.started_at_ms
        for milestone, stage in _STAGES.items():
            if (at_ms := reply.milestones.get(milestone)) is not None:
                self.stages_ms[stage], since_ms = max(0, at_ms - since_ms), at_ms


def _rest_of(script: str, said: str) -> str:
    """A model that recites may spell or punctuate differently, so then the words are counted."""
    if script.startswith(said):
        return script.removeprefix(said)
    return "".join(f" {word}" for word in script.split()[len(said.split()) :])
