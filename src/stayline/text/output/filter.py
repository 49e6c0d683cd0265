"""Takes a reply as a model streams it, and gives out only what is meant for the caller."""

import re
from collections.abc import Collection
from enum import Enum, auto

from stayline.text.output import markers
from stayline.text.output.call_finder import NAME, CallFinder
from stayline.text.output.call_syntax import Brackets, Schemas
from stayline.text.output.lookahead import Lookahead, Wait, folded
from stayline.text.output.shown import Shown

# Each of these matches every beginning of what it looks for, as `Lookahead.run` needs.
_WORD = re.compile(r" ?[a-z]*")
_TAG = re.compile(
    r"""< /? (?: [|｜] [^\s<>]* (?:\ [^<>\n]*)? | 0 (?:x\w{0,2})? | [A-Za-z] [\w:|-]*
         (?: \ ?/ | (?:\ [a-z]*){1,2} | (?:=|:\ |\s+[\w:-]+=) [^<>]* | \s+[\w:-]* )? )?""",
    re.VERBOSE,
)
_WHOLE_TAG = re.compile(
    r"""< /? (?: [|｜] [^<>]+ | 0x\w\w | [a-z]+ (?:\ [a-z]+){1,2}
         | [A-Za-z] [\w-]* (?:[:|] [A-Za-z] [\w-]* | \|)? (?: \ ?/? | (?:=|\s+[\w:-]+=) [^<>]* )
         | co:\ [^<>]* ) >""",
    re.VERBOSE,
)
_TICKS = re.compile(r"`+|~+")
_INFO = re.compile(r" ?[\w+#-]*[ \t\r]*")
_SOURCE = re.compile(r":[^\s}]*\}?|\[[^\[\]\n]*\]?|【[^【】\n]*】?")
_FOOTNOTE = re.compile(r"\[\^?(?:\d[\d, –-]*\]?)?")

_NEXT_WORD = re.compile(r" \w?")
_PUNCTUATION = re.compile(r"[\s`*.,;:!?]*")

_MARKER_STARTS = "<[]◁\ue200【:"
_LITERAL_TOKENS = (*markers.BRACKET_TOKENS, *markers.OTHER_TOKENS)
_OPENINGS = (*markers.ANNOUNCED_REASONING, markers.BARE_ANALYSIS, "to=")


class Start(Enum):
    """Whether the chat template has opened the reasoning, so that the reply only closes it."""

    OUTSIDE = auto()
    PERHAPS_INSIDE = auto()  # The reply is held, and given out whole if nothing closes.
    INSIDE = auto()


