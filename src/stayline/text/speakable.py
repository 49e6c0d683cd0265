"""Removes what a model writes for the eye."""

import re

_RULES = [
    (re.compile(r"!?\[([^\]]*)\]\([^)]*\)"), r"\1"),  # Links keep their words.
    (re.compile(r"^\s*(?:#{1,6}|[-*+•>])\s+", re.MULTILINE), ""),  # Headings, bullets, quotes.
    (re.compile(r"(?<=\d) ?\* ?(?=\d)"), " × "),
    (re.compile(r"[*`]+|~~|(?<!\w)_+|(?<=[^\W_])_+(?!\w)"), ""),  # Emphasis, but not order_id.
    (re.compile("[\U0001f000-\U0001faff\u2600-\u27bf\ufe0f\u200d]"), ""),  # Emoji.
    (re.compile(r"\s+"), " "),
]


def speakable(text: str) -> str:
    """The clause as a voice should read it. Empty if there is nothing to say."""
    for pattern, replacement in _RULES:
        text = pattern.sub(replacement, text)
    return text.strip() if any(character.isalnum() for character in text) else ""
