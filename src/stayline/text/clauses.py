"""Cuts a stream of text into pieces that can be spoken one at a time."""

import re
import unicodedata
from typing import Literal

from sentencex import segment

_LONG = 240  # From here on, a piece ends at the best place that it has.
_LONGEST = 2_000  # Even if that is inside a link.
_THAI_SENTENCE = 40  # Thai has no full stop, and puts spaces only between phrases and sentences.
_CONTEXT = 80

_CLOSERS = "\"'”’“»)]*_~`」』）】"
_FULL_STOPS, _COMMAS = "。！？｡", "，、；"
_AFTER_MARK = rf"(?:[{re.escape(_CLOSERS)}]|</\w+>|\s»)*"
_STOP = re.compile(rf"(?P<mark>[.!?…‼⁇⁈⁉؟۔।॥։።។။]){_AFTER_MARK}\s+\Z")
_FULL_STOP = re.compile(rf"[{_FULL_STOPS}](?P<closers>{_AFTER_MARK})\s*\Z")
_COMMA = re.compile(rf"(?:[,;:—،؛]\s|[{_COMMAS}])\s*\Z")
_ENTITY = re.compile(r"&#?\w+;\s*\Z")
_OPEN_TAG = re.compile(r"<(?:!--|/?[A-Za-z][\w-]*\s+[\w-]+=)[^<>]*\Z")
_LIST_NUMBER = re.compile(r"[\s#*_>-]*\d{1,3}")
_ENCLOSING = re.compile(r"""[()\[\]"“”«»*_\ud800-\udfff]|</?\w+>""")
_THAI = re.compile("[\u0e01-\u0e4e]")
_DOTTED_ORDINALS = {"cs", "da", "de", "et", "fi", "hr", "hu", "lv", "nb", "no", "pl", "sk", "tr"}
# The library lists these as abbreviations. Before a capital they are nearly always words.
_ALSO_WORDS = {"no", "ok", "me", "id", "may", "ill", "art", "fed", "bien", "mar", "da"}
# English words that begin a phrase, before which a speaker may pause.
_PHRASE_OPENER = re.compile(
    r"(?:and|but|or|so|because|which|that|when|where|while|if|with|about|for|by|from|to)\s+"
)
_FEWEST_WORDS = 4  # They take about as long to say as the rest of a sentence takes to write.

_Gap = Literal["none", "tight", "word", "comma", "sentence"]


