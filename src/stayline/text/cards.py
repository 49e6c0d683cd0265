"""Finds payment card numbers in text, whether typed, or transcribed as figures or as words."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

Span = tuple[int, int]

_UNITS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen",
    "cero uno dos tres cuatro cinco seis siete ocho nueve diez once doce trece catorce quince "
    "dieciséis diecisiete dieciocho diecinueve veinte veintiuno veintidós veintitrés veinticuatro "
    "veinticinco veintiséis veintisiete veintiocho veintinueve",
)
_TENS = {
    word: str(number)
    for words in (
        "twenty thirty forty fifty sixty seventy eighty ninety",
        "veinte treinta cuarenta cincuenta sesenta setenta ochenta noventa",
    )
    for number, word in zip(range(20, 100, 10), words.split(), strict=True)
}
_NUMBERS = {w: str(n) for words in _UNITS for n, w in enumerate(words.split())} | _TENS
_NUMBERS |= {"oh": "0", "o": "0"}
_REPEATS = {"double": 2, "triple": 3, "doble": 2}
_PASSED_OVER = {"y", "um", "uh", "eh", "dash"}

_TOKEN = re.compile(r"\d+|[^\W\d_]+")
_GAP = re.compile(r"(?:[,.?!]|\.\.\.|…)?[ \t\xa0\u2009\u202f]{1,2}|[ ]?[-‐‑–][ ]?")
_THEN = r"(?:\s{0,2}[-‐‑–—./_]\s{0,2}|(?:,|\.\.\.|…)?\s{1,3})"
_FOURS, _WITH_SIX = rf"{_THEN}(\d{{4}})" * 3, rf"{_THEN}(\d{{6}}){_THEN}(\d{{4,5}})"
# In one piece, or in the groups that cards have. They may overlap, so only a digit is consumed.
_PRINTED = re.compile(
    rf"(\d)(?<![\d+].)(?<!\d\..)(?=(?:(\d{{12,18}})|(\d{{3}})(?:{_FOURS}|{_WITH_SIX}))(?!\d)())"
)
_FRACTION_OR_PHONE = re.compile(r"(?:\d\.|\+)\Z")
# The first digits and the lengths that card networks use. Times, IMEIs and many ids have others.
_ISSUED = re.compile(
    r"(?=[3-9]|2[2-7]).{16}|4.{12}|3[0689].{12}|3[47].{13}|(?=4|3[05689]|220).{17,19}"
    r"|(?=5[06-9]|6|81).{13,19}"
)
_BEGUN = re.compile(r"[3-6]|2[2-7]")
_DOUBLED = str.maketrans("0123456789", "0246813579")
_BEGINNING, _MOSTLY, _LONGEST, _WITH_CODES = 6, 12, 19, 24
_WINDOW, _LONGEST_PRINTED, _LONGEST_SAID = 20_000, 40, 250
_MOST_DICTATED = 32  # Room for an expiry date and a security code, or a false start.
_MOST_GROUPS, _LONGEST_DICTATION = 1_000, 40_000  # Past these, a text is data, and not speech.


@dataclass(slots=True)
class _Group:
    """Digits that are written, or said, as one number."""

    digits: str
    start: int
    end: int


def card_spans(text: str) -> Iterator[Span]:
    """Where each Luhn-valid number is, and any that the end of the text has cut short."""
    if len(text) < _LONGEST_SAID and _most_digits(text) < _MOSTLY:  # As in nearly every sentence.
        return
    for at in range(0, len(text), _WINDOW):  # No other thread can run during one search.
        for printed in _PRINTED.finditer(text, at, at + _WINDOW + _LONGEST_PRINTED):
            digits = _in_ascii("".join(printed.groups("")))
            if printed.start() < at + _WINDOW and _is_card(digits):
                yield printed.start(), printed.end(_PRINTED.groups)
    if len(text) <= _LONGEST_DICTATION:
        yield from _dictated(text)


def may_go_on(text: str) -> bool:
    """Whether it ends in what may be a card's number, so that the next fragment belongs with it."""
    text = text[-_LONGEST_SAID:]
    if not (runs := list(_runs(text))):
        return False
    digits, after = (
        "".join(g.digits for g in runs[-1]),
        _TOKEN.findall(text.lower(), runs[-1][-1].end),
    )
    known = (*_NUMBERS, *_REPEATS, *_PASSED_OVER)  # A fragment may end inside a word.
    ends_so = len(after) <= 2 and all(any(w.startswith(each) for w in known) for each in after)
    return ends_so and _BEGINNING <= len(digits) < _MOST_DICTATED and bool(_BEGUN.match(digits))


