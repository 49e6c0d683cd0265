"""Follows the user's speech from one turn to the next, in the way that suits the responder."""

from typing import Protocol

from stayline.core import effects, inputs
from stayline.core.journal import records
from stayline.core.step import Step
from stayline.core.turns.cascade_listening import CascadeListening
from stayline.core.turns.model_listening import ModelListening
from stayline.core.turns.pauses import Pauses
from stayline.core.turns.reply import Reply
from stayline.core.turns.turn_detection import Overlap
from stayline.core.turns.user_turn import UserTurn
from stayline.protocol.events import UserPartial


class Listening(Protocol):
    check_every_ms: int
    """How long a sound with no pause goes on before it is checked for words."""

    def speech_started(self, step: Step, turn: UserTurn) -> None: ...
    def speech_paused(self, step: Step, turn: UserTurn) -> None: ...
    def speech_ended(self, step: Step, turn: UserTurn) -> None: ...
    def deadline_passed(self, step: Step, turn: UserTurn) -> None: ...
    def took_over(self, step: Step, turn: UserTurn) -> None:
        """A connection was replaced after the user had spoken."""


class Listener:
    """A responder can be replaced in mid-turn, and the old one's facts may still come."""

    def __init__(self) -> None:
        self.turn: UserTurn | None = None
        self.audio_ms = 0  # Where, in the caller's audio, speech last paused.
        self._pauses = Pauses()
        self._cascade, self._model = CascadeListening(self._pauses), ModelListening()
        self._listening: Listening = self._cascade
        self._model_away = False  # Then its silence says nothing about the user's words.
        self._answered: tuple[int, int] | None = None  # The last spoken turn, and its `audio_ms`.

    @property
    def has_floor(self) -> bool:
        return self.turn is not None and self.turn.has_floor

    @property
    def mid_speech(self) -> bool:
        return self.turn is not None and self.turn.has_floor and not self.turn.over

    @property
    def by_transcript(self) -> bool:
        return self._listening is self._cascade

    @property
    def deadline_ms(self) -> int | None:
        return self.turn.deadline_ms if self.turn and not self._model_away else None

    def caller_joined(self, step: Step) -> None:
        self.audio_ms = step.state.caller_heard_ms

    def responder_changed(self, *, server_vad: bool) -> None:
        self._listening = self._model if server_vad else self._cascade
        self._model_away = False

    def responder_replaced(self, step: Step, *, server_vad: bool) -> None:
        """A cascade's transcript can go on to another cascade. Any other has to be made anew."""
        if self.turn and self.by_transcript and not self.turn.offered:
            self.turn.release_words()
        if server_vad or not self.by_transcript:
            self.connection_lost(step)
            self._cascade.void_attempt()
            self.responder_changed(server_vad=server_vad)
            self.connection_restored(step)

    def connection_lost(self, step: Step) -> None:
        """What the model had not begun to answer will be heard again."""
        self._model_away = True
        if self.turn and self.turn.offered:
            self._model.accept_offer(step, self.turn)
        elif self.turn:
            self.turn.forget_words()

    def connection_restored(self, step: Step) -> None:
        if (turn := self.turn) and not turn.offered and turn.phase != "speaking":
            self._listening.took_over(step, turn)

    def speech_started(self, step: Step, overlap: Overlap, *, below_vad: bool) -> None:
        turn = self._current(step, overlap, below_vad=below_vad)
        if turn.phase == "paused":
            self._pauses.went_on_after(step.now_ms - turn.spoke_until_ms)
        turn.speak(step, below_vad=below_vad)
        self._cascade.void_attempt()
        self._listening.speech_started(step, turn)
        self._check_later(step, turn)

    def speech_paused(self, step: Step, fact: inputs.SpeechPaused) -> None:
        self.audio_ms = fact.audio_ms
        if self.turn:
            self.turn.take_for_murmur(fact.murmur)
        self._pause(step, fact.silent_ms, fact.voiced_ms)

    def speech_ended(self, step: Step, fact: inputs.SpeechEnded) -> None:
        self.audio_ms = max(self.audio_ms, fact.audio_ms)
        self._pause(step, 0, fact.voiced_ms)
        if self.turn and self.turn.end(step):
            self._listening.speech_ended(step, self.turn)

    def transcribed(self, step: Step, fact: inputs.Transcribed) -> None:
        if self.turn and self._cascade.awaits(self.turn, fact.attempt):
            self._cascade.transcribed(step, self.turn, fact)
            self._check_later(step, self.turn)

    def interim(self, step: Step, fact: inputs.InterimTranscript) -> None:
        if self.turn and self.by_transcript:
            self._cascade.interim(step, self.turn, fact)

    def scored(self, step: Step, fact: inputs.TurnScored) -> None:
        if self.turn:
            self._cascade.scored(step, self.turn, fact)

    def was_cut_off(self, pause_ms: int) -> None:
        self._pauses.was_cut_off(pause_ms)

    def model_transcribed(self, step: Step, overlap: Overlap, fact: inputs.ModelTranscript) -> None:
        if fact.answered and self._answered and not (self.turn and self.turn.offered):
            number, audio_ms = self._answered
            step.record(records.UserSaid(number, fact.text, audio_ms))
        else:
            self._model.transcribed(step, turn := self._current(step, overlap), fact.text)
            if fact.answered:
                turn.keep_words()

    def reply_offered(self, step: Step, overlap: Overlap, reply: Reply) -> None:
        self._answered = None  # Late words now belong to this turn, even if it is dropped.
        self._model.reply_offered(step, self._current(step, overlap), reply)

    def check_deadline(self, step: Step) -> None:
        if not (turn := self.turn) or self.deadline_ms is None or step.now_ms < self.deadline_ms:
            return
        turn.wait_until(None)
        if turn.offered:
            self._model.accept_offer(step, turn)
        else:
            self._listening.deadline_passed(step, turn)

    def answered(self, step: Step) -> None:
        """It is in the journal now. A model may yet send more of its words."""
        self._answered = step.state.turn_count, self.audio_ms
        self._pauses.turn_ended()
        self.forget(step)

    def dismiss(self, step: Step) -> None:
        """It was noise."""
        if not (self.turn and self.turn.below_vad):
            step.do(effects.Emit(UserPartial(text="")))
        self.forget(step)

    def forget(self, step: Step) -> None:
        if self.turn:
            self.turn.close(step)
        self.turn = None
        self._cascade.void_attempt()

    def _check_later(self, step: Step, turn: UserTurn) -> None:
        if turn.phase == "speaking" and turn.needs_checking(step.state):
            turn.wait_until(step.now_ms + self._listening.check_every_ms)

    def _pause(self, step: Step, silent_ms: int, voiced_ms: int) -> None:
        if self.turn and self.turn.pause(step.now_ms - silent_ms, voiced_ms):
            self._listening.speech_paused(step, self.turn)

    def _current(self, step: Step, overlap: Overlap, *, below_vad: bool = False) -> UserTurn:
        self.turn = self.turn or UserTurn(step.now_ms, step.now_ms, overlap, below_vad)
        return self.turn
