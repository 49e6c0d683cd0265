"""What the agent does next once the floor is free, in order of precedence."""

from dataclasses import replace
from typing import TypeVar

from stayline.core import effects, prompting
from stayline.core.journal import history, records
from stayline.core.journal.state import State
from stayline.core.session import dtmf, hang_up
from stayline.core.step import Step
from stayline.core.tools import calls
from stayline.core.turns import reminders
from stayline.core.turns.agent_turn import AgentTurn
from stayline.core.turns.listener import Listener
from stayline.core.turns.replies import Replies
from stayline.core.turns.user_turn import UserTurn
from stayline.protocol.prompt import ChatMessage
from stayline.protocol.views import TurnCause

MAX_APOLOGIES = 3  # In a row. After that it is more likely a television, or music on hold.

_Spoken = TypeVar("_Spoken", records.TurnStarted, records.UserSaid)


class TurnScheduler:
    def __init__(
        self, state: State, listener: Listener, replies: Replies, silence: reminders.Reminders
    ) -> None:
        self._listener, self._replies, self._reminders = listener, replies, silence
        self._greeted = not state.whole or any(turn.cause == "greeting" for turn in state.turns)
        self._apologies = 0

    def next_turn(self, step: Step) -> AgentTurn | None:
        state, heard = step.state, self._listener.turn
        if urgent := next((request for request in state.requests if request.urgent), None):
            greets_first = urgent.kind == "think" and not state.hang_up
            return (self._greet(step) if greets_first else None) or self._serve(step, urgent)
        if state.hang_up:
            return self._say_goodbye(step)
        if state.keys:
            return self._answer_keys(step)
        if heard and self._listener.has_floor:
            ready = heard.meant and (heard.judged or heard.offered)
            return self._answer(step, heard) if ready else None
        if greeting := self._greet(step):
            return greeting
        if state.requests:
            return self._serve(step, state.requests[0])
        if state.caller_connected and _left_unanswered(state):
            return self.open(step, "caller_returned")
        if _has_results(state) and self._replies.outlet(state) != "nobody":
            return self.open(step, "tool_result")
        return self._remind(step)

    def keep_words(self, step: Step, reason: str) -> None:
        """What was recognised goes into the history, with no reply."""
        if (heard := self._listener.turn) and heard.has_words and heard.text.strip():
            self.open(step, "voice", words=heard.text).end(step, "interrupted", reason)
        self._listener.forget(step)

    def go_on(self, step: Step, turn: AgentTurn, heard: UserTurn) -> None:
        """Joins these words to those that opened the turn, and answers them all."""
        if heard.judged:
            self._draft(step, heard, heard.text, [])
        if heard.over:
            said = records.UserSaid(
                step.state.turn_count, f" {heard.text}", self._listener.audio_ms
            )
            step.record(_timed(step, said, heard))
            self._commit(step, turn, heard)

    def apologise(self, step: Step) -> AgentTurn | None:
        """For speech that gave no words."""
        if self._apologies >= MAX_APOLOGIES:
            return None
        self._apologies += 1
        turn = self.open(step, "voice", script=prompting.not_heard(step.state))
        self._listener.forget(step)
        return turn

    def _greet(self, step: Step) -> AgentTurn | None:
        state = step.state
        if self._greeted or not (state.caller_connected or state.agent.text_only):
            return None
        self._greeted = True
        greeting = prompting.greeting(state)
        return self.open(step, "greeting", script=greeting) if greeting else None

    def _answer_keys(self, step: Step) -> AgentTurn | None:
        """Words that came with them, such as "my number is", go first and are answered too."""
        if self._listener.mid_speech or not (keys := dtmf.gathered(step.state, step.now_ms)):
            return None
        if (heard := self._listener.turn) and (error := heard.error):
            step.record(records.ProblemReported("warning", error.code, error.message, error.stage))
        if heard and heard.offered and heard.has_words:  # Its transcript may be yet to come.
            self.open(step, "voice", words=heard.text).end(step, "interrupted", "keypad")
            self._listener.answered(step)
        self.keep_words(step, "keypad")
        self._greeted = True
        return self.open(step, "keypad", words=keys)

    def _remind(self, step: Step) -> AgentTurn | None:
        state, due_ms = step.state, self._reminders.due_at_ms(step.state)
        if not state.agent.reminder or due_ms is None or step.now_ms < due_ms:
            return None
        turn = None
        if reminders.spent(state):
            hang_up.begin(step, "silence")
        else:
            script, note = prompting.reminder(state, state.agent.reminder)
            turn = self.open(step, "silence", script=script, note=note)
        self._reminders.note(step.now_ms, quiet=False)
        return turn or self._say_goodbye(step)

    def _say_goodbye(self, step: Step) -> AgentTurn | None:
        if step.state.requests:
            return self._serve(step, step.state.requests[0])
        if goodbye := hang_up.left_to_say(step.state):
            return self.open(step, "goodbye", script=goodbye, interruptable=False)
        return None

    def _serve(self, step: Step, request: records.RequestQueued) -> AgentTurn:
        ids, may_cut = [request.command], request.interruptable
        if request.kind == "say":
            return self.open(step, "say", ids, script=request.text, interruptable=may_cut)
        return self.open(step, "text", ids, words=request.text, interruptable=may_cut)

    def _answer(self, step: Step, heard: UserTurn) -> AgentTurn | None:
        """Drafts a reply to the utterance, and commits both once it is over."""
        state = step.state
        injected = [q for q in state.requests if q.kind == "inject" and not heard.offered]
        typed = [request.text for request in injected]
        words = " ".join([*typed, heard.text]).lstrip()  # More may be joined to its end.

        self._draft(step, heard, words, typed)
        if not heard.over:
            return None

        spoke = heard.spoke_until_ms < step.now_ms or heard.error or words
        turn = self.open(step, "voice" if spoke else "model", [q.command for q in injected], words)
        self._commit(step, turn, heard)
        return turn

    def _draft(self, step: Step, heard: UserTurn, words: str, typed: list[str]) -> None:
        """On the bet that the user has finished. It makes no sound until it is committed."""
        state = step.state
        if heard.draft and not heard.offered and heard.draft_seq != state.seq:
            heard.drop_draft(step)
        if not heard.draft and not heard.error:
            heard.keep_draft(step, reply := self._replies.new(step, "model"))
            if words.strip():
                prompt = prompting.prompt_for(state, words.strip())
            else:  # A model took the sound for words, and gave no transcript.
                prompt = prompting.next_prompt(state, prompting.nudge_for(state))
            new = (*state.unreported, *(ChatMessage("user", text) for text in typed))
            step.do(effects.StartReply(reply.id, prompt, reply.voiced, new))

    def _commit(self, step: Step, turn: AgentTurn, heard: UserTurn) -> None:
        if heard.phase != "speaking":
            turn.user_finished(heard.spoke_until_ms, heard.judged_at_ms)
        draft = heard.take_draft()
        self._listener.answered(step)
        if draft:
            turn.take(step, draft)
        elif heard.error:
            turn.fail(step, heard.error)

    def open(
        self,
        step: Step,
        cause: TurnCause,
        command_ids: list[str] | None = None,
        words: str = "",
        *,
        script: str | None = None,
        interruptable: bool = True,
        note: str | None = None,
    ) -> AgentTurn:
        number = step.state.turn_count + 1
        ids = command_ids or []
        started = records.TurnStarted(number, cause, ids, script, interruptable, note)
        if cause == "voice" and (heard := self._listener.turn):
            started = _timed(step, started, heard)
        step.record(started)
        if words:
            self._apologies = 0
            audio_ms = self._listener.audio_ms if cause == "voice" else None
            sensitive = cause == "keypad" and step.state.agent.keypad.sensitive
            step.record(records.UserSaid(number, words, audio_ms, sensitive))
        unheard = words if cause in ("text", "keypad") else note  # By a model that hears audio.
        new_messages = (ChatMessage("user", unheard),) if unheard else ()
        return AgentTurn(self._replies, step.now_ms, new_messages=new_messages)


def _timed(step: Step, record: _Spoken, heard: UserTurn) -> _Spoken:
    """Notes when the speech was, and counts it as usage."""
    from_ms, until_ms = heard.began_at_ms, min(heard.spoke_until_ms, step.now_ms)
    step.count("audio_in_ms", max(until_ms - from_ms, 0))
    return replace(record, spoke_from_ms=from_ms, spoke_until_ms=until_ms)


def _has_results(state: State) -> bool:
    return bool(state.unreported) and not calls.running_turn_calls(state)


def _left_unanswered(state: State) -> bool:
    if not state.turns or state.turns[-1].reason != "caller_left":
        return False
    return any(
        message.role != "assistant" for message in history.recent(state.history, 1, None)[-1:]
    )
