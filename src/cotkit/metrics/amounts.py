"""Compare the numbers, measures, times and dates of two texts, which an entailer cannot work out."""

import re
from dataclasses import dataclass
from fractions import Fraction

from cotkit.answers.numerals import numerals
from cotkit.answers.types import Date

# Each unit's size in the first of its line. A month is no fixed number of days.
_MEASURES = (
    {"second sec": 1, "minute min": 60, "hour hr h": 3600, "day": 86_400, "week": 604_800},
    {"month": 1, "year yr": 12, "decade": 120},
    {"millimetre millimeter mm": 1, "centimetre centimeter cm": 10, "metre meter m": 1000}
    | {"kilometre kilometer km": 10**6},
    {"inch inche": 1, "foot feet ft": 12, "yard": 36, "mile": 63_360},
    {"microgram mcg": 1, "milligram mg": 1000, "gram g": 10**6, "kilogram kilo kg": 10**9, "tonne": 10**12},
    {"millilitre milliliter ml": 1, "litre liter l": 1000},
)
_UNITS = {
    name: (measure, size)
    for measure, units in enumerate(_MEASURES)
    for names, size in units.items()
    for name in names.split()
}
_UNIT = re.compile(rf"[ -]?({'|'.join(_UNITS)})s?\b", re.IGNORECASE)
# A bare 3:00 may be either half of the day, or a ratio.
_TIME = re.compile(
    r"""(?<![\w:.,]) (?: (?P<hour>1[0-2]|0?[1-9]) (?:[:.](?P<minute>[0-5]\d))? [ ]?(?P<half>[ap])\.?m\b
        | (?P<hour24>0\d|1[3-9]|2[0-3]) : (?P<minute24>[0-5]\d) (?![:\d]) )""",
    re.VERBOSE | re.IGNORECASE,
)
_CLOCK = len(_MEASURES)


@dataclass(frozen=True)
class Amount:
    value: Fraction  # The number as it is said.
    measure: int | None  # Its line of `_MEASURES`, or the clock.
    size: Fraction  # In the measure's smallest unit.
    span: slice

    def equals(self, other: "Amount") -> bool:
        """A bare number may stand for a measure, as "14" does for "14 days"."""
        if self.measure is None or other.measure is None:
            return self.value == other.value
        return (self.measure, self.size) == (other.measure, other.size)

    def among(self, others: list["Amount"]) -> bool:
        return any(map(self.equals, others))


def amounts(text: str) -> list[Amount]:
    found = list(map(_time_of_day, _TIME.finditer(text)))
    for numeral in numerals(_TIME.sub(lambda time: "_" * len(time[0]), text)):
        if numeral.value is not None and ":" not in text[numeral.start : numeral.end]:
            unit = _UNIT.match(text, numeral.end)
            measure, size = _UNITS.get(unit[1].lower(), (None, 1)) if unit else (None, 1)
            span = slice(numeral.start, unit.end() if unit else numeral.end)
            found.append(Amount(numeral.value, measure, numeral.value * size, span))
    return sorted(found, key=lambda amount: amount.span.start)


def _time_of_day(time: re.Match[str]) -> Amount:
    hour = int(time["hour"]) % 12 + 12 * (time["half"] in "pP") if time["half"] else int(time["hour24"])
    minutes = Fraction(int(time["minute"] or time["minute24"] or 0), 60)
    return Amount((hour % 12 or 12) + minutes, _CLOCK, hour + minutes, slice(*time.span()))


def respelt(answer: str, gold: str) -> str:
    """Return the answer with each amount that the gold has too written as the gold writes it.

    >>> respelt("Two weeks, for twelve hundred euros.", "14 days and 1,200 euros")
    '14 days, for 1,200 euros.'
    """
    spellings = {(amount.measure, amount.size): gold[amount.span] for amount in amounts(gold)}
    pieces, position = [], 0
    for amount in amounts(answer):
        if spelling := spellings.get((amount.measure, amount.size)):
            pieces += [answer[position : amount.span.start], spelling]
            position = amount.span.stop
    return "".join([*pieces, answer[position:]])


def other_amount(answer: str, gold: str, question: str) -> str | None:
    """Say which number or date the answer gives in place of the gold's, if it does.

    >>> other_amount("It takes 3 weeks.", "14 days", ""), other_amount("14 days, or 5 by card", "14 days", "")
    ('3 weeks, not 14 days', None)
    """
    day, wanted_day = Date().read(answer), Date().read(gold)
    if day and wanted_day and day != wanted_day:
        return f"{day}, not {wanted_day}"
    given, wanted, asked = amounts(answer), amounts(gold), amounts(question)
    missing = [each for each in wanted if not each.among(given + asked)]
    added = [each for each in given if not each.among(wanted + asked)]
    return f"{answer[added[0].span]}, not {gold[missing[0].span]}" if missing and added else None
