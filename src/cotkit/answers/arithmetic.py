"""Work out an expression that a model wrote. It is parsed within limits, and never executed."""

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping
from fractions import Fraction
from itertools import accumulate
from typing import Any

from cotkit.answers.number_words import MAGNITUDES, VAGUE_MAGNITUDE

DEEPEST = 10
MOST_DIGITS = 30
# Fractions are exact, and thirty years of monthly interest take this many bits to write.
_MOST_BITS = 8192

_OPERAND = re.compile(
    r"""(?: math\. )? (?P<function> min | max | abs | round | int | ceil | floor ) (?=\()
      | [$€£]? (?P<number> (?: [1-9]\d{0,2}(?:,\d{3})+(?!\d) | \d+ ) (?:\.\d+)? | \.\d+ ) (?!\w)
        (?: (?P<percent> %(?![ ]*[\w(]) ) | (?P<unit> (?:[ ][a-z]{2,})+ (?!\w) ) )?
      | (?P<name> \w[\w']* (?:[ ][^\W\d][\w']*)* )""",
    re.VERBOSE,
)
_SCALES = re.compile(
    rf"(?:dozen|third|quarter|percent|time|{'|'.join(MAGNITUDES)})s?|half|squared|cubed|{VAGUE_MAGNITUDE}",
    re.VERBOSE,
)
# Signs that arguments are written with thousands, as in max(1,200, 900) and min(1,000,950).
_HAS_THOUSANDS = re.compile(r", |[$€£]\d+,\d|,0\d\d|\b\d\d?,\d{3},\d\d?,\d{3}")
_SPELLINGS = str.maketrans({"×": "*", "÷": "/", "−": "-", "^": "**"})
_ARITHMETIC = re.compile(r"(?:_\d+|[-+*/%(), ])+")


def _power(base: Fraction, exponent: Fraction) -> Fraction | float:
    if abs(exponent) * _bits(base) > _MOST_BITS:
        raise OverflowError
    return base**exponent


def _rounded(value: Fraction, places: Fraction = Fraction(0)) -> Fraction:
    """Round a half up, as word problems do and Python does not."""
    scale = Fraction(_power(Fraction(10), places))
    return math.floor(value * scale + Fraction(1, 2)) / scale


_OPERATORS: Mapping[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FUNCTIONS: Mapping[str, Callable[..., Any]] = {
    "min": min,
    "max": max,
    "abs": abs,
    "round": _rounded,
    "int": math.trunc,
    "ceil": math.ceil,
    "floor": math.floor,
}


def value_of(expression: str, known: Mapping[str, Fraction | None]) -> Fraction | None:
    """Return the exact value, or None if it has none or is past a limit. `known` has names in lower case.

    >>> value_of("(Price - $200) * 15%", {"price": Fraction(1200)}), value_of("9 ** 9 ** 9", {})
    (Fraction(150, 1), None)
    """
    operands: list[Any] = []

    def numbered(operand: re.Match[str]) -> str:
        if any(word in known or _SCALES.fullmatch(word) for word in (operand["unit"] or "").split()):
            return "?"  # These words are more than a unit.
        if operand["number"]:
            number = Fraction(operand["number"].replace(",", ""))
            operands.append(number / 100 if operand["percent"] else number)
        else:
            operands.append(_FUNCTIONS.get(operand["function"]) or known.get(operand["name"]))
        return f" _{len(operands) - 1} "

    # Python's parser sees none of the model's words: only operators, and the numbers of their operands.
    skeleton = _OPERAND.sub(numbered, _arguments_apart(expression.lower().translate(_SPELLINGS))).strip()
    depths = accumulate((sign == "(") - (sign == ")") for sign in skeleton)
    if not _ARITHMETIC.fullmatch(skeleton) or max(depths) > DEEPEST:
        return None
    try:
        return _evaluated(ast.parse(skeleton, mode="eval").body, operands)
    except (ArithmeticError, SyntaxError, TypeError, ValueError):
        return None


def _arguments_apart(expression: str) -> str:
    """Put a space after the comma of max(120,150), which would otherwise be taken for thousands."""
    pieces = re.split(r"((?:min|max)?\(|\))", expression)
    unclosed: list[list[int]] = []  # For each bracket, its own position and those of the text right inside.
    for at, piece in enumerate(pieces):
        if piece.endswith("("):
            unclosed.append([at])
        elif unclosed and piece != ")":
            unclosed[-1].append(at)
        elif unclosed:
            opening, *inside = unclosed.pop()
            if pieces[opening] != "(" and not any(_HAS_THOUSANDS.search(pieces[each]) for each in inside):
                for each in inside:
                    pieces[each] = pieces[each].replace(",", ", ")
    return "".join(pieces)


def _evaluated(node: ast.expr, operands: list[Any]) -> Fraction:
    match node:
        case ast.Name(id=place):
            value = operands[int(place[1:])]
        case ast.UnaryOp(op, operand):
            value = _OPERATORS[type(op)](_evaluated(operand, operands))
        case ast.BinOp(left, op, right):
            value = _OPERATORS[type(op)](_evaluated(left, operands), _evaluated(right, operands))
        case ast.Call(ast.Name(id=place), arguments, []):
            value = operands[int(place[1:])](*(_evaluated(each, operands) for each in arguments))
        case _:
            raise ValueError("not arithmetic")
    exact = Fraction(value)  # It refuses a name with no value, and the root of a negative number.
    if abs(exact) >= 10**MOST_DIGITS or _bits(exact) > _MOST_BITS:
        raise OverflowError
    return exact


def _bits(value: Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())
