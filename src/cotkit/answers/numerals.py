"""Parse numbers, in digits or in English words: those that stand in a text, and a cell that is one."""

import math
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

from cotkit.answers.markup import with_carets

_SMALL_WORDS = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen"""
_TENS_WORDS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ORDINAL_WORDS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
SMALL_NUMBERS = {word: value for value, word in enumerate(_SMALL_WORDS.split())}
_TENS = {word: 10 * value for value, word in enumerate(_TENS_WORDS.split(), 2)}
_ORDINALS = {word: value for value, word in enumerate(_ORDINAL_WORDS.split(), 1)}
_PARTS = {"half": 2, "quarter": 4} | {word: value for word, value in _ORDINALS.items() if value > 2}
_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
# Other spellings that follow digits, and mean one thing wherever they are used.
MAGNITUDES = _SCALES | {
    word: 10**power
    for power, words in {
        3: "tsd", 5: "lakh lakhs", 6: "mn mln mio millions millionen millones", 7: "crore crores",
        9: "bn bln mrd billions milliard milliards milliarde milliarden", 12: "trn",
    }.items()
    for word in words.split()
}  # fmt: skip
# These may multiply a number too, but by how much depends on the language or the trade.
VAGUE_MAGNITUDE = r"""(?: mil[a-z]? | mill(?:e|ón|ion[a-z]+|iard[a-z]+) | milj[a-z]+ | mili(?:on|ard)[a-z]*
    | milh[a-zãõ]+ | bill | bil+(?:ion|ón|on|jo|h)[a-zãõ]* | mlrd | mld | mds? | tausend | tusen | thousands
    | grand(?![ ][a-z]) | lacs? | cr | [kmt](?:eur|usd|gbp|chf|sek|nok|dkk) | [mt]kr | тыс | млн | млрд )"""
_SMALL_ANY, _TENS_ANY, _SCALE_ANY, _PART_ANY = map("|".join, (SMALL_NUMBERS, _TENS, _SCALES, _PARTS))

_BELOW_100 = rf"(?: (?:{_TENS_ANY}) (?:[- ](?:{_SMALL_ANY})\b)? | {_SMALL_ANY} )\b"
_SPELLED = rf"""
    \b(?: (?P<count>a|{_SMALL_ANY}) [- ] (?P<part>{_PART_ANY})s? (?=[ ]of\b|[ ]?[^\w ]|[ ]?$)
        | (?P<words> (?: {_BELOW_100} | a(?=[ ](?:{_SCALE_ANY}|dozen)\b) )
                     (?: [ ](?:{_SCALE_ANY})\b (?:,?[ ](?:and[ ])?{_BELOW_100})? ){{0,8}} (?:[ ]dozen\b)? )
          (?: (?P<and_half>[ ]and[ ]a[ ]half\b) | [ ]point (?P<decimals>(?:[ ](?:{_SMALL_ANY})\b){{1,9}}) )? )
