"""Tell a number that stands for itself from a bound, and from a part of a sum, a list, a range or a name."""

import re
from fractions import Fraction

from cotkit.answers.number_words import MAGNITUDES, VAGUE_MAGNITUDE
from cotkit.answers.numerals import Numeral, numeral_at, numerals

_FLAGS = re.VERBOSE | re.IGNORECASE
# How far to either side of a number its context is read.
NEAR = 40

_UNITS = r"%?(?:[ /]?[a-z]{1,15}\b){0,3}"
_OPERATOR_WORD = r"(?: plus | minus | times | (?:divided|multiplied)[ ]by )"
_OPERATOR = rf"(?: [-+*/÷^] | \b(?:x|{_OPERATOR_WORD})\b )"
_OPERATION_FOLLOWS = re.compile(rf"{_UNITS} \)? [ ]?{_OPERATOR}[ ]? \(? -?\.?\d", _FLAGS)
_SPELT_OPERATION = re.compile(rf"[ ]{_OPERATOR_WORD}[ ]", _FLAGS)
_FORMULA_BEFORE = re.compile(
    rf"""(?: [\d)]{_UNITS} [ ]?{_OPERATOR}[ ]? \(? | (?<![\w/'])(?-i:[a-zπ]) (?:[ ]?[+*/][ ]?|[ ]-[ ]|-)
           | (?:√|±|\+/-?|\+-|\b(?:sqrt|log|ln|exp|sin|cos|tan))[ _]?[{{(]? | between[ ][^ ]+[ ]and[ ] ) $""",
    _FLAGS,
)
_FORMULA_AFTER = re.compile(
    r"""  [ ]?\*?[ ]?(?:[π√±]|pi\b|\+/?-) | \^ | [xyn]\b | /[(a-z]\b | \.\d
        | %?[ ]?[+*/÷][ ]?\(?\d | [ ]-[ ][\d.]+\W*$ | [ ]?[-+][ ]?(?:[π√]|(?-i:[b-z])\b(?!['.]\w))""",
    _FLAGS,
)
# In "6 feet 2 inches" neither number is the quantity.
_COMPOUND = re.compile(
    rf"""(?:[ ]|(?<=\d))
         (?:dollars?|euros?|f(?:ee|oo)?t|h(?:(?:ou)?rs?)?|min(?:ute)?s?|pounds?|lbs?|kg|m),? (?:[ ]and)?
         [ ]?\d{{1,3}}[ ]?
         (?:cents?|pence|inch(?:es)?|in(?![ ]\w)|min(?:ute)?s?|sec(?:ond)?s?|ounces?|oz|g|cm|(?<=h[ ]\d\d)m)\b
       | (?:{"|".join(MAGNITUDES)}) (?:[ ]and)? [ ]\d+ (?:[ ][a-z]+)?""",
    _FLAGS,
)
# What goes on after the digits, and changes their size or their sign in a way that is not certain.
_UNREAD_TAIL = re.compile(
    rf"""  [_']\d | ,\d(?!\d?\b) | (?:[hkm]|'[ ])\d\d | [ ]?[十百千兆만억] | (?<=[万萬亿億])\d
         | (?:[ -]?|[ ]\((?:in[ ])?) (?:{"|".join(MAGNITUDES)}|{VAGUE_MAGNITUDE})\b
         | (?-i: (?:MM?|[ ]k|[ ]?(?:DR|Dr(?!\.?[ ][A-Z])))\b | m[ ](?:people|[a-z]{{3,}}s)\b )
         | -(?:[.,;)\]]|[ ]?$|[ ](?-i:[A-Z]{{3}}|kr)\b) | (?<=[.,]\d\d)(?:-[ ]|[ ]-\W*$)""",
    _FLAGS,
)

_COMPARED = (
    r"(?: more | less | fewer | greater | smaller | larger | bigger | higher | lower | longer | shorter )"
)
# An arrow, a tag and the "!" of a factorial are no signs of inequality.
_SIGN = r"(?: [≤≥≠≪≫]=? | (?<![-=])>=? | <(?![-/]|\w+>)=? | (?<!\d)!= )"
_BOUND = rf"""(?: {_SIGN} | \b(?: {_COMPARED}[ ]than(?:[ ]or[ ]equal[ ]to)? | exceed(?:s|ing)?
                               | (?:upwards|in[ ]excess)[ ]of | not[ ]equal[ ]to )\b | 大于|小于|超过 )"""
