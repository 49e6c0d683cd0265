"""What a transcript says about the speaker's turn: is it over, and is it a turn at all?"""

import re
from enum import IntEnum

from stayline.text.lexicon import Lexicon, lexicon
from stayline.text.words import spoken_words

_HUM = re.compile(r"[aeu]?h*m+(h+u?m+)?|[uae]+g?h+|h+u+h+|m+h+")  # However it is spelled.
_ASSENT = re.compile(r"(m+ ?h+u?m+|[ua]+h+ ?h+u+h+)")
_STOPS, _QUESTIONS = tuple(".!。！।"), tuple("?？؟")
_TRAILS_OFF = ("...", "…", ",", ";", ":", "-", "–", "—", "，", "、", "،")
_SENTENCE = re.compile(r"[.!?]\s+")
_MOST_LISTENING_WORDS = 4
_MOST_STRANDING_WORDS = 5  # A longer question has room to have had its object already.


class Ending(IntEnum):
    """In order of how long to wait for more."""

    FINISHED = 0
    UNCLEAR = 1
    DOUBTFUL = 2
    UNFINISHED = 3


def ending(text: str, language: str, belief: float | None = None) -> Ending:
    """`belief` is the recogniser's own, from 0 to 1, that the speaker has finished.

    Recognisers put a full stop after almost anything, so the last word outweighs it.
    """
    by_text = _by_text(text.strip().rstrip("\"'”’»)"), lexicon(language))
    if belief is None or by_text is Ending.UNFINISHED:
        return by_text
    if belief >= 0.8:
        return Ending.FINISHED
    return Ending(by_text + 1) if belief < 0.2 and by_text < Ending.DOUBTFUL else by_text


def _by_text(text: str, known: Lexicon) -> Ending:
    if not (words := spoken_words(_SENTENCE.split(text)[-1]) or spoken_words(text)):
        return Ending.UNCLEAR
    last, asks = words[-1], text.endswith(_QUESTIONS)
    if text.endswith(_TRAILS_OFF):
        return Ending.UNFINISHED
    if text.endswith("!") or " ".join(words) in known.answers or _ASSENT.fullmatch(" ".join(words)):
        return Ending.FINISHED
    fronted = not known.question_words.isdisjoint(words[:-2])
    if last in known.openers or _HUM.fullmatch(last):
        return Ending.UNFINISHED
    if last in known.strandable or last in known.auxiliaries:
        short_answer = last in known.auxiliaries and words[0] in known.answers and len(words) <= 3
        stranded = asks and last in known.strandable and _asks_for_object(words, known)
        if short_answer or stranded:
            return Ending.UNCLEAR
        return Ending.DOUBTFUL if fronted else Ending.UNFINISHED
    if any(" ".join(words[-count:]) in known.hesitations for count in (1, 2, 3)):
        return Ending.UNFINISHED
    if last in known.transitives:
        return Ending.UNCLEAR if asks and fronted else Ending.DOUBTFUL
    if last in known.recipients and not known.transitives.isdisjoint(words[-2:-1]):
        return Ending.DOUBTFUL
    if not asks and (last.isdigit() or last in known.numbers or _is_spelling(words)):
        return Ending.DOUBTFUL
    if asks or text.endswith(_STOPS):
        return Ending.FINISHED
    # A recogniser that writes capitals also writes full stops, and here it has not.
    return Ending.DOUBTFUL if text[0].isupper() and len(words) > 2 else Ending.UNCLEAR


def _asks_for_object(words: list[str], known: Lexicon) -> bool:
    """As in "who is it for". After "when" or "how", a preposition still lacks its object."""
    return words[0] in known.question_pronouns and len(words) <= _MOST_STRANDING_WORDS


def _is_spelling(words: list[str]) -> bool:
    return len(words) > 1 and all(len(word) == 1 and word.isascii() for word in words[-2:])


def is_wordless(text: str) -> bool:
    """Nothing but hums and noted sounds. "Mm-hmm" is a word: it means yes."""
    words = spoken_words(text)
    sounds = all(_HUM.fullmatch(word) or word in ("ahem", "ejem", "cough") for word in words)
    return sounds and not _ASSENT.fullmatch(" ".join(words))


def is_listening_noise(text: str, language: str) -> bool:
    """Said over another's speech, it means "go on"."""
    words = [word for word in spoken_words(text) if not _HUM.fullmatch(word)]
    if len(set(words)) > _MOST_LISTENING_WORDS:
        return False
    if len(words) == 1 and words[0] in lexicon(language).openers:
        return True  # A lone "the" or "I" says nothing yet, and is mostly made of a noise.
    known = lexicon(language).listening
    while words:
        if not (count := next((n for n in (2, 1) if " ".join(words[:n]) in known), 0)):
            return False
        del words[:count]
    return True


def is_short_answer(text: str, language: str) -> bool:
    known, words = lexicon(language), spoken_words(text)
    fits = (word in known.answers or word.isdigit() or word in known.numbers for word in words)
    return 0 < len(words) <= 2 and all(fits) and words != ["oh"]
