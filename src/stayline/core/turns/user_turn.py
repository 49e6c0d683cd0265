"""The user's turn while it is still tentative."""

from dataclasses import dataclass
from typing import Literal

from stayline.core import effects, inputs
from stayline.core.journal import records
from stayline.core.step import Step
from stayline.core.turns import turn_detection
from stayline.core.turns.reply import Reply
from stayline.core.turns.turn_detection import Overlap
from stayline.protocol.events import UserPartial, UserSpeaking
from stayline.text import cues

TRANSCRIPT_MS = 30_000
# A sound that goes on over the agent with no pause is recognised this often, to see if it is words.
GLIMPSE_MS = 1_500
# A self-starting responder gets this long to answer a sound, before it is taken for noise or,
# if there were words, before the core asks for a reply. A paused reply cannot wait as long.
SELF_START_MS, SELF_START_OVERLAP_MS = 2_000, 1_200
_LONGEST_NOISE_MS = 700  # A cough, or an mm-hmm.
_LONGEST_OVERLAP_MS = 8_000  # With no recogniser to glimpse by.


@dataclass(slots=True)
class Utterance:
    phase: Literal["speaking", "paused", "ended"]
    began_at_ms: int
    spoke_until_ms: int
    overlap: Overlap
    faint: bool = False  # The voice detector did not take it for speech.
    background: bool = False  # It has gone on for a while with no words in it.
    text: str = ""
    has_words: bool = False
    error: inputs.Failure | None = None
    judged_at_ms: int | None = None  # When `text` became the last word on what has been said.
    deadline_ms: int | None = None
    draft: Reply | None = None
    draft_seq: int | None = None  # The state that the core's own draft was based on.
    offered: bool = False  # The draft is the responder's own.

    @property
    def judged(self) -> bool:
        return self.judged_at_ms is not None

    @property
    def meant(self) -> bool:
        """It is known to be more than noise."""
        return self.has_words or self.error is not None

    @property
    def over(self) -> bool:
        return self.judged and (self.offered or self.phase == "ended")

    def drop_draft(self, step: Step) -> None:
        if self.draft:
            self.draft.discard(step)
        self.draft, self.draft_seq, self.offered = None, None, False


