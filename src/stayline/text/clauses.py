"""Cuts a stream of text into pieces that can be spoken one at a time."""

import re

from sentencex import segment

# A candidate is a mark, the space after it, and one more character. Each is judged on the text up
# to there and no further, so the pieces do not depend on how the stream was chunked.
_CANDIDATE = re.compile(
    r"""(?: (?P<stop>[.!?…؟।]) ["'”’)\]*_]* \s+
          | (?P<hard>[。！？] ["”」』）]* | \n) \s*
          | (?P<soft>[,;:—]\s+ | [，、；]) )
        (?=[^\s"”」』）。！？])""",
    re.VERBOSE,
)
_LIST_NUMBER = re.compile(r"\s*\d+\.\s+")
_BRACKET = re.compile(r"[()\[\]]")
_LONGEST = 240


class ClauseSplitter:
    """The first piece ends at the first comma, so that speech starts early; the rest are sentences.

    The pieces, joined, are exactly the text that was fed.
    """

    def __init__(self, language: str = "en") -> None:
        self._language = language[:2].lower()
        self._text = ""
        self._first = True

    def feed(self, chunk: str) -> list[str]:
        self._text += chunk
        pieces = []
        while end := self._next_end():
            pieces.append(self._text[:end])
            self._text, self._first = self._text[end:], False
        return pieces

    def finish(self) -> list[str]:
        rest, self._text = self._text, ""
        return [rest] if rest else []

    def _next_end(self) -> int:
        text = self._text[: _LONGEST + 1]
        for mark in _CANDIDATE.finditer(text):
            end = mark.end()
            if not text[:end].strip() or _LIST_NUMBER.fullmatch(text, 0, end):
                continue
            if mark["hard"] or (mark["soft"] and self._first):
                return end
            if mark["stop"] and self._starts_sentence(text[: end + 1], mark.start()):
                return end
        if len(text) > _LONGEST:
            return text.rfind(" ", 1, _LONGEST) + 1 or _LONGEST
        return 0

    def _starts_sentence(self, text: str, mark_at: int) -> bool:
        # The library never splits inside or just after brackets, so they are hidden from it.
        sentences = segment(self._language, _BRACKET.sub(" ", text[:-1]) + text[-1])
        return len(sentences) > 1 and len(sentences[-1]) < len(text) - mark_at
