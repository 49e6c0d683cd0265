"""What callers and models say must not steer a terminal, or pass for a line of ours."""

import re

# Controls, line separators, whatever reorders the text that follows, and lone surrogates.
_STEERING = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_NEXT_LINE = "\n" + " " * len("agent: ")


def one_line(text: str) -> str:
    return _STEERING.sub(" ", text)


def indented(text: str) -> str:
    """Keeps its line breaks, and sets the lines after the first in from the margin."""
    return _NEXT_LINE.join(map(one_line, text.split("\n")))
