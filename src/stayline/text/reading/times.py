"""Times of day."""

import re
from functools import partial

from stayline.text.reading.locale import END, START, Locale, following, preceding
from stayline.text.reading.numbers import english, english_pairs, spanish
from stayline.text.spoken import Rule

_HOUR = r"(?:2[0-3]|[01]?\d)"
_HALF = r"(?:[ap]m\b|[AP]M\b|[apAP]\.\s?[mM]\b)"
_TIME = rf"{_HOUR}(?::[0-5]\d(?:\s?{_HALF})?|\s?{_HALF})"
_DASH = r"\s?[-–]\s?"
_NOT_A_CLOCK = re.compile(r"(?i)\b(?:ratio|scale|odds|mix|dilut\w+|escala|proporción)\b")


def rules(locale: Locale) -> list[Rule]:
    span = rf"{START}({_TIME}\.?|{_HOUR}){_DASH}(?={_TIME})"
    time = rf"""{START}(?P<hour>{_HOUR})(?::(?P<minute>[0-5]\d))?
        (?:\s?(?P<half>{_HALF})|(?P<hours>\s?h(?:rs?)?\b)?{END})"""
    return [
        (re.compile(span), partial(_span, locale)),
        (re.compile(time, re.VERBOSE), locale.pick(_english, _spanish)),
    ]


def _span(locale: Locale, match: re.Match[str]) -> str | None:
    if match[1].isdecimal() and match[0][-1].isspace():
        return None  # As in "Room 4 - 10:30".
    return f"{match[1]} {locale.pick('to', 'a')} "


def _parts(match: re.Match[str]) -> tuple[int, int, str] | None:
    half = match["half"] or ""
    if not half and (
        not match["minute"] or _NOT_A_CLOCK.search(preceding(match) + following(match))
    ):
        return None
    # In lower case and with no dots, "am" is read as the verb.
    said = f" {half if '.' in half else half.upper()}" if half else ""
    return int(match["hour"]), int(match["minute"] or 0), said


def _english(match: re.Match[str]) -> str | None:
    if not (parts := _parts(match)) or match["hours"]:
        return None
    hour, minute, half = parts
    if not half and (not hour or re.match(r" (?:min|sec|hour)", following(match))):
        return None  # A length of time, or it may be.
    if minute or hour > 12:
        return english_pairs(hour, minute) + half
    said_next = following(match).startswith((" o'clock", " o’clock", " noon", " midnight"))
    return english(hour) + (half or ("" if said_next else " o'clock"))


def _spanish(match: re.Match[str]) -> str | None:
    if not (parts := _parts(match)):
        return None
    hour, minute, half = parts
    clock = half or match["hours"] or len(match["hour"]) == 2
    if not clock and not re.search(r"(?i)\b(?:las?|de|a) \Z", preceding(match)):
        return None
    if re.match(r" (?:min|seg)", following(match)):
        return None
    said = spanish(hour, "f") + (f" y {spanish(minute)}" if minute else "")
    if minute or half or following(match).startswith((" horas", " en punto", " de la", " del")):
        return said + half
    return f"{said} horas" if hour > 12 or not hour else f"{said} en punto"
