"""Who has the floor, the user or the agent, and when one takes it from the other: barge-in."""

from itertools import takewhile

from stayline.core import inputs
from stayline.core.journal import records
from stayline.core.journal.state import State
from stayline.core.session import dtmf
from stayline.core.step import Step
from stayline.core.tools import approvals, calls, tasks
from stayline.core.turns import requests, turn_detection
from stayline.core.turns.agent_turn import AgentTurn
from stayline.core.turns.listener import Listener
from stayline.core.turns.reminders import Reminders
from stayline.core.turns.replies import Replies
from stayline.core.turns.reply import Reply
from stayline.core.turns.scheduler import TurnScheduler
from stayline.core.turns.user_turn import UserTurn
from stayline.protocol import commands


class TurnTaking:
    """An input updates facts, and may cut the agent off. `settle` then decides all the rest."""

    def __init__(self, state: State) -> None:
        self._replies, self._listener = Replies(state.last_reply), Listener()
        self._reminders = Reminders()
        self._scheduler = TurnScheduler(state, self._listener, self._replies, self._reminders)
        self._turn: AgentTurn | None = None

    @property
    def busy(self) -> bool:
        return bool(self._turn or self._listener.turn)

    @property
    def reply(self) -> Reply | None:
        return self._turn.reply if self._turn else None

    def has_more_to_say(self, state: State) -> bool:
        return self._turn is not None and self._replies.outlet(state) != "nobody"

    def needs_audio(self, state: State) -> bool:
        """Whether any of the caller's audio has yet to become words in the journal."""
        return self._listener.has_floor or _lacks_words(state)

    def deadlines(self, state: State) -> list[int | None]:
        listener = self._listener
        if self._turn:
            return [listener.deadline_ms, *self._turn.deadlines]
        keys_ms = None if state.hang_up or listener.mid_speech else dtmf.due_at_ms(state)
        return [listener.deadline_ms, self._reminders.due_at_ms(state), keys_ms]

    def check_deadlines(self, step: Step) -> None:
        self._listener.check_deadline(step)
        if self._turn:
            self._turn.check_deadline(step)
            self._turn = self._turn if step.state.turn else None

    # Callers, responders and owners come and go

    def caller_joined(self, step: Step, fact: inputs.CallerJoined) -> None:
        self._replies.caller_joined(hears=fact.hears)
        self._listener.caller_joined(step)
        if at := fact.playback:
            self.learn(step, inputs.Played(at.reply, at.played_ms))

    def caller_left(self, step: Step, *, dropped: bool) -> None:
        """One who dropped sends its speech again. A model that has heard it cannot unhear it."""
        if dropped and self._listener.by_transcript:
            self._drop_user_turn(step)
        self._listener.speech_ended(step, inputs.SpeechEnded())

    def responder_changed(self, *, server_vad: bool) -> None:
        self._listener.responder_changed(server_vad=server_vad)
        self._replies.responder_changed(server_vad=server_vad)

    def responder_replaced(self, step: Step, *, server_vad: bool) -> None:
        self._listener.responder_replaced(step, server_vad=server_vad)
        self._replies.responder_changed(server_vad=server_vad)

    def connection_lost(self, step: Step) -> None:
        self._listener.connection_lost(step)

    def connection_restored(self, step: Step) -> None:
        self._listener.connection_restored(step)

    def hand_over(self, step: Step) -> None:
        if self.reply:
            self.reply.write_ahead(step, handing_over=True)

    def recover(self, step: Step, epoch: int) -> None:
        """Takes up the turn that the last owner left open."""
        self._replies.skip_unstored(epoch)
        if step.state.turn:
            self._turn = AgentTurn.recovered(step, self._replies)
            if step.state.caller_instance and _lacks_words(step.state):
                self.interrupt(step, "moved")  # The caller still has its audio, and sends it again.

    # Facts and commands

    def learn(self, step: Step, fact: inputs.ReplyFact) -> None:
        """A fact about any other reply is stale, and is dropped."""
        heard, pending = self._listener.turn, self._turn.pending if self._turn else None
        for reply in (self.reply, pending, heard.draft if heard else None):
            if reply and reply.id == fact.reply:
                reply.learn(fact, step.now_ms)

    def hear(self, step: Step, fact: inputs.SpeechFact) -> None:
        listener, overlap = self._listener, self.reply.overlap if self.reply else "none"
        match fact:
            case inputs.SpeechStarted():
                listener.speech_started(step, overlap, below_vad=fact.below_vad)
                self._give_way(step)
            case inputs.SpeechPaused():
                listener.speech_paused(step, fact)
            case inputs.SpeechEnded():
                listener.speech_ended(step, fact)
            case inputs.Transcribed():
                listener.transcribed(step, fact)
            case inputs.InterimTranscript():
                listener.interim(step, fact)
            case inputs.TurnScored():
                listener.scored(step, fact)
            case inputs.ModelTranscript():
                listener.model_transcribed(step, overlap, fact)
            case inputs.ReplyOffered():
                listener.reply_offered(step, overlap, self._replies.new(step, "model"))

    def withdraw(self, step: Step, fact: inputs.ReplyWithdrawn) -> None:
        heard, ours = self._listener.turn, self.reply and self.reply.id == fact.reply
        if ours and fact.for_good:
            self.interrupt(step, "speech")
        elif ours or (heard and heard.draft and heard.draft.id == fact.reply):
            if heard and not ours:
                heard.drop_draft(step)
                heard.reopen()
            self.hear(step, inputs.ModelTranscript("", answered=False))
            self._give_way(step)

    def request(self, step: Step, command: commands.Say | commands.Think) -> None:
        reply = self.reply
        speaking = reply and "output" in reply.milestones and reply.kind != "filler"
        cuts_in = requests.queue(
            step,
            command,
            "speaking" if speaking else "thinking" if self._turn else "listening",
            user_speaking=self._listener.has_floor,
        )
        # Text that was sent before any of the greeting was heard is no answer to it, and waits.
        unheard = self._turn and step.state.open_turn.start.cause == "greeting" and not speaking
        if cuts_in and not (unheard and isinstance(command, commands.Think)):
            self.cut_in(step, command.type)

    def cut_in(self, step: Step, reason: str) -> None:
        if _interruptable(step.state):
            self.interrupt(step, reason)

    def interrupt(self, step: Step, reason: str) -> None:
        if self._turn:
            self._turn.end(step, "interrupted", reason)
            self._turn = None

    def clear(self, step: Step, reason: str) -> None:
        """Ends all that is going on or waiting. Words already recognised are kept."""
        self.interrupt(step, reason)
        self._scheduler.keep_words(step, reason)
        self._reminders.note(step.now_ms, quiet=False)
        for request in step.state.requests:
            step.record(records.RequestDropped(request.command, reason))

    def announce(self, step: Step, script: str) -> None:
        self._turn = self._scheduler.open(step, "say", script=script, interruptable=False)

    # Decisions

    def advance(self, step: Step) -> None:
        if self._turn:
            may_cut_in = self._listener.has_floor and _interruptable(step.state)
            self._turn.advance(step, user_has_floor=may_cut_in)
            self._turn = self._turn if step.state.turn else None
        if not self.reply and (heard := self._listener.turn):
            heard.agent_fell_silent()

    def settle(self, step: Step) -> None:
        state, listener = step.state, self._listener
        while True:
            if state.hang_up:
                self._drop_user_turn(step)
            if heard := listener.turn:
                self._judge(step, heard)
            if self._turn and self._turn.awaits_user:
                self._hear_out(step, self._turn)
            spoke = self.reply
            self.advance(step)
            if self._turn and spoke and not self.reply and listener.has_floor:
                continue  # Words that the reply was protected from now count.
            waits = self._turn or listener.has_floor or state.keys or calls.running_calls(state)
            quiet = not (waits or approvals.waiting_calls(state) or tasks.running(state))
            self._reminders.note(step.now_ms, quiet=state.caller_connected and quiet)
            if self._turn:
                return
            self._turn = self._scheduler.next_turn(step)
            if not self._turn:
                return

    def _drop_user_turn(self, step: Step) -> None:
        if self._listener.turn:
            self._listener.dismiss(step)
            if self.reply:
                self.reply.resume(step.now_ms)

    def _interrupt_on(self, state: State) -> str:
        """Until the model's reply makes a sound, the user is only going on with their turn."""
        reply = self.reply
        guarded = reply and reply.kind != "filler" and (reply.sounding or reply.kind != "model")
        return state.agent.turn.interrupt_on if guarded else "words"

    def _give_way(self, step: Step) -> None:
        """At a sound, before it is known to be words."""
        heard, state = self._listener.turn, step.state
        if self.reply and heard and not heard.below_vad and _interruptable(state):
            if (mode := self._interrupt_on(state)) == "any_sound":
                self.interrupt(step, "speech")
            elif mode == "words" and not heard.background:
                self.reply.pause()

    def _judge(self, step: Step, heard: UserTurn) -> None:
        """Words end the turn that they broke into. After mere noise, the turn goes on."""
        reply, state = self.reply, step.state
        if heard.meant:
            broke_in = (
                not reply
                or reply.paused
                or heard.offered
                or heard.began_at_ms > reply.started_at_ms
                or heard.spoke_until_ms > reply.started_at_ms + turn_detection.LAST_WORD_MS
            )
            protected = self._interrupt_on(state) in ("keywords", "nothing")
            if broke_in and (not protected or turn_detection.has_keyword(heard.text, state.agent)):
                self._barge_in(step, heard)
            elif reply and reply.paused:  # It has come to be protected since it gave way.
                reply.resume(step.now_ms)
            return
        if reply and reply.paused and (heard.over or heard.background):
            reply.resume(step.now_ms)
        if heard.missed and self._listener.by_transcript and not self._turn:
            self._turn = self._scheduler.apologise(step)
        if heard.over and self._listener.turn:
            self._listener.dismiss(step)

    def _barge_in(self, step: Step, heard: UserTurn) -> None:
        """If the agent answered too soon, its turn stays open for the rest of the user's."""
        turn, state = self._turn, step.state
        if turn and turn.awaits_user:
            return
        same_turn = self._listener.by_transcript and self._interrupt_on(state) == "words"
        if turn and same_turn and _interruptable(state) and turn.came_too_soon(state):
            self._listener.was_cut_off(heard.began_at_ms - (turn.input_at_ms or 0))
            turn.await_user(step)
        else:
            self.cut_in(step, "speech")

    def _hear_out(self, step: Step, turn: AgentTurn) -> None:
        heard = self._listener.turn
        if heard and heard.has_words and not (heard.error or heard.offered):
            self._scheduler.go_on(step, turn, heard)
        else:
            # A caller who can resume sends their speech again. Any other is answered on returning.
            resends = step.state.caller_connected or step.state.caller_instance
            self.interrupt(step, "speech" if resends else "caller_left")


def _interruptable(state: State) -> bool:
    return state.turn is not None and state.turn.start.interruptable and not state.hang_up


def _lacks_words(state: State) -> bool:
    """A model is answering speech whose transcript has not come."""
    if not state.turn or state.turn.start.cause != "voice":
        return False
    if state.turn.error or state.turn.start.script:
        return False
    turn = state.turn.start.turn
    entries = takewhile(lambda entry: entry.turn == turn, reversed(state.history))
    return not any(entry.role == "user" or entry.calls for entry in entries)
