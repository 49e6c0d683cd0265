"""A recogniser that is given key terms as its prompt may answer a hum with them.

The words alone cannot tell that from a caller who says a key term, so the audio is recognised again
with no prompt.
"""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher

from stayline.text import cues
from stayline.text.words import mentions, spoken_words

# What Whisper writes for a sound with no words in it, having learnt from subtitles.
_STOCK = re.compile(r"you|bye|thank you( very much)?|gracias|.*(for watching|amara org|por ver).*")
# A rare name comes out as anything without its prompt: "Nguyen" as "When?". A phrase does not.
_PHRASE_LETTERS = 12
_ALIKE = 0.5


def may_be_echo(text: str, prompt: str) -> bool:
    """Whether the text has no words but the prompt's, or has a whole prompt of some length."""
    words, given = spoken_words(text), spoken_words(prompt)
    return bool(words) and (set(words) <= set(given) or (len(given) > 3 and mentions(text, prompt)))


def confirmed(prompted: str, unprompted: str, language: str) -> str:
    """The first, which has the right spelling, if the second bears it out. Or else the second."""
    first, second = ("".join(spoken_words(text))[:500] for text in (prompted, unprompted))
    if SequenceMatcher(None, first, second, autojunk=False).ratio() > _ALIKE:
        return prompted
    if cues.is_wordless(unprompted) or _STOCK.fullmatch(" ".join(spoken_words(unprompted))):
        return ""
    is_a_sound = len(second) <= 2 or cues.is_listening_noise(unprompted, language)
    is_a_phrase = max(len(first), len(second)) >= _PHRASE_LETTERS
    return unprompted if is_a_sound or is_a_phrase else prompted


def recites(text: str, keyterms: Sequence[str], *, least: int) -> bool:
    """Whether it is the whole list, in order. This is for audio that cannot be tried again."""
    return len(keyterms) >= least and spoken_words(text) == spoken_words(" ".join(keyterms))
