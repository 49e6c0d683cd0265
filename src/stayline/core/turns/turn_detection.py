"""What the user's sounds amount to, and how long to wait for more. Only rules: no state."""

from typing import Literal

from stayline.protocol.specs import AgentSpec
from stayline.text import cues
from stayline.text.words import mentions

Overlap = Literal["none", "speech", "question"]
"""What the agent was saying as the user began. At the end of a question, "yeah" is an answer."""

_AFTER_NOISE_MS = 300


def is_words(text: str, agent: AgentSpec, overlap: Overlap, *, faint: bool) -> bool:
    """Whether this is to be answered. From a faint sound, more than a word or two is invented."""
    turn = agent.turn
    if cues.is_wordless(text) or (faint and not cues.is_short_answer(text, agent.language)):
        return False
    if overlap == "none" or turn.interrupt_on == "any_sound" or has_keyword(text, agent):
        return True
    if turn.interrupt_on != "words" and turn.overlap == "ignore":
        return False
    return overlap == "question" or not cues.is_listening_noise(text, agent.language)


def has_keyword(text: str, agent: AgentSpec) -> bool:
    return any(mentions(text, keyword) for keyword in agent.turn.keywords)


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
