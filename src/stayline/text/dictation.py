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
    not_a_dot: str
    time: str
    pronouns: str  # Number words that are mostly something else, when they stand alone.
    is_: str
    requests: str
    confirms: str
    phone: str
    card: str
    postcode: str
    short: str  # Asks for a number that may well have three digits.
    day: str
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
    not_a_dot=r"\b(the|polka) dot\b",
    time=r"(?<![a-z.])[ap]\.?m|o'clock",
    pronouns="(the )?((first|second|third) )?one|(one )?second|first|oh|double|triple",
    is_="is|it's",
    requests=r"\b(give|tell|say|spell|read|enter|need|provide|repeat|confirm)\b",
    confirms=r"(and |so |just to confirm )?(is|was) (?!there)",
    phone=r"(phone|mobile|cell|contact|callback|best) number|telephone|number to (reach|call)",
    card="card number",
    postcode=r"zip ?code|(your|my) zip\b",
    short="(house|street|apartment|flat|room|flight) number|room|flight|what time|how (much|many)",
    day="(what|which) (day|date)|when (would|do|are|will|can)",
    birth="date of birth|birth ?date|when (were|was) .*born|born on",
    email=r"e ?mail address|\b(your|what|which|best) (\w+ )?e ?mail|^(and )?(the )?e ?mail",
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
    not_a_dot=r"\b(en|el|un|al) punto\b|\bpunto de \w",
    time="en punto",
    pronouns="uno|primero|doble|triple",
    is_="es|el",
    requests=r"\b(d[ií]g?a?me|d[ée]me|dame|indi|deletre|necesit|introdu|repit|confirm|facil)",
    confirms="(y )?es (este|ese|su|tu) ",
    phone="(número de|su|tu|mi|un|^(y )?el) (teléfono|móvil|celular)|^teléfono",
    card="número de (su |tu |la )?tarjeta",
    postcode="código postal",
    short="número de (su |tu |la )?(casa|calle|piso)|habitación|vuelo|qué hora|cuánt[oa]",
    day="qué (día|fecha)",
    birth="fecha de nacimiento|cuándo naci|nací el",
    email="(dirección de|su|tu|qué|^(y )?el) (correo|e ?mail)|^(correo|e ?mail)",
    spell="deletre",
    digits=r"(\w+) (dígitos|cifras)",
)
_LANGUAGES = {"en": _ENGLISH, "es": _SPANISH}

_NUMERAL = re.compile(r"(\d+)(st|nd|rd|th)?")
_DOMAINS = "com|org|net|edu|gov|io|uk|ca|au|de|es|fr|mx|us|info|me|ai|app|dev"
_SHORTEST_PHONE, _WHOLE_PHONE, _SHORTEST_CARD, _WHOLE_CARD, _POSTCODE = 7, 10, 13, 16, 5
_PREFIXES = re.compile(r"[01]\d*|zero|oh|o|one|cero|uno")  # Before a phone number, it adds a digit.
_CENTURIES = ("19", "nineteen")
_PRICE_OR_TIME = r"[$€£]\d[\d,.]*|\b\d\d?:\d\d"
_GROUPS = (3, 6)  # A North American phone number pauses after these.
_FEWEST_LETTERS = 4
_BARE_ANSWER_WORDS = 3


def progress(text: str, asked: str, language: str) -> Progress | None:
    """`asked` is the agent's last question. None means that `text` does not end in such a value."""
    known, words = _LANGUAGES.get(language[:2].lower(), _ENGLISH), spoken_words(text)
    if not words:
        return None
    text, question = text.lower().rstrip(" .,!"), _request(asked, known)
    if re.search(rf"({_PRICE_OR_TIME})$", text):
        return Progress.NUMBER
    if (time := re.search(rf"({known.time})$", text)) and _last_run(
        spoken_words(text[: time.start()]), known
    ):
        return Progress.COMPLETE
    return (
        _address(text, len(words), bool(re.search(known.email, question)), known)
        or _spelling(words, bool(re.search(known.spell, question)), known)
        or _number(words, question, known)
    )


