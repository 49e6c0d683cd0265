"""Whole numbers below a thousand million million, in English and Spanish words."""

import re
from typing import Literal

Gender = Literal["m", "f", ""]  # Of the noun that follows, if one does.


def listed(words: str) -> list[str]:
    return words.split()


_EN = listed(
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_EN_TENS = listed("- - twenty thirty forty fifty sixty seventy eighty ninety")
_EN_POWERS = {
    10**12: "trillion",
    10**9: "billion",
    10**6: "million",
    1000: "thousand",
    100: "hundred",
}
_EN_ORDINALS = {
    "one": "first",
    "two": "second",
    "three": "third",
    "five": "fifth",
    "eight": "eighth",
    "nine": "ninth",
    "twelve": "twelfth",
}
_ES = listed(
    "cero uno dos tres cuatro cinco seis siete ocho nueve diez once doce trece catorce quince "
    "dieciséis diecisiete dieciocho diecinueve veinte veintiuno veintidós veintitrés veinticuatro "
    "veinticinco veintiséis veintisiete veintiocho veintinueve"
)
_ES_TENS = listed("- - - treinta cuarenta cincuenta sesenta setenta ochenta noventa")
_ES_HUNDREDS = listed(
    "- ciento doscientos trescientos cuatrocientos quinientos seiscientos setecientos ochocientos "
    "novecientos"
)
_ES_ORDINALS = listed("- primero segundo tercero cuarto quinto sexto séptimo octavo noveno")
_ES_ORDINAL_TENS = listed(
    "- décimo vigésimo trigésimo cuadragésimo quincuagésimo sexagésimo septuagésimo octogésimo "
    "nonagésimo"
)


def english(number: int) -> str:
    for power, name in _EN_POWERS.items():
        if number >= power:
            count, rest = divmod(number, power)
            return f"{english(count)} {name}" + (f" {english(rest)}" if rest else "")
    if number < 20:
        return _EN[number]
    return _EN_TENS[number // 10] + (f"-{_EN[number % 10]}" if number % 10 else "")


def indian(number: int) -> str:
    for power, name in ((10**7, "crore"), (10**5, "lakh")):
        if number >= power:
            count, rest = divmod(number, power)
            return f"{english(count)} {name}" + (f" {indian(rest)}" if rest else "")
    return english(number)


def english_ordinal(number: int) -> str:
    def last(word: re.Match[str]) -> str:
        return _EN_ORDINALS.get(word[0]) or re.sub("y$", "ie", word[0]) + "th"

    return re.sub(r"\w+$", last, english(number))


def english_pairs(high: int, low: int) -> str:
    """As years and times are read: nineteen eighty, nine oh five, fifteen hundred."""
    rest = "hundred" if not low else f"oh {english(low)}" if low < 10 else english(low)
    return f"{english(high)} {rest}"


def spanish(number: int, gender: Gender = "") -> str:
    for power, one, many in ((10**12, "billón", "billones"), (10**6, "millón", "millones")):
        if number >= power:
            count, rest = divmod(number, power)
            return _then(f"{spanish(count, 'm')} {one if count == 1 else many}", rest, gender)
    if number >= 1000:
        count, rest = divmod(number, 1000)
        return _then("mil" if count == 1 else f"{spanish(count, gender or 'm')} mil", rest, gender)
    if number >= 100:
        hundreds = "cien" if number == 100 else _ES_HUNDREDS[number // 100]
        agreed = hundreds.replace("ientos", "ientas") if gender == "f" else hundreds
        return _then(agreed, number % 100, gender)
    if number >= 30:
        return _then(_ES_TENS[number // 10], number % 10, gender, " y ")
    if number in (1, 21) and gender:
        return _ES[number][:-1] + "a" if gender == "f" else "un" if number == 1 else "veintiún"
    return _ES[number]


def spanish_ordinal(number: int, gender: Gender = "") -> str:
    """From 1 to 99."""
    parts = (_ES_ORDINAL_TENS[number // 10], _ES_ORDINALS[number % 10])
    words = " ".join(part for part in parts if part != "-")
    if gender == "f":
        return re.sub(r"o\b", "a", words)
    return re.sub("ero$", "er", words) if gender == "m" else words


def _then(head: str, rest: int, gender: Gender, joint: str = " ") -> str:
    return f"{head}{joint}{spanish(rest, gender)}" if rest else head