"""
_LONE_WORD = re.compile(rf"(?:the )?(half|{'|'.join(_ORDINALS)})(?: (?:day|week|month|year|place))?\W*$")

# How far to either side of a number its context is read.
NEAR = 40
# Beyond this a float overflows, and the digits come from a model stuck in a loop.
_MAX_DIGITS = 300

_SUFFIXES = MAGNITUDES | {"k": 10**3, "万": 10**4, "萬": 10**4, "亿": 10**8, "億": 10**8}

_DECIMAL = r"""(?:
      [1-9]\d{0,2} (?:,\d\d){0,9} (?:,\d{3})++ (?!\d) (?:\.\d++)?
    | [1-9]\d{0,2} (?: (?:[ ]\d{3})++(?![-/]\d) | (?:'\d{3})++ ) (?!\d) (?:[.,]\d++)?
    | \d{1,3} (?: (?:\.\d{3}){1,9},\d++ | (?:\.\d{3}){2,9}(?!\d) )     # 1.234,5 and 1.234.567
    | (?<!\d,) \d++ ,\d\d? (?!,?\d)                                    # a decimal comma
    | \d++ (?:\.\d++)?
    | (?<![.)]) \.\d++
)"""
# A hyphen after a digit, a letter or a bracket is a range or a subtraction, not a sign.
_SIGN = r"(?P<sign> (?<![A-Za-z\d)%-])- | \bnegative[ ] | (?:^|(?<=\b(?:is|be|at|to|of)[ ]))minus[ ] )?"
_DIGITS = rf"""
    (?<![A-Za-z\d_^]) (?<!\^-)                                         # not the 2 of CO2 or m^2
    (?: (?P<hour>\d\d?):00\b(?!:)
      | (?P<opaque> \d++(?::\d++)++ | \d\d?/\d\d?/\d{{4}} | \d{{4}}-\d\d-\d\d )   # time, ratio, date
      | (?: (?P<whole>\d++) [ ](?:and[ ])? (?=\d\d?/\d) )?
        (?P<digits>{_DECIMAL})
        (?: (?: e | [ ]?\*[ ]?10\^ ) (?P<exponent>[-+]?\d++)
          | \^ (?P<power>-?\d++)
          | (?: / | [ ]/[ ] ) (?P<divisor>-?{_DECIMAL}) )?
        (?P<half> [ ]and[ ]a[ ]half\b )?
        (?P<scale> [ ]?(?:{"|".join(MAGNITUDES)})\b | k\b | [ ]?[万萬亿億] )? )
"""
_NUMERAL = re.compile(rf"{_SIGN} (?: {_DIGITS} | {_SPELLED} )", re.VERBOSE | re.IGNORECASE)


@dataclass(frozen=True)
class Numeral:
    """A number in a text. A time, a ratio, a date or a division by zero has no value."""

    value: Fraction | None
    start: int
    end: int
    spelled: bool

    def words_before(self, text: str) -> str:
        return text[max(0, self.start - NEAR) : self.start]


def numerals(text: str) -> Iterator[Numeral]:
    """Yield the numbers of a text that went through `plain`.

    >>> [str(numeral.value) for numeral in numerals("1,200 or 3 1/2 m^2, not twenty-four")]
    ['1200', '7/2', '24']
    """
    return map(_numeral, _NUMERAL.finditer(text))


def numeral_at(text: str, position: int = 0) -> Numeral | None:
    """Return the number that starts at `position`, if one does."""
    match = _NUMERAL.match(text, position)
    return _numeral(match) if match else None


def only_value(text: str) -> Fraction | None:
    """Return the value of a text that has one number and no more, as "18 minutes" has."""
    found = list(numerals(text))
    return found[0].value if len(found) == 1 else None


def lone_word_value(text: str) -> Fraction | None:
    """Read "half" or "the third". Such words are numbers only when they are the whole answer."""
    match = _LONE_WORD.match(text.lower())
    if not match:
        return None
    return Fraction(1, 2) if match[1] == "half" else Fraction(_ORDINALS[match[1]])


def as_number(value: Fraction) -> int | float:
    """Return an int when `value` is whole, else the nearest float."""
    return int(value) if value.denominator == 1 else float(value)


def int_if_whole(number: float) -> int | float:
    """Return a whole number as an int, so that 39.0 and 39 are the same label."""
    is_whole = isinstance(number, float) and number.is_integer() and abs(number) < 2**53
    return int(number) if is_whole else number


def _numeral(match: re.Match[str]) -> Numeral:
    spelled = bool(match["words"] or match["part"])
    try:
        value = _spelled_value(match) if spelled else _written_value(match)
    except (ZeroDivisionError, KeyError):  # KeyError: uneven groups, or an ſ that matched as s
        value = None
    if value is not None and match["sign"]:
        value = -value
    return Numeral(value, match.start(), match.end(), spelled)


def _spelled_value(match: re.Match[str]) -> Fraction:
    """Return the value of what `_SPELLED` matched."""
    if match["part"]:
        return Fraction(SMALL_NUMBERS.get(match["count"].lower(), 1), _PARTS[match["part"].lower()])
    total = group = 0
    for word in re.findall(r"\w+", match["words"].lower()):
        if word in ("hundred", "dozen"):
            group *= _SCALES.get(word, 12)
        elif word in _SCALES:
            total, group = total + group * _SCALES[word], 0
        elif word != "and":
            group += 1 if word == "a" else _TENS.get(word) or SMALL_NUMBERS[word]
    decimals = "".join(str(SMALL_NUMBERS[word]) for word in (match["decimals"] or "").lower().split())
    return total + group + Fraction(f"0.{decimals}0") + Fraction(bool(match["and_half"]), 2)


def _written_value(match: re.Match[str]) -> Fraction | None:
    if match["opaque"] or len(match[0]) > _MAX_DIGITS:
        return None
    exponent, power = int(match["exponent"] or 0), int(match["power"] or 1)
    if max(abs(exponent), abs(power)) > _MAX_DIGITS:
        return None
    value = _decimal(match["hour"] or match["digits"]) ** power * Fraction(10) ** exponent
    value /= _decimal(match["divisor"] or "1")
    value += int(match["whole"] or 0) + Fraction(bool(match["half"]), 2)
    value *= _SUFFIXES[match["scale"].strip().lower()] if match["scale"] else 1
    return value if max(abs(value.numerator), value.denominator) <= 10**_MAX_DIGITS else None


def _decimal(digits: str) -> Fraction:
    found = _by_decimal_mark(digits.removeprefix("-"))
    return Fraction(found.get(".") or found[","]) * (-1 if digits.startswith("-") else 1)


def _grammar(decimal: str, group: str) -> re.Pattern[str]:
    # Groups are of three digits, or of two before the last as in India.
    grouped = rf"[1-9]\d{{0,2}}(?:[{group}' ]\d{{3}})+|[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}}"
    return re.compile(rf"(\d*|{grouped})(?:[{decimal}](\d+))?")


_BY_DECIMAL_MARK = {".": _grammar(".", ","), ",": _grammar(",", ".")}


def _by_decimal_mark(digits: str) -> dict[str, str]:
    """Return the digits as Python writes them, under each decimal mark with which they are a number."""
    return {
        mark: (re.sub(r"\D", "", parts[1]) or "0") + (f".{parts[2]}" if parts[2] else "")
        for mark, grammar in _BY_DECIMAL_MARK.items()
        if (parts := grammar.fullmatch(digits))
    }


_CURRENCY = r"(?:(?:US|R)?[$€£¥₹]|USD|EUR|GBP|CHF)"
_AMOUNT = re.compile(
    rf"(?P<before>[-+]?) ?{_CURRENCY}? ?(?P<sign>[-+]?)(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?)[.]?"
    rf"(?P<exponent>[eE][-+]?\d{{1,3}})? ?(?:%|{_CURRENCY})?(?P<after>-?)"
)
_FRACTION = re.compile(r"(-?)(?:(\d+) )?(\d+) ?/ ?(\d+)")
_UNIT = re.compile(r"(?<=\d) ?(?:°[CF]?| [^\W\d_]+(?:[ /][^\W\d_]+){0,2}[23]?)\.?$")
# These change the number, so they are not units.
_MULTIPLIER = re.compile(
    rf"\b(?:k|pi|dozen|half|third|quarter|{'|'.join(MAGNITUDES)}|{VAGUE_MAGNITUDE})s?\b", re.I | re.VERBOSE
)
_SIGNS = str.maketrans("−–’⁄", "--'/")
_LONGEST = 100


def values_by_decimal_mark(text: str, *, units: bool = False) -> dict[str, int | float]:
    """Return the value of `text` under each decimal mark with which it is a number.

    >>> [values_by_decimal_mark(text) for text in ("$1,250.50", "2,5", "1,250", "many")]
    [{'.': 1250.5}, {',': 2.5}, {'.': 1250, ',': 1.25}, {}]
    """
    if len(text) > _LONGEST:
        return {}
    if text.isascii() and text.isdigit():
        return dict.fromkeys(".,", int(text))
    text = unicodedata.normalize("NFKC", with_carets(text)).translate(_SIGNS).removeprefix("'")
    if units and (unit := _UNIT.search(text)) and not _MULTIPLIER.search(unit[0]):
        text = text[: unit.start()]
    if text.startswith("(") and text.endswith(")"):  # An accountant's minus.
        text = f"-{text[1:-1]}"
    if (fraction := _FRACTION.fullmatch(text)) and int(fraction[4]):
        size = int(fraction[2] or 0) + int(fraction[3]) / int(fraction[4])
        return dict.fromkeys(".,", int_if_whole(-size if fraction[1] else size))
    amount = _AMOUNT.fullmatch(text)
    if not amount or len(sign := amount["before"] + amount["sign"] + amount["after"]) > 1:
        return {}
    found: dict[str, int | float] = {}
    for mark, digits in _by_decimal_mark(amount["digits"]).items():
        number = sign + digits + (amount["exponent"] or "")
        if math.isfinite(float(number)):
            found[mark] = int(number) if number.lstrip("+-").isdigit() else int_if_whole(float(number))
    return found
