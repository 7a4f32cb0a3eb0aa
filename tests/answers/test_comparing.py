import pytest

from cotkit.answers import format_answer, same_answer
from cotkit.errors import InputError
from tests.answers.tables import each

SAME = {
    "commas": ("1,000", 1000.0, "number"),
    "string gold": (39, "39.0", "number"),
    "currency": (5.5, "$5.50", "number"),
    "fraction gold": (0.75, "3/4", "number"),
    "three decimals of an endless gold": (0.667, "0.6666666666666666", "number"),
    "two decimals of an endless gold": (1.33, 4 / 3, "number"),
    "last digit of a float": (2 / 3, 0.6666666666666667, "number"),
    "float noise": (0.3, 0.1 + 0.2, "number"),
    "exponent": (1e-7, "1e-07", "number"),
    "zero": (0, "-0.0", "number"),
    "letter case": ("B", "(b)", "choice"),
    "true": ("yes", "True", "yes_no"),
    "zero for no": ("no", 0, "yes_no"),
    "case, spaces and a full stop": ("New  York", " new york.", "text"),
    "composed accent": ("cafe\u0301", "café", "text"),
    "number as text": ("12", 12.0, "text"),
}

DIFFERENT = {
    "no answer": (None, 0, "number"),
    "no answer and no gold": (None, None, "text"),
    "sign": (-5, 5, "number"),
    "large neighbours": (10**17 + 1, 10**17, "number"),
    "a cent": (1000000.01, 1000000.02, "number"),
    "one decimal is too coarse": (0.7, 2 / 3, "number"),
    "rounded the wrong way": (0.66, 2 / 3, "number"),
    "an exact gold is not rounded": (0.13, 0.125, "number"),
    "near a whole gold": (2.999, 3, "number"),
    "small is not zero": (0, 1e-9, "number"),
    "percent is not a share": (15, 0.15, "number"),
    "not a number": (float("nan"), float("nan"), "number"),
    "words": ("many", "many", "number"),
    "letters": ("A", "B", "choice"),
    "verdicts": ("yes", "false", "yes_no"),
    "part of the text": ("York", "New York", "text"),
    "leading zeros": ("007", "7", "text"),
    "leading point": (".5", "5", "text"),
    "symbols": ("C++", "C", "text"),
    "empty": ("", "", "text"),
}

WRITTEN = {
    "whole float": (1200.0, "1200"),
    "large": (1e21, "1000000000000000000000"),
    "small": (-2.5e-7, "-0.00000025"),
    "negative zero": (-0.0, "0"),
    "text": ("1.0", "1.0"),
}


@each(("answer", "gold", "kind"), SAME)
def test_same(answer, gold, kind):
    assert same_answer(answer, gold, kind)


@each(("answer", "gold", "kind"), DIFFERENT)
def test_different(answer, gold, kind):
    assert not same_answer(answer, gold, kind)


@each(("answer", "expected"), WRITTEN)
def test_format_answer(answer, expected):
    assert format_answer(answer) == expected


def test_unknown_kind_names_the_nearest():
    with pytest.raises(InputError, match="Did you mean 'number'"):
        same_answer(1, 1, "numbers")