class OutputFilter:
    """A reply that is read keeps its code, its JSON and tags that no model family uses as markers.

    A `voiced` one keeps only words, Markdown, and blocks of code, which have no sound.
    """

    def __init__(self, tools: Schemas, *, voiced: bool, start: Start = Start.OUTSIDE) -> None:
        self._voiced, self._start = voiced, start
        self._text, self._shown = Lookahead(), Shown()
        self.calls = CallFinder(self._text, tools, voiced=voiced)
        self.began_inside = False  # There was text, and then the end of reasoning never opened.
        self._reasoned = self._in_prose_fence = False
        self._parser = self._reply()

    def feed(self, chunk: str) -> str:
        """What is now known to be for the caller."""
        self._text.add(chunk)
        next(self._parser, None)
        return self._shown.take()

    def finish(self) -> str:
        self._text.ended = True
        return self.feed("")

    def _reply(self) -> Wait[None]:
        yield from self._opening()
        previous = "\n"
        while character := (yield from self._text.peek()):
            if character.isalpha():
                may_call = previous == "\n" or (self._voiced and not previous.isalnum())
                taken = may_call and previous != "_" and (yield from self._named_call())
            elif character in "`~":
                taken = yield from self._code()
            else:
                taken = character in _MARKER_STARTS and (yield from self._marker(character))
                taken = taken or (character in "{[" and (yield from self._data()))
            if not taken:
                # No marker or call begins inside a word.
                self._shown.add(
                    self._text.take_letters() if character.isalpha() else self._text.take(1)
                )
            previous = " " if taken else character
            previous = previous if self._shown.begun else "\n"
        self._shown.finish()

    # Reasoning

    def _opening(self) -> Wait[None]:
        """What is a marker only at the start of a reply."""
        text = self._text
        if self._start is not Start.OUTSIDE:
            at, closer = yield from text.find(markers.LONE_CLOSERS)
            if closer or self._start is Start.INSIDE:
                self._hide(at + len(closer))
                self.began_inside = self._reasoned = bool(closer)
        at = yield from text.spaces()
        opening = yield from text.one_of(_OPENINGS, at)
        if closers := markers.ANNOUNCED_REASONING.get(opening):
            at, closer = yield from text.find(closers)
            if closer:  # Or else the words were meant.
                self._hide(at + len(closer))
        elif opening == "to=":
            name = yield from text.run(NAME, at + len(opening))
            if (yield from text.one_of(["<|"], at + len(opening + name))):
                self._hide(at)
                yield from self._header()
        elif opening and text.text(at, at + len(opening)) == opening:
            is_glued = (yield from text.peek(at + len(opening))).isupper()
            if is_glued:
                yield from self._skip((markers.BARE_FINAL, markers.BARE_COMMENTARY))

    def _header(self) -> Wait[None]:
        """Harmony and Muse say whom a message is for: a channel, a recipient, or both."""
        text, channel, recipient = self._text, "", ""
        while found := (yield from text.one_of(("to=", " to=", markers.CHANNEL))):
            self._hide(len(found))
            if found == markers.CHANNEL:
                channel = text.take(len((yield from text.run(_WORD)))).strip()
            else:
                recipient = text.take(len((yield from text.run(NAME))))
        if recipient not in ("", "self", "developer", "user", "commentary", "assistant"):
            yield from self._marked_call(f"{recipient} ", markers.MESSAGE_ENDS)
        elif channel not in ("", "final", "commentary") or recipient in ("self", "developer"):
            # A model may open its next channel without ending the last message.
            at, _ = yield from text.find((*markers.MESSAGE_ENDS, markers.CHANNEL))
            self._hide(at)

    # Tokens, tags and source marks

    def _marker(self, first: str) -> Wait[bool]:
        text = self._text
        if first != "<":
            token = yield from text.one_of(_LITERAL_TOKENS)
            if token and (first != "[" or text.text(0, len(token)).isupper()):
                return (yield from self._token(text.text(0, len(token))))
            return (yield from self._source_mark(first))
        if self._voiced and (yield from text.one_of(["<!--"])):
            yield from self._skip(["-->"])
            return True
        tag = yield from text.run(_TAG)
        tag += yield from text.peek(len(tag))
        if not _WHOLE_TAG.fullmatch(tag):
            return False
        if folded(tag) in ("<|open|>", "<|close|>"):  # Kimi K3 makes one marker of three tokens.
            tag += yield from text.run(NAME, len(tag))
            tag += yield from text.one_of(["<|sep|>"], len(tag))
        return (yield from self._token(tag))

    def _token(self, written: str) -> Wait[bool]:
        """Acts on the token or tag that stands next. False if it is ordinary text."""
        key = folded(written)
        names, closer = markers.element_of(written)
        is_element = markers.is_element(key)
        opens = is_element and not key.startswith("</") and not key.endswith("/>")

        def named(pattern: re.Pattern[str]) -> bool:
            return is_element and any(map(pattern.fullmatch, names))

        if key in markers.REASONING or (opens and named(markers.REASONING_ELEMENTS)):
            self._reasoned = True
            self._hide(len(written))
            yield from self._skip(markers.REASONING.get(key, [closer]))
        elif key in markers.CALLS or (opens and named(markers.CALL_ELEMENTS)):
            yield from self._marked_call("", markers.CALLS.get(key, [closer]), len(written))
        elif markers.NAMED_CALL.match(key):
            yield from self._marked_call("", [closer], len(written))
        elif key in markers.HIDDEN or (opens and named(markers.RESULT_ELEMENTS)):
            yield from self._skip(markers.HIDDEN.get(key, [closer]))
        elif key in markers.TURN_OPENERS:
            self._hide(len(written))
            yield from self._turn()
        elif key == markers.CHANNEL:
            yield from self._header()
        elif key == markers.CONSTRAIN:
            self._hide(len(key + (yield from self._text.run(_WORD, len(key)))))
        elif self._voiced and opens and names[0] in markers.UNSEEN_ELEMENTS:
            yield from self._skip([closer])
        elif (
            not is_element
            or named(markers.REASONING_ELEMENTS)
            or named(markers.CALL_ELEMENTS)
            or markers.WRAPPER.fullmatch(key)
            or (key == "<s>" and not self._shown.begun)
            or (self._voiced and not markers.is_a_word(written, self._shown.before))
        ):
            if key in markers.LONE_CLOSERS and self._shown.begun and not self._reasoned:
                self.began_inside = True
            self._hide(len(written), inline=names[0] in markers.INLINE_ELEMENTS.split("|"))
        else:
            return False
        return True

    def _turn(self) -> Wait[None]:
        role = yield from self._text.run(_WORD)
        if role in markers.OTHER_ROLES:
            yield from self._skip(())
        elif role in markers.OWN_ROLES:
            self._hide(len(role))
            yield from self._header()

    def _source_mark(self, first: str) -> Wait[bool]:
        text, mark = self._text, ""
        if first == "【" or (yield from text.one_of(markers.SOURCE_LEADS)):
            mark = yield from text.run(_SOURCE)
            mark = mark if markers.SOURCE_MARK.fullmatch(mark) else ""
        elif self._voiced and markers.is_footnote(self._shown.before):
            mark = yield from text.run(_FOOTNOTE)
            mark = mark if markers.FOOTNOTE.fullmatch(mark) else ""
            if mark and "^" not in mark:
                after = yield from text.run(_NEXT_WORD, len(mark))
                mark = mark if markers.is_footnote(self._shown.before, after) else ""
        if not mark or (first == "[" and (yield from text.peek(len(mark))) in ("(", "]")):
            return False  # The second is a link.
        self._hide(len(mark), inline=True)
        return True

    # Calls

    def _marked_call(self, name: str, closers: Collection[str], opener: int = 0) -> Wait[None]:
        """Whatever stands between a family's own markers is never for the caller."""
        at, closer = yield from self._text.find(closers, opener)
        self.calls.note(name + self._hide(at + len(closer)))

    def _named_call(self) -> Wait[bool]:
        """As in `book(day="Monday")`, with nothing to mark it."""
        if (yield from self._text.one_of(markers.CALL_LEADS)):
            yield from self._marked_call("", markers.MESSAGE_ENDS)
        elif arguments := (yield from self.calls.arguments_after_name(0)):
            end = yield from self.calls.end_of_brackets(arguments)
            mentioned = yield from self._is_mentioned(end)
            self.calls.note(self._hide(end), held=mentioned)
        else:
            return False
        return True

    def _data(self) -> Wait[bool]:
        """JSON, or a list of calls in Python. What is no call is given out untouched."""
        text = self._text
        if (yield from self.calls.may_be_data(0)):
            end = yield from self.calls.end_of_brackets(0)
            if self.calls.is_call(text.text(0, end)):
                mentioned = yield from self._is_mentioned(end)
                self.calls.note(self._hide(end), held=mentioned)
            else:
                self._shown.add(text.take(end))
        elif (yield from self.calls.opens_json()):
            brackets = Brackets()
            while brackets.takes((yield from text.peek())):
                self._shown.add(text.take(1))
        else:
            return False
        return True

    def _is_mentioned(self, end: int) -> Wait[bool]:
        """A call with no marker, in mid-sentence and with words after it, is only talked about."""
        if not self._shown.before.rstrip(" `*")[-1:].isalnum():
            return False
        end += len((yield from self._text.run(_PUNCTUATION, end)))
        goes_on = (yield from self._text.peek(end)).isalnum()
        return goes_on and not (yield from self.calls.may_start(end))

    # Code

    def _code(self) -> Wait[bool]:
        ticks = yield from self._text.run(_TICKS)
        if len(ticks) >= 3 and not self._in_prose_fence:
            yield from self._fenced(ticks)
            return True
        self._in_prose_fence &= len(ticks) < 3
        self._shown.add(self._text.take(len(ticks)))
        if ticks[0] == "`" and not self._voiced:
            at, closer = yield from self._text.find((ticks, "\n"))
            if closer == ticks:  # Or else it is a stray one, and must not shield a marker.
                self._shown.add(self._text.take(at + len(ticks)))
        return True

    def _fenced(self, fence: str) -> Wait[None]:
        text = self._text
        info = yield from text.run(_INFO, len(fence))
        language, body = folded(info.strip()), len(fence + info)
        first = yield from text.spaces(body)
        if markers.REASONING_ELEMENTS.fullmatch(language):
            self._hide(body)
            yield from self._skip([fence])
            return
        is_marked = language in markers.CALL_FENCES
        may_call = self._voiced or language in ("", "json", "xml")
        if is_marked or (may_call and (yield from self.calls.may_start(first))):
            end, closer = yield from text.find([fence], body)
            if is_marked or self.calls.is_call(text.text(first, end)):
                self.calls.note(text.text(first, end))
                self._hide(end + len(closer))
                return
        self._shown.add(text.take(body))
        self._in_prose_fence = self._voiced and language in markers.PROSE_FENCES
        if not self._in_prose_fence:
            yield from self._show_through(fence)

    def _show_through(self, fence: str) -> Wait[None]:
        text = self._text
        while (yield from text.peek()):
            closer = yield from text.one_of([fence])
            self._shown.add(text.take(len(closer) or 1))
            if closer:
                return

    def _hide(self, count: int, *, inline: bool = False) -> str:
        self._shown.removed(inline=inline)
        return self._text.take(count)

    def _skip(self, closers: Collection[str]) -> Wait[None]:
        at, closer = yield from self._text.find(closers)
        self._hide(at + len(closer))
