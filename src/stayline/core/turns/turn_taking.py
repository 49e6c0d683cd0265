"""Who has the floor, the user or the agent, and when one takes it from the other."""

from itertools import takewhile

from stayline.core import inputs
from stayline.core.journal import records
from stayline.core.journal.state import State
from stayline.core.session import dtmf
from stayline.core.step import Step
from stayline.core.tools import approvals, calls, tasks
from stayline.core.turns import reply_checkpoint, requests, turn_detection
from stayline.core.turns.agent_turn import AgentTurn
from stayline.core.turns.reply import Replies, Reply
from stayline.core.turns.scheduler import Agenda
from stayline.core.turns.user_turn import Listener, Utterance
from stayline.protocol import commands

_OVERLAP_MS = 500  # A user who was cut off may finish their word without taking the floor back.


class Floor:
    """An input only updates facts. `settle` then decides, from the facts alone, what happens."""

    def __init__(self, state: State) -> None:
        self.replies = Replies(state.last_reply)
        self.listener = Listener()
        self.turn: AgentTurn | None = None
        self._agenda = Agenda(state, self.listener, self.replies)

    @property
    def busy(self) -> bool:
        return bool(self.turn or self.listener.utterance)

    @property
    def reply(self) -> Reply | None:
        return self.turn.reply if self.turn else None

    def deadlines(self, state: State) -> list[int | None]:
        heard, turn = None if self.listener.held else self.listener.utterance, self.turn
        reply = turn and (turn.reply or turn.pending)
        return [
            heard.deadline_ms if heard else None,
            reply.deadline_ms if reply else None,
            turn.filler_at_ms if turn else self._agenda.reminders.due_at_ms(state),
            None if turn or state.hang_up or self.listener.mid_speech else dtmf.due_at_ms(state),
        ]

    def check_deadlines(self, step: Step) -> None:
        self.listener.check_deadline(step)
        if self.turn:
            self.turn.check_deadline(step)
            self.turn = self.turn if step.state.turn else None

    def recover(self, step: Step) -> None:
        """Takes up the turn that the last owner left open."""
        if not (turn := step.state.turn):
            return
        self.turn = AgentTurn(self.replies, input_at_ms=None)
        if turn.open_reply is not None:
            self.turn.reply = reply_checkpoint.orphan(step, turn.open_reply)
        if step.state.caller_instance and _lacks_words(step.state):
            self.interrupt(step, "moved")  # The caller still has its audio, and will send it again.
            return
        if turn.replies:
            self.turn.awaited = {call.request.id for call in turn.replies[-1].calls}

    def drop_utterance(self, step: Step) -> None:
        if self.listener.utterance:
            self.listener.dismiss(step)
            if self.reply:
                self.reply.yielding, self.reply.progress_at_ms = False, step.now_ms

    def hand_over(self, step: Step) -> None:
        if self.reply:
            reply_checkpoint.write_ahead(step, self.reply, handing_over=True)

    def needs_audio(self, state: State) -> bool:
        """Whether any of the caller's audio has yet to become words in the journal."""
        return self.listener.has_floor or _lacks_words(state)

    def learn(self, step: Step, fact: inputs.ReplyFact) -> None:
        """A fact about any other reply is stale, and is dropped."""
        heard, pending = self.listener.utterance, self.turn.pending if self.turn else None
        for reply in (self.reply, pending, heard.draft if heard else None):
            if reply and reply.id == fact.reply:
                reply.learn(fact, step.now_ms)

    def hear(self, step: Step, fact: inputs.SpeechFact) -> None:
        self.listener.overlap = self.reply.overlap if self.reply else "none"
        match fact:
            case inputs.SpeechStarted():
                self.listener.speech_started(step, faint=fact.faint)
                self._give_way(step)
            case inputs.SpeechPaused():
                self.listener.audio_ms = fact.audio_ms
                self.listener.speech_paused(step, fact.silent_ms)
            case inputs.SpeechEnded():
                self.listener.audio_ms = max(self.listener.audio_ms, fact.audio_ms)
                self.listener.speech_ended(step)
            case inputs.Transcribed():
                self.listener.transcribed(step, fact)
            case inputs.Overheard():
                self.listener.overheard(step, fact)
            case inputs.ReplyOffered():
                self.listener.reply_offered(step, self.replies.new(step, by_model=True))

    def withdraw(self, step: Step, fact: inputs.ReplyWithdrawn) -> None:
        heard, ours = self.listener.utterance, self.reply and self.reply.id == fact.reply
        if ours and fact.for_good:
            self.interrupt(step, "speech")
        elif ours or (heard and heard.draft and heard.draft.id == fact.reply):
            if heard and not ours:
                heard.drop_draft(step)
                heard.judged_at_ms = None
            self.hear(step, inputs.Overheard("", answered=False))
            self._give_way(step)

    def request(self, step: Step, command: commands.Say | commands.Think) -> None:
        speaking = self.reply and "output" in self.reply.milestones and not self.reply.filler
        cuts_in = requests.queue(
            step,
            command,
            "speaking" if speaking else "thinking" if self.turn else "listening",
            user_speaking=self.listener.has_floor,
        )
        if cuts_in:
            self.cut_in(step, command.type)

    def cut_in(self, step: Step, reason: str) -> None:
        if self._interruptable(step.state):
            self.interrupt(step, reason)

    def interrupt(self, step: Step, reason: str) -> None:
        if self.turn:
            self.turn.end(step, "interrupted", reason)
            self.turn = None

    def clear(self, step: Step, reason: str) -> None:
        """Ends all that is going on or waiting. Words already recognised are kept."""
        self.interrupt(step, reason)
        self._agenda.keep_words(step, reason)
        self._agenda.reminders.note(step.now_ms, quiet=False)
        for request in step.state.requests:
            step.record(records.RequestDropped(request.command, reason))

    def announce(self, step: Step, script: str) -> None:
        self.turn = self._agenda.open(step, "say", script=script, interruptable=False)

    def advance(self, step: Step) -> None:
        if self.turn:
            may_cut_in = self.listener.has_floor and self._interruptable(step.state)
            self.turn.advance(step, user_has_floor=may_cut_in)
            self.turn = self.turn if step.state.turn else None
        if not self.reply:
            self.listener.agent_fell_silent()

    def settle(self, step: Step) -> None:
        state = step.state
        while True:
            if state.hang_up:
                self.drop_utterance(step)
            if heard := self.listener.utterance:
                self._judge(step, heard)
            spoke = self.reply
            self.advance(step)
            if self.turn and spoke and not self.reply and self.listener.has_floor:
                continue  # Words that the reply was protected from now count.
            waits = self.turn or self.listener.has_floor or state.keys or calls.running(state)
            quiet = not (waits or approvals.waiting(state) or tasks.running(state))
            self._agenda.reminders.note(step.now_ms, quiet=state.caller_connected and quiet)
            if self.turn:
                return
            self.turn = self._agenda.next_turn(step)
            if not self.turn:
                return

    def _interruptable(self, state: State) -> bool:
        return state.turn is not None and state.turn.start.interruptable and not state.hang_up

    def _interrupt_on(self, state: State) -> str:
        """Until the model's reply makes a sound, the user is only going on with their turn."""
        reply = self.reply
        guarded = reply and not reply.filler and (reply.sounding or not reply.by_model)
        return state.agent.turn.interrupt_on if guarded else "words"

    def _give_way(self, step: Step) -> None:
        """At a sound, before it is known to be words."""
        heard, state = self.listener.utterance, step.state
        if self.reply and heard and not heard.faint and self._interruptable(state):
            if (mode := self._interrupt_on(state)) == "any_sound":
                self.interrupt(step, "speech")
            elif mode == "words" and not heard.background:
                self.reply.yielding = True

    def _judge(self, step: Step, heard: Utterance) -> None:
        """Words end the turn that they broke into. After mere noise, the turn goes on."""
        reply, state = self.reply, step.state
        if heard.meant:
            broke_in = (
                not reply
                or reply.yielding
                or heard.offered
                or heard.began_at_ms > reply.started_at_ms
                or heard.spoke_until_ms > reply.started_at_ms + _OVERLAP_MS
            )
            protected = self._interrupt_on(state) in ("keywords", "nothing")
            if broke_in and (not protected or turn_detection.has_keyword(heard.text, state.agent)):
                self.cut_in(step, "speech")
            return
        if reply and reply.yielding and (heard.over or heard.background):
            reply.yielding, reply.progress_at_ms = False, step.now_ms
        if heard.over:
            self.listener.dismiss(step)


def _lacks_words(state: State) -> bool:
    """A model is answering speech whose transcript has not come."""
    if not state.turn or state.turn.start.cause != "voice" or state.turn.error:
        return False
    turn = state.turn.start.turn
    entries = takewhile(lambda entry: entry.turn == turn, reversed(state.history))
    return not any(entry.role == "user" or entry.calls for entry in entries)
