"""Money, measures, percentages, ranges, ordinals and long numbers."""

import re
from collections.abc import Iterable
from functools import partial

from stayline.text.reading import numbers, scales, units
from stayline.text.reading.locale import (
    COUNTED,
    END,
    START,
    Amount,
    Locale,
    counts_something,
    following,
    preceding,
)
from stayline.text.reading.numbers import Gender, listed
from stayline.text.reading.units import Unit
from stayline.text.spoken import Rule

_NUMBER = r"(?:\d{1,3}(?:\s\d{3}(?!\d)){1,4}(?:[.,]\d{1,15})?|\d{1,15}(?:[.,]\d{1,15}){0,7}|\.\d+)"
_SIDES = (("low", "low_scale"), ("high", "scale"))
# A Spanish number agrees with its noun, and an ending alone does not tell a noun from a verb.
_NOUNS: dict[Gender, str] = {
    "m": "año artículo asiento adulto billete boleto cliente día dólar euro grado gramo huésped "
    "kilo kilómetro litro mensaje mes metro millón millone minuto niño paquete pasajero pedido "
    "peso producto punto segundo usuario centavo céntimo",
    "f": "cama caja cita entrada factura hora libra línea llamada maleta mesa milla noche página "
    "persona pieza plaza reserva semana tarjeta vez vece",
}
_GENDERS = {noun: gender for gender, nouns in _NOUNS.items() for noun in listed(nouns)}


def with_units(locale: Locale) -> list[Rule]:
    money, measures = units.currencies(locale), units.measures(locale)
    rates = measures | units.periods(locale)
    before = _any(symbol for symbol in money if not symbol.islower())
    # Written close up, a single letter is as likely a name: 5g, 1990s, a $5m deal.
    after = "|".join(
        rf"\s{symbol}" if len(symbol) == 1 and symbol.isalpha() else rf"\s?{re.escape(symbol)}"
        for symbol in sorted(money | measures, key=len, reverse=True)
        if not symbol.endswith(".")
    )
    # After a currency's symbol, m is a million and not a metre.
    scale = rf"(?(before)|(?![ ]?(?:m|mm|l|L)\b(?![ ]?(?:{before})))){scales.PATTERN}"
    pattern = rf"""{START} (?P<sign>[-−+~≈]|(?<![^\s(])(?<!\d\s)–(?={before}))?
        (?:(?P<before>{before})\s?(?P<minus>[-−–])?)?
        (?:(?P<low>{_NUMBER}) (?P<low_scale>{scale})? (?:-|\s?–\s?) (?P=before)?)?
        (?P<high>{_NUMBER}) (?P<scale>{scale})?
        (?:(?:\sde(?=\s[dper]))?(?P<after>{after}))? (?:/(?P<rate>{_any(rates)}))? {END}"""
    shared = rf"""{START} (?P<sign>[-−])? (?P<before>{before})\s?(?P<low>{_NUMBER})
        \s(?P<joint>-|{locale.pick("to|or|and", "a|o|y|hasta")})\s (?P<again>(?P=before)\s?)?
        (?=(?P<high>{_NUMBER})(?P<scale>{scales.PATTERN}))"""
    # Each side has its own unit, as in 20 °C-25 °C.
    span = rf"(?<=\d)((?:{after})|/(?:{_any(rates)}))[-–](?=(?:{before})?{_NUMBER}\1)"
    return [
        (re.compile(span), lambda match: f"{match[1]} {locale.pick('to', 'a')} "),
        (re.compile(shared, re.VERBOSE), partial(_sharing_a_scale, locale)),
        (re.compile(pattern, re.VERBOSE), partial(_quantity, locale, money, measures, rates)),
    ]


