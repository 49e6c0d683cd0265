"""Following the user through a speech-to-speech model, whose server has a VAD of its own.

It answers any pause and any sound, so a reply that it offers may have to wait, or be dropped.
"""

from stayline.core import effects
from stayline.core.step import Step
from stayline.core.turns import turn_detection as rules
from stayline.core.turns.reply import Reply
from stayline.core.turns.user_turn import UserTurn


class ModelListening:
    check_every_ms = rules.LONGEST_OVERLAP_MS

    def speech_started(self, step: Step, turn: UserTurn) -> None:
        """The model hears it for itself."""

    def speech_paused(self, step: Step, turn: UserTurn) -> None:
        if not turn.offered:
            turn.wait_until(None)
        step.do(effects.AwaitSilence(step.state.agent.turn.silence_ms))

    def speech_ended(self, step: Step, turn: UserTurn) -> None:
        self._await_model(step, turn)

    def took_over(self, step: Step, turn: UserTurn) -> None:
        if turn.deadline_ms is not None:
            turn.wait_until(step.now_ms + rules.OFFER_MS)

    def deadline_passed(self, step: Step, turn: UserTurn) -> None:
        if turn.phase == "speaking":
            turn.take_for_background(not turn.has_words)
        else:
            turn.judge(step.now_ms)

    def transcribed(self, step: Step, turn: UserTurn, more_text: str) -> None:
        turn.learn(step, turn.text + more_text)
        if turn.offered or (turn.phase == "silent" and not turn.judged):
            self._await_model(step, turn)

    def reply_offered(self, step: Step, turn: UserTurn, reply: Reply) -> None:
        turn.keep_draft(step, reply, offered=True)
        turn.keep_words()
        step.do(effects.AdoptReply(reply.id, reply.voiced, tuple(step.state.unreported)))
        self._await_model(step, turn)

    def accept_offer(self, step: Step, turn: UserTurn) -> None:
        """With no words to go by, only a brief sound over the agent is taken for noise."""
        turn.judge(step.now_ms)
        settings = step.state.agent.turn
        if turn.overlap == "none" or settings.interrupt_on == "any_sound":
            turn.take_for_words(True)
        elif not turn.text and (settings.interrupt_on == "words" or settings.overlap != "ignore"):
            turn.take_for_words(not _is_brief(turn, step.now_ms))

    def _await_model(self, step: Step, turn: UserTurn) -> None:
        agent, now_ms = step.state.agent, step.now_ms
        unsure = turn.overlap != "none" and agent.turn.interrupt_on != "any_sound"
        if not turn.offered:
            hurried = unsure and not turn.has_words
            turn.wait_until(now_ms + (rules.OFFER_OVER_AGENT_MS if hurried else rules.OFFER_MS))
            return
        turn.reopen()
        turn.wait_until(None)
        if agent.turn.push_to_talk and turn.phase != "silent":
            return
        may_be_noise = _is_brief(turn, now_ms) or agent.turn.interrupt_on != "words"
        if unsure and not turn.text and may_be_noise:
            turn.wait_until(now_ms + rules.OFFER_OVER_AGENT_MS)
        elif turn.has_words and rules.is_unfinished(turn.text, agent):
            turn.wait_until(turn.quiet_since_ms(now_ms) + agent.turn.longest_ms)
        if turn.deadline_ms is None or turn.deadline_ms <= now_ms:
            self.accept_offer(step, turn)


def _is_brief(turn: UserTurn, now_ms: int) -> bool:
    return turn.quiet_since_ms(now_ms) - turn.began_at_ms <= rules.LONGEST_NOISE_MS