@dataclass(slots=True)
class Listener:
    """Follows the user's speech. Recognition starts at a pause, while the wait for more goes on."""

    self_starting: bool = False
    utterance: Utterance | None = None
    attempt: int = 0
    held: bool = False  # The model is away, so its silence says nothing about the user's words.
    last_voice_turn: int | None = None
    last_voice_ms: int = 0
    audio_ms: int = 0  # Where, in the caller's audio, speech last paused.
    overlap: Overlap = "none"  # For an utterance that begins now.

    @property
    def has_floor(self) -> bool:
        """The user's sound is words, or may yet turn out to be."""
        heard = self.utterance
        return heard is not None and (heard.meant or not heard.background)

    @property
    def mid_speech(self) -> bool:
        return self.utterance is not None and self.has_floor and not self.utterance.over

    def speech_started(self, step: Step, *, faint: bool = False) -> None:
        fresh, heard = self.utterance is None, self._current(step)
        if not faint and (heard.phase == "ended" or heard.faint):
            step.do(effects.Emit(UserSpeaking(speaking=True)))
        self._cancel(step, heard)
        heard.phase, heard.error, heard.judged_at_ms = "speaking", None, None
        heard.faint = faint and (fresh or heard.faint)
        heard.drop_draft(step)
        self._glimpse_later(step, heard)

    def speech_paused(self, step: Step, silent_ms: int) -> None:
        if not (heard := self.utterance) or heard.phase != "speaking":
            return
        heard.phase, heard.spoke_until_ms = "paused", step.now_ms - silent_ms
        if self.self_starting:
            heard.deadline_ms = heard.deadline_ms if heard.offered else None
            step.do(effects.AwaitSilence(step.state.agent.turn.silence_ms))
        else:
            self._cancel(step, heard)
            self._transcribe(step, heard)

    def speech_ended(self, step: Step) -> None:
        self.speech_paused(step, 0)
        if not (heard := self.utterance) or heard.phase == "ended":
            return
        heard.phase = "ended"
        if not heard.faint:
            step.do(effects.Emit(UserSpeaking(speaking=False)))
        if self.self_starting:
            self._await_model(step, heard)

    def transcribed(self, step: Step, fact: inputs.Transcribed) -> None:
        heard, agent = self.utterance, step.state.agent
        if not heard or fact.attempt != self.attempt or heard.judged:
            return
        before = heard.text
        self._learn(step, heard, fact.text.strip())
        if heard.phase == "speaking":
            heard.background |= not heard.has_words
            if heard.background and heard.has_words and heard.text == before:
                step.do(effects.AwaitSilence(0))  # The noise will give no pause to end it by.
            self._glimpse_later(step, heard)
            return
        heard.judged_at_ms, heard.deadline_ms = step.now_ms, None
        heard.error = None if heard.faint else fact.error
        if heard.phase == "paused":
            noise = not heard.has_words and (heard.faint or heard.overlap != "none")
            wait_ms = turn_detection.silence_after(heard.text, agent, fact.finished)
            step.do(
                effects.AwaitSilence(
                    turn_detection.silence_after_noise(agent) if noise else wait_ms
                )
            )

    def overheard(self, step: Step, fact: inputs.Overheard) -> None:
        waiting = self.utterance and self.utterance.offered
        if fact.answered and self.last_voice_turn and not waiting:
            step.record(records.UserSaid(self.last_voice_turn, fact.text, self.last_voice_ms))
            return
        heard = self._current(step)
        self._learn(step, heard, heard.text + fact.text)
        if heard.offered or (heard.phase == "ended" and not heard.judged):
            self._await_model(step, heard)

    def reply_offered(self, step: Step, reply: Reply) -> None:
        heard = self._current(step)
        heard.drop_draft(step)
        heard.draft, heard.offered = reply, True
        step.do(effects.AdoptReply(reply.id, reply.voiced, tuple(step.state.unreported)))
        self._await_model(step, heard)

    def agent_fell_silent(self) -> None:
        """Whoever is still speaking is no longer speaking over anyone."""
        if (heard := self.utterance) and heard.phase == "speaking" and not heard.background:
            heard.overlap = "none"

    def check_deadline(self, step: Step) -> None:
        heard = None if self.held else self.utterance
        if not heard or heard.deadline_ms is None or step.now_ms < heard.deadline_ms:
            return
        heard.deadline_ms = None
        if heard.offered:
            self._accept_offer(step, heard)
        elif heard.phase != "speaking":
            heard.judged_at_ms = step.now_ms
            if not self.self_starting:
                message = f"No transcript came within {TRANSCRIPT_MS // 1000} s."
                heard.error = inputs.Failure(message, "listen")
        elif self.self_starting:
            heard.background = not heard.has_words
        else:
            self.attempt += 1
            step.do(effects.Transcribe(self.attempt))

    def hold(self, step: Step) -> None:
        """The utterance will be heard again from its start."""
        self.held = True
        if (heard := self.utterance) and heard.offered:
            self._accept_offer(step, heard)
        elif heard:
            heard.text, heard.has_words = "", False

    def release(self, step: Step, *, self_starting: bool) -> None:
        self.held, self.self_starting = False, self_starting
        if not (heard := self.utterance) or heard.offered or heard.phase == "speaking":
            return
        if not self_starting:
            self._transcribe(step, heard)
        elif heard.deadline_ms is not None:
            heard.deadline_ms = step.now_ms + SELF_START_MS

    def dismiss(self, step: Step) -> None:
        """It was noise. If the model had answered it, words that come late start afresh."""
        if self.utterance and self.utterance.offered:
            self.last_voice_turn = None
        if not (self.utterance and self.utterance.faint):
            step.do(effects.Emit(UserPartial(text="")))
        self.forget(step)

    def forget(self, step: Step) -> None:
        if heard := self.utterance:
            heard.drop_draft(step)
            if heard.phase != "ended" and not heard.faint:
                step.do(effects.Emit(UserSpeaking(speaking=False)))
            step.do(effects.ForgetSpeech())
        self.utterance = None
        self.attempt += 1

    def _current(self, step: Step) -> Utterance:
        now_ms = step.now_ms
        self.utterance = self.utterance or Utterance("ended", now_ms, now_ms, self.overlap)
        return self.utterance

    def _learn(self, step: Step, heard: Utterance, text: str) -> None:
        if text:  # A cough after words does not take the words back.
            words = turn_detection.is_words(
                text, step.state.agent, heard.overlap, faint=heard.faint
            )
            heard.text, heard.has_words = text, words or heard.has_words
            if heard.has_words or not heard.faint:
                step.do(effects.Emit(UserPartial(text=text.strip())))

    def _transcribe(self, step: Step, heard: Utterance) -> None:
        heard.judged_at_ms, heard.deadline_ms = None, step.now_ms + TRANSCRIPT_MS
        step.do(effects.Transcribe(self.attempt))

    def _cancel(self, step: Step, heard: Utterance) -> None:
        heard.deadline_ms = None
        self.attempt += 1
        if not self.self_starting:
            step.do(effects.CancelTranscription())

    def _glimpse_later(self, step: Step, heard: Utterance) -> None:
        turn = step.state.agent.turn
        may_stop_agent = heard.overlap != "none" and turn.interrupt_on in ("words", "keywords")
        undecided = not heard.has_words or (turn.interrupt_on == "keywords" and step.state.turn)
        if not turn.push_to_talk and (heard.background or (may_stop_agent and undecided)):
            wait_ms = _LONGEST_OVERLAP_MS if self.self_starting else GLIMPSE_MS
            heard.deadline_ms = step.now_ms + wait_ms

    def _await_model(self, step: Step, heard: Utterance) -> None:
        """A self-starting model answers any pause and any sound, so its offer may have to wait."""
        agent, now_ms = step.state.agent, step.now_ms
        unsure = heard.overlap != "none" and agent.turn.interrupt_on != "any_sound"
        if not heard.offered:
            brief = unsure and not heard.has_words
            heard.deadline_ms = now_ms + (SELF_START_OVERLAP_MS if brief else SELF_START_MS)
            return
        heard.judged_at_ms = heard.deadline_ms = None
        if agent.turn.push_to_talk and heard.phase != "ended":
            return
        quiet_since_ms = now_ms if heard.phase == "speaking" else heard.spoke_until_ms
        brief = quiet_since_ms - heard.began_at_ms <= _LONGEST_NOISE_MS
        if unsure and not heard.text and (brief or agent.turn.interrupt_on != "words"):
            heard.deadline_ms = now_ms + SELF_START_OVERLAP_MS
        elif heard.has_words and cues.ending(heard.text, agent.language) is cues.Ending.UNFINISHED:
            heard.deadline_ms = quiet_since_ms + agent.turn.longest_ms
        if heard.deadline_ms is None or heard.deadline_ms <= now_ms:
            self._accept_offer(step, heard)

    def _accept_offer(self, step: Step, heard: Utterance) -> None:
        """With no words to go by, only a brief sound over the agent is taken for noise."""
        heard.judged_at_ms, heard.deadline_ms = step.now_ms, None
        turn = step.state.agent.turn
        until_ms = step.now_ms if heard.phase == "speaking" else heard.spoke_until_ms
        if heard.overlap == "none" or turn.interrupt_on == "any_sound":
            heard.has_words = True
        elif not heard.text and (turn.interrupt_on == "words" or turn.overlap != "ignore"):
            heard.has_words = until_ms - heard.began_at_ms > _LONGEST_NOISE_MS
