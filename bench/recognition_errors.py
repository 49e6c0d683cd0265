"""Counts a recogniser's errors, however it writes numbers and spelled letters."""

import re
from collections.abc import Sequence

from stayline.text.reading.numbers import english, english_ordinal

_FIGURES = {say(n): str(n) for say in (english, english_ordinal) for n in range(100)}
_COMPOUNDS = "|".join(words.replace("-", "[ -]") for words in _FIGURES if "-" in words)
_NUMBER = re.compile(rf"\b(?:{_COMPOUNDS})\b|[a-z]+")


def plain(text: str) -> str:
    """In lower case, with no punctuation, and with numbers in figures."""
    text = re.sub(r"(?<=\d)(st|nd|rd|th)\b|'", "", text.lower())
    text = _NUMBER.sub(lambda word: _FIGURES.get(word[0].replace(" ", "-"), word[0]), text)
    text = " ".join(re.findall(r"[a-z]+|\d+", text))
    text = re.sub(r" hundred(?: and)? (\d\d)\b", r"\1", text)
    return text.replace(" hundred", "00").replace(" thousand", "000")


def symbols(text: str, spelled: bool) -> list[str]:
    """Each digit counts as one. So does each word, or in a spelling, each letter."""
    text = re.sub(r"\boh?\b", "o" if spelled else "0", plain(text))
    return re.findall(r"\w" if spelled else r"\d|[a-z]+", text)


def edits(wanted: Sequence[str], heard: Sequence[str]) -> int:
    """The Levenshtein distance."""
    row = list(range(len(heard) + 1))
    for count, symbol in enumerate(wanted, 1):
        above, row = row, [count]
        for at, other in enumerate(heard):
            row.append(min(above[at] + (symbol != other), above[at + 1] + 1, row[at] + 1))
    return row[-1]


def items_missed(items: Sequence[str], heard: str) -> int:
    return sum(f" {plain(item)}" not in f" {plain(heard)}" for item in items)
