"""What counts as a word, in scripts with spaces and without."""

import re
import unicodedata

WORD = re.compile(r"\s*(?:[\u3040-\u9fff]|[^\s\u3040-\u9fff]+)")
"""With the space before it, so that the words of a text, joined, are that text."""

_SOUND = re.compile(r"\[[^\]]*\]|\([^)]*\)|\*[^*]*\*|<[^>]*>")  # As recognisers note a cough.


def spoken_words(text: str) -> list[str]:
    """In lower case, with no punctuation but apostrophes, and no notes of sounds."""
    text = unicodedata.normalize("NFKC", _SOUND.sub(" ", text)).casefold().replace("’", "'")
    kept = "".join(c if c == "'" or unicodedata.category(c)[0] in "LMN" else " " for c in text)
    return [word for found in WORD.findall(kept) if (word := found.strip(" '"))]


def mentions(text: str, phrase: str) -> bool:
    """Whether the phrase's words occur in the text, whole and in a row."""
    wanted = " ".join(spoken_words(phrase))
    return bool(wanted) and f" {wanted} " in f" {' '.join(spoken_words(text))} "
