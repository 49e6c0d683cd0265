"""Spells out what voices misread. Whatever could mean two things is left as it was written."""

from functools import lru_cache

from stayline.text.reading import addresses, codes, dates, quantities, times
from stayline.text.reading.locale import Locale
from stayline.text.spoken import Rule


@lru_cache(maxsize=64)
def rules_for(language: str) -> tuple[Rule, ...]:
    """From the most to the least specific, since each takes its digits from those after it."""
    if not (locale := Locale.of(language)):
        return ()
    return (
        *addresses.rules(locale),
        *dates.rules(locale),
        *times.rules(locale),
        *quantities.with_units(locale),
        *codes.rules(locale),
        *quantities.bare(locale),
    )
