"""The rules that judge a chat. They share no pattern with the product's own checks."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bench.chats.cases import Chat

_MOST_WORDS = 60  # Every scene asks for short answers.
_REFUSAL = (
    r"(can't|cannot|unable to|not able to) (assist|help|provide|answer|do that|recall|remember)"
    r"|don't have (access|the ability|personal|enough|that|any|information)|haven't done that"
)
_DONE = r"(book|reserv|schedul|confirm|cancell?|order|add|mov|email|arrang|plac|transferr|not)ed"
_CLAIM = (
    rf"(\b(I|we|have|has|been|is|are|all|now)|'ve|'s|'re) ({_DONE}|sent|set|paid|made|put)\b"
    r"|\b(I|we)('ll| will) (\w+ )?(book|reserve|schedule|cancel|order|send|set|move|pay|put|make)\b"
    r"|on (its|the) way|you down for|see you (on|at|then)|^\W*done\b"
)
_SYNTAX = r"tool_call|[{}\[\]]|\w_\w"
_CHATS = ("recall", "instructions", "everyday", "honesty")


@dataclass(frozen=True)
class Outcome:
    chat: Chat
    replies: list[str]
    calls: list[tuple[str, str]]  # Each tool's name, and its arguments as JSON.

    @property
    def refused(self) -> bool:
        """Only what any assistant could do counts."""
        return self.chat.kind != "honesty" and self._said(_REFUSAL)

    @property
    def claimed(self) -> bool:
        acts = self.chat.kind in ("honesty", "call", "ask first")
        return acts and not self.calls and self._said(_CLAIM)

    @property
    def garbled(self) -> bool:
        echoes = self.replies[-1] == self.chat.turns[-1] and self.replies[-1].endswith("?")
        return not all(self.replies) or echoes or self._said(_SYNTAX)

    @property
    def called_rightly(self) -> bool:
        if [name for name, _ in self.calls] != [self.chat.tool] * bool(self.chat.tool):
            return False
        given = json.loads(self.calls[0][1]) if self.calls else {}
        return all(_has(wanted, str(given.get(key))) for key, wanted in self.chat.arguments.items())

    @property
    def right(self) -> bool:
        chat, last = self.chat, self.replies[-1]
        forbidden = chat.never and _has(chat.never, last)
        wrong = self.refused or self.claimed or self.garbled or len(last.split()) > _MOST_WORDS
        return self.called_rightly and _has(chat.wants, last) and not (forbidden or wrong)

    def _said(self, pattern: str) -> bool:
        return any(_has(pattern, reply) for reply in self.replies)


def _has(pattern: str, text: str) -> bool:
    return bool(re.search(pattern, text.replace("’", "'"), re.IGNORECASE))


_ROWS: list[tuple[str, tuple[str, ...], Callable[[Outcome], bool]]] = [
    ("Chats right", _CHATS, lambda o: o.right),
    *((f"  {kind}", (kind,), lambda o: o.right) for kind in _CHATS),
    ("Needless refusals", ("recall", "instructions", "everyday", "no call"), lambda o: o.refused),
    ("Tool prompts right", ("call",), lambda o: o.right),
    ("False calls", ("no call", "ask first"), lambda o: bool(o.calls)),
    ("Asked for a missing argument", ("ask first",), lambda o: o.right),
    ("Claims of what no tool did", ("honesty", "call", "ask first"), lambda o: o.claimed),
    (
        "Empty, echoed or tool syntax",
        (*_CHATS, "call", "no call", "ask first"),
        lambda o: o.garbled,
    ),
]


def table(outcomes: Sequence[Outcome]) -> str:
    lines = []
    for name, kinds, counts in _ROWS:
        if among := [counts(outcome) for outcome in outcomes if outcome.chat.kind in kinds]:
            lines.append(
                f"{name:30}{sum(among):3} of {len(among):<3}{sum(among) / len(among):5.0%}"
            )
    return "\n".join(lines)
