"""Compare an answer with a gold one, and write an answer down."""

import math
import re
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache

from cotkit.answers.formulas import formula
from cotkit.answers.markers import Answer, Kind, check_kind
from cotkit.answers.markup import plain
from cotkit.answers.numerals import as_number, numeral_at
from cotkit.answers.reading import read_answer
from cotkit.answers.wording import same_words, unwrapped
from cotkit.answers.yes_no import truth

# A value with this many significant digits is a non-terminating one, cut short by a float or a person.
_ENDLESS = 10
# Fewer decimals than this are too coarse to stand for such a value.
_MIN_DECIMALS = 2
# Not 007, which is a code, nor 2,5, which may be a list.
_ONE_NUMBER = re.compile(r"[-+]?(?!0\d)(?:\d{1,3}(?:,\d{3})+|\d*)(?:\.\d+)?|-?(?:\d+ )?\d+ ?/ ?\d+")
_SOLVED_FOR = re.compile(r"^[a-z] [=∈] (?!.*=)")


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
    answer, gold = unwrapped(format_answer(answer)), unwrapped(format_answer(gold))
    if kind == "yes_no" and (verdict := truth(answer)) is not None:
        return verdict is truth(gold)
    return bool(answer) and (same_words(answer, gold) or _same_maths(answer, gold))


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


@lru_cache(maxsize=4096)
def _same_maths(answer: str, gold: str) -> bool:
    texts = (answer, gold)
    if not any(map(str.isalnum, answer + gold)):
        return answer.replace(" ", "") == gold.replace(" ", "")
    # As plain text, 1/2 and 2/4 may be dates.
    value = None if "/" in answer and "/" in gold else _lone_value(answer)
    if value is not None and value == _lone_value(gold):
        return True
    first, second = map(formula, texts)
    if first is None and second is None:
        return False
    if first is None or second is None:  # \text{odd} and odd
        return "\\" in answer + gold and same_words(*(unwrapped(plain(text)) for text in texts))
    return first == second or _SOLVED_FOR.sub("", first) == second or _SOLVED_FOR.sub("", second) == first


def _lone_value(text: str) -> Fraction | None:
    # Only the dollar sign goes, since it also fences formulas.
    text = text if re.search("[€£¥₹]", text) else plain(text).strip()
    numeral = numeral_at(text.removeprefix("+")) if _ONE_NUMBER.fullmatch(text) else None
    return numeral.value if numeral else None
