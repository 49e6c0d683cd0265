"""What the last words of a transcript say about whether the speaker has finished."""

import re
from enum import Enum, auto

from stayline.text import cues, dictation
from stayline.text.dictation import Progress
from stayline.text.lexicon import Lexicon, lexicon
from stayline.text.words import spoken_words

_STOPS, _QUESTIONS = tuple(".!。！।"), tuple("?？؟")
_COMMAS = (",", "，", "、", "،")
_TRAILS_OFF = ("...", "…", ";", ":", "-", "–", "—")
_SENTENCE = re.compile(r"[.!?]\s+")
_MOST_STRANDING_WORDS = 5  # A longer question has room to have had its object already.
_LAST_CHARS = 400  # All that is read, so that a long turn costs no more.


class Ending(Enum):
    FINISHED = auto()  # A question, a short answer, or all of a value.
    FULL_STOP = auto()  # Recognisers put one after almost anything.
    UNCLEAR = auto()
    NO_STOP = auto()  # From a recogniser that writes them.
    COMMA = auto()
    NUMBER = auto()
    SPELLING = auto()
    LIKELY_PARTIAL = auto()
    DOUBTFUL = auto()
    PARTIAL = auto()
    UNFINISHED = auto()


_DICTATED = {
    Progress.COMPLETE: Ending.FINISHED,
    Progress.NUMBER: Ending.NUMBER,
    Progress.SPELLING: Ending.SPELLING,
    Progress.LIKELY_PARTIAL: Ending.LIKELY_PARTIAL,
    Progress.PARTIAL: Ending.PARTIAL,
}


def ending(text: str, language: str, asked: str = "") -> Ending:
    """`asked` is the agent's last question."""
    text, known = text[-_LAST_CHARS:].strip().rstrip("\"'”’»)"), lexicon(language)
    sentence = _SENTENCE.split(text)[-1]
    if not (words := spoken_words(sentence) or spoken_words(text)):
        return Ending.UNCLEAR
    whole, asks = " ".join(words), text.endswith(_QUESTIONS)
    if text.endswith(_TRAILS_OFF):
        return Ending.UNFINISHED
    if text.endswith("!") or whole in known.answers or cues.is_hummed_answer(sentence):
        return Ending.COMMA if text.endswith(_COMMAS) else Ending.FINISHED
    progress = dictation.progress(text, asked[-_LAST_CHARS:], language)
    by_grammar = _by_grammar(words, known, asks=asks)
    is_a_value = progress and (len(words[-1]) == 1 or words[-1] == "may")  # A letter, or a month.
    if by_grammar and not is_a_value and progress is not Progress.COMPLETE:
        return by_grammar
    if progress and not (asks and words[0] in known.auxiliaries | known.question_words):
        return _DICTATED[progress]
    if asks:
        return Ending.FINISHED
    if text.endswith(_STOPS):
        return Ending.FULL_STOP
    if text.endswith(_COMMAS):
        return Ending.COMMA
    return Ending.NO_STOP if text[0].isupper() and len(words) > 2 else Ending.UNCLEAR


def _by_grammar(words: list[str], known: Lexicon, *, asks: bool) -> Ending | None:
    """The last word outweighs the punctuation after it."""
    last, fronted = words[-1], not known.question_words.isdisjoint(words[:-2])
    if words == ["may"] or any(" ".join(words[-count:]) in known.closers for count in (2, 3)):
        return None
    if last in known.openers or (cues.is_hum(last) and last not in known.auxiliaries):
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
    return None


def _asks_for_object(words: list[str], known: Lexicon) -> bool:
    """As in "who is it for". After "when" or "how", a preposition still lacks its object."""
    return words[0] in known.question_pronouns and len(words) <= _MOST_STRANDING_WORDS
