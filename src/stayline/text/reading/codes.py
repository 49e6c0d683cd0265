"""Phone numbers and identifiers, which are read digit by digit."""

import re
from functools import partial

from stayline.text.reading import scales, units
from stayline.text.reading.locale import END, START, Locale, counts_something, following, preceding
from stayline.text.spoken import Rule

_GROUPS = r"(?:\+\d{1,15}|\(\d{2,4}\) ?\d{2,8}|\d{1,24})(?:(?:[ .]| ?\(\d{1,4}\) ?)\d{1,12}){0,7}"
_GROUPS += r"(?:-\d{1,12}){0,7}"
_PHONE = re.compile(
    r"""\+\d.{7,} | .*\(\d+\).{6,} | (?:1[-.])?\d{3}([-.])\d{3}\1\d{4} | \d{3}[ ]\d{3}[ ]\d{4}
      | \d{3}-\d{4} | \d{5}-\d{4} | \d+(?:-\d{2,}){2,} | \d{4}(?:[ ]\d{4}){3} | 0\d+(?:[ -]\d{3,})+
      | [6-9]\d\d(?:[ ]\d\d){3}""",
    re.VERBOSE,
)
_LINK = r"(?:\s(?:number|no\.|is|was|es|at|on|in|al|en|de\s\w+))*(?::?\s|:)\Z"
# After these, any digits are a name and not an amount.
_NAMES = re.compile(
    r"(?i)\b(?:code|pin|id|zip|otp|passcode|extension|ext\.|phone|ending|ends|código|clave"
    r"|extensión|teléfono|tel\.|móvil|celular|c\.\s?p\.|postal|termina|terminada"
    r"|(?:order|account|confirmation|tracking|reference|ticket|card|booking)\snumber"
    rf"|número\sde\s(?:pedido|cuenta|reserva|referencia|seguimiento|tarjeta)){_LINK}"
)
# After these, long ones are.
_MAY_NAME = re.compile(
    r"(?i:\b(?:number|order|account|ticket|invoice|booking|reference|case|call|dial|text|número"
    rf"|pedido|cuenta|factura|reserva|referencia|llam[ae]\w*|marque){_LINK})|, [A-Z]{{2}} \Z"
)
# After these, digits are an amount, however many they are.
_AMOUNTS = re.compile(
    r"(?i)\b(?:balance|total|amount|sum|price|costs?|owes?|pay|paid|salary|population|saldo|importe"
    r"|monto|precio|cuesta|debe|población)(?:\s(?:is|was|of|es|de))*:?\s\Z"
)
_UNIT = re.compile(rf"{units.NAMED}| {scales.WORDS}")
_DIALS = re.compile(r"(?i)\b(?:call|dial|llam[ae]\w*|marque)(?: al)? \Z")


def rules(locale: Locale) -> list[Rule]:
    star, pound = locale.pick(("star", "pound"), ("asterisco", "numeral"))
    pound = {"ES": "almohadilla", "GB": "hash", "AU": "hash"}.get(locale.region, pound)
    keys = {"*": star, "#": pound}

    def key(match: re.Match[str]) -> str | None:
        asked = re.search(r"(?i)\b(?:press|dial|puls|marc|marq|presion|oprim)", preceding(match))
        return f"{keys[match[1]]} {locale.digits(match[2])}".strip() if asked else None

    def numbered(match: re.Match[str]) -> str:
        named = preceding(match).lower().endswith(("number ", "número "))
        digits = locale.digits(match[1]) if len(match[1]) > 3 else match[1]
        return digits if named else f"{locale.pick('number', 'número')} {digits}"

    return [
        (re.compile(r"(?<!\S)([*#])(\d{0,4})(?![\w*#])"), key),
        (re.compile(rf"{START}#(\d+){END}"), numbered),
        (
            re.compile(rf"(?<![\w/@])(?<!\w[.-])#?[A-Z\d][A-Z\d-]{{4,39}}{END}"),
            partial(_mixed, locale),
        ),
        (re.compile(rf"{START}{_GROUPS}{END}"), partial(_digits, locale)),
    ]


def _mixed(locale: Locale, match: re.Match[str]) -> str | None:
    """Such as 1Z999AA1 and ORD-48213, but not COVID-19."""
    code = match[0].lstrip("#")
    enough = 1 if _NAMES.search(preceding(match)) else 3
    if sum(map(str.isdecimal, code)) < enough or not re.search("[A-Z]", code):
        return None
    if re.fullmatch(r"\d+[A-Z]{1,3}", code) and enough > 1:
        return None  # It may be an amount and a unit.
    parts = filter(None, code.split("-"))
    return ", ".join(part if part.isalpha() else locale.digits(part) for part in parts)


def _digits(locale: Locale, match: re.Match[str]) -> str | None:
    written = match[0]
    groups = re.findall(r"\d+", written)
    count = sum(map(len, groups))
    decimal = len(groups) == 2 and "." in written
    if count < 3 or decimal or not _is_code(match, count):
        return None
    if len(groups) == 1 and count > 7:
        groups = re.findall(r"\d{4}(?=\Z)|\d{1,3}" if count % 4 else r"\d{4}", groups[0])
    plus = locale.pick("plus ", "más ") if written[0] == "+" else ""
    return plus + ", ".join(map(locale.digits, groups))


def _is_code(match: re.Match[str], count: int) -> bool:
    written, before = match[0], preceding(match)
    if _UNIT.match(following(match)) or (_AMOUNTS.search(before) and written[0] not in "+0("):
        return False
    if re.fullmatch(r"\d\d?-\d\d?-(?:19|20)?\d\d|\d{2}0-\d{2}00", written):
        return bool(_DIALS.search(before))  # A date in no known order, or a range.
    if _PHONE.fullmatch(written) or (written.isdecimal() and written[0] == "0"):
        return True
    if counts_something(match) and not _DIALS.search(before):
        return False  # As in "order 12500 units" and "it ends in 120 days".
    if _NAMES.search(before):
        return True
    if written.endswith("000") or "." in written:
        return False
    if written.isdecimal() and count >= 7:
        return True
    return bool((count >= 5 and _MAY_NAME.search(before)) or _DIALS.search(before))
