"""Finds known values where a text repeats them. A number may be read back digit by digit."""

import re
from collections.abc import Iterable, Iterator

from stayline.text.cards import Span

_MOST, _SHORTEST, _LONGER_THAN_WORDS, _LONGEST = 32, 4, 12, 128
_NUMBER = re.compile(r"\d(?:(?:[,.]?\s|-)?\d){3,}")
_DIGIT, _GAP = re.compile(r"\d"), re.compile(r"\D+")


class KnownValues:
    """The latest few that cannot be taken for ordinary words and numbers."""

    def __init__(self) -> None:
        self._values: dict[str, None] = {}

    def add(self, values: Iterable[str]) -> None:
        for value in values:
            stands_out = len(value) >= _LONGER_THAN_WORDS or _DIGIT.search(value)
            if _SHORTEST <= len(value) <= _LONGEST and stands_out:
                self._values.pop(value, None)
                self._values[value] = None
                if len(self._values) > _MOST:
                    del self._values[next(iter(self._values))]

    def spans(self, text: str) -> list[Span]:
        if not self._values:
            return []
        found = [span for value in self._values for span in _places(value, text)]
        numbers = [value for value in self._values if value.isdecimal()]
        for run in _NUMBER.finditer(text) if numbers else ():
            digits = _GAP.sub("", run[0])
            if within := [span for number in numbers for span in _places(number, digits)]:
                at = [digit.start() for digit in _DIGIT.finditer(text, *run.span())]
                found += [(at[start], at[end - 1] + 1) for start, end in within]
        return [(start, end) for start, end in found if not _is_in_a_word(text, start, end)]


def _places(value: str, text: str) -> Iterator[Span]:
    end = 0
    while (start := text.find(value, end)) >= 0:
        yield start, (end := start + len(value))


def _is_in_a_word(text: str, start: int, end: int) -> bool:
    """Scripts that have no spaces between their words do not count."""
    return any(c.isascii() and c.isalnum() for c in text[start - 1 : start] + text[end : end + 1])
