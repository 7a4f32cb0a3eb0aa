"""Evaluate a model's arithmetic, and find its slips: false equations, and a misplaced decimal point.

An expression is parsed within limits, and never executed.
"""

import ast
import math
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from fractions import Fraction
from itertools import accumulate, pairwise
from typing import Any

from cotkit.answers.equivalence import format_answer
from cotkit.answers.markup import plain
from cotkit.answers.numerals import MAGNITUDES, VAGUE_MAGNITUDE, Numeral, numerals

_MAX_DEPTH = 10
_MAX_DIGITS = 30
# Fractions are exact, and thirty years of monthly interest take this many bits to write.
_MAX_BITS = 8192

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
    if abs(exponent) * _bits(base) > _MAX_BITS:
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


def evaluate(expression: str, known: Mapping[str, Fraction | None]) -> Fraction | None:
    """Return the exact value, or None if it has none or is past a limit. `known` has names in lower case.

    >>> evaluate("(Price - $200) * 15%", {"price": Fraction(1200)}), evaluate("9 ** 9 ** 9", {})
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
    if not _ARITHMETIC.fullmatch(skeleton) or max(depths) > _MAX_DEPTH:
        return None
    try:
        return _evaluate_node(ast.parse(skeleton, mode="eval").body, operands)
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


def _evaluate_node(node: ast.expr, operands: list[Any]) -> Fraction:
    match node:
        case ast.Name(id=place):
            value = operands[int(place[1:])]
        case ast.UnaryOp(op, operand):
            value = _OPERATORS[type(op)](_evaluate_node(operand, operands))
        case ast.BinOp(left, op, right):
            value = _OPERATORS[type(op)](_evaluate_node(left, operands), _evaluate_node(right, operands))
        case ast.Call(ast.Name(id=place), arguments, []):
            value = operands[int(place[1:])](*(_evaluate_node(each, operands) for each in arguments))
        case _:
            raise ValueError("not arithmetic")
    exact = Fraction(value)  # It refuses a name with no value, and the root of a negative number.
    if abs(exact) >= 10**_MAX_DIGITS or _bits(exact) > _MAX_BITS:
        raise OverflowError
    return exact


def _bits(value: Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())


_NUMBER = r"(?:\d{1,3}(?:,\d{3}){1,6}|\d{1,20})(?:\.\d{1,20})?|\.\d{1,20}"
_TOKEN = re.compile(rf"(?:{_NUMBER})(?!\d)%?|[-+*/÷()]")
# Words that compute or join, where a unit would only name.
_CONNECTIVE = r"""(?: of | and | or | to | so | is | are | was | plus | minus | times | by | than | from
    | over | more | less | fewer | squared | cubed | percent | half | twice | double | triple | mod | pi
    | dozens? | hundreds? | thousands? | millions? | billions? )\b"""
_UNIT = rf"(?: [ ](?!{_CONNECTIVE})[a-z]{{2,20}}\b (?:/[a-z]{{2,20}}\b)? ){{0,3}}"
_TERM = rf"\({{0,4}} -? (?:{_NUMBER})(?!\d) %? {_UNIT} \){{0,4}}"
_SIDE = rf"{_TERM} (?: [ ]?[-+*/÷][ ]? {_TERM} ){{0,30}}"
_CHAIN = re.compile(rf"(?<![\w.,])(?>{_SIDE}) (?: [ ]?=[ ]? (?>{_SIDE}) ){{0,10}}", re.VERBOSE)

# Signs that the equation reaches further than what was matched.
_OPEN_LEFT = re.compile(
    r"""(?: [-+*/÷^√)}\]{(|%\d\\_] | \d: | \\[a-z]+ | \b[b-z] | \d[ ]?[a-z]+
          | \b(?:of|plus|minus|times|by|than|from|twice|half|double|mod|log|sqrt|sin|cos|tan) ) [ ]?$""",
    re.VERBOSE | re.IGNORECASE,
)
_OPEN_RIGHT = re.compile(
    rf"""[\w^!{{(] | [,:.]\d | \.\.\. | [ ]?[-+*/÷^√π\\] | [ ]\(?\d | [ ][b-z]\b
       | [ ](?!(?:and|so|to|is|are|was|more|less|fewer)\b){_CONNECTIVE}""",
    re.VERBOSE | re.IGNORECASE,
)
# A sum over two of these may convert between them without saying so.
_MEASURE = re.compile(
    r"""\b(sec(?:ond)?|min(?:ute)?|h(?:ou)?r|day|week|month|year|cent|dollar|quarter|dime|nickel|penn(?:y|ie)
        |inch(?:e)?|f(?:oo|ee)?t|yard|mile|[ckm]m|(?:centi|kilo|milli)?(?:met(?:er|re)|lit(?:er|re)|gram)
        |kg|ml|ounce|oz|pound|lb|ton|cup|pint|quart|gallon|pair)s?\b""",
    re.VERBOSE,
)
_REMAINDER = re.compile(
    r",? (?:with (?:a )?)?(?:remainder|rem|r) ?(?:of )?(\d{1,20})\b(?![./]\d)", re.IGNORECASE
)


def false_equations(rationale: str) -> list[str]:
    """Return the purely numeric equations whose two sides differ, in plain notation.

    Whatever could be read two ways is left alone.

    >>> false_equations("She has 3 x $4 = $14, and 10 / 3 = 3.33 is left. Then 2y + 1 = 9.")
    ['3 * 4 = 14']
    """
    return [equation for line in plain(rationale).splitlines() if "=" in line for equation in _false_in(line)]


def _false_in(line: str) -> Iterator[str]:
    line = re.sub(r"^ ?[-*•] ", "", line)  # a bullet is not an operator
    for chain in _CHAIN.finditer(line):
        sides = [side.strip() for side in chain[0].split("=")]
        if _OPEN_LEFT.search(line[max(0, chain.start() - 20) : chain.start()]):
            sides = sides[1:]
        remainder = None
        if found := _REMAINDER.search(line, chain.end() - len(sides[-1]) if sides else 0, chain.end() + 30):
            remainder = int(found[1])
        elif _OPEN_RIGHT.match(line, chain.end()):
            sides = sides[:-1]
        for left, right in pairwise(sides):
            if _differ(left, right, remainder):
                yield f"{left} = {re.sub(r'(?<=[0-9%)])[ a-z/]+$', '', right)}"


def _differ(left: str, right: str, remainder: int | None) -> bool:
    left_tokens, right_tokens = _tokens(left), _tokens(right)
    converts = len(set(_MEASURE.findall(f"{left} {right}"))) > 1 or " cent" in right
    # "1 box = 12 eggs" defines, and "100 + 20%" means a share of the 100.
    if len(left_tokens) < 3 or converts or ("%" in left and re.search("[-+]", left)):
        return False
    try:
        value, stated = _value(*left_tokens), _value(*right_tokens)
    except ValueError:
        return False
    if remainder is not None and len(left_tokens) == 3 and left_tokens[1] in "/÷":
        return divmod(_value(left_tokens[0]), _value(left_tokens[2])) != (stated, remainder)
    if value == stated:
        return False
    # In "3 + 4 = 7 * 2 = 14" the writer carries a result on, so the first number may be all that is claimed.
    first = next(token for token in right_tokens if token not in "(-")
    scales = (1, 100, Fraction(1, 100)) if "%" in left + right else (1,)
    sign = -1 if right_tokens[0] == "-" else 1
    return not any(_rounds_to(sign * value * scale, first) for scale in scales)


def _rounds_to(value: Fraction, token: str) -> bool:
    """Allow rounding up or down at the last digit written, and the drift of a rounded operand."""
    digits = token.rstrip("%")
    step = Fraction(1, 10 ** len(digits.partition(".")[2]))
    return abs(value - _value(digits)) < step


def _tokens(side: str) -> list[str]:
    return _TOKEN.findall(re.sub(r"/?[a-z]+", "", side))


def _value(*tokens: str) -> Fraction:
    if (value := evaluate(" ".join(tokens), {})) is None:
        raise ValueError("no value")
    return value


_SIGNS = ("+", "-", "*", "/", "×", "÷")
_HUNDREDTHS = re.compile(r"%|\bper ?cent|\bcents\b", re.IGNORECASE)
_ASKS_HUNDREDTHS = re.compile(rf"(?<!\d)(?<!\d )(?:{_HUNDREDTHS.pattern})", re.IGNORECASE)  # Not a given.


def fix_decimal_point(number: float, rationale: str, *, asked: str, said: str) -> float:
    """Return the decimal that a rationale arrives at, if `number` is its digits with the point misplaced.

    A small model copies a number a digit at a time, and after the cue it may skip the zero and the point.

    >>> fix_decimal_point(63, "So 0.88 - 0.25 = 0.63 m is left.", asked="How much is left?", said="63.")
    0.63
    """
    text = plain(rationale)
    alike = [each for each in numerals(text) if each.value and _digits(each.value) == _digits(number)]
    if not (alike and (stated := alike[-1].value) and _is_decimal_result(alike[-1], text)):
        return number
    if abs(stated) >= 1 and Fraction(str(number)) / stated in (10**3, 10**6, 10**9):
        return number  # The decimal was in millions or kilograms, or its point parted thousands.
    # A percentage or a sum in cents is rightly a hundred times the decimal.
    in_hundredths = _ASKS_HUNDREDTHS.search(asked) or _HUNDREDTHS.search(said)
    return number if in_hundredths and Fraction(str(number)) == 100 * stated else float(stated)


def _is_decimal_result(numeral: Numeral, text: str) -> bool:
    before, after = text[: numeral.start].rstrip(" $€£"), text[numeral.end :].lstrip(" ")
    is_operand = before.endswith(_SIGNS) or after.startswith((*_SIGNS, "="))
    is_last = not any(map(str.isdigit, after))
    return "." in text[numeral.start : numeral.end] and not is_operand and (before.endswith("=") or is_last)


def _digits(number: float | Fraction) -> str:
    written = format_answer(float(number) if number % 1 else int(number)).lstrip("-")
    return "-" * (number < 0) + written.replace(".", "").strip("0")