# "She needs at least 7 buses" answers a question that asks for the least.
_LIMIT = r"(?: at[ ](?:least|most) | (?:at|a)[ ](?:minimum|maximum)(?:[ ]of)? | 至少 | 至多 | 最多 )"
_NEED = re.compile(r"\b(?:needs?|needed|must|should|requires?|required|ha(?:s|ve) to|can|could)\b", re.I)
# Elsewhere these are prepositions, as in "over 5 days" and "adds up to 25".
_BEYOND = r"(?: over | under | above | below | up[ ]to )"
_DEGREE = r"(?:(?:just|well|strictly|slightly|a[ ](?:bit|little)|no|not|something|anything|somewhere)[ ])?"
OPENS_BOUND = re.compile(rf"(?:[a-z][ ]?)?? {_DEGREE} (?:{_BOUND}|{_LIMIT}|{_BEYOND}) [ ]?", _FLAGS)
_BOUND_BEFORE = re.compile(
    rf"""(?: {_BOUND}
           | (?:^\W*|\b(?:is|are|was|were|be|has|have|costs?|takes?|value|number)[ ]) {_DEGREE}{_BEYOND} )
         [ ]?$""",
    _FLAGS,
)
_LIMIT_BEFORE = re.compile(rf"{_LIMIT} [ ]?$", _FLAGS)
_BOUND_AFTER = re.compile(
    rf"""%? (?: [ ]?(?!>\W*$){_SIGN} | \+(?![ ]?[\d(])
             | (?:[ ][a-z]{{1,15}})? ,?[ ]
               (?: or[ ](?:{_COMPARED}|{_BEYOND}) | and[ ](?:{_BEYOND}|up) | {_LIMIT} )
               (?: [ ]?(?:[^\w ]|$) | (?<=more|less|ewer)[ ](?!than|[a-z]+ly\b) ) )""",
    _FLAGS,
)

_LINK = re.compile(
    r"""[%°]? (?P<unit>[ ](?!and|or|to)[a-z]{1,15})?
        (?: (?P<hedge> ,?[ ]\(?(?:(?:or|maybe|perhaps|possibly)[ ]){1,2}
                 | [ ](?:to|through)[ ] | - | [ ]?(?:~|\.\.)[ ]? )
          | [ ]?(?:[,;&|]|\\\\)[ ]?(?:and[ ])? | [ ]and[ ] )
        (?P<variable> [a-z](?:_?\d)?[ ]?=[ ]? )?""",
    _FLAGS,
)
_OPERAND = re.compile(rf"(?: [\d)]{_UNITS} [ ]?{_OPERATOR} | \bof ) [ ]? (?:the[ ])? $", _FLAGS)
_LIST_GOES_ON = re.compile(r"[%°]? ?(?:[.,;&|)\]}\\]|$|(?:and|or|respectively)\b)")
# What stands beside a number in brackets is a member too, unless it is words.
_FIRST_MEMBER = re.compile(r"(?<![^(\[{⟨<]) ?[-\d./]+ ?[,;] ?(?![a-z]{2}|\d{3}\b| )", re.IGNORECASE)
_LAST_MEMBER = re.compile(r"[(\[{⟨<].*(?<![a-z]{2})[,;] ?$", re.IGNORECASE)
_PAIR = re.compile(r"[(\[{⟨<] ?-?\d+,(?!000)\d+ ?[)\]}⟩>]")

_NO_NAME = r"""(?: About | Approximately | Around | Roughly | Nearly | Exactly | Only | Just | Total | Answer
    | So | Thus | Then | Therefore | The | All | Negative | Minus | USD | EUR | GBP | Rs
    | Celsius | Fahrenheit | Kelvin | (?:Dollar|Euro|Joule|Watt|Newton|Volt|Ohm|Calorie)s? )\b"""
_NAME_BEFORE = re.compile(rf"\b(?!{_NO_NAME})[a-z]?[A-Z][A-Za-z]*[ -]$", re.VERBOSE)
_NAME_AFTER = re.compile(
    rf"""(?:st|nd|rd|th|[A-Z])? (?:[ -]|:[ ](?:A[ ])?|[ ]by[ ])
         (?!{_NO_NAME}) [A-Z][a-z]{{2,}}+ (?![ ][a-z]+s\b)
       | [ ]?[ap]\.?m\b | (?<=\d0)s\b | [DGM]\b""",
    re.VERBOSE,
)


def before(numeral: Numeral, sentence: str) -> str:
    return sentence[max(0, numeral.start - NEAR) : numeral.start]


def stands_alone(numeral: Numeral, sentence: str) -> bool:
    """Say whether the sentence gives this number as a value.

    >>> texts = ["7 cups", "x < 7", "7 or more", "(7, 2)", "7π"]
    >>> [text for text in texts if stands_alone(next(numerals(text)), text)]
    ['7 cups']
    """
    checks = (_is_partly_read, _is_in_formula, _is_bound, _is_one_of_several)
    return not any(check(numeral, sentence) for check in checks)


