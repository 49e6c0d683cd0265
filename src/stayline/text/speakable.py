"""What a voice is given for each clause of a reply."""

import re

from stayline.text.markup import Markup
from stayline.text.reading import rules_for
from stayline.text.spoken import Rule, Spoken

# Some models join a number to its unit with a space or a hyphen that does not break.
_PLAIN: list[Rule] = [
    (re.compile(r"(?<!\d)[^\S ]|[^\S ](?!\d)"), " "),  # Between digits, it groups them.
    (re.compile("[\u2010\u2011]"), "-"),
]
_TIDY: list[Rule] = [(re.compile(r"\s+"), " "), (re.compile(r"\A | \Z"), "")]


class Narrator:
    """Takes the clauses of one reply, in order."""

    def __init__(self, language: str = "en") -> None:
        self._markup = Markup()
        self._rules = (*_PLAIN, *rules_for(language), *_TIDY)

    def read(self, clause: str) -> Spoken:
        """Its text is empty if there is nothing to say."""
        spoken = self._markup.removed(clause).rewritten(self._rules)
        return spoken if any(map(str.isalnum, spoken.text)) else spoken.only([])


def speakable(text: str, language: str = "en") -> str:
    """A text that stands alone, as a voice should read it."""
    return Narrator(language).read(text).text
