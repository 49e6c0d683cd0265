"""Text as words, in any script."""

import re
import unicodedata

# Thai, Lao, Burmese, Khmer, kana and Han have no spaces, so there each character counts as a word.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff"
_WORD = re.compile(rf"\s*(?:[{_UNSPACED}]|[^\s{_UNSPACED}]+)")


def as_written(text: str) -> list[str]:
    """Each word, with the space before it."""
    return _WORD.findall(text)


def as_heard(text: str) -> list[str]:
    """Each word, without its case or punctuation."""
    folded = re.sub("['’]", "", unicodedata.normalize("NFKC", text).casefold())
    plain = "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in folded)
    return [word.strip() for word in as_written(plain)]