def is_in_name(numeral: Numeral, sentence: str) -> bool:
    """Say whether the number belongs to a name, as in "Route 66" and "7-Eleven"."""
    counts = re.match(r"%| [a-z]+s\b| (?:more|each)\b", sentence[numeral.end :])  # "gives Tom 12 apples"
    follows_name = not counts and _NAME_BEFORE.search(before(numeral, sentence))
    opens_phrase = re.search(r"(?:^|\b(?:is|was|the) )\W*$", before(numeral, sentence), re.IGNORECASE)
    return bool(follows_name or (opens_phrase and _NAME_AFTER.match(sentence, numeral.end)))


def opens_a_sum(numeral: Numeral, sentence: str) -> bool:
    return bool(_OPERATION_FOLLOWS.match(sentence, numeral.end) or _spelt_operand(numeral, sentence))


def _spelt_operand(numeral: Numeral, sentence: str) -> Numeral | None:
    """Return the "seven" of "twelve plus seven", given the "twelve"."""
    operation = _SPELT_OPERATION.match(sentence, numeral.end)
    return numeral_at(sentence, operation.end()) if operation else None


def _is_partly_read(numeral: Numeral, sentence: str) -> bool:
    """Tell "1.2M", "45.00-" and an accountant's "(45.00)", and the last digits of "1,23,4"."""
    words, rest = before(numeral, sentence), sentence[numeral.end :]
    has_cents = re.search(r"[.,]\d\d$", sentence[numeral.start : numeral.end])
    return bool(
        _UNREAD_TAIL.match(sentence, numeral.end)
        or re.search(r"\d[.,']$", words)
        or (has_cents and rest.startswith(")") and re.search(r"(?:^|:|\bis)\W*\($", words))
    )


def _is_in_formula(numeral: Numeral, sentence: str) -> bool:
    return bool(
        _FORMULA_BEFORE.search(before(numeral, sentence))
        or _spelt_operand(numeral, sentence)
        or any(_spelt_operand(each, sentence) == numeral for each in numerals(sentence))
        or _FORMULA_AFTER.match(sentence, numeral.end)
        or any(each.start() <= numeral.end <= each.end() for each in _COMPOUND.finditer(sentence))
    )


def _is_bound(numeral: Numeral, sentence: str) -> bool:
    words = before(numeral, sentence)
    in_tags = re.search(r"<\w+>$", words) or (words.endswith("<") and sentence.startswith(">", numeral.end))
    return not in_tags and bool(
        _BOUND_BEFORE.search(words)
        or _BOUND_AFTER.match(sentence, numeral.end)
        or (_LIMIT_BEFORE.search(words) and not _NEED.search(sentence))
    )


def _is_one_of_several(numeral: Numeral, sentence: str) -> bool:
    words = before(numeral, sentence)
    if words.rstrip().endswith(tuple("([{⟨")) and _FIRST_MEMBER.match(sentence[numeral.start :]):
        return True
    if _LAST_MEMBER.search(words) and sentence[numeral.end :].lstrip().startswith(tuple(")]}⟩")):
        return True
    if any(pair.start() < numeral.end < pair.end() for pair in _PAIR.finditer(sentence)):
        return True
    earlier = [each for each in numerals(sentence) if _LINK.fullmatch(sentence, each.end, numeral.start)]
    # In "7 times 3, or 21" the second is the result.
    members = [each for each in earlier if not _OPERAND.search(before(each, sentence))]
    return any(_is_linked_on(each, sentence) for each in [numeral, *members])


def _is_linked_on(first: Numeral, sentence: str) -> bool:
    """Tell "5 or 6" and "-3, 5" from "12, 3 more than Tom", and from one quantity said twice."""
    link = _LINK.match(sentence, first.end)
    if link and sentence.startswith(tuple("√π∞"), link.end()):
        return not link["hedge"]
    second = link and numeral_at(sentence, link.end())
    if not link or not second or first.value is None or second.value is None:
        return False
    if link["unit"]:  # "90 minutes or 1.5 hours"
        linked = sentence.startswith(link["unit"].rstrip("s"), second.end)
    else:
        linked = bool(link["hedge"] or _LIST_GOES_ON.match(sentence, second.end))
    if not linked or not link["hedge"]:
        return linked
    rounded = first.value.denominator > 1 and abs(second.value - first.value) < Fraction(1, 100)
    return not rounded and second.value not in (first.value, first.value * 100, first.value / 100)
