"""Who has the floor: the user, the agent's turn, or the next thing in the queue."""

from stayline.core import effects, history, inputs, prompting, records, tools
from stayline.core.reply import Replies, Reply
from stayline.core.state import State
from stayline.core.step import Step
from stayline.core.turn import AgentTurn
from stayline.core.utterance import Listener, Utterance
from stayline.protocol import commands
from stayline.protocol.errors import InvalidRequest
from stayline.protocol.events import UserPartial
from stayline.protocol.prompt import ChatMessage
from stayline.protocol.views import TurnCause

MAX_QUEUED = 100
_OVERLAP_MS = 500  # A user who was cut off may finish their word without taking the floor back.


class Floor:
    """An input only updates facts. `settle` then decides, from the facts alone, what happens."""

    def __init__(self, state: State) -> None:
        self.replies = Replies(state.last_reply)
        self.listener = Listener()
        self.turn: AgentTurn | None = None
        self.greeted = any(turn.cause == "greeting" for turn in state.turns)

    @property
    def busy(self) -> bool:
        return bool(self.turn or self.listener.utterance)

    @property
    def reply(self) -> Reply | None:
        return self.turn.reply if self.turn else None

    def deadlines(self) -> list[int | None]:
        heard, reply = None if self.listener.held else self.listener.utterance, self.reply
        return [heard.deadline_ms if heard else None, reply.deadline_ms if reply else None]

    def check_deadlines(self, step: Step) -> None:
        self.listener.check_deadline(step)
        if self.turn:
            self.turn.check_deadline(step)
            self.turn = self.turn if step.state.turn else None

    def recover(self, step: Step) -> None:
        """Takes up the turn that the last owner left open."""
        if not (turn := step.state.turn):
            return
        if turn.open_reply is not None:
            step.record(
                records.ReplyEnded(turn.open_reply, "cut", turn.replies[-1].content.strip())
            )
        self.turn = AgentTurn(self.replies, input_at_ms=None)
        if turn.replies:
            self.turn.awaited = {call.request.id for call in turn.replies[-1].calls}

    def learn(self, step: Step, fact: inputs.ReplyFact) -> None:
        """A fact about any other reply is stale, and is dropped."""
        heard = self.listener.utterance
        for reply in (self.reply, heard.draft if heard else None):
            if reply and reply.id == fact.reply:
                reply.learn(fact, step.now_ms)

    def hear(self, step: Step, fact: inputs.SpeechFact) -> None:
        match fact:
            case inputs.SpeechStarted():
                self.listener.speech_started(step)
                if self.reply and self._interruptable(step.state):
                    self.reply.yielding = True
            case inputs.SpeechPaused():
                self.listener.speech_paused(step, fact.silent_ms)
            case inputs.SpeechEnded():
                self.listener.speech_ended(step)
            case inputs.Transcribed():
                self.listener.transcribed(step, fact)
            case inputs.Overheard():
                self.listener.overheard(step, fact)
            case inputs.ReplyOffered():
                self.listener.reply_offered(step, self.replies.new(step, by_model=True))

    def withdraw(self, step: Step, reply: int) -> None:
        heard = self.listener.utterance
        if self.reply and self.reply.id == reply:
            self.interrupt(step, "speech")
        elif heard and heard.draft and heard.draft.id == reply:
            heard.drop_draft(step)
            self.listener.overheard(step, inputs.Overheard("", answered=False))

    def request(self, step: Step, command: commands.Say | commands.Think) -> None:
        state = step.state
        if len(state.requests) >= MAX_QUEUED:
            raise InvalidRequest(f"{MAX_QUEUED} requests are queued already. Wait for them to end.")
        if isinstance(command, commands.Say):
            action = command.priority.lower()
        elif not self.turn:
            action = command.on_listening
        elif self.reply and "output" in self.reply.milestones:
            action = command.on_speaking
        else:
            action = command.on_thinking

        if (
            isinstance(command, commands.Say)
            and command.unless_user_speaking
            and self.listener.utterance
        ):
            step.record(records.RequestDropped(command.id, "user_speaking"))
            return
        if action == "ignore" and (self.busy or state.requests):
            step.record(records.RequestDropped(command.id, "busy"))
            return
        step.record(
            records.RequestQueued(
                command=command.id,
                kind="inject" if action == "inject" else command.type,
                text=command.text,
                interruptable=command.interruptable,
                urgent=action == "interrupt",
                metadata=command.metadata if isinstance(command, commands.Think) else {},
            )
        )
        if action == "interrupt" and self._interruptable(state):
            self.interrupt(step, command.type)

    def interrupt(self, step: Step, reason: str) -> None:
        if self.turn:
            self.turn.end(step, "interrupted", reason)
            self.turn = None

    def clear(self, step: Step, reason: str) -> None:
        """Ends all that is going on or waiting. Words already recognised are kept."""
        self.interrupt(step, reason)
        if (heard := self.listener.utterance) and heard.text.strip():
            self._open(step, "voice", words=heard.text)
            self.interrupt(step, reason)
        self.listener.forget(step)
        for request in step.state.requests:
            step.record(records.RequestDropped(request.command, reason))

    def announce(self, step: Step, script: str) -> None:
        self._open(step, "say", script=script, interruptable=False)

    def advance(self, step: Step) -> None:
        if self.turn:
            may_cut_in = self.listener.utterance is not None and self._interruptable(step.state)
            self.turn.advance(step, user_has_floor=may_cut_in)
            self.turn = self.turn if step.state.turn else None

    def settle(self, step: Step) -> None:
        while True:
            if heard := self.listener.utterance:
                self._judge(step, heard)
            self.advance(step)
            if self.turn or not self._give_floor(step):
                return

    def _interruptable(self, state: State) -> bool:
        return state.turn is not None and state.turn.start.interruptable

    def _judge(self, step: Step, heard: Utterance) -> None:
        """Words end the turn that they broke into. After mere noise, the turn goes on."""
        reply = self.reply
        if heard.meant:
            talked_over = reply and heard.spoke_until_ms > reply.started_at_ms + _OVERLAP_MS
            broke_in = reply is None or reply.yielding or heard.offered or talked_over
            if broke_in and self._interruptable(step.state):
                self.interrupt(step, "speech")
        elif heard.over:
            step.do(effects.Emit(UserPartial(text="")))
            self.listener.forget(step)
            if reply:
                reply.yielding, reply.progress_at_ms = False, step.now_ms

    def _give_floor(self, step: Step) -> bool:
        """Opens the next turn, and returns whether there was one."""
        state, heard = step.state, self.listener.utterance
        someone_there = state.caller_connected or state.agent.text_only
        if urgent := next((request for request in state.requests if request.urgent), None):
            self._serve(step, urgent)
        elif heard:
            return heard.meant and self._answer(step, heard)
        elif not self.greeted and someone_there:
            self.greeted = True
            if greeting := prompting.greeting(state):
                self._open(step, "greeting", script=greeting)
        elif state.requests:
            self._serve(step, state.requests[0])
        elif state.caller_connected and _left_unanswered(state):
            self._open(step, "caller_returned")
        elif state.unreported and self.replies.outlet != "nobody" and not tools.running(state):
            self._open(step, "tool_result")
        else:
            return False
        return True

    def _serve(self, step: Step, request: records.RequestQueued) -> None:
        ids, may_cut = [request.command], request.interruptable
        if request.kind == "say":
            self._open(step, "say", ids, script=request.text, interruptable=may_cut)
        else:
            turn = self._open(step, "text", ids, words=request.text, interruptable=may_cut)
            turn.news = (ChatMessage("user", request.text),)

    def _answer(self, step: Step, heard: Utterance) -> bool:
        """Drafts a reply to the utterance, and commits both once it is over."""
        state = step.state
        injected = [q for q in state.requests if q.kind == "inject" and not heard.offered]
        typed = [request.text for request in injected]
        words = " ".join([*typed, heard.text]).lstrip()  # More may be joined to its end.

        if heard.draft and not heard.offered and heard.draft_seq != state.seq:
            heard.drop_draft(step)
        if not heard.draft and not heard.error:
            heard.draft, heard.draft_seq = self.replies.new(step, by_model=True), state.seq
            prompt = prompting.prompt(state, [ChatMessage("user", words.strip())])
            news = (*state.unreported, *(ChatMessage("user", text) for text in typed))
            step.do(effects.StartReply(heard.draft.id, prompt, heard.draft.voiced, news))
        if not heard.over:
            return False

        spoke = heard.spoke_until_ms < step.now_ms or heard.error or words
        turn = self._open(step, "voice" if spoke else "model", [q.command for q in injected], words)
        self.listener.last_voice_turn = state.turn_count
        if heard.phase != "speaking":
            turn.input_at_ms = heard.spoke_until_ms
            if heard.judged_at_ms is not None:
                turn.stages_ms["listen"] = heard.judged_at_ms - heard.spoke_until_ms
        draft, heard.draft = heard.draft, None
        self.listener.forget(step)
        if draft:
            turn.take(step, draft)
        elif heard.error:
            turn.fail(step, heard.error)
        return True

    def _open(
        self,
        step: Step,
        cause: TurnCause,
        command_ids: list[str] | None = None,
        words: str = "",
        *,
        script: str | None = None,
        interruptable: bool = True,
    ) -> AgentTurn:
        number = step.state.turn_count + 1
        step.record(records.TurnStarted(number, cause, command_ids or [], script, interruptable))
        if words:
            step.record(records.UserSaid(number, words))
        self.turn = AgentTurn(self.replies, step.now_ms)
        return self.turn


def _left_unanswered(state: State) -> bool:
    if not state.turns or state.turns[-1].reason != "caller_left":
        return False
    return any(
        message.role != "assistant" for message in history.recent(state.history, 1, None)[-1:]
    )
