"""The names of currencies and measures."""

from dataclasses import dataclass

from stayline.text.reading.locale import Locale
from stayline.text.reading.numbers import Gender


@dataclass(frozen=True, slots=True)
class Unit:
    one: str
    many: str
    gender: Gender = "m"
    cent: "Unit | None" = None
    is_money: bool = False


# Symbols: English | Spanish. A plural follows a slash, unless it only adds an s.
_MEASURES = """
%: percent/percent | por ciento/por ciento
km: kilometer | kilómetro
m: meter | metro
cm: centimeter | centímetro
mm: millimeter | milímetro
mi: mile | milla
ft: foot/feet | pie
m² m2: square meter | metro cuadrado/metros cuadrados
km² km2: square kilometer | kilómetro cuadrado/kilómetros cuadrados
ft² sqft: square foot/square feet | pie cuadrado/pies cuadrados
m³: cubic meter | metro cúbico/metros cúbicos
kg: kilogram | kilo
g: gram | gramo
mg: milligram | miligramo
mcg µg μg: microgram | microgramo
lb lbs: pound | libra
oz: ounce | onza
l L: liter | litro
ml mL: milliliter | mililitro
dl dL: deciliter | decilitro
tsp: teaspoon | cucharadita
tbsp: tablespoon | cucharada
h hr hrs: hour | hora
min mins: minute | minuto
s sec secs seg: second | segundo
ms: millisecond | milisegundo
mph: mile per hour/miles per hour | milla por hora/millas por hora
kph: kilometer per hour/kilometers per hour | kilómetro por hora/kilómetros por hora
°: degree | grado
°C ºC ℃: degree Celsius/degrees Celsius | grado Celsius/grados Celsius
°F ºF ℉: degree Fahrenheit/degrees Fahrenheit | grado Fahrenheit/grados Fahrenheit
kB KB: kilobyte | kilobyte
MB: megabyte | megabyte
GB: gigabyte | gigabyte
TB: terabyte | terabyte
Mbps: megabit per second/megabits per second | megabit por segundo/megabits por segundo
Gbps: gigabit per second/gigabits per second | gigabit por segundo/gigabits por segundo
Hz: hertz/hertz | hercio
MHz: megahertz/megahertz | megahercio
GHz: gigahertz/gigahertz | gigahercio
kW: kilowatt | kilovatio
kWh: kilowatt hour | kilovatio hora/kilovatios hora
mAh: milliamp hour | miliamperio hora/miliamperios hora
¢: cent | centavo
"""
_PERIODS = """
hour hora: hour | hora
day día: day | día
night noche: night | noche
week wk semana: week | semana
month mo mes: month | mes/meses
year yr año: year | año
person persona: person/people | persona
user usuario: user | usuario
"""
_CURRENCIES = """
$: dollar | dólar/dólares
US$ USD: US dollar | dólar estadounidense/dólares estadounidenses
CA$ CAD: Canadian dollar | dólar canadiense/dólares canadienses
AU$ AUD: Australian dollar | dólar australiano/dólares australianos
€ EUR euro euros: euro | euro
£ GBP: pound | libra
₹ INR Rs Rs. rupee rupees rupia rupias: rupee | rupia
JPY: yen/yen | yen/yenes
CHF: Swiss franc | franco suizo/francos suizos
R$ BRL: real/reais | real/reales
MX$ MXN: Mexican peso | peso mexicano/pesos mexicanos
ARS: Argentine peso | peso argentino/pesos argentinos
CLP: Chilean peso | peso chileno/pesos chilenos
COP: Colombian peso | peso colombiano/pesos colombianos
peso pesos: peso | peso
dollar dollars dólar dólares: dollar | dólar/dólares
"""
NAMED = (  # Money, in words, after its number.
    r" (?:de )?(?:(?:dollar|euro|pound|rupee|peso|franc|cent|libra|rupia)s?|dólar(?:es)?"
    r"|yen(?:es)?|yuan|rand|baht|naira|pence)\b"
)
_CENTS = {"€": "cent | céntimo", "£": "penny/pence | penique", "₹": "paisa/paise | paisa"}
_FEMININE = {"milla", "libra", "onza", "cucharadita", "cucharada", "hora", "rupia"}
_PESO_REGIONS = {"AR", "CL", "CO", "CU", "DO", "MX", "UY"}


def measures(locale: Locale) -> dict[str, Unit]:
    return _table(_MEASURES, locale)


def periods(locale: Locale) -> dict[str, Unit]:
    """What else may follow the slash of a rate."""
    return _table(_PERIODS, locale)


def currencies(locale: Locale) -> dict[str, Unit]:
    table = _table(_CURRENCIES, locale, money=True)
    return table | {"$": table["peso"]} if locale.region in _PESO_REGIONS else table


def _table(rows: str, locale: Locale, money: bool = False) -> dict[str, Unit]:
    table: dict[str, Unit] = {}
    for row in rows.strip().splitlines():
        symbols, names = row.split(": ")
        has_cents = money and symbols != "JPY"
        cent = _unit(_CENTS.get(symbols[0], "cent | centavo"), locale) if has_cents else None
        table |= dict.fromkeys(symbols.split(), _unit(names, locale, cent, money))
    return table


def _unit(names: str, locale: Locale, cent: Unit | None = None, money: bool = False) -> Unit:
    one, _, many = locale.pick(*names.split(" | ")).partition("/")
    gender: Gender = "" if one == "por ciento" else "f" if one.split()[0] in _FEMININE else "m"
    return Unit(one, many or f"{one}s", gender, cent, money)