def bare(locale: Locale) -> list[Rule]:
    """Short numbers are left as digits, which every voice reads."""
    ordinal = locale.pick(r"(\d{1,6})(?:st|nd|rd|th)", r"([1-9]\d?)(\.?)(º|ª|er)")
    side = r"[1-9]\d{0,2}(?:[.,]\d{3}){1,3}|[1-9]\d{0,3}|0"
    return [
        (re.compile(rf"{START}{ordinal}{END}"), locale.pick(_english_ordinal, _spanish_ordinal)),
        (re.compile(rf"{START}({side})([-–])({side}){END}"), partial(_range, locale)),
        (re.compile(rf"{START}[-−](?=\d)(?<![^\s(].)"), locale.pick("minus ", "menos ")),
        (re.compile(rf"{START}(?<!\d ){_NUMBER}{END}"), partial(_number, locale)),
    ]


def _any(symbols: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(symbols, key=len, reverse=True)))


def _sharing_a_scale(locale: Locale, match: re.Match[str]) -> str | None:
    """In "$1.5 to 2 million", the first is millions too. The symbol is left for the second."""
    low, high, joint = locale.parse(match["low"]), locale.parse(match["high"]), match["joint"]
    if not low or not high or low[:2] >= high[:2]:
        return None
    if joint in ("and", "y") and joint != _to(locale, match):
        return None
    rest = match.string[match.end("scale") : match.end("scale") + 40]
    if not match["again"] and re.match(COUNTED, rest) and not re.match(units.NAMED, rest):
        return None  # As in "$5 to 10 million customers".
    sign = locale.pick("minus ", "menos ") if match["sign"] else ""
    joint = _to(locale, match) if joint == "-" else joint
    return f"{sign}{locale.say(low)} {joint} {match['before']}"


def _quantity(
    locale: Locale,
    money: dict[str, Unit],
    measures: dict[str, Unit],
    rates: dict[str, Unit],
    match: re.Match[str],
) -> str | None:
    before, after = match["before"], (match["after"] or "").strip()
    if (before and after in measures) or (not before and after.islower() and after in money):
        return None
    if not (unit := money.get(after or before) or measures.get(after)) or _is_unsure(locale, match):
        return None
    low_scale, scale = (_scale(locale, match, side, unit) for side in _SIDES)
    if low_scale is None or scale is None:
        return None
    modifies = not locale.spanish and _modifies_a_noun(match)
    said = _with_unit(locale, match["high"], scale, unit, modifies)
    if low := match["low"]:
        amount, upper = locale.parse(low), locale.parse(match["high"])
        if amount and upper and low_scale in ("", scale) and amount[:2] >= upper[:2]:
            return None  # It may be a subtraction.
        has_cents = unit.cent and amount and amount.decimals and not scale
        first = _with_unit(locale, low, low_scale, unit) if has_cents else None
        said = f"{first or _figure(locale, low, low_scale)} {_to(locale, match)} {said}"
    if rate := match["rate"]:
        said += f" {locale.pick('per', 'por')} {rates[rate].one}"
    signs = locale.pick(("minus", "plus", "about"), ("menos", "más", "aproximadamente"))
    sign = match["minus"] or match["sign"]
    return f"{signs[{'+': 1, '~': 2, '≈': 2}.get(sign, 0)]} {said}" if sign else said


def _is_unsure(locale: Locale, match: re.Match[str]) -> bool:
    """Whether the amount may go on past the match, or the match holds more than the amount."""
    if not locale.spanish and " " in match["high"] + (match["low"] or ""):
        return True  # As in "$5 100 times".
    if match["after"] == " m" and counts_something(match):
        return True  # As in "5 m users".
    return not match["after"] and not match["rate"] and bool(scales.FOLLOWS.match(following(match)))


def _scale(locale: Locale, match: re.Match[str], side: tuple[str, str], unit: Unit) -> str | None:
    figure, written = match.group(*side)
    if not written:
        return ""
    if not unit.is_money and not re.search(scales.WORDS, written):
        return None  # 5k km
    return scales.said(locale, written, locale.parse(figure), of_rupees=unit.one == "rupee")


