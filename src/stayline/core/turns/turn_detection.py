"""Turn detection: what the user's sounds amount to, and how long to wait for more. Only rules."""

from typing import Literal

from stayline.protocol.specs import AgentSpec
from stayline.text import cues
from stayline.text.words import mentions

Overlap = Literal["none", "speech", "question"]
"""What the agent was saying as the user began. At the end of a question, "yeah" is an answer."""

INTERIM_MS = 1_500  # How often a sound that goes on over the agent is checked for words.
LONGEST_OVERLAP_MS = 8_000  # With no recogniser to check it by.
LONGEST_NOISE_MS = 700  # A cough, or a backchannel such as mm-hmm.
LAST_WORD_MS = 500  # A user who was cut off may finish their word without taking the floor back.
# A speech-to-speech model gets this long to answer a sound, before it is taken for noise or, if
# there were words, before the core asks for a reply. A paused reply cannot wait as long.
OFFER_MS, OFFER_OVER_AGENT_MS = 2_000, 1_200

_AFTER_NOISE_MS = 300
_REACTION_MS = 200  # A sound that begins sooner than this is no response to the reply.
_ANSWER_EARLY_MS, _ANSWER_LATE_MS = 1_000, 1_500  # Around the end of a question.


def overlap(heard_ms: int, question_ends_ms: list[int], *, continues: bool) -> Overlap:
    """What a user is speaking over, who begins this far into a reply."""
    if heard_ms < _REACTION_MS and not continues:
        return "none"
    since = (heard_ms - end_ms for end_ms in question_ends_ms)
    answers = any(-_ANSWER_EARLY_MS <= ms <= _ANSWER_LATE_MS for ms in since)
    return "question" if answers else "speech"


def is_words(text: str, agent: AgentSpec, overlap: Overlap, *, below_vad: bool) -> bool:
    """Whether this is to be answered. From a faint sound, more than a word or two is invented."""
    turn = agent.turn
    if cues.is_wordless(text) or (below_vad and not cues.is_short_answer(text, agent.language)):
        return False
    if overlap == "none" or turn.interrupt_on == "any_sound" or has_keyword(text, agent):
        return True
    if turn.interrupt_on != "words" and turn.overlap == "ignore":
        return False
    return overlap == "question" or not cues.is_listening_noise(text, agent.language)


def has_keyword(text: str, agent: AgentSpec) -> bool:
    return any(mentions(text, keyword) for keyword in agent.turn.keywords)


def is_unfinished(text: str, agent: AgentSpec) -> bool:
    return cues.ending(text, agent.language) is cues.Ending.UNFINISHED


def silence_after(text: str, agent: AgentSpec, belief: float | None = None) -> int:
    """The silence that ends a turn with these words."""
    turn = agent.turn
    usual = min(max(turn.silence_ms, turn.shortest_ms), turn.longest_ms)
    return {
        cues.Ending.FINISHED: turn.shortest_ms,
        cues.Ending.UNCLEAR: usual,
        cues.Ending.DOUBTFUL: (usual + turn.longest_ms) // 2,
        cues.Ending.UNFINISHED: turn.longest_ms,
    }[cues.ending(text, agent.language, belief)]


def silence_after_noise(agent: AgentSpec) -> int:
    return min(_AFTER_NOISE_MS, agent.turn.shortest_ms)
