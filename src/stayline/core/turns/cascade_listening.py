"""Following the user by speech-to-text. It starts at a pause, while the wait for more goes on."""

from stayline.core import effects, inputs
from stayline.core.step import Step
from stayline.core.turns import turn_detection as rules
from stayline.core.turns.pauses import Pauses
from stayline.core.turns.user_turn import UserTurn

TRANSCRIPT_MS = 30_000


class CascadeListening:
    check_every_ms = rules.INTERIM_MS

    def __init__(self, pauses: Pauses) -> None:
        self._pauses, self._attempt = pauses, 0

    def void_attempt(self) -> None:
        """The answer to any `Transcribe` or `ScoreTurn` so far is out of date."""
        self._attempt += 1

    def awaits(self, turn: UserTurn, attempt: int) -> bool:
        return attempt == self._attempt and not turn.judged

    def speech_started(self, step: Step, turn: UserTurn) -> None:
        step.do(effects.CancelTranscription())

    def speech_paused(self, step: Step, turn: UserTurn) -> None:
        """Each lost bet on a pause recognises the turn again. A paused reply cannot wait."""
        self.void_attempt()
        urgent = turn.overlap != "none" and not turn.has_words
        self._transcribe(step, turn, patient=self._pauses.leaves_gaps and not urgent)

    def speech_ended(self, step: Step, turn: UserTurn) -> None:
        """The transcript was asked for at the pause."""

    def took_over(self, step: Step, turn: UserTurn) -> None:
        self._transcribe(step, turn, patient=False)

    def deadline_passed(self, step: Step, turn: UserTurn) -> None:
        if turn.phase == "speaking":
            self.void_attempt()
            step.do(effects.Transcribe(self._attempt, interim=True))
        else:
            turn.judge(step.now_ms)
            late = f"No transcript came within {TRANSCRIPT_MS // 1000} s."
            turn.fail(inputs.Failure(late, "listen"))

    def interim(self, step: Step, turn: UserTurn, fact: inputs.InterimTranscript) -> None:
        if not turn.judged and fact.text.strip() != turn.text:
            turn.learn(step, fact.text.strip())
        if fact.end_of_turn and step.state.agent.turn.adaptive:
            step.do(effects.AwaitSilence(0))

    def transcribed(self, step: Step, turn: UserTurn, fact: inputs.Transcribed) -> None:
        agent = step.state.agent
        turn.learn(step, fact.text.strip())
        if turn.phase == "speaking":
            turn.take_for_background(turn.background or not turn.has_words)
            if not turn.has_new_words() and turn.background and turn.has_words:
                step.do(effects.AwaitSilence(0))  # The noise will give no pause to end it by.
            return
        turn.judge(step.now_ms)
        turn.fail(None if turn.below_vad else fact.error)
        if turn.phase != "paused":
            return
        if not turn.has_words and (turn.below_vad or turn.overlap != "none"):
            step.do(effects.AwaitSilence(rules.silence_after_noise(agent)))
            return
        waits = rules.waits(turn.text, step.state, self._pauses.long_ms)
        if fact.finished is not None or not (turn.has_words and waits.needs_sound(agent)):
            step.do(effects.AwaitSilence(waits.given(fact.finished)))
            return
        silent_ms = step.now_ms - turn.spoke_until_ms
        after_ms = max(rules.SCORED_SILENCE_MS - silent_ms, 0)
        step.do(effects.ScoreTurn(self._attempt, rules.SCORED_SILENCE_MS, after_ms))
        step.do(effects.AwaitSilence(max(waits.given(None), silent_ms + rules.SCORING_MS)))

    def scored(self, step: Step, turn: UserTurn, fact: inputs.TurnScored) -> None:
        if fact.attempt == self._attempt and turn.phase == "paused":
            waits = rules.waits(turn.text, step.state, self._pauses.long_ms)
            step.do(effects.AwaitSilence(waits.given(fact.finished)))

    def _transcribe(self, step: Step, turn: UserTurn, *, patient: bool) -> None:
        turn.reopen()
        turn.wait_until(step.now_ms + TRANSCRIPT_MS)
        step.do(effects.Transcribe(self._attempt, patient=patient))