def _with_unit(locale: Locale, written: str, scale: str, unit: Unit, modifies: bool = False) -> str:
    amount = locale.parse(written)
    if amount and unit.cent and not scale and len(amount.decimals) in (1, 2):
        cents = int(amount.decimals.ljust(2, "0"))
        parts = [(amount._replace(decimals=""), unit)] if amount.whole or not cents else []
        parts += [(Amount(cents), unit.cent)] if cents else []
        said = (
            _named(locale, locale.say(n, each.gender), each, modifies or n.whole == 1)
            for n, each in parts
        )
        return locale.pick(" " if modifies else " and ", " con ").join(said)
    one = modifies or bool(amount and amount[:2] == (1, "") and not scale)
    return _named(locale, _figure(locale, written, scale, unit.gender), unit, one)


def _named(locale: Locale, figure: str, unit: Unit, one: bool) -> str:
    of = (
        " de"
        if locale.spanish and figure.endswith(("llón", "llon", "llones", "ardo", "ardos"))
        else ""
    )
    return f"{figure}{of} {unit.one if one else unit.many}"


def _figure(locale: Locale, written: str, scale: str, gender: Gender = "") -> str:
    if not (amount := locale.parse(written)):
        return f"{written} {scale}".strip()
    if locale.spanish and amount[:2] == (1, "") and scale.split()[:1] in (["mil"], ["millones"]):
        return re.sub("^millones", "un millón", scale)
    return f"{locale.say(amount, 'm' if scale else gender)} {scale}".strip()


def _modifies_a_noun(match: re.Match[str]) -> bool:
    """As in "a $5 fee"."""
    article = re.search(r"\b(?:an?|An|^A) \Z", preceding(match))
    return bool(article and re.match(r" [a-z]", following(match)))


def _to(locale: Locale, match: re.Match[str]) -> str:
    between = preceding(match).lower().endswith(("between ", "entre "))
    return locale.pick("and", "y") if between else locale.pick("to", "a")


def _range(locale: Locale, match: re.Match[str]) -> str | None:
    """A hyphen also makes scores, sums and room numbers, so it needs something to count."""
    low, dash, high = match.groups()
    counts = re.match(r" (?:[a-zá-ú]+ )?(?:[a-zá-ú]{3,}s|people)\b", following(match))
    spans = re.search(r"(?i)\b(?:pages|ages|between|from|páginas|entre) \Z", preceding(match))
    least, most = (int(re.sub(r"\D", "", side)) for side in (low, high))
    years = 1500 < least < most < 2100
    if least < most and (dash == "–" or counts or spans or years):
        return f"{low} {_to(locale, match)} {high}"
    return None


def _english_ordinal(match: re.Match[str]) -> str:
    return numbers.english_ordinal(int(match[1]))


def _spanish_ordinal(match: re.Match[str]) -> str | None:
    number, dot, ending = int(match[1]), match[2], match[3]
    if ending == "º" and not dot and number > 10:
        return None  # Often typed for degrees.
    return numbers.spanish_ordinal(number, "f" if ending == "ª" else "m" if ending == "er" else "")


def _number(locale: Locale, match: re.Match[str]) -> str | None:
    written = match[0]
    if not (amount := locale.parse(written)) or re.fullmatch(r"(?:\d{1,3}\.){3}\d{1,3}", written):
        return None  # The second may be an IP address.
    gender = _gender(amount, following(match)) if locale.spanish else ""
    if " " in written and not gender and not written.endswith("000"):
        return None  # It may be several numbers.
    said = locale.say(amount, gender)
    if gender and said.endswith(("llón", "llones")):
        said += " de"
    plain = written.isdecimal() and len(written) <= 6
    # Voices read a decimal point well in English. In Spanish each knows only one region's mark.
    short = plain or (not locale.spanish and re.fullmatch(r"\d{0,4}\.\d+", written))
    return None if short and said == locale.say(amount) else said


def _gender(amount: Amount, after: str) -> Gender:
    if not (found := re.match(r" ([a-zá-úñ]+)", after)):
        return ""
    word = found[1]
    if word.endswith("s") == (amount.whole == 1) and word != "mes":
        return ""  # It does not agree, so it is not what is counted.
    if re.search(r"(?:[cs]ión|[cs]iones|[dt]ad|[dt]ades)\Z", word):
        return "f"
    forms = (word, word.removesuffix("s"), word.removesuffix("es"))
    return next((_GENDERS[form] for form in forms if form in _GENDERS), "")
