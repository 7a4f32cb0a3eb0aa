"""Compare an answer with a gold one, and write an answer down."""

import math
import re
import unicodedata
from decimal import Decimal
from fractions import Fraction

from cotkit.answers.kinds import Answer, Kind, check_kind
from cotkit.answers.numerals import as_number
from cotkit.answers.reading import read_answer
from cotkit.answers.yes_no import truth

# A value with this many significant digits is a non-terminating one, cut short by a float or a person.
_ENDLESS = 10
# Fewer decimals than this are too coarse to stand for such a value.
_MIN_DECIMALS = 2
_OUTER_PUNCTUATION = " .,;:!?\"'`*_()[]{}“”‘’«»。…"


def same_answer(answer: Answer | None, gold: Answer | None, kind: Kind) -> bool:
    """Say whether `answer` is right. None never is.

    >>> same_answer("1,000", 1000.0, "number"), same_answer(0.667, 2 / 3, "number")
    (True, True)
    >>> same_answer(0.7, 2 / 3, "number"), same_answer(12.3, 12.34, "number")
    (False, False)
    """
    check_kind(kind)
    if answer is None or gold is None:
        return False
    if kind == "number":
        first, second = _number(answer), _number(gold)
        return first is not None and second is not None and _same_number(first, second)
    word = _word(answer, kind)
    return bool(word) and word == _word(gold, kind)


def format_answer(answer: Answer) -> str:
    """Return an answer as a demo or an answer file shows it: no exponent, and no trailing ".0".

    >>> format_answer(39.0), format_answer(1e-7), format_answer("007")
    ('39', '0.0000001', '007')
    """
    if not isinstance(answer, float):
        return str(answer)
    return format(Decimal(str(answer + 0.0)), "f").removesuffix(".0")  # adding 0.0 drops the sign of -0.0


def _number(value: Answer) -> Fraction | None:
    number = read_answer(f"The answer is {value}", "number") if isinstance(value, str) else value
    if number is None or isinstance(number, str) or (isinstance(number, float) and not math.isfinite(number)):
        return None
    return Fraction(number) if isinstance(number, int) else Fraction(str(number))


def _same_number(answer: Fraction, gold: Fraction) -> bool:
    if answer.denominator == gold.denominator == 1 or max(abs(answer), abs(gold)) > 10**15:
        return answer == gold
    # Floating-point noise, as in a gold of 0.30000000000000004, is not a difference.
    answer, gold = (Fraction(f"{float(value):.14g}") for value in (answer, gold))
    return answer == gold or _rounds(gold, to=answer)


def _rounds(exact: Fraction, to: Fraction) -> bool:
    """Say whether `to` is a non-terminating value rounded to two or more decimals."""
    exact_digits, rounded = (Decimal(str(as_number(value))).as_tuple() for value in (exact, to))
    decimals = max(-int(rounded.exponent), _MIN_DECIMALS)
    endless = len(exact_digits.digits) >= _ENDLESS and -int(exact_digits.exponent) > 2 * _MIN_DECIMALS
    precise = to.denominator > 1 and abs(to) * 10**decimals >= 10  # 0.01 says too little of 0.0133...
    return endless and precise and abs(exact - to) <= Fraction(1, 2 * 10**decimals)


def _word(value: Answer, kind: Kind) -> str:
    text = unicodedata.normalize("NFKC", format_answer(value)).casefold().replace("’", "'")
    text = " ".join(text.split())
    # The point of ".5" is not punctuation.
    word = re.sub(r"^\.(?=\d)", "0.", text).strip(_OUTER_PUNCTUATION) or text
    if kind == "yes_no":
        return {True: "yes", False: "no", None: word}[truth(word)]
    return word
