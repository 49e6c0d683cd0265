"""Tells a call that was written as text from the JSON, code and words that look like one."""

import re
from typing import NamedTuple

from stayline.text.output import call_syntax
from stayline.text.output.call_syntax import Brackets, Schemas, read_calls, tool_name
from stayline.text.output.lookahead import Lookahead, Wait, folded

# Each of these matches every beginning of what it looks for, as `Lookahead.run` needs.
NAME = re.compile(r"[\w.:-]*")
_JSON_START = re.compile(r"(?:\[\s*)?(?:\{\s*[\"']?)?")
_TO_VALUE = re.compile(r"[\"']\s*(?::\s*[\"']?)?")
_ARGUMENTS = re.compile(r"\(\s*(?:[)\"'{]|\w+ ?=?)?| ?(?:\{\s*(?:[}\"']|\w+:?)?)?")

_REAL_ARGUMENTS = re.compile(r"\(\s*(?:[)\"'{]|\w+ ?=)| ?\{\s*(?:[}\"']|\w+:)")  # Not "book(s)".
_BARE_KEYS = [f"{key}:" for key in call_syntax.CALL_KEYS]


class WrittenCall(NamedTuple):
    name: str
    arguments: str
    source: str  # The text that it was read from.


class CallFinder:
    """It looks ahead in the text, and takes none of it."""

    def __init__(self, text: Lookahead, tools: Schemas, *, voiced: bool) -> None:
        self.found: list[WrittenCall] = []
        self.held = 0
        self._text, self._tools, self._voiced = text, tools, voiced
        self._spellings: dict[str, set[str]] = {}  # By their first letter.
        for prefix in ("", *call_syntax.NAMESPACES):
            for spelling in (folded(prefix + name) for name in tools):
                self._spellings.setdefault(spelling[0], set()).add(spelling)

    def note(self, source: str, *, held: bool = False) -> None:
        calls = [] if held else read_calls(source, self._tools)
        self.found += [WrittenCall(*call, source) for call in calls]
        self.held += not calls

    def is_call(self, source: str) -> bool:
        """A listener is also spared one that is misshapen, or is of no known tool."""
        if calls := read_calls(source, self._tools):
            return self._voiced or all(name in self._tools for name, _ in calls)
        if call_syntax.names_in(source).isdisjoint(self._tools):
            return self._voiced and bool(re.match(r"\[?\s*\w", source))
        return self._voiced or not call_syntax.is_whole(source)

    def may_start(self, offset: int) -> Wait[bool]:
        if (yield from self._text.one_of(("<tool_call", "<function", "<invoke"), offset)):
            return bool(self._tools)
        is_named = yield from self.arguments_after_name(offset)
        return bool(is_named or (yield from self.may_be_data(offset)))

    def may_be_data(self, offset: int) -> Wait[bool]:
        """A reader waits for JSON only until its first field shows that it is something else."""
        start = yield from self._text.run(_JSON_START, offset)
        offset += len(start)
        if self._voiced and start.rstrip().endswith("{"):  # As JavaScript writes it.
            return bool((yield from self._text.one_of(_BARE_KEYS, offset)))
        if not start.endswith(("'", '"')):
            return start.strip() == "[" and bool((yield from self.arguments_after_name(offset)))
        if self._voiced or not self._tools:
            return self._voiced
        key = yield from self._text.run(NAME, offset)
        if key in call_syntax.NAME_KEYS:
            between = yield from self._text.run(_TO_VALUE, offset + len(key))
            if between[1:].endswith(("'", '"')):
                name = yield from self._text.run(NAME, offset + len(key + between))
                return tool_name(name) in self._tools
        return key in call_syntax.CALL_KEYS or key in self._tools

    def opens_json(self) -> Wait[bool]:
        return (yield from self._text.run(_JSON_START)).endswith('"')

    def arguments_after_name(self, offset: int) -> Wait[int]:
        """Where they start, if a tool's name stands here and they follow. Or else 0."""
        text = self._text
        spellings = self._spellings.get(folded((yield from text.peek(offset))), ())
        if not (yield from text.one_of(spellings, offset)):
            return 0
        name = yield from text.run(NAME, offset)
        if tool_name(name) not in self._tools or name.endswith(":"):
            return 0
        opening = yield from text.run(_ARGUMENTS, offset + len(name))
        return offset + len(name) + (opening[0] == " ") if _REAL_ARGUMENTS.match(opening) else 0

    def end_of_brackets(self, offset: int) -> Wait[int]:
        brackets = Brackets()
        while brackets.takes((yield from self._text.peek(offset))):
            offset += 1
        return offset
