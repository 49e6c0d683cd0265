"""E-mail, web and street addresses."""

import re
from functools import partial

from stayline.text.reading.locale import Locale, following
from stayline.text.spoken import Rule

_HOST = r"(?:[\w-]{1,63}\.){1,8}"
_PATH = r"(?::\d{1,5})?(?:[/?#][^\s<>\"]*[\w/])?/?"
# With no scheme, only a well-known ending tells a site from a file or a missing space.
_ENDINGS = "com|org|net|edu|gov|gob|info|io|ai|app|dev|co|uk|ca|au|eu|es|mx|ar|cl|de|fr"
_ADDRESS = re.compile(
    rf"""(?<![\w.+@/-])(?: (?:mailto:)?[\w.+-]{{1,64}}@{_HOST}[^\W\d_]{{2,24}}
                         | (?:https?://|www\.)(?:{_HOST})?[\w-]{{1,63}}{_PATH}
                         | {_HOST}(?:{_ENDINGS})(?![\w-]|\.\w){_PATH})""",
    re.VERBOSE,
)
_SYMBOLS = {
    ".": ("dot", "punto"),
    "@": ("at", "arroba"),
    "/": ("slash", "barra"),
    "-": ("dash", "guion"),
    "_": ("underscore", "guion bajo"),
    "+": ("plus", "más"),
    ":": ("colon", "dos puntos"),
    "?": ("question mark", "interrogación"),
    "=": ("equals", "igual"),
    "&": ("ampersand", "ampersand"),
    "#": ("hash", "almohadilla"),
    "%": ("percent", "por ciento"),
    "~": ("tilde", "virgulilla"),
    "www": ("W W W", "uve doble uve doble uve doble"),
}
_STREETS = {
    "St": "Street",
    "Dr": "Drive",
    "Ave": "Avenue",
    "Blvd": "Boulevard",
    "Rd": "Road",
    "Ln": "Lane",
    "Ct": "Court",
    "Pl": "Place",
    "Sq": "Square",
    "Hwy": "Highway",
    "Pkwy": "Parkway",
}
_COMPASS = {"N": "North", "S": "South", "E": "East", "W": "West"}
_COMPASS |= {a + b: _COMPASS[a] + _COMPASS[b].lower() for a in "NS" for b in "EW"}
_STREET = re.compile(
    rf"""\b(?:(?P<house>\d{{1,6}}[A-Z]?[ ])(?:(?P<side>{"|".join(_COMPASS)})\.?[ ])?)?
        (?P<name>(?:(?:[A-Z][a-z]{{1,20}}|\d{{1,3}}(?:st|nd|rd|th))[ ]){{1,3}})
        (?P<kind>{"|".join(_STREETS)})\b(?P<dot>\.)?""",
    re.VERBOSE,
)
_EN_SHORT = {r"Apt\.?(?= #?\d)": "Apartment", r"Ste\.?(?= #?\d)": "Suite", r"No\.(?=\d)": "number "}
_ES_SHORT = {
    r"[Cc]/ ?(?=[A-ZÁÉÍÓÚ]|del? )": "calle ",
    r"[Aa]v(?:da)?\.(?= \w)": "avenida",
    r"[Pp]za\.(?= \w)": "plaza",
    r"[Cc]tra\.(?= \w)": "carretera",
    r"(?:[Nn]\.?[º°]|[Nn]úm\.) ?(?=\d)": "número ",
    r"s/n\b": "sin número",
    r"C\. ?P\.(?= \d)": "código postal",
    r"[Dd]e?pto\.(?= \w)": "departamento",
}


def rules(locale: Locale) -> list[Rule]:
    short = locale.pick(_EN_SHORT, _ES_SHORT)
    found: list[Rule] = [(_ADDRESS, partial(_address, locale))]
    found += [(re.compile(rf"(?<![\w/°]){written}"), said) for written, said in short.items()]
    return found if locale.spanish else [*found, (_STREET, _street)]


def _address(locale: Locale, match: re.Match[str]) -> str:
    address = re.sub(r"\A(?:https?://|mailto:)", "", match[0]).rstrip("/")
    return " ".join(
        locale.pick(*_SYMBOLS[part]) if part in _SYMBOLS else part
        for each in re.findall(r"[^\W\d_]+|.", address)
        for part in [locale.digits(each) if each.isdecimal() else each]
    )


def _street(match: re.Match[str]) -> str | None:
    after = following(match)
    name_follows = re.match(r" (?!Apartment|Suite|Unit|[NS][EW]\b)[A-Z]", after)
    if match["kind"] in ("St", "Dr") and name_follows:
        return None  # Saint, or Doctor.
    side = f"{_COMPASS[match['side']]} " if match["side"] else ""
    stop = "." if match["dot"] and (name_follows or not after.strip()) else ""
    return f"{match['house'] or ''}{side}{match['name']}{_STREETS[match['kind']]}{stop}"