def _request(asked: str, known: _Language) -> str:
    """Its words, unless it asks for no value: "I've sent an email", "Is your zip code 15205?"."""
    words = " ".join(spoken_words(asked))
    asks = not re.match(known.confirms, words) if "?" in asked else re.search(known.requests, words)
    return words if asks else ""


def _address(text: str, word_count: int, asked: bool, known: _Language) -> Progress | None:
    """An email address or a web site, written out or as a recogniser joins it up."""
    text = re.sub(known.not_a_dot, "", text)
    dot = rf"(\.(?=\w)|\b{known.dot}\W+)"
    if re.search(rf"{dot}({_DOMAINS})$", text):
        return Progress.COMPLETE
    if re.search(rf"@[\w-]+(\.[\w-]+)+$|\b{known.at} [\w-]+ ?{dot}[a-z]{{2}}$", text):
        return Progress.NUMBER  # The "co" of "co.uk" looks like an end too.
    spelled_out = re.search(rf"(@\w*|\b({known.dot}|underscore))(\W+\w+){{0,4}}$", text)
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


def _number(words: list[str], question: str, known: _Language) -> Progress | None:
    run = _last_run(words, known)
    before = words[: len(words) - len(run)]
    introduced = not before or re.fullmatch(known.is_, before[-1])
    if not run or (re.fullmatch(known.pronouns, " ".join(run)) and not introduced):
        return None
    if re.fullmatch(known.repeaters, run[-1]):
        return Progress.LIKELY_PARTIAL
    topic = f"{question} {_named(' '.join(before), known)}"
    sizes, birth = _sizes(run, known), bool(re.search(known.birth, topic))
    month, rounded = (any(re.fullmatch(p, w) for w in run) for p in (known.months, known.rounds))
    digits = sum(sizes)
    if month and (sizes or birth):
        if re.fullmatch(known.rounds, run[-1]):
            return Progress.LIKELY_PARTIAL  # "Two thousand" may go on "and four".
        if rounded or digits > 4:
            return Progress.COMPLETE
        if digits > 2 and not (birth and run[-1] in _CENTURIES):
            return Progress.NUMBER
        if birth:
            return Progress.PARTIAL
        return Progress.NUMBER if re.search(known.day, topic) else Progress.LIKELY_PARTIAL
    if not sizes or rounded:
        return Progress.NUMBER if rounded else None
    if birth:
        whole = len(sizes) > 2 or digits > 3 + (len(sizes) > 1)
        return Progress.NUMBER if whole else Progress.PARTIAL
    if expected := _expected_digits(topic, run[0], known):
        if digits < expected[0]:
            return Progress.PARTIAL
        return Progress.COMPLETE if digits == expected[1] else Progress.NUMBER
    a_group = digits in _GROUPS and not re.search(known.short, topic)
    return Progress.LIKELY_PARTIAL if a_group else Progress.NUMBER


def _named(before: str, known: _Language) -> str:
    """The caller may say what the value is, just before it: "my zip code is"."""
    kinds = (known.phone, known.card, known.postcode, known.short, known.birth)
    near = re.search(rf"({'|'.join(kinds)})( \S+){{0,3}}$", before)
    return " ".join(found[0] for found in (near, re.search(known.digits, before)) if found)


def _last_run(words: list[str], known: _Language) -> list[str]:
    """The words of the number or date that these end with."""
    parts = "|".join(
        (known.units, known.teens, known.tens, known.rounds, known.months, known.repeaters)
    )
    belongs = re.compile(f"{_NUMERAL.pattern}|{parts}|{known.joiners}").fullmatch
    run = [*takewhile(belongs, words[::-1])][::-1]
    return [] if run and re.fullmatch(known.joiners, run[-1]) else run


def _sizes(run: list[str], known: _Language) -> list[int]:
    """How many digits each of its numbers has."""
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
    return sizes


def _expected_digits(topic: str, first: str, known: _Language) -> tuple[int, int] | None:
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
    if not re.search(known.phone, topic):
        return None
    prefix = bool(_PREFIXES.fullmatch(first))
    return _SHORTEST_PHONE + prefix, _WHOLE_PHONE + prefix
