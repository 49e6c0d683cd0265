"""The user's turn while it is still tentative: nothing of it is in the journal yet."""

from dataclasses import dataclass
from typing import Literal

from stayline.core import effects, inputs
from stayline.core.journal.state import State
from stayline.core.step import Step
from stayline.core.turns import turn_detection
from stayline.core.turns.reply import Reply
from stayline.core.turns.turn_detection import Overlap
from stayline.protocol.events import UserPartial, UserSpeaking

Phase = Literal["silent", "speaking", "paused", "closed"]
"""A pause may be the end of the turn. It is `silent` once turn detection has said that it was."""

Trigger = Literal["speech", "pause", "end_of_turn", "close"]

TRANSITIONS: dict[tuple[Phase, Trigger], Phase] = {
    ("silent", "speech"): "speaking",
    ("speaking", "pause"): "paused",
    ("paused", "speech"): "speaking",
    ("paused", "end_of_turn"): "silent",
    ("silent", "close"): "closed",
    ("speaking", "close"): "closed",
    ("paused", "close"): "closed",
}


@dataclass(slots=True)
class UserTurn:
    began_at_ms: int
    spoke_until_ms: int
    overlap: Overlap
    below_vad: bool = False  # Only a burst of sound, which may be a word that the VAD missed.
    phase: Phase = "silent"
    voiced_ms: int = 0
    background: bool = False  # It has gone on for a while with no words in it.
    murmur: bool = False  # By its sound, it is a hum or a cough.
    text: str = ""
    kept_text: str = ""  # What a model has begun to answer. No new connection hears that again.
    checked_text: str = ""  # As it was at the last check in mid-speech.
    has_words: bool = False
    error: inputs.Failure | None = None
    judged_at_ms: int | None = None  # When `text` became the last word on what has been said.
    deadline_ms: int | None = None
    draft: Reply | None = None
    draft_seq: int | None = None  # The state that it was based on, if the core asked for it.

    @property
    def judged(self) -> bool:
        return self.judged_at_ms is not None

    @property
    def offered(self) -> bool:
        """A speech-to-speech model has begun to answer it unasked."""
        return self.draft is not None and self.draft_seq is None

    @property
    def meant(self) -> bool:
        """It is known to be more than noise."""
        return self.has_words or self.error is not None

    @property
    def has_floor(self) -> bool:
        """The sound is words, or may yet turn out to be."""
        return self.meant or not self.background

    @property
    def over(self) -> bool:
        return self.judged and (self.offered or self.phase == "silent")

    @property
    def missed(self) -> bool:
        """It was clearly speech, and nothing was made of it."""
        empty = self.over and not (self.text or self.meant or self.background or self.offered)
        return empty and turn_detection.was_missed(self.voiced_ms, self.overlap)

    def quiet_since_ms(self, now_ms: int) -> int:
        return now_ms if self.phase == "speaking" else self.spoke_until_ms

    def needs_checking(self, state: State) -> bool:
        """Whether to find out if it is words without waiting for a pause, which may never come."""
        mode = state.agent.turn.interrupt_on
        may_stop_agent = self.overlap != "none" and mode in ("words", "keywords")
        undecided = not self.has_words or (mode == "keywords" and state.turn is not None)
        wanted = self.background or (may_stop_agent and undecided)
        return wanted and not state.agent.turn.push_to_talk

    # The sound

    def speak(self, step: Step, *, below_vad: bool) -> None:
        if not below_vad and (self.phase == "silent" or self.below_vad):
            step.do(effects.Emit(UserSpeaking(speaking=True)))
        self._move("speech")
        self.below_vad, self.murmur = self.below_vad and below_vad, False
        self.error = self.judged_at_ms = self.deadline_ms = None
        self.drop_draft(step)

    def pause(self, since_ms: int, voiced_ms: int) -> bool:
        if moved := self._move("pause"):
            self.spoke_until_ms, self.voiced_ms = since_ms, self.voiced_ms + voiced_ms
        return moved

    def end(self, step: Step) -> bool:
        if (moved := self._move("end_of_turn")) and not self.below_vad:
            step.do(effects.Emit(UserSpeaking(speaking=False)))
        return moved

    def close(self, step: Step) -> None:
        """It has been answered, or was noise."""
        self.drop_draft(step)
        if self.phase != "silent" and not self.below_vad:
            step.do(effects.Emit(UserSpeaking(speaking=False)))
        step.do(effects.ForgetSpeech())
        self._move("close")

    def agent_fell_silent(self) -> None:
        """Whoever is still speaking is no longer speaking over anyone."""
        if self.phase == "speaking" and not self.background:
            self.overlap = "none"

    # Its words

    def learn(self, step: Step, text: str) -> None:
        if text:  # A cough after words does not take the words back.
            agent = step.state.agent
            words = turn_detection.is_words(
                text, agent, self.overlap, below_vad=self.below_vad, murmur=self.murmur
            )
            self.text, self.has_words = text, words or self.has_words
            if self.has_words or not self.below_vad:
                step.do(effects.Emit(UserPartial(text=text.strip())))

    def take_for_words(self, words: bool) -> None:
        """For when there is no transcript to go by."""
        self.has_words = words

    def take_for_murmur(self, murmur: bool) -> None:
        self.murmur = murmur

    def take_for_background(self, background: bool) -> None:
        self.background = background

    def has_new_words(self) -> bool:
        """Since this was last asked."""
        before, self.checked_text = self.checked_text, self.text
        return self.text != before

    def keep_words(self) -> None:
        self.kept_text = self.text

    def release_words(self) -> None:
        """A cascade has all of the turn's audio, and would give it to the next model."""
        self.kept_text = ""

    def forget_words(self) -> None:
        self.text, self.has_words = self.kept_text, self.has_words and bool(self.kept_text)

    def judge(self, now_ms: int) -> None:
        self.judged_at_ms, self.deadline_ms = now_ms, None

    def reopen(self) -> None:
        self.judged_at_ms = None

    def fail(self, error: inputs.Failure | None) -> None:
        self.error = error

    def wait_until(self, deadline_ms: int | None) -> None:
        self.deadline_ms = deadline_ms

    # The reply that is drafted on the bet that it is over

    def keep_draft(self, step: Step, draft: Reply, *, offered: bool = False) -> None:
        self.drop_draft(step)
        self.draft, self.draft_seq = draft, None if offered else step.state.seq

    def take_draft(self) -> Reply | None:
        draft, self.draft, self.draft_seq = self.draft, None, None
        return draft

    def drop_draft(self, step: Step) -> None:
        if draft := self.take_draft():
            draft.discard(step)

    def _move(self, trigger: Trigger) -> bool:
        if phase := TRANSITIONS.get((self.phase, trigger)):
            self.phase = phase
        return phase is not None