class ClauseSplitter:
    """The first piece ends at the first comma, so that speech starts early; the rest are sentences.

    Each gap is judged once, on the text before it and one more character, so the pieces do not
    depend on how the stream was chunked. Joined, they are exactly the text that was fed.
    """

    def __init__(self, language: str = "en") -> None:
        self._language = re.split("[-_]", language)[0].lower()
        self._text = ""
        self._first = True
        self._last_word = self._last_comma = self._last_phrase = 0

    def feed(self, chunk: str) -> list[str]:
        pieces = []
        for character in chunk:
            if end := self._end_before(character):
                pieces.append(self._cut(end))
            self._text += character
        return pieces

    def hurry(self) -> list[str]:
        """Ends the first piece where its latest phrase began, if it has one. For a slow writer."""
        return [self._cut(self._last_phrase)] if self._first and self._last_phrase else []

    def finish(self) -> list[str]:
        return [self._cut(len(self._text))] if self._text else []

    def _cut(self, end: int) -> str:
        piece, self._text, self._first = self._text[:end], self._text[end:], False
        self._last_word = self._last_comma = 0
        return piece

    def _end_before(self, character: str) -> int:
        here, gap = len(self._text), self._gap(character)
        if gap == "sentence" or (gap == "comma" and self._first):
            return here
        if gap == "word" and self._first and self._opens_phrase():
            self._last_phrase = self._last_word
        if gap in ("word", "comma"):
            self._last_word = here
        if gap == "comma" and here > _LONG // 2:
            self._last_comma = here
        if here >= _LONG and self._last_word:
            return self._last_comma or self._last_word
        if here >= _LONG and gap == "tight":
            return here
        # A pile of accents on one letter is cut too, in the end.
        whole = here >= _LONGEST and not _joined(self._text[-1], character)
        return here if whole or here >= 2 * _LONGEST else 0

    def _opens_phrase(self) -> bool:
        """Whether the word that has just ended does, after enough others."""
        opens = self._language == "en" and _PHRASE_OPENER.fullmatch(self._text, self._last_word)
        return bool(opens) and len(self._text.split()) > _FEWEST_WORDS

    def _gap(self, following: str) -> _Gap:
        text, last = self._text, self._text[-1:]
        if not last or following.isspace() or (last.isascii() and last.isalnum()):
            return "none"
        if text.isspace() or _joined(last, following):
            return "none"
        tail = text[-_CONTEXT:]
        before = tail.rstrip()
        if "\n" in tail[len(before) :]:
            return "sentence"
        if following in "»」』）】" + _FULL_STOPS:
            return "none"
        if _inside_markup(text):
            return "tight" if last.isspace() else "none"
        if last.isspace() or last in _CLOSERS + _FULL_STOPS + _COMMAS:
            if self._ends_sentence(tail, following):
                return "sentence"
            if following.isdigit() and before.rstrip(",:，)-")[-1:].isdigit():
                return "tight" if last.isspace() else "none"  # "March 5, 2024", "555 0100".
            if _COMMA.search(tail) and not _ENTITY.search(tail):
                return "comma"
        if last.isspace():
            in_amount = before.rstrip("*_")[-1:].isdigit() or following.isdigit()
            return "tight" if in_amount else "word"
        return "word" if _unspaced(last) and _unspaced(following) else "none"

    def _ends_sentence(self, tail: str, following: str) -> bool:
        text = self._text
        if stop := _FULL_STOP.search(tail):
            quoted = stop["closers"] and following in "とっ"  # As in 「行く。」と言った。
            return not quoted and (tail[-1].isspace() or following not in _CLOSERS.replace("“", ""))
        if tail[-1].isspace() and _THAI.match(following) and _THAI.match(tail[-2:]):
            return len(text) > _THAI_SENTENCE and following not in "ๆฯ"
        if not (stop := _STOP.search(tail)):
            return False
        mark, sentence = stop["mark"], text[: len(text) - len(stop[0])]
        if mark not in ".!?…":
            return True
        if following.islower() and (mark == "…" or stop[0].strip() != mark):
            return False  # As in: "Really?" she said.
        if mark == ".":
            word = "".join(sentence.rsplit(maxsplit=1)[-1:]).lstrip(_CLOSERS + "([¿¡«")
            if _LIST_NUMBER.fullmatch(sentence) or self._is_short_form(word, following):
                return False
            if word.lower() in _ALSO_WORDS and (following.isupper() or following in "¿¡"):
                return True
        # The library never splits inside or just after brackets and quotes, so it sees none.
        plain = _ENCLOSING.sub(" ", sentence[-_CONTEXT:]).rstrip()
        found = segment(
            self._language, f"{plain}{mark} {following if following.isalnum() else 'A'}"
        )
        return len(found) > 1 and len(found[-1].strip()) == 1

    def _is_short_form(self, word: str, following: str) -> bool:
        """Initials and abbreviations in any script, which the library knows for few."""
        if word.isdigit():
            return len(word) <= 2 and self._language in _DOTTED_ORDINALS
        letters = "".join(c for c in word if unicodedata.category(c)[0] != "M")
        if following.islower() and (len(letters) <= 4 or word.endswith(".")):
            return True
        parts = letters.split(".")
        if len(parts) > 1:
            return all(part.isalpha() and len(part) <= 2 for part in parts)
        return len(letters) == 1 and letters.isalpha() and not _is_wide(letters)


def _inside_markup(text: str) -> bool:
    """In a link, a tag or inline code."""
    return (
        text.rfind("[") > text.rfind("]")
        or text.rfind("](") > text.rfind(")")
        or text.count("`") % 2 == 1
        or bool(_OPEN_TAG.match(text, max(0, text.rfind("<"))))
    )


def _joined(last: str, following: str) -> bool:
    """Whether the two may belong to one grapheme."""
    return (
        unicodedata.category(following) in ("Mn", "Mc", "Me", "Cf", "Sk", "Lm")
        or last == "\u200d"
        or following in "ำຳ"
        or unicodedata.combining(last) == 9  # A virama, which ties two consonants.
        or "\u1160" <= following <= "\u11ff"
        or all("\U0001f1e6" <= each <= "\U0001f1ff" for each in (last, following))
    )


def _is_wide(character: str) -> bool:
    return unicodedata.east_asian_width(character) == "W"


def _unspaced(character: str) -> bool:
    """A letter of a script that puts no space between words."""
    return character.isalpha() and (_is_wide(character) or "\u0e01" <= character <= "\u0e30")
