"""Whether a transcript is a turn at all, or only a noise or a backchannel."""

import re

from stayline.text.lexicon import lexicon
from stayline.text.words import spoken_words

_HUM = re.compile(r"[aeu]?h*m+(h+u?m+)?|[uae]+g?h+|h+u+h+|m+h+")  # However it is spelled.
_ASSENT = re.compile(r"(m+ ?h+u?m+|[ua]+h+ ?h+u+h+)")
_DISSENT_OR_QUERY = re.compile(r"(n?uh-uh|mm-mm)[.!]?|huh\?")  # "Uh, uh" is only a stammer.
_MOST_LISTENING_WORDS, _MOST_MURMUR_WORDS = 4, 3


def is_hum(word: str) -> bool:
    return bool(_HUM.fullmatch(word))


def is_hummed_answer(text: str) -> bool:
    """As "mm-hmm" means yes, "uh-uh" no, and "huh?" asks to hear it again."""
    assent = _ASSENT.fullmatch(" ".join(spoken_words(text)))
    return bool(assent or _DISSENT_OR_QUERY.fullmatch(text.strip().casefold()))


def is_wordless(text: str) -> bool:
    """Nothing but hums and noted sounds, and those are no answer."""
    words = spoken_words(text)
    sounds = all(_HUM.fullmatch(word) or word in ("ahem", "ejem", "cough") for word in words)
    return sounds and not is_hummed_answer(text)


def is_listening_noise(text: str, language: str) -> bool:
    """Said over another's speech, it means "go on"."""
    words = [word for word in spoken_words(text) if not _HUM.fullmatch(word)]
    if len(words) > 1 and words[0].startswith(words[-1]):
        words.pop()  # A recogniser may start to write a short word again: "Right, r".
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


def may_be_misheard_murmur(text: str, language: str) -> bool:
    """Whether to trust a sound that seemed a hum over these words. "No" can sound like one."""
    known, words = lexicon(language), set(spoken_words(text))
    meant = (known.answers | known.interjections | known.question_words) - known.listening
    has_number = any(word.isdigit() or word in known.numbers for word in words - known.listening)
    return bool(meant) and len(words) <= _MOST_MURMUR_WORDS and not (words & meant or has_number)


def is_short_answer(text: str, language: str) -> bool:
    known, words = lexicon(language), spoken_words(text)
    fits = (word in known.answers or word.isdigit() or word in known.numbers for word in words)
    return 0 < len(words) <= 2 and all(fits) and words != ["oh"]
