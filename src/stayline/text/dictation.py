"""Whether a caller who is giving a number, a date, a spelling or an address has given all of it.

People pause between the groups of a phone number, and recognisers end each with a full stop. So
only the shape of the value, and what was asked for, can tell a part from the whole.
"""

import re
from dataclasses import dataclass
from enum import Enum, auto
from itertools import takewhile

from stayline.text.words import spoken_words


class Progress(Enum):
    PARTIAL = auto()
    LIKELY_PARTIAL = auto()
    NUMBER = auto()  # Of no known length.
    SPELLING = auto()
    COMPLETE = auto()


@dataclass(frozen=True, slots=True)
class _Language:
    units: str
    teens: str
    tens: str
    rounds: str  # After one, the count of digits is not known.
    months: str
    joiners: str
    repeaters: str
    at: str
    dot: str
    phone: str
    card: str
    postcode: str
    house: str
    birth: str
    email: str
    spell: str
    digits: str


_ENGLISH = _Language(
    units="zero|oh|o|one|two|three|four|five|six|seven|eight|nine"
    "|first|second|third|fourth|fifth|sixth|seventh|eighth|ninth",
    teens="(ten|eleven|(thir|four|fif|six|seven|eigh|nine)teen)(th)?|twelve|twelfth",
    tens="(twen|thir|for|fif|six|seven|eigh|nine)t(y|ieth)",
    rounds="hundred|thousand",
    months="january|february|march|april|may|june|july|august|september|october|november|december",
    joiners="dash|slash|of|the",
    repeaters="double|triple",
    at="at",
    dot="dot",
    phone=r"(phone|mobile|cell|contact|callback|best) number|telephone|number to (reach|call)",
    card="card number",
    postcode="zip",
    house="(house|street|apartment|flat|room) number",
    birth=r"date of birth|birth ?date|born\b",
    email="e ?mail",
    spell="spell",
    digits=r"(\w+) digits?\b",
)
_SPANISH = _Language(
    units="cero|uno|dos|tres|cuatro|cinco|seis|siete|ocho|nueve|primero",
    teens=r"diez|once|doce|trece|catorce|quince|dieci\w+|veinti\w+|veinte",
    tens="treinta|cuarenta|cincuenta|sesenta|setenta|ochenta|noventa",
    rounds=r"cien|\w*cient[oa]s?|quinient[oa]s|mil",
    months="enero|febrero|marzo|abril|mayo|junio|julio|agosto|septiembre|octubre|noviembre"
    "|diciembre",
    joiners="guion|barra|de|del|y",
    repeaters="doble|triple",
    at="arroba",
    dot="punto",
    phone="teléfono|móvil|celular",
    card="número de (su |tu |la )?tarjeta",
    postcode="código postal",
    house="número de (su |tu |la )?(casa|calle|piso|habitación)",
    birth="nacimiento|naci(ó|ste)|nací",
    email="correo|e ?mail",
    spell="deletre",
    digits=r"(\w+) (dígitos|cifras)",
)
_LANGUAGES = {"en": _ENGLISH, "es": _SPANISH}

_NUMERAL = re.compile(r"(\d+)(st|nd|rd|th)?")
_DOMAINS = "com|org|net|edu|gov|io|uk|ca|au|de|es|fr|mx|us|info|me|ai|app|dev"
_SHORTEST_PHONE, _WHOLE_PHONE, _SHORTEST_CARD, _WHOLE_CARD, _POSTCODE = 7, 10, 13, 16, 5
_GROUPS = (3, 6)  # A North American phone number pauses after these.
_FEWEST_LETTERS = 4
_BARE_ANSWER_WORDS = 3


def progress(text: str, asked: str, language: str) -> Progress | None:
    """`asked` is the agent's last question. None means that `text` does not end in such a value."""
    known, words = _LANGUAGES.get(language[:2].lower(), _ENGLISH), spoken_words(text)
    if not words:
        return None
    question = " ".join(spoken_words(asked))
    topic = f"{question} {' '.join(words)}"  # The caller may name it too: "my zip code is".
    return (
        _address(text.lower(), len(words), bool(re.search(known.email, question)), known)
        or _spelling(words, bool(re.search(known.spell, question)), known)
        or _number(words, topic, known)
    )


