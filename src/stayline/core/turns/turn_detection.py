"""Turn detection: what the user's sounds amount to, and how long to wait for more.

These are the rules, and hold no state. The VAD finds the pauses, and the listener applies these.
"""

import re
from dataclasses import dataclass
from typing import Literal

from stayline.core import prompting
from stayline.core.journal.state import State
from stayline.protocol.specs import AgentSpec
from stayline.text import cues
from stayline.text.endings import Ending, ending
from stayline.text.words import mentions

Overlap = Literal["none", "opening", "speech", "question"]
"""What the agent was saying as the user began. At the end of a question, "yeah" is an answer.
In a reply's opening, they may be going on with a turn that was ended too soon."""

INTERIM_MS = 1_500  # How often a sound that goes on over the agent is checked for words.
LONGEST_OVERLAP_MS = 8_000  # With no recogniser to check it by.
LONGEST_NOISE_MS = 700  # A cough, or a backchannel such as mm-hmm.
LAST_WORD_MS = 500  # A user who was cut off may finish their word without taking the floor back.
# A speech-to-speech model gets this long to answer a sound, before it is taken for noise or, if
# there were words, before the core asks for a reply. A paused reply cannot wait as long.
OFFER_MS, OFFER_OVER_AGENT_MS = 2_000, 1_200

SCORED_SILENCE_MS = 200  # Smart Turn hears this much of a pause.
SCORING_MS = 120  # The longest that a turn which could end is held for its score.

# Each wait is a share of the way from `silence_ms` to the longest, and None is the shortest. The
# three are for a voice that sounds finished, gives no clue, and sounds unfinished.
_WAITS: dict[Ending, tuple[float | None, float | None, float | None]] = {
    Ending.FINISHED: (None, None, None),
    Ending.FULL_STOP: (None, None, 0.2),
    Ending.UNCLEAR: (None, 0, 0.5),
    Ending.NO_STOP: (None, 0.2, 0.4),
    Ending.COMMA: (0, 0.25, 0.45),
    Ending.NUMBER: (0, 0.1, 0.4),
    Ending.SPELLING: (0, 0.06, 0.15),
    Ending.LIKELY_PARTIAL: (0.2, 0.3, 0.5),
    Ending.DOUBTFUL: (0.3, 0.5, 0.7),
    Ending.PARTIAL: (0.7, 0.7, 0.7),
    Ending.UNFINISHED: (1, 1, 1),
}
_UNFINISHED, _UNSURE, _FINISHED = 0.1, 0.5, 0.9  # The scores at which each of the three applies.
_BEYOND_HABIT_MS = 64
_SENTENCE = re.compile(r"[^.!?]+[.!?]?")
_RECENT_ENTRIES, _QUESTION_CHARS = 6, 400

_CLEAR_SPEECH_MS = 500
_GOES_ON_MS = 1_000
_AFTER_NOISE_MS = 300
_REACTION_MS = 200  # A sound that begins sooner than this is no response to the reply.
_ANSWER_EARLY_MS, _ANSWER_LATE_MS = 1_000, 1_500  # Around the end of a question.


def overlap(heard_ms: int, question_ends_ms: list[int], *, continues: bool) -> Overlap:
    """What a user is speaking over, who begins this far into a reply."""
    if heard_ms < _REACTION_MS and not continues:
        return "none"
    since = (heard_ms - end_ms for end_ms in question_ends_ms)
    answers = any(-_ANSWER_EARLY_MS <= ms <= _ANSWER_LATE_MS for ms in since)
    if answers:
        return "question"
    return "opening" if heard_ms < _GOES_ON_MS and not continues else "speech"


