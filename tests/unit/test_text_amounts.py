"""Reading never changes an amount. The words are read back by code that shares nothing with it."""

import re
from decimal import Decimal

from hypothesis import given, settings
from hypothesis import strategies as st

from stayline.text.speakable import speakable


def counted(words, start=0, step=1):
    return {word: start + step * index for index, word in enumerate(words.split())}


SMALL = {
    **counted("zero one two three four five six seven eight nine ten eleven twelve thirteen"),
    **counted("fourteen fifteen sixteen seventeen eighteen nineteen", 14),
    **counted("twenty thirty forty fifty sixty seventy eighty ninety", 20, 10),
    **counted("cero uno dos tres cuatro cinco seis siete ocho nueve diez once doce trece catorce"),
    **counted("quince dieciséis diecisiete dieciocho diecinueve veinte veintiuno veintidós", 15),
    **counted("veintitrés veinticuatro veinticinco veintiséis veintisiete veintiocho", 23),
    **counted("treinta cuarenta cincuenta sesenta setenta ochenta noventa cien", 30, 10),
    **counted("ciento doscientos trescientos cuatrocientos quinientos seiscientos", 100, 100),
    **counted("setecientos ochocientos novecientos", 700, 100),
    "veintinueve": 29,
    "un": 1,
    "veintiún": 21,
}
POWERS = {"hundred": 2, "thousand": 3, "lakh": 5, "million": 6, "crore": 7, "billion": 9}
POWERS |= {"trillion": 12, "mil": 3, "millón": 6, "millones": 6, "billón": 12, "billones": 12}
MONEY = r"(?:US )?dollars?|euros?|pounds?|rupees?|dólar(?:es)?|pesos?"
CENTS = r"cents?|penny|pence|paisa|paise|céntimos?|centavos?"


def whole(words):
    """The largest power multiplies all before it, and what follows is added."""
    if not (powers := [POWERS[word] for word in words if word in POWERS]):
        return sum(SMALL[word] for word in words)
    at = max(index for index, word in enumerate(words) if POWERS.get(word) == max(powers))
    return (whole(words[:at]) if at else 1) * 10 ** max(powers) + whole(words[at + 1 :])


def number(text):
    integer, *fraction = re.split(r" (?:point|coma|punto) ", text)
    words = [
        [w for w in re.findall(r"\w+", part) if w not in ("y", "de")]
        for part in (integer, *fraction)
    ]
    if not fraction:
        return Decimal(whole(words[0]))
    digits = [word for word in words[1] if word not in POWERS]
    decimals = "".join(str(SMALL[word]) for word in digits)
    decimals = str(whole(digits)) if SMALL[digits[0]] > 9 else decimals
    return Decimal(f"{whole(words[0])}.{decimals}") * 10 ** sum(POWERS.get(w, 0) for w in words[1])


def amount(text):
    """Nothing may be left over, so a scale after the currency fails."""
    sign, units, cents = re.fullmatch(
        rf"(minus |menos )?(?:(.+?) (?:{MONEY}))?(?:(?: and | con )?(.+?) (?:{CENTS}))?", text
    ).groups()
    return (number(units or "zero") + number(cents or "zero") / 100) * (-1 if sign else 1)


def cases(*words):
    return [case(word) for word in words for case in (str.lower, str.title, str.upper)]


def scales(power, words, glued=()):
    return [(f" {word}", power) for word in words] + [(short, power) for short in glued]


ENGLISH = [
    *scales(3, cases("thousand"), "kK"),
    *scales(6, cases("million", "millions", "mn", "mm"), cases("m", "mn", "mm", "-million")),
    *scales(9, cases("billion", "bn"), cases("b", "bn")),
    *scales(12, cases("trillion", "tn", "trn"), cases("t", "tn")),
]
INDIAN = [
    *scales(5, cases("lakh", "lakhs", "lac"), cases("l", "lakh")),
    *scales(7, cases("crore", "crores")),
]
SPANISH = [*scales(3, cases("mil"), "k"), *scales(6, cases("millones"), "M")]
FORMS = [
    # Language, how money is written, its scales, its grouping, its decimal mark.
    *(("en", form, ENGLISH, 3, ".") for form in ("${}", "£{}", "€ {}", "USD {}", "{} EUR")),
    *(("en-IN", form, INDIAN, 2, ".") for form in ("₹{}", "Rs. {}", "INR {}")),
    *(("es-ES", form, SPANISH, 3, ",") for form in ("{} €", "€{}", "${}")),
    ("es-MX", "${}", SPANISH, 3, "."),
]


@st.composite
def figures(draw, group, mark, most):
    digits = str(draw(st.integers(0, 99) | st.integers(0, most)))
    decimals = draw(st.text("0123456789", max_size=3))
    separator = draw(st.sampled_from(["", "." if mark == "," else ","]))
    grouped = re.sub(rf"(?<=\d)(?=(?:\d{{{group}}})*\d{{3}}$)", separator, digits)
    return grouped + (mark + decimals if decimals else ""), Decimal(f"{digits}.{decimals}0")


@settings(max_examples=600, derandomize=True, deadline=None)
@given(st.data(), st.sampled_from(FORMS), st.sampled_from(["", "-", "−"]), st.booleans())
def test_an_amount_is_read_as_itself(data, form, sign, scaled):
    language, money, known, group, mark = form
    scale, power = data.draw(st.sampled_from(known)) if scaled else ("", 0)
    figure, value = data.draw(figures(group, mark, 999 if scaled else 10**11))
    space = data.draw(st.sampled_from([" ", " ", "\xa0", "\u202f", "\u2009", "&nbsp;"]))
    written = money.format(figure + scale).replace(" ", space)
    written = written.replace("-", data.draw(st.sampled_from("-\u2011")))
    said = speakable(f"Ok {sign}{written}.", language)
    assert amount(said[3:-1]) == value * 10**power * (-1 if sign else 1)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.data(), st.sampled_from([f for f in FORMS if f[1].endswith("{}")]), st.booleans())
def test_both_ends_of_a_range_take_its_scale(data, form, repeats):
    language, money, known, group, mark = form
    scale, power = data.draw(st.sampled_from(known))
    ends = st.lists(figures(group, mark, 999), min_size=2, max_size=2, unique_by=lambda f: f[1])
    (low, least), (high, most) = sorted(data.draw(ends), key=lambda figure: figure[1])
    to = " a " if language.startswith("es") else " to "
    joint = data.draw(st.sampled_from(["-", "–", " – ", " - ", to]))
    upper = money.format(high) if repeats and " " not in money else high
    first, second = speakable(f"{money.format(low)}{joint}{upper}{scale}", language).split(to)
    assert (number(first), amount(second)) == (least, most * 10**power)


def test_a_scale_in_another_language_is_not_taken_for_cents():
    texts = ["₹2.5 लाख", "₹1.25 करोड़", "€1.5 Mrd", "€2.5 Millionen", "$1.5万"]
    assert [speakable(text) for text in texts] == texts