def _address(text: str, word_count: int, asked: bool, known: _Language) -> Progress | None:
    """An email address or a web site, written out or as a recogniser joins it up."""
    text = text.rstrip(" .,!")
    dot = rf"(\.(?=\w)|\b{known.dot}\W+)"
    if re.search(rf"{dot}({_DOMAINS})$", text):
        return Progress.COMPLETE
    if re.search(r"@[\w-]+(\.[\w-]+)+$", text):
        return Progress.NUMBER  # The "co" of "co.uk" looks like an end too.
    spelled_out = re.search(rf"(@|(?<!the )\b{known.dot}\b|\bunderscore\b)(\W*\w+){{0,4}}$", text)
    joined = re.search(rf"[a-z]{{2}}\.[a-z]{{2,}}(\W+{known.at}(\W+\w+)?)?$", text)
    begun = asked and (re.search(rf"\b{known.at}\W+\w+$", text) or word_count <= _BARE_ANSWER_WORDS)
    return Progress.PARTIAL if spelled_out or joined or begun else None


def _spelling(words: list[str], asked: bool, known: _Language) -> Progress | None:
    letters = list(takewhile(lambda w: len(w) == 1 and w.isascii() and w.isalpha(), words[::-1]))
    if all(re.fullmatch(known.units, letter) for letter in letters) and not (asked and letters):
        return Progress.SPELLING if asked and len(words) == 1 else None  # It joined the letters up.
    if len(letters) >= _FEWEST_LETTERS:
        return Progress.SPELLING
    return Progress.LIKELY_PARTIAL if asked or len(letters) > 1 else None


def _number(words: list[str], topic: str, known: _Language) -> Progress | None:
    if re.fullmatch(known.repeaters, words[-1]):
        return Progress.LIKELY_PARTIAL
    sizes, month, rounded = _last_numbers(words, known)
    digits, birth = sum(sizes), re.search(known.birth, topic)
    if month and (sizes or birth):
        if rounded or digits > 2:
            return Progress.COMPLETE if rounded or digits > 4 else Progress.NUMBER
        return Progress.PARTIAL if birth else Progress.LIKELY_PARTIAL
    if not sizes or rounded:
        return Progress.NUMBER if rounded else None
    if birth:
        return (
            Progress.NUMBER if len(sizes) > 2 or digits > 3 + (len(sizes) > 1) else Progress.PARTIAL
        )
    if expected := _expected_digits(topic, known):
        fewest, whole = expected
        return (
            Progress.PARTIAL
            if digits < fewest
            else Progress.COMPLETE
            if digits == whole
            else Progress.NUMBER
        )
    a_group = digits in _GROUPS and not re.search(known.house, topic)
    return Progress.LIKELY_PARTIAL if a_group else Progress.NUMBER


def _last_numbers(words: list[str], known: _Language) -> tuple[list[int], bool, bool]:
    """The digits in each number that the words end with, and if a month or "hundred" is there."""
    parts = "|".join(
        (known.units, known.teens, known.tens, known.rounds, known.months, known.repeaters)
    )
    belongs = re.compile(f"{_NUMERAL.pattern}|{parts}|{known.joiners}").fullmatch
    run = [*takewhile(belongs, words[::-1])][::-1]
    if not run or re.fullmatch(known.joiners, run[-1]):
        return [], False, False
    sizes: list[int] = []
    after_tens = False
    for word in run:
        if numeral := _NUMERAL.fullmatch(word):
            sizes.append(len(numeral[1]))
        elif re.fullmatch(f"{known.teens}|{known.tens}", word):
            sizes.append(2)
        elif re.fullmatch(known.repeaters, word):
            sizes.append(1 + (word == "triple"))
        elif re.fullmatch(known.units, word) and not after_tens:
            sizes.append(1)
        if not re.fullmatch(known.joiners, word):
            after_tens = bool(re.fullmatch(known.tens, word))
    month, rounded = (any(re.fullmatch(p, w) for w in run) for p in (known.months, known.rounds))
    return sizes, month, rounded


def _expected_digits(topic: str, known: _Language) -> tuple[int, int] | None:
    """The fewest that can be the whole value, and how many surely are."""
    if counted := re.search(known.digits, topic):
        names = [unit for unit in known.units.split("|") if unit not in ("oh", "o")][:10]
        word = counted[1]
        if count := int(word) if word.isdecimal() else names.index(word) if word in names else 0:
            return count, count
    if re.search(known.card, topic):
        return _SHORTEST_CARD, _WHOLE_CARD
    if re.search(known.postcode, topic):
        return _POSTCODE, _POSTCODE
    return (_SHORTEST_PHONE, _WHOLE_PHONE) if re.search(known.phone, topic) else None
