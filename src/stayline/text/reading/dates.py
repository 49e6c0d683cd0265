"""Dates."""

import re
from functools import partial

from stayline.text.reading import scales, units
from stayline.text.reading.locale import END, START, Locale, counts_something, following, preceding
from stayline.text.reading.numbers import english, english_ordinal, english_pairs, listed, spanish
from stayline.text.spoken import Rule

_EN_MONTHS = listed(
    "January February March April May June July August September October November December"
)
_ES_MONTHS = listed(
    "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre"
)
_LENGTHS = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
_BY_ABBREVIATION = {name[:3]: name for name in _EN_MONTHS}
_MONTH = "|".join([*_EN_MONTHS, "Sept", *_BY_ABBREVIATION])
_DAY = r"(?:3[01]|[12]\d|0?[1-9])"
_YEAR = r"(?:1[5-9]|2[01])\d\d"
_DAYS = rf"(?P<day>{_DAY})(?:st|nd|rd|th)?(?:[-–](?P<last>{_DAY})(?:st|nd|rd|th)?)?"
_NOT_A_DAY = re.compile(
    rf"\s?[%€£](?!\d)| ?[ap]\.?m\b| {scales.WORDS}|{units.NAMED}| (?:USD|EUR|GBP|INR)\b"
)
_DAY_FIRST_IN_ENGLISH = {"AU", "GB", "IE", "IN", "NZ"}


def rules(locale: Locale) -> list[Rule]:
    iso = rf"{START}({_YEAR})([-/])(\d\d)\2(\d\d)(?:(T)(?=\d\d:)|{END})"
    numeric = rf"{START}(\d\d?)([-/.])(\d\d?)\2({_YEAR}){END}"
    found: list[Rule] = [
        (re.compile(iso), partial(_iso, locale)),
        (re.compile(numeric), partial(_numeric, locale)),
    ]
    if not locale.spanish:
        year = rf"(?:,? (?P<year>{_YEAR}))?{END}"
        found += [
            (re.compile(rf"\b(?P<month>{_MONTH})(?P<dot>\.)? {_DAYS}{year}"), _month_first),
            (re.compile(rf"{START}{_DAYS} (?P<month>{_MONTH}){year}"), _day_first),
        ]
    return found


def _iso(locale: Locale, match: re.Match[str]) -> str | None:
    said = _date(locale, int(match[1]), int(match[3]), int(match[4]))
    return f"{said}, " if said and match[5] else said


def _numeric(locale: Locale, match: re.Match[str]) -> str | None:
    first, second, year = int(match[1]), int(match[3]), int(match[4])
    month_first, day_first = _date(locale, year, first, second), _date(locale, year, second, first)
    if not month_first or not day_first or first == second:
        return month_first or day_first
    if locale.spanish:
        return None if locale.region in ("US", "PR") else day_first
    if locale.region == "US":
        return month_first
    return day_first if locale.region in _DAY_FIRST_IN_ENGLISH else None


def _date(locale: Locale, year: int, month: int, day: int) -> str | None:
    if not (1 <= month <= 12 and 1 <= day <= _LENGTHS[month - 1]):
        return None
    if locale.spanish:
        return f"{spanish(day)} de {_ES_MONTHS[month - 1]} de {spanish(year)}"
    return f"{_EN_MONTHS[month - 1]} {english_ordinal(day)}, {_year(year)}"


def _month_first(match: re.Match[str]) -> str | None:
    counts = counts_something(match) or _NOT_A_DAY.match(following(match))
    if match["year"] and _NOT_A_DAY.match(following(match)):
        return None  # As in "On May 5, 2000 dollars went out".
    if (match["dot"] and match["month"] in _EN_MONTHS) or (counts and not match["year"]):
        return None  # As in "In March 5 people left".
    return f"{_BY_ABBREVIATION[match['month'][:3]]} {_days(match)}{_year_of(match)}"


def _day_first(match: re.Match[str]) -> str | None:
    if match["month"] not in _EN_MONTHS and not match["year"]:
        return None  # Jan may be a person.
    article = "" if preceding(match).lower().endswith("the ") else "the "
    return f"{article}{_days(match)} of {_BY_ABBREVIATION[match['month'][:3]]}{_year_of(match)}"


def _days(match: re.Match[str]) -> str:
    return " to ".join(english_ordinal(int(day)) for day in match.group("day", "last") if day)


def _year_of(match: re.Match[str]) -> str:
    return f", {_year(int(match['year']))}" if match["year"] else ""


def _year(year: int) -> str:
    return english(year) if 2000 <= year < 2010 else english_pairs(*divmod(year, 100))
