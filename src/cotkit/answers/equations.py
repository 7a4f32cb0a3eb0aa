"""Find the sums in a rationale that are wrong. Whatever could be read two ways is left alone."""

import re
from collections.abc import Iterator
from fractions import Fraction
from itertools import pairwise

from cotkit.answers.arithmetic import value_of
from cotkit.answers.markup import plain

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
    if (value := value_of(" ".join(tokens), {})) is None:
        raise ValueError("no value")
    return value
