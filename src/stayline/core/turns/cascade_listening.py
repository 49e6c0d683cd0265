"""Following the user by speech-to-text. It starts at a pause, while the wait for more goes on."""

from stayline.core import effects, inputs
from stayline.core.step import Step
from stayline.core.turns import turn_detection
from stayline.core.turns.user_turn import UserTurn

TRANSCRIPT_MS = 30_000


class CascadeListening:
    check_every_ms = turn_detection.INTERIM_MS

    def __init__(self) -> None:
        self._attempt = 0

    def void_attempt(self) -> None:
        """The answer to any `Transcribe` so far is out of date."""
        self._attempt += 1

    def speech_started(self, step: Step, turn: UserTurn) -> None:
        step.do(effects.CancelTranscription())

    def speech_paused(self, step: Step, turn: UserTurn) -> None:
        self.void_attempt()
        step.do(effects.CancelTranscription())
        self._transcribe(step, turn)

    def speech_ended(self, step: Step, turn: UserTurn) -> None:
        """The transcript was asked for at the pause."""

    def took_over(self, step: Step, turn: UserTurn) -> None:
        self._transcribe(step, turn)

    def deadline_passed(self, step: Step, turn: UserTurn) -> None:
        if turn.phase == "speaking":
            self.void_attempt()
            step.do(effects.Transcribe(self._attempt))
        else:
            turn.judge(step.now_ms)
            late = f"No transcript came within {TRANSCRIPT_MS // 1000} s."
            turn.fail(inputs.Failure(late, "listen"))

    def awaits(self, turn: UserTurn, attempt: int) -> bool:
        return attempt == self._attempt and not turn.judged

    def transcribed(self, step: Step, turn: UserTurn, fact: inputs.Transcribed) -> None:
        before, agent = turn.text, step.state.agent
        turn.learn(step, fact.text.strip())
        if turn.phase == "speaking":
            turn.take_for_background(turn.background or not turn.has_words)
            if turn.background and turn.has_words and turn.text == before:
                step.do(effects.AwaitSilence(0))  # The noise will give no pause to end it by.
            return
        turn.judge(step.now_ms)
        turn.fail(None if turn.below_vad else fact.error)
        if turn.phase != "paused":
            return
        if not turn.has_words and (turn.below_vad or turn.overlap != "none"):
            step.do(effects.AwaitSilence(turn_detection.silence_after_noise(agent)))
        else:
            wait_ms = turn_detection.silence_after(turn.text, agent, fact.finished)
            step.do(effects.AwaitSilence(wait_ms))

    def _transcribe(self, step: Step, turn: UserTurn) -> None:
        turn.reopen()
        turn.wait_until(step.now_ms + TRANSCRIPT_MS)
        step.do(effects.Transcribe(self._attempt))
