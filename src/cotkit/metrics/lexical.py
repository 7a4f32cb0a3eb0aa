"""Compare two texts where an entailer cannot: by their keywords, their lists and their amounts."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

from cotkit.answers.numerals import numerals
from cotkit.answers.replies import sentences
from cotkit.answers.types import Date

_WORD = re.compile(r"\d+(?:[.,:]\d+)*|[^\W\d_]+[+#]*")
_ENDING = re.compile(r"(?<=[^\W\d]{3})(?:e?s|e)$")
_BULLET = re.compile(r"(?:^|\n) ?(?:(?:[-*•]|\d+[.)]) )?")
_SECOND_THOUGHT = re.compile(
    r"(?:[.?,;](?: or)?| or) (?:maybe|perhaps|possibly|alternatively),? |[.?] or | / ", re.IGNORECASE
)
# Not the "or" of "21 or over", nor the comma of 1,200.
_SEPARATOR = re.compile(
    r"""( ,?[ ]or[ ] (?!(?:so|more|less|fewer|over|under|above|below|older|younger|later|earlier)\b)
        | ,?[ ]and[ ] | [,;][ ] | (?<=[^\W\d]{2})[,/](?=[^\W\d]{2}) )""",
    re.VERBOSE | re.IGNORECASE,
)
# What opens so goes on about an item, and is not one more.
_REMARK = re.compile(r"(?:which|who|where|when|that|but|not|with|also|as|so|then)\b", re.IGNORECASE)
_ITEM_WORDS = 4
_NEIGHBOURS = 4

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


def words(text: str) -> list[str]:
    """Return the words without case, accents and plural endings.

    >>> words("The Cafés of 1,200 towns")
    ['the', 'caf', 'of', '1,200', 'town']
    """
    return [_ENDING.sub("", word) for word in _WORD.findall(_folded(text))]


def keywords(text: str) -> list[str]:
    """Return the `words` but for "the", "of" and their like, unless there are no others."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    kept = [word for word in _WORD.findall(_folded(text)) if word not in ENGLISH_STOP_WORDS and word != "s"]
    return words(" ".join(kept) or text)


def new_keywords(text: str, question: str) -> set[str]:
    """Return the keywords that the question does not have."""
    return set(keywords(text)) - set(words(question))


def has_phrase(text: Sequence[str], part: Sequence[str]) -> bool:
    """Say whether the words of `part` stand together in `text`."""
    return bool(part) and f" {' '.join(part)} " in f" {' '.join(text)} "


def in_same_order(first: str, second: str) -> bool:
    """Say whether the keywords that both texts have come in one order, as they do not in a swap of roles."""
    one, other = (dict.fromkeys(keywords(text)) for text in (first, second))
    return [word for word in one if word in other] == [word for word in other if word in one]


def list_items(text: str) -> list[str]:
    return _SEPARATOR.split(text)[::2]


def lists_around(answer: str, wanted: set[str]) -> Iterator[tuple[list[str], bool]]:
    """Yield each list in which a wanted word stands, and whether its items are offered as alternatives.

    >>> list(lists_around("It is Lyon, Nice or Paris, which has museums and parks.", {"pari"}))
    [(['It is Lyon', 'Nice', 'Paris'], True)]
    """
    for sentence in sentences(_SECOND_THOUGHT.sub(" or ", _BULLET.sub(", ", answer).removeprefix(", "))):
        parts = _SEPARATOR.split(sentence)
        listed, is_or = parts[::2], ["or" in separator.lower() for separator in parts[1::2]]
        shared = [len(wanted.intersection(words(item))) for item in listed]
        first = last = at = shared.index(max(shared))
        # The first item has the sentence's opening before it, and the last its ending after it.
        while first > max(at - _NEIGHBOURS, 0) and not _REMARK.match(listed[first]):
            if not _is_item(listed[first]) and not (first == at and is_or[first - 1]):
                break
            first -= 1
        while last < min(at + _NEIGHBOURS, len(listed) - 1) and not _REMARK.match(listed[last + 1]):
            if not (_is_item(listed[last + 1]) or is_or[last]):
                break
            last += 1
        if shared[at] and last > first:
            yield listed[first : last + 1], any(is_or[first:last])


def _is_item(text: str) -> bool:
    return len(text.split()) <= _ITEM_WORDS


def _folded(text: str) -> str:
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.casefold()))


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
    """Return the numbers, measures and times of day in a text, in order."""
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