def _most_digits(text: str) -> int:
    tokens = _TOKEN.findall(text.lower())
    words = sum(map(_NUMBERS.__contains__, tokens)) + sum(map(_REPEATS.__contains__, tokens))
    return 2 * words + sum(map(len, filter(str.isdecimal, tokens)))


def _dictated(text: str) -> Iterator[Span]:
    for run in _runs(text):
        if _FRACTION_OR_PHONE.search(text, max(run[0].start - 2, 0), run[0].start):
            run = run[1:] if text[run[0].start - 1] == "." else []
        sizes = [len(group.digits) for group in run]
        if sum(sizes) < _MOSTLY:
            continue
        digits, offsets = "".join(group.digits for group in run), [0, *accumulate(sizes)]
        for first, last in _candidates(sizes):
            if _is_card(digits[offsets[first] : offsets[last]]):
                yield run[first].start, run[last - 1].end
        cut_short = _is_unfinished(digits, sizes) and not _TOKEN.search(text, run[-1].end)
        if cut_short or _runs_on(digits, sizes):
            yield run[0].start, run[-1].end


def _candidates(sizes: list[int]) -> Iterator[tuple[int, int]]:
    """Ranges of groups. One number in ten passes Luhn's check by chance, so not every range."""
    count, total = len(sizes), sum(sizes)
    if total <= _LONGEST:
        yield 0, count
    for size, length in ((1, 16), (1, 15), (2, 8)) if total <= _MOST_DICTATED else ():
        for first in (0, max(count - length, 0)):
            if sizes[first : first + length] == [size] * length:
                yield first, first + length


def _is_card(digits: str) -> bool:
    if not _ISSUED.fullmatch(digits):
        return False
    summed = digits[::-2] + digits[-2::-2].translate(_DOUBLED)
    return (sum(summed.encode()) - ord("0") * len(summed)) % 10 == 0


def _runs_on(digits: str, sizes: list[int]) -> bool:
    """A recogniser may write a card's number, expiry date and security code as one."""
    if not (_LONGEST <= len(digits) <= _WITH_CODES and max(sizes) > 4 and _BEGUN.match(digits)):
        return False
    return _is_card(digits[:16]) or _is_card(digits[:15])


def _is_unfinished(digits: str, sizes: list[int]) -> bool:
    """Most of a card's number, read out digit by digit or in fours."""
    even = set(sizes[:-1]) in ({1}, {4}) and sizes[-1] <= sizes[0]
    return even and len(digits) < 16 and bool(_BEGUN.match(digits))


def _runs(text: str) -> Iterator[list[_Group]]:
    """Groups that follow each other with only a space, a dash or a pause's mark between."""
    run: list[_Group] = []
    end, before, count = 0, "", 0
    for token in _TOKEN.finditer(text):
        word = token[0].lower()
        digits = _in_ascii(word) if word.isdecimal() else _NUMBERS.get(word)
        if not (digits or word in _REPEATS or word in _PASSED_OVER):
            if run:
                yield run
            run, before = [], ""
            continue
        if (count := count + 1) > _MOST_GROUPS:
            return
        if run and not _continues(run[-1].digits, text[end : token.start()], digits or ""):
            yield run
            run, before = [], ""
        start, end = token.span()
        if not digits:
            before = word if word in _REPEATS else before
            continue
        if before in _TENS and word.isalpha() and "1" <= digits <= "9" and len(digits) == 1:
            run[-1].digits, run[-1].end = run[-1].digits[0] + digits, end
        else:
            run += [_Group(digits, start, end) for _ in range(_REPEATS.get(before, 1))]
        before = word
    if run:
        yield run


def _continues(last: str, gap: str, digits: str) -> bool:
    """A bare full stop or comma is mostly a price's or a CSV file's."""
    if gap in (".", ","):
        return len(last) == len(digits) and len(digits) in ((1, 4) if gap == "." else (1,))
    return gap == " " or bool(_GAP.fullmatch(gap))


def _in_ascii(digits: str) -> str:
    return digits if digits.isascii() else str(int(digits[:_MOST_DICTATED])).zfill(len(digits))