def is_words(
    text: str, agent: AgentSpec, overlap: Overlap, *, below_vad: bool, murmur: bool = False
) -> bool:
    """Whether this is to be answered. Below the VAD, more than a word or two is invented."""
    turn = agent.turn
    if cues.is_wordless(text) or (below_vad and not cues.is_short_answer(text, agent.language)):
        return False
    if overlap == "none" or turn.interrupt_on == "any_sound" or has_keyword(text, agent):
        return True
    if turn.interrupt_on != "words" and turn.overlap == "ignore":
        return False
    if overlap == "question" or any(mentions(text, term) for term in agent.keyterms):
        return True
    misheard = murmur and overlap == "speech" and cues.may_be_misheard_murmur(text, agent.language)
    return not (misheard or cues.is_listening_noise(text, agent.language))


def has_keyword(text: str, agent: AgentSpec) -> bool:
    return any(mentions(text, keyword) for keyword in agent.turn.keywords)


def is_unfinished(text: str, agent: AgentSpec) -> bool:
    return ending(text, agent.language) is Ending.UNFINISHED


@dataclass(frozen=True, slots=True)
class Waits:
    """The silence that ends a turn, if the voice sounds finished, gives no clue, or goes on."""

    finished_ms: int
    unsure_ms: int
    unfinished_ms: int

    def needs_sound(self, agent: AgentSpec) -> bool:
        """Whether the words leave anything for Smart Turn to decide."""
        wanted = agent.turn.smart_turn and not agent.turn.push_to_talk
        return wanted and self.finished_ms != self.unfinished_ms

    def given(self, finished: float | None) -> int:
        """`finished` is the chance of that, by Smart Turn or by the recogniser."""
        if finished is None:
            return self.unsure_ms
        if finished >= _UNSURE:
            to_ms, share = self.finished_ms, (finished - _UNSURE) / (_FINISHED - _UNSURE)
        else:
            to_ms, share = self.unfinished_ms, (_UNSURE - finished) / (_UNSURE - _UNFINISHED)
        return round(self.unsure_ms + (to_ms - self.unsure_ms) * min(share, 1))


def waits(text: str, state: State, long_pause_ms: int) -> Waits:
    """Weighs the words, what the agent asked for, and how long this caller has been pausing."""
    settings = state.agent.turn
    shortest, longest = settings.shortest_ms, settings.longest_ms
    usual = min(max(settings.silence_ms, shortest), longest)
    found = ending(text, state.agent.language, _last_question(state))
    least = shortest
    if found is not Ending.FINISHED and long_pause_ms > usual:
        least = min(long_pause_ms + _BEYOND_HABIT_MS, usual + (longest - usual) // 3)
    lengths = (
        shortest if share is None else usual + (longest - usual) * share for share in _WAITS[found]
    )
    return Waits(*(max(round(length), least) for length in lengths))


def was_missed(voiced_ms: int, overlap: Overlap) -> bool:
    """Whether a sound that gave no transcript was surely speech, and meant for the agent."""
    return overlap == "none" and voiced_ms >= _CLEAR_SPEECH_MS


def goes_on(heard_ms: int, question_ends_ms: list[int]) -> bool:
    """Whether a user who speaks this far into a reply is only finishing the turn before it."""
    was_asked = any(end_ms <= heard_ms + _REACTION_MS for end_ms in question_ends_ms)
    return heard_ms < _GOES_ON_MS and not was_asked


def silence_after_noise(agent: AgentSpec) -> int:
    return min(_AFTER_NOISE_MS, agent.turn.shortest_ms)


def _last_question(state: State) -> str:
    """Or else the agent's last sentence, as in "Please spell it". It outlasts asking again."""
    reminded = {turn.turn for turn in state.turns[-_RECENT_ENTRIES:] if turn.cause == "silence"}
    for entry in reversed(state.history[-_RECENT_ENTRIES:]):
        if entry.turn in reminded or entry.content.strip() == prompting.not_heard(state):
            continue
        cut_short = entry.interrupted or (state.turn and entry.turn == state.turn.start.turn)
        sentences = _SENTENCE.findall(entry.content[-_QUESTION_CHARS:])
        questions = [sentence for sentence in sentences if sentence.endswith("?")]
        if entry.role == "assistant" and not entry.filler and (questions or not cut_short):
            return "".join((questions or sentences)[-1:])
    return ""
