"""The agent's side of one turn: replies and tool rounds, until it has answered or apologised."""

from dataclasses import dataclass, field

from stayline.core import effects, prompting
from stayline.core.inputs import Failure, Milestone
from stayline.core.journal import records
from stayline.core.journal.state import OpenTurn, State
from stayline.core.session import hang_up
from stayline.core.step import Step
from stayline.core.tools import calls
from stayline.core.tools.built_in import END_CALL
from stayline.core.turns import reply_checkpoint, turn_detection
from stayline.core.turns.replies import Replies
from stayline.core.turns.reply import Reply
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
    new_messages: tuple[ChatMessage, ...] = ()
    reply: Reply | None = None
    pending: Reply | None = None  # Not yet begun, so that a filler can still go first.
    filler_at_ms: int | None = None
    awaited: set[str] = field(default_factory=set)
    tools_at_ms: int | None = None
    spoke_at_ms: int | None = None
    latency_ms: int | None = None
    retries: int = 0
    apologised: bool = False
    awaits_user: bool = False  # It began in a pause, and the user has gone on.

    @classmethod
    def recovered(cls, step: Step, replies: Replies) -> "AgentTurn":
        turn = step.state.open_turn
        reply = None if turn.open_reply is None else Reply.orphan(step, turn.open_reply)
        awaited = {call.request.id for entry in turn.replies[-1:] for call in entry.calls}
        return cls(replies, input_at_ms=None, reply=reply, awaited=awaited)

    @property
    def deadlines(self) -> tuple[int | None, int | None]:
        reply = self.reply or self.pending
        return reply.deadline_ms if reply else None, self.filler_at_ms

    def user_finished(self, at_ms: int, recognised_at_ms: int | None) -> None:
        self.input_at_ms = at_ms
        if recognised_at_ms is not None:
            self.stages_ms["listen"] = recognised_at_ms - at_ms

    def came_too_soon(self, state: State) -> bool:
        """It answers speech, has done nothing that cannot be undone, and has hardly been heard."""
        turn, reply = state.open_turn, self.reply or self.pending
        if turn.start.cause != "voice" or self.input_at_ms is None or not reply or turn.error:
            return False
        if turn.start.script or self.spoke_at_ms or any(entry.calls for entry in turn.replies):
            return False
        playback = reply.playback
        unread = reply.voiced or not playback.said
        return unread and turn_detection.goes_on(playback.heard_ms, playback.question_ends_ms)

    def await_user(self, step: Step) -> None:
        self._drop_replies(step)
        self.awaits_user, self.stages_ms = True, {}

    def take(self, step: Step, reply: Reply) -> None:
        self.awaits_user = False
        if reply.filler_id and not reply.has_begun:
            self.pending = reply
        else:
            self._commit(step, reply)

    def advance(self, step: Step, *, user_has_floor: bool) -> None:
        """Does all that can be done now. The turn is over when the state has no open turn."""
        self.filler_at_ms = None
        while step.state.turn and not self.awaits_user:
            if self.reply:
                moved = self._advance_reply(step, self.reply)
            elif self.pending:
                moved = self._begin_pending(step, self.pending, user_has_floor)
            else:
                moved = self._next_reply(step, user_has_floor)
            if not moved:
                return

    def check_deadline(self, step: Step) -> None:
        reply = self.reply or self.pending
        if not reply or reply.deadline_ms is None or step.now_ms < reply.deadline_ms:
            return
        if self.replies.outlet(step.state) == "nobody":
            self.end(step, "interrupted", "caller_left")
        elif reply.voiced and reply.phase != "draft" and reply.playback.has_audio_left:
            message = "The caller stopped reporting playback, so the reply was cut there."
            step.record(records.ProblemReported("warning", "playback_stalled", message))
            self.end(step, "interrupted", "playback_stalled")
        else:
            reply.stall()

    def fail(self, step: Step, failure: Failure, code: str = "provider_failed") -> None:
        step.record(records.ProblemReported("error", code, failure.message, failure.stage))

    def end(self, step: Step, outcome: TurnOutcome, reason: str | None = None) -> None:
        if self.reply:
            self._time(self.reply)
        self._drop_replies(step)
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
                input_at_ms=self.input_at_ms,
                usage=step.take_usage(),
            )
        )

    def _drop_replies(self, step: Step) -> None:
        if self.reply:
            self.reply.end(step, "cut")
        if self.pending:
            self.pending.discard(step)
        self.reply = self.pending = None

    def _commit(self, step: Step, reply: Reply) -> None:
        self.reply = reply
        reply.commit(step)

    def _begin_pending(self, step: Step, reply: Reply, user_has_floor: bool) -> bool:
        if user_has_floor:
            reply.excuse(step.now_ms)
            return False
        if reply.has_begun or not reply.filler_id:
            self.pending = None
            self._commit(step, reply)
        elif self._fill(step, reply.filler_id):
            reply.use_filler_id()
        else:
            return False
        return True

    def _fill(self, step: Step, number: int | None = None) -> bool:
        """Starts a filler if one is due, or else notes when it will be."""
        state, settings = step.state, step.state.agent.filler
        if not settings or self.replies.outlet(step.state) != "audio" or state.hang_up:
            return False
        if self.spoke_at_ms is not None:
            due_ms = self.spoke_at_ms + settings.repeat_ms
        else:
            due_ms = (self.input_at_ms or state.turns[-1].started_at_ms) + settings.after_ms
        if step.now_ms < due_ms:
            self.filler_at_ms = due_ms
            return False
        reply = self.replies.new(step, "filler", number)
        step.do(effects.StartReply(reply.id, prompting.filler(state, settings), reply.voiced))
        self._commit(step, reply)
        return True

    def _advance_filler(self, step: Step, filler: Reply) -> bool:
        """One that has made no sound by the time the wait is over is dropped."""
        waiting = not self.pending.has_begun if self.pending else self._awaits_tool(step)
        if waiting or "output" in filler.milestones:
            filler.deliver(step, self.replies.outlet(step.state))
            if not filler.delivered:
                return False
        filler.end(step, "complete" if filler.delivered else "cut")
        self.reply, self.spoke_at_ms = None, step.now_ms
        return True

    def _finish_orphan(self, step: Step, orphan: Reply) -> bool:
        """Once the caller is back and has said how far it got, the rest is said anew."""
        if self.replies.outlet(step.state) == "nobody" or orphan.paused:
            return False
        text = "".join(clause[0] for clause in step.state.open_turn.clauses)
        whole = orphan.checkpoint.whole
        orphan.end(step, "complete" if whole and orphan.playback.all_words_heard else "cut")
        self.reply = None
        if (rest := text[len(orphan.playback.said) :]).strip():
            reply = self.replies.new(step, "rest" if whole else "fragment")
            step.do(effects.StartReply(reply.id, rest, reply.voiced))
            self._commit(step, reply)
            reply_checkpoint.write_rest(step, reply.id, rest, whole=whole)
        return True

    def _awaits_tool(self, step: Step) -> bool:
        return any(call.request.id in self.awaited for call in calls.running_calls(step.state))

    def _advance_reply(self, step: Step, reply: Reply) -> bool:
        """Returns whether the reply has ended."""
        if reply.orphaned:
            return self._finish_orphan(step, reply)
        if reply.kind == "filler":
            return self._advance_filler(step, reply)
        reply.deliver(step, self.replies.outlet(step.state))
        if not reply.paused:  # The user may be saying "no, wait".
            self._start_calls(step, reply)
        if reply.calls or not reply.delivered:
            reply.write_ahead(step)
            return False
        self._time(reply)
        reply.end(step, "failed" if reply.broke_off else "complete")
        self.reply, ending = None, reply.generated
        self.spoke_at_ms = step.now_ms if reply.playback.said.strip() else self.spoke_at_ms
        if ending and ending.error:
            self.fail(step, ending.error)
        elif ending and ending.unfinished:
            self.retries += 1
            if self.retries > MAX_RETRIES:
                self.fail(step, Failure("The model's replies kept breaking off.", "model"))
        return True

    def _start_calls(self, step: Step, reply: Reply) -> None:
        state = step.state
        for call in reply.take_early_calls():
            free = END_CALL in state.tools and END_CALL.name not in state.agent.require_approval
            if free and call.name == END_CALL.name:
                hang_up.begin(step, "end_call")
        if asked := reply.take_calls()[: calls.MAX_CALLS_PER_REPLY]:
            rounds = len(state.open_turn.replies) - self.retries
            if reply.kind == "model" and rounds <= MAX_TOOL_ROUNDS:
                self.awaited = {calls.start(step, reply.id, call) for call in asked}
                self.tools_at_ms = step.now_ms

    def _next_reply(self, step: Step, user_has_floor: bool) -> bool:
        """Starts a reply or ends the turn. Returns False if it has to wait."""
        state, turn = step.state, step.state.open_turn
        recital = turn.start.script
        if state.hang_up and state.hang_up.by_model and recital is None:
            self.end(step, "ok" if turn.said else "passed")
        elif turn.error:
            if self.apologised:
                self.end(step, "error", turn.error)
            else:
                self.apologised = True
                self._start(step, prompting.apology(state))
        elif recital is not None:
            rest = _rest_of(recital, "".join(entry.content for entry in turn.replies))
            if turn.last_outcome == "complete" or not rest.strip():
                self.end(step, "ok")
            else:
                self._start(step, rest)
        elif not turn.replies:
            self._start(step)
        elif self.awaited or turn.last_outcome != "complete":
            if user_has_floor:
                return False
            if self._awaits_tool(step):
                return self._fill(step)
            if self.tools_at_ms is not None and self.latency_ms is None:
                spent_ms = step.now_ms - self.tools_at_ms
                self.stages_ms["tools"] = self.stages_ms.get("tools", 0) + spent_ms
            self.awaited, self.tools_at_ms = set(), None
            self._start(step)
        elif turn.replies[-1].content.strip():
            self.end(step, "ok")
        elif _may_pass(turn):
            self.end(step, "passed")
        else:
            self.fail(step, Failure("The model's reply had no words.", "think"), "empty_reply")
        return True

    def _start(self, step: Step, text: str | None = None) -> None:
        state = step.state
        reply = self.replies.new(step, "model" if text is None else "script")
        if text is None:
            nudge = prompting.nudge_for(state)
            may_call = len(state.open_turn.replies) - self.retries < MAX_TOOL_ROUNDS
            prompt = prompting.next_prompt(state, nudge, tools=may_call)
            new_messages, self.new_messages = (*state.unreported, *self.new_messages, *nudge), ()
            may_pass = _may_pass(state.open_turn)
            step.do(effects.StartReply(reply.id, prompt, reply.voiced, new_messages, may_pass))
        else:
            step.do(effects.StartReply(reply.id, text, reply.voiced))
        self.take(step, reply)

    def _time(self, reply: Reply) -> None:
        """Notes where the time went, for the reply that gave the turn its first output."""
        output_at_ms = reply.milestones.get("output")
        timed = reply.kind == "filler" or self.latency_ms is not None
        if timed or self.input_at_ms is None or output_at_ms is None:
            return
        self.latency_ms = max(0, output_at_ms - self.input_at_ms)
        since_ms = reply.started_at_ms
        for milestone, stage in _STAGES.items():
            if (at_ms := reply.milestones.get(milestone)) is not None:
                self.stages_ms[stage], since_ms = max(0, at_ms - since_ms), at_ms


def _may_pass(turn: OpenTurn) -> bool:
    """Nobody is left waiting for an answer."""
    return bool(turn.said) or turn.start.cause in ("tool_result", "model", "silence")


def _rest_of(text: str, said: str) -> str:
    """A model that recites may spell or punctuate differently, so then the words are counted."""
    if text.startswith(said):
        return text.removeprefix(said)
    return "".join(f" {word}" for word in text.split()[len(said.split()) :])
