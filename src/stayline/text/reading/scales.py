"""Words and abbreviations that multiply the number before them."""

import re

from stayline.text.reading.locale import Amount, Locale

WORDS = (
    r"(?i:(?:hundred|thousand|(?:m|b|tr|quadr|quint)illion|milliard|lakh|lac|crore)s?"
    r"|(?:m|b|tr)ill(?:[oó]n|ones)|millardos?|mil)\b"
)
_ENGLISH = {
    "k": "thousand",
    **dict.fromkeys(("m", "mm", "mn", "mln", "mio"), "million"),
    **dict.fromkeys(("b", "bn", "bln", "bil"), "billion"),
    **dict.fromkeys(("t", "tn", "trn", "tril"), "trillion"),
}
_OF_RUPEES = {"l": "lakh", "cr": "crore", "crs": "crore", "arab": "arab", "kharab": "kharab"}
# In Spanish, m, MM and B each stand for one scale in some countries and another elsewhere.
_SPANISH = {"k": "mil", "K": "mil", "M": "millones", "mill": "millones", "mill.": "millones"}
_UNREAD = ("grand", "mdp", "mdd", "mde", "mmdp", "mmdd", "tr", "th", "thou")
_SHORT = "|".join(sorted({*_ENGLISH, *_OF_RUPEES, *_UNREAD, "mill"}, key=len, reverse=True))

# "2 lakh crore", "2 millones 500 mil", "2 mil 500", "2bn". A short one must not begin a name.
PATTERN = rf"""(?: (?:[ -]?{WORDS}) (?:(?:[ ]\d{{1,3}})?[ ]{WORDS}){{0,3}}
                   (?:(?:(?<=mil)|(?<=thousand))[ ]\d{{3}}(?![\d%]))?
                 | [ ]?mill\.(?=[ ][^A-Z])
                 | (?!(?<!\.\d)[ ][blt]\b) [ ]?(?i:{_SHORT})(?![\w&'’]|-[^\W\d]) )"""
_FOREIGN = r"(?i:mrd|[mb]illi(?:on|ard)en?|mili[oa]|[mb]ilh)|हज|लाख|करोड|अरब|[千万萬億亿만억]"
FOLLOWS = re.compile(
    rf"[ (+-]{{1,3}}(?:plus |odd )?{WORDS}|\+(?i:{_SHORT})\b| \d+/\d| ?(?:{_FOREIGN})"
)


def said(locale: Locale, written: str, amount: Amount | None, *, of_rupees: bool) -> str | None:
    """The scale in words, or None if it may be something else: a $5 T shirt, ₹500.00 Cr."""
    short = written.strip(" -")
    if re.match(WORDS, short):
        words = (
            short.lower()
            if locale.spanish
            else re.sub(r"s\b", "", short.lower()).replace("lac", "lakh")
        )
        return re.sub(r"\d+", lambda count: locale.number(int(count[0]), "m"), words)
    decimals = len(amount.decimals) if amount else 0
    is_a_letter = written[0] == " " and len(short) == 1
    if is_a_letter and decimals != 1 and (decimals or short not in "kKM"):
        return None
    if locale.spanish:
        return _SPANISH.get(short)
    is_a_balance = amount and decimals == 2 and amount.whole >= 100
    is_credit = short == "CR" or (short.lower() == "cr" and is_a_balance)
    if of_rupees and not is_credit and short.lower() in _OF_RUPEES:
        return _OF_RUPEES[short.lower()]
    return _ENGLISH.get(short.lower())
