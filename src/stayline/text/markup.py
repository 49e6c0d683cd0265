"""Removes what a model writes for the eye: Markdown, HTML and emoji.

A script reaches a voice through no other filter, so tokens and source marks go here too.
"""

import html
import re
from html.entities import html5

from stayline.text.output import markers
from stayline.text.spoken import Rule, Spoken

_BLOCK = re.compile(
    r"""(?<![`~]) (?P<fence>```+|~~~+) [ ]? (?P<language>[\w+#-]*) [ \t\r]* (?:\n|\Z)
      | (?<!`) <(?P<tag>think|thinking|thought|reasoning|script|style) (?:\s[^<>]*)?>
      | <!--""",
    re.VERBOSE | re.IGNORECASE,
)

_LEAD = r"(?:[ \t]*+(?:>+|\#{1,6}|[-*+•◦▪](?:[ ]\[[ xX]\])?)[ \t]+)++|\[[^\]\n]+\]:[ ]https?://.*"
_LINE_LEAD = re.compile(rf"(?<=\n)(?:{_LEAD})")
_FIRST_LINE_LEAD = re.compile(rf"\A(?:{_LEAD})")
_ATTRIBUTES = r"(?:\s+[\w:-]+=[^<>]*)"
_TARGET = r"\((?:[^()]|\([^()]*\))*+\)"
_EMOJI = (
    "[\U0001f000-\U0001faff\U000e0020-\U000e007f\u2600-\u266c\u2670-\u27bf\u2b00-\u2bff"
    "\u231a\u231b\u23e9-\u23fa\u25a0-\u25ff]"
)


def _entity(match: re.Match[str]) -> str | None:
    return html.unescape(match[0]) if match[1][0] == "#" else html5.get(match[1])


def _gap(match: re.Match[str]) -> str:
    """Keeps two words apart, and leaves no space before punctuation."""
    return "" if match.string[match.end() : match.end() + 1] in ".,;:!?)" else " "


def _before(match: re.Match[str]) -> str:
    start = match.start() + match[0].startswith(" ")
    return match.string[max(0, start - 40) : start]


def _tag(match: re.Match[str]) -> str | None:
    return None if markers.is_a_word(match[0].lstrip(), _before(match)) else _gap(match)


def _footnote(match: re.Match[str]) -> str | None:
    is_a_number = markers.FOOTNOTE.fullmatch(match[0].strip()) and "^" not in match[0]
    after = match.string[match.end() : match.end() + 2] if is_a_number else ""
    return "" if markers.is_footnote(_before(match), after) else None


def _stars(match: re.Match[str]) -> str | None:
    """Emphasis touches a word, so it can be removed without finding its other end."""
    text, (start, end) = match.string, match.span()
    before, after = text[start - 1 : start], text[end : end + 1]
    if before.isdigit() and after.isdigit():
        return None
    alone = before == " " and not after.strip(" .,?!")
    dialled = before == " " and after.isdigit() and text.find("*", end) < 0
    return None if match[0] == "*" and (alone or dialled) else ""


_RULES: list[Rule] = [
    (re.compile(r"(?<![ \t\r\n])[ \t\r\n]*\n[ \t\r\n]*|[ \t\r]{2,}|[\t\r]"), " "),
    (re.compile(r"\\([\\`*_{}\[\]()#+.!|$~<>-])"), 1),
    (markers.CONTROL_TOKEN, _gap),
    (markers.SOURCE_MARK, ""),
    (re.compile(rf" ?(?:\[?\[\d\d?\]\]?{_TARGET}|\(\[[\w.-]+\.\w+\]{_TARGET}\))"), _footnote),
    (re.compile(rf"!?\[([^\[\]]*)\]{_TARGET}"), 1),  # Links keep their words.
    (re.compile(rf" ?(?:{markers.FOOTNOTE.pattern})+(?![\[:])"), _footnote),
    (re.compile(r"(?<!\w)\[([^\[\]]+)\]\[\w*\]"), 1),
    (re.compile(r"\[\^\w+\]:?"), ""),
    (re.compile(rf"</?(?:{markers.INLINE_ELEMENTS}){_ATTRIBUTES}?>", re.I), ""),
    (re.compile(rf" ?<(?:/?[A-Za-z][\w-]*(?::[A-Za-z][\w-]*)?(?: ?/|{_ATTRIBUTES})?)>"), _tag),
    (re.compile(r"<([^\W\d][^\s<>]*)>"), 1),  # An address, or a key's name.
    (re.compile(r"&(#\d{1,7};|#[xX][0-9a-fA-F]{1,6};|\w{2,31};)"), _entity),
    (re.compile(r"(?<=\d)(?:\*| \* )(?=\d)"), " × "),
    (re.compile(r"\*+"), _stars),
    (re.compile(r"`+|~~+|(?<!\w)_+|(?<=[^\W_])_++(?!\w)"), ""),  # But not that of order_id.
    # A joiner goes only with its emoji, since Hindi and Persian spell with it.
    (re.compile(f" ?(?:{_EMOJI}[\ufe0f\u200d]*)+"), _gap),
    (re.compile("[\ufe0e\ufe0f\u20e3]"), ""),
    (re.compile(r"\A[ |]+|(?<![ |])[ |]++\Z"), ""),
    (re.compile(r"(?<![ |]) *+\|[ |]*"), ", "),  # A table is read row by row.
]


class Markup:
    """Takes the clauses of one reply in order, since a block may span many."""

    def __init__(self) -> None:
        self._hidden_until: re.Pattern[str] | None = None
        self._at_line_start = True

    def removed(self, clause: str) -> Spoken:
        leads = [_FIRST_LINE_LEAD, _LINE_LEAD] if self._at_line_start else [_LINE_LEAD]
        shown = Spoken.of(clause).only(self._shown(clause))
        if shown.text.strip() or "\n" in shown.text:
            self._at_line_start = shown.text.rstrip(" \t").endswith("\n")
        return shown.rewritten([*((lead, "") for lead in leads), *_RULES])

    def _shown(self, clause: str) -> list[tuple[int, int]]:
        spans: list[tuple[int, int]] = []
        at = 0
        while True:
            if self._hidden_until:
                if not (closing := self._hidden_until.search(clause, at)):
                    return spans
                at, self._hidden_until = closing.end(), None
            if not (block := _BLOCK.search(clause, at)):
                return [*spans, (at, len(clause))]
            spans.append((at, block.start()))
            at = block.end()
            if not block["fence"]:
                closer = f"</{block['tag']}>" if block["tag"] else "-->"
                self._hidden_until = re.compile(closer, re.IGNORECASE)
            elif block["language"].lower() not in markers.PROSE_FENCES:
                self._hidden_until = re.compile(block["fence"])
