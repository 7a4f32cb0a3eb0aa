"""Read a column of numbers as people and spreadsheets spell them."""

import math
import re
import unicodedata
from collections.abc import Iterable

from cotkit.data.cells import quoted
from cotkit.data.table import Table

_CURRENCY = r"(?:(?:US|R)?[$€£¥₹]|USD|EUR|GBP|CHF)"
_AMOUNT = re.compile(
    rf"(?P<before>[-+]?) ?{_CURRENCY}? ?(?P<sign>[-+]?)(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?)[.]?"
    rf"(?P<exponent>[eE][-+]?\d{{1,3}})? ?(?:%|{_CURRENCY})?(?P<after>-?)"
)
_FRACTION = re.compile(r"(-?)(?:(\d+) )?(\d+) ?/ ?(\d+)")
_UNIT = re.compile(r"(?<=\d) ?(?:°[CF]?| [^\W\d_]+(?:[ /][^\W\d_]+){0,2}[23]?)\.?$")
# These change the number, so they are not units.
_MULTIPLIER = re.compile(
    r"\b(?:k|bn|pi|dozen|hundred|thousand|[mb]illion|trillion|half|third|quarter)s?\b", re.I
)
_SIGNS = str.maketrans("−–’⁄", "--'/")
_LONGEST = 100


def _grammar(decimal: str, group: str) -> re.Pattern[str]:
    # Groups are of three digits, or of two before the last as in India.
    grouped = rf"[1-9]\d{{0,2}}(?:[{group}' ]\d{{3}})+|[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}}"
    return re.compile(rf"(\d*|{grouped})(?:[{decimal}](\d+))?")


_BY_DECIMAL_MARK = {".": _grammar(".", ","), ",": _grammar(",", ".")}


def simplest(number: float) -> int | float:
    """Return a whole number as an int, so that 39.0 and 39 are the same label."""
    return (
        int(number) if isinstance(number, float) and number.is_integer() and abs(number) < 2**53 else number
    )


def readings(text: str, *, units: bool = False) -> dict[str, int | float]:
    """Return the value of `text` under each decimal mark with which it is a number.

    >>> readings("$1,250.50"), readings("2,5"), readings("1,250"), readings("many")
    ({'.': 1250.5}, {',': 2.5}, {'.': 1250, ',': 1.25}, {})
    """
    if len(text) > _LONGEST:
        return {}
    if text.isascii() and text.isdigit():
        return dict.fromkeys(".,", int(text))
    text = _plain_digits(text).removeprefix("'")
    if units and (unit := _UNIT.search(text)) and not _MULTIPLIER.search(unit[0]):
        text = text[: unit.start()]
    if text.startswith("(") and text.endswith(")"):  # An accountant's minus.
        text = f"-{text[1:-1]}"
    if (fraction := _FRACTION.fullmatch(text)) and int(fraction[4]):
        size = int(fraction[2] or 0) + int(fraction[3]) / int(fraction[4])
        return dict.fromkeys(".,", simplest(-size if fraction[1] else size))
    amount = _AMOUNT.fullmatch(text)
    if not amount or len(sign := amount["before"] + amount["sign"] + amount["after"]) > 1:
        return {}
    found: dict[str, int | float] = {}
    for mark, grammar in _BY_DECIMAL_MARK.items():
        if parts := grammar.fullmatch(amount["digits"]):
            whole = sign + (re.sub(r"\D", "", parts[1]) or "0")
            if not parts[2] and not amount["exponent"]:
                found[mark] = int(whole)
            elif math.isfinite(value := float(f"{whole}.{parts[2] or 0}{amount['exponent'] or ''}")):
                found[mark] = simplest(value)
    return found


def read_numbers(table: Table, column: str, texts: list[str], remedy: str) -> list[int | float | None]:
    """Return the numbers in a column, with None for an empty text.

    A cell such as 1,250 takes the decimal mark that the column's other cells show. If they show none, it
    is a point, except in a file with semicolons: those come from countries of either habit.
    """
    found = [readings(text, units=True) for text in texts]
    for position, row in enumerate(table.rows):
        # A number that was stored as one has no spelling to doubt, and says nothing of the others'.
        if isinstance(row.get(column), float) and "." in found[position]:
            found[position] = dict.fromkeys(".,", found[position]["."])
    marks = _shown_marks(found) or ({"."} if table.separator != ";" else set())

    numbers: list[int | float | None] = []
    for position, (text, values) in enumerate(zip(texts, found, strict=True)):
        distinct = set(values.values())
        if text and not values:
            raise table.error(position, column, f"{quoted(text)} is not a number. {remedy}")
        if len(distinct) > 1 and len(marks) != 1:
            small, large = sorted(distinct, key=abs)
            problem = f"{quoted(text)} could mean {small} or {large}. Write it as {large} or as {small:.4f}."
            raise table.error(position, column, problem)
        numbers.append(values[min(marks)] if len(distinct) > 1 else next(iter(distinct), None))
    return numbers


def _shown_marks(found: Iterable[dict[str, int | float]]) -> set[str]:
    return {mark for values in found if len(values) == 1 for mark in values}


def _plain_digits(text: str) -> str:
    if text.isascii():
        return text
    # NFKC alone would make 11/2 of 1½, and 102 of 10².
    text = re.sub(r"(?<=\d)(?=[¼-¾⅐-⅞])", " ", text)
    text = re.sub(r"(?<=\d)(?=[²³¹⁰-⁹])", "^", text)
    return unicodedata.normalize("NFKC", text).translate(_SIGNS)
