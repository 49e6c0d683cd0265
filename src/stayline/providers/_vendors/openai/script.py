"""Whether a language model that was told to read a text aloud is keeping to it. No I/O."""

import re
import unicodedata

from stayline.text.words import spoken_words

_READ_AS_WORDS = re.compile(r"\d|[^\w\s.,;:!?¿¡'’。，、！？-]")


class Script:
    """It errs towards the model, whose transcript may spell out what the text has in short."""

    def __init__(self, text: str) -> None:
        self._text = unicodedata.normalize("NFKC", text).casefold()
        self._alphabets = set(map(_alphabet, self._text))
        self._allowed = 2 + len(spoken_words(text)) // 3 + 2 * len(_READ_AS_WORDS.findall(text))
        self._said = ""

    def strays(self, words: str) -> bool:
        """Takes more of the transcript. A word in another alphabet may be one of the text's."""
        self._said += words
        others = (word for word in spoken_words(self._said) if word not in self._text)
        return sum(_alphabet(word[0]) in self._alphabets for word in others) > self._allowed


def _alphabet(character: str) -> str:
    return unicodedata.name(character, "").partition(" ")[0]
