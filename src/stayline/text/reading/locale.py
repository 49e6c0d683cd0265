"""How a language and a region write numbers, and say them."""

import re
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from stayline.text.reading import numbers
from stayline.text.reading.numbers import Gender

T = TypeVar("T")

# No rule may take part of something longer, such as a version, a path or a file's name.
START = r"(?<![\w/\\@#$€£¥₹+])(?<!\w[.-])(?<!\d[,:'’])(?<!\.(?=\d))"
END = r"(?![\w@]|[.,:/'’-]\d|\.[a-z])"
COUNTED = r" (?:[a-zá-ú]{3,}s|people)\b"  # What looks like a plural.

_SPANISH_WITH_POINT = {"419", "DO", "GT", "HN", "MX", "NI", "PA", "PE", "PR", "SV", "US"}
_WHOLE = re.compile(r"0|[1-9]\d{0,14}|[1-9]\d{0,2}([.,\s])\d{3}(?:\1\d{3}){0,3}")
_IN_LAKHS = re.compile(r"[1-9]\d?(?:,\d\d){1,5},\d{3}")  # 1,25,000


class Amount(NamedTuple):
    whole: int
    decimals: str = ""
    mark: str = "."
    in_lakhs: bool = False


@dataclass(frozen=True, slots=True)
class Locale:
    spanish: bool
    region: str

    @classmethod
    def of(cls, tag: str) -> "Locale | None":
        language, *rest = re.split("[-_]", tag.upper())
        region = next((part for part in rest if len(part) in (2, 3)), "")
        return cls(language == "ES", region) if language in ("EN", "ES") else None

    def pick(self, english: T, spanish: T) -> T:
        return spanish if self.spanish else english

    def number(self, number: int, gender: Gender = "") -> str:
        return numbers.spanish(number, gender) if self.spanish else numbers.english(number)

    def digits(self, text: str) -> str:
        """One by one. Letters among them stay letters."""
        return " ".join(self.number(int(each)) if each.isdecimal() else each for each in text)

    def parse(self, written: str) -> Amount | None:
        """None if it is no number, or could be two: 1.250 in Spanish of no region."""
        readings = {mark: found for mark in ".," if (found := self._with_mark(written, mark))}
        if len({found[:2] for found in readings.values()}) == 1 and self.spanish:
            return next(iter(readings.values()))
        if self.spanish and not self.region:
            return None
        comma = self.spanish and self.region not in _SPANISH_WITH_POINT
        return readings.get("," if comma else ".")

    def say(self, amount: Amount, gender: Gender = "") -> str:
        whole, decimals, mark, in_lakhs = amount
        in_lakhs = in_lakhs and not self.spanish
        said = numbers.indian(whole) if in_lakhs else self.number(whole, "" if decimals else gender)
        if not decimals:
            return said
        point = self.pick("point", "coma" if mark == "," else "punto")
        as_number = self.spanish and len(decimals) == 2 and int(decimals) >= 10
        rest = self.number(int(decimals)) if as_number else self.digits(decimals)
        return f"{said} {point} {rest}"

    def _with_mark(self, written: str, mark: str) -> Amount | None:
        whole, marked, decimals = written.partition(mark)
        grouped, in_lakhs = _WHOLE.fullmatch(whole or "0"), bool(_IN_LAKHS.fullmatch(whole))
        if not (grouped or in_lakhs) or (marked and not decimals.isdecimal()):
            return None
        if " " in whole and not self.spanish:
            return None  # As in "2 500 ml bottles".
        return Amount(int(re.sub(r"\D", "", whole) or 0), decimals, mark, in_lakhs)


def preceding(match: re.Match[str]) -> str:
    return match.string[max(0, match.start() - 40) : match.start()]


def following(match: re.Match[str]) -> str:
    return match.string[match.end() : match.end() + 40]


def counts_something(match: re.Match[str]) -> bool:
    return bool(re.match(COUNTED, following(match)))
