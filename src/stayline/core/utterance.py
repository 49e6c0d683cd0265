"""The user's turn while it is still tentative."""

from dataclasses import dataclass
from typing import Literal

from stayline.core import effects, inputs, records
from stayline.core.reply import Reply
from stayline.core.step import Step
from stayline.protocol.events import UserPartial, UserSpeaking

TRANSCRIPT_MS = 30_000
# A self-starting responder gets this long to answer a sound, before it is taken for noise or,
# if there were words, before the core asks for a reply.
SELF_START_MS = 2_000


@dataclass(slots=True)
class Utterance:
    phase: Literal["speaking", "paused", "ended"]
    spoke_until_ms: int
    text: str = ""
    error: inputs.Failure | None = None
    judged_at_ms: int | None = None  # When `text` became the last word on what has been said.
    deadline_ms: int | None = None
    draft: Reply | None = None
    draft_seq: int | None = None  # The state that the core's own draft was based on.
    offered: bool = False  # The draft is the responder's own.

    @property
    def meant(self) -> bool:
        """It is known to be more than noise."""
        return self.offered or (self.judged_at_ms is not None and bool(self.text or self.error))

    @property
    def over(self) -> bool:
        return self.offered or (self.phase == "ended" and self.judged_at_ms is not None)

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

    def speech_started(self, step: Step) -> None:
        heard = self._current(step)
        if heard.phase == "ended":
            step.do(effects.Emit(UserSpeaking(speaking=True)))
        if heard.deadline_ms is not None and not self.self_starting:
            step.do(effects.CancelTranscription())
        heard.phase, heard.error = "speaking", None
        heard.judged_at_ms = heard.deadline_ms = None
        heard.drop_draft(step)
        self.attempt += 1

    def speech_paused(self, step: Step, silent_ms: int) -> None:
        if not (heard := self.utterance) or heard.phase != "speaking":
            return
        heard.phase, heard.spoke_until_ms = "paused", step.now_ms - silent_ms
        if not self.self_starting:
            heard.deadline_ms = step.now_ms + TRANSCRIPT_MS
            step.do(effects.Transcribe(self.attempt))

    def speech_ended(self, step: Step) -> None:
        self.speech_paused(step, 0)
        if not (heard := self.utterance) or heard.phase == "ended":
            return
        heard.phase = "ended"
        step.do(effects.Emit(UserSpeaking(speaking=False)))
        if self.self_starting:
            heard.deadline_ms = step.now_ms + SELF_START_MS

    def transcribed(self, step: Step, fact: inputs.Transcribed) -> None:
        heard = self.utterance
        if not heard or fact.attempt != self.attempt or heard.deadline_ms is None:
            return
        heard.judged_at_ms, heard.deadline_ms, heard.error = step.now_ms, None, fact.error
        if text := fact.text.strip():  # A cough after words does not take the words back.
            heard.text = text
            step.do(effects.Emit(UserPartial(text=text)))

    def overheard(self, step: Step, fact: inputs.Overheard) -> None:
        waiting = self.utterance and self.utterance.offered
        if fact.answered and self.last_voice_turn and not waiting:
            step.record(records.UserSaid(self.last_voice_turn, fact.text))
            return
        heard = self._current(step)
        heard.text += fact.text
        step.do(effects.Emit(UserPartial(text=heard.text.strip())))
        if heard.phase == "ended" and not heard.over:
            heard.deadline_ms = step.now_ms + SELF_START_MS

    def reply_offered(self, step: Step, reply: Reply) -> None:
        heard = self._current(step)
        heard.drop_draft(step)
        heard.draft, heard.offered, heard.deadline_ms = reply, True, None
        step.do(effects.AdoptReply(reply.id, reply.voiced, tuple(step.state.unreported)))

    def check_deadline(self, step: Step) -> None:
        heard = None if self.held else self.utterance
        if heard and heard.deadline_ms is not None and step.now_ms >= heard.deadline_ms:
            heard.judged_at_ms, heard.deadline_ms = step.now_ms, None
            if not self.self_starting:
                message = f"No transcript came within {TRANSCRIPT_MS // 1000} s."
                heard.error = inputs.Failure(message, "listen")

    def hold(self, step: Step) -> None:
        """The utterance will be heard again from its start."""
        self.held = True
        if (heard := self.utterance) and not heard.offered:
            heard.text = ""

    def release(self, step: Step, *, self_starting: bool) -> None:
        self.held, self.self_starting = False, self_starting
        if not (heard := self.utterance) or heard.offered or heard.phase == "speaking":
            return
        if not self_starting:
            heard.judged_at_ms, heard.deadline_ms = None, step.now_ms + TRANSCRIPT_MS
            step.do(effects.Transcribe(self.attempt))
        elif heard.deadline_ms is not None:
            heard.deadline_ms = step.now_ms + SELF_START_MS

    def forget(self, step: Step) -> None:
        if heard := self.utterance:
            heard.drop_draft(step)
            if heard.phase != "ended":
                step.do(effects.Emit(UserSpeaking(speaking=False)))
            step.do(effects.ForgetSpeech())
        self.utterance = None
        self.attempt += 1

    def _current(self, step: Step) -> Utterance:
        self.utterance = self.utterance or Utterance("ended", step.now_ms)
        return self.utterance
