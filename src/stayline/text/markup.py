"""Removes what a model writes for the eye: Markdown, HTML, emoji and its own reasoning."""

import html
import re
from html.entities import html5

from stayline.text.spoken import Rule, Spoken

_BLOCK = re.compile(
    r"""(?<![`~]) (?P<fence>```+|~~~+) [ ]? (?P<language>[\w+#-]*) [ \t\r]* (?:\n|\Z)
      | <(?P<tag>think|thinking|thought|reasoning|script|style) (?:\s[^<>]*)?>
      | <!--""",
    re.VERBOSE | re.IGNORECASE,
)
# A fence with no language often holds just what the caller asked for, such as a booking code.
_PROSE = {"", "text", "txt", "plain", "plaintext", "markdown", "md"}

_LEAD = r"(?:[ \t]*+(?:>+|\#{1,6}|[-*+•◦▪](?:[ ]\[[ xX]\])?)[ \t]+)++|\[[^\]\n]+\]:[ ]https?://.*"
_LINE_LEAD = re.compile(rf"(?<=\n)(?:{_LEAD})")
_FIRST_LINE_LEAD = re.compile(rf"\A(?:{_LEAD})")
_INLINE_TAGS = "a|abbr|b|code|del|em|font|i|ins|kbd|mark|s|small|span|strong|u"
_BLOCK_TAGS = (
    "blockquote|body|br|div|h[1-6]|hr|html|li|ol|p|pre|speak|sub|sup|t[dhr]|table|tbody|thead|ul"
)
_ATTRIBUTES = r"(?:\s+[\w:-]+=[^<>]*)"
_EMOJI = (
    "[\U0001f000-\U0001faff\U000e0020-\U000e007f\u2600-\u266c\u2670-\u27bf\u2b00-\u2bff"
    "\u231a\u231b\u23e9-\u23fa\u25a0-\u25ff]"
)


def _entity(match: re.Match[str]) -> str | None:
    return html.unescape(match[0]) if match[1][0] == "#" else html5.get(match[1])


def _gap(match: re.Match[str]) -> str:
    """Keeps two words apart, and leaves no space before punctuation."""
    return "" if match.string[match.end() : match.end() + 1] in ".,;:!?)" else " "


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
    (re.compile(r"!?\[([^\[\]]*)\]\((?:[^()]|\([^()]*\))*+\)"), 1),  # Links keep their words.
    (re.compile(r"(?<!\w)\[([^\[\]]+)\]\[\w*\]"), 1),
    (re.compile(r"\[\^\w+\]:?"), ""),
    (re.compile(rf"</?(?:{_INLINE_TAGS}){_ATTRIBUTES}?>", re.I), ""),
    (re.compile(rf" ?<(?:{_BLOCK_TAGS}|/[\w:-]+|[\w:-]+(?: ?/|{_ATTRIBUTES}))>", re.I), _gap),
    (re.compile(r"<([^\W\d][^\s<>]*)>"), 1),  # An address, or a placeholder.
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
            elif block["language"].lower() not in _PROSE:
                self._hidden_until = re.compile(block["fence"])
