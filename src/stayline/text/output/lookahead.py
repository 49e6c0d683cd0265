"""Text that is still arriving, read by a parser that waits whenever it needs more of it.

The parser is a generator, and sees characters alone, so chunks cannot change what it finds.
"""

import re
from collections.abc import Collection, Generator
from typing import TypeVar

T = TypeVar("T")
Wait = Generator[None, None, T]

_LONGEST_RUN = 200
_SPACE = re.compile(r"\s*")
_PLAIN = str.maketrans("｜▁", "|_")  # As DeepSeek spells its tokens.


def folded(text: str) -> str:
    """The one spelling in which markers are listed."""
    return text.translate(_PLAIN).lower()


class Lookahead:
    """An offset counts from the first character that has not been taken."""

    def __init__(self) -> None:
        self.ended = False
        self._characters: list[str] = []
        self._at = 0

    def add(self, chunk: str) -> None:
        self._characters += chunk

    def text(self, start: int, end: int) -> str:
        return "".join(self._characters[self._at + start : self._at + end])

    def take(self, count: int) -> str:
        taken = self.text(0, count)
        self._at += len(taken)
        return taken

    def take_letters(self) -> str:
        """The next character, and the letters after it that have come."""
        characters, end = self._characters, self._at + 1
        while end < len(characters) and characters[end].isalpha():
            end += 1
        return self.take(end - self._at)

    def peek(self, offset: int = 0) -> Wait[str]:
        """One character, or "" past the end."""
        while (at := self._at + offset) >= len(self._characters):
            if self.ended:
                return ""
            yield
        return self._characters[at]

    def one_of(self, literals: Collection[str], offset: int = 0) -> Wait[str]:
        """The shortest of these folded texts that stands here, or "" once none can."""
        seen = ""
        while literals and (character := (yield from self.peek(offset + len(seen)))):
            seen += folded(character)
            if seen in literals:
                return seen
            literals = [literal for literal in literals if literal.startswith(seen)]
        return ""

    def run(self, pattern: re.Pattern[str], offset: int = 0) -> Wait[str]:
        """The text from here, for as long as it matches. So must each beginning of a match."""
        seen = ""
        while len(seen) < _LONGEST_RUN:
            character = yield from self.peek(offset + len(seen))
            if not character or not pattern.fullmatch(seen + character):
                break
            seen += character
        return seen

    def find(self, literals: Collection[str], offset: int = 0) -> Wait[tuple[int, str]]:
        """Where the first of these stands, and which it is. If none does, the end and ""."""
        firsts = {literal[0] for literal in literals}
        while character := (yield from self.peek(offset)):
            if folded(character) in firsts and (
                found := (yield from self.one_of(literals, offset))
            ):
                return offset, found
            offset += 1
        return offset, ""

    def spaces(self, offset: int = 0) -> Wait[int]:
        """The offset of what follows any white space here."""
        return offset + len((yield from self.run(_SPACE, offset)))
