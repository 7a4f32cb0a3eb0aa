"""Numbers: their types, and which of the numbers in a reply is its answer.

After the types come the rules that pick a number. The rest read the words around it, since a bound or
a part of a sum, a list or a range is no answer.
"""

import re
import sys
from dataclasses import dataclass
from fractions import Fraction
from itertools import takewhile
from typing import Any, ClassVar, Self

from cotkit.answers.equivalence import same_number
from cotkit.answers.markers import MAX_ANSWER_LENGTH, UNDECIDED, Marker, Reading
from cotkit.answers.markup import CURRENCY, plain, with_magnitudes
from cotkit.answers.numerals import (
    MAGNITUDES,
    NEAR,
    VAGUE_MAGNITUDE,
    Numeral,
    as_number,
    lone_word_value,
    numeral_at,
    numerals,
)
from cotkit.answers.replies import (
    CONCLUSION,
    breaks_off,
    concludes,
    first_sentence,
    opens_with_denial,
    refuses,
    says_none,
    sentences,
)
from cotkit.answers.types.base import ScalarType
from cotkit.answers.types.field_constraints import BOUNDS

_FLAGS = re.VERBOSE | re.IGNORECASE
# A longer sentence comes from a loop.
_LONGEST_SENTENCE = 2000
# In the middle of a longer reply, a number word is only a word.
_SHORT_REPLY = 200

_FILLER = re.compile(
    r"""(?: [-=]+> | \+(?!/?-) | [\s:=≈~"'(\[{,] | \.{2,}+ | -[ ] | [a-z][ ]?=
          | (?: about | approx(?:imately|\.)? | around | roughly | nearly | exactly | just | only | simply
              | therefore | thus | then | still | indeed | actually | also | probably | likely | clearly
              | equal[ ]to | a[ ]total[ ]of | either | usd | eur )(?![a-z])
          | not[ ][^ ]{1,20}(?:[ ][a-z]{1,15})?[,;]?[ ](?:but(?:[ ]rather)?|it[ ]is|it's)\b )*+""",
    _FLAGS,
)
_SHARE_OR_EQUALS = re.compile(r"(?:%| percent) of \d| ?=")
_EQUALS = re.compile(r"[=≈] | \b(?:equals|(?:which|that)[ ](?:is|gives|makes)|i\.e\.,?)(?![a-z])", _FLAGS)
_NO_VALUE = re.compile(
    r"(?:between|unknown|not[ ](?:known|given|clear)|undefined|undetermined|unclear|n/a|infinit)"
    r"|[-\d/( ]*[√π]",
    _FLAGS,
)
_REASON = re.compile(
    r"\b(?:because|since|if|when|(?:by|from)[ ][a-z]{2,12}ing)\b|;(?![ ]?-?[\d.]+\W*$)", _FLAGS
)
_NARROWED = re.compile(r"\b(?:so|therefore|thus|hence|exactly)\b.*\d", _FLAGS)
# In a box a decimal comma is written {,}, so this one parts two numbers. A factorial is not worked out.
_NO_NUMBER_IN_A_BOX = re.compile(r"\d,\d\d?(?![\d,])|\d!")
_MISSING_FACT = re.compile(
    r"""(?: (?:does|do|did)[ ]?n[o']t[ ](?:say|state|give|specify|provide|tell)
          | \b(?:is|are|was)[ ]?(?:n[o']t|never)[ ](?:given|stated|specified|provided)
          | \b(?:is|are)[ ]missing[ ](?:from|the)[ ](?:the[ ])?(?:question|problem|number|price|value)
          | \bI[ ]need[ ][^,.]{1,60}[ ]to[ ](?:answer|solve) )
        (?! .{0,120} (?:\bso\b|assum|otherwise|=) )""",
    _FLAGS,
)
# An equation with no full stop, then more numbers: the model works the problem out again.
_WORKING = re.compile(r"[:\s]*+[^=\n]*+=[^\n]*[^.\s] *+\n\s*+[^\d\n]*+\d")

_BOLD = re.compile(r"\*\*([^*\n]{1,80})\*\*")
_LIST_NUMBER = re.compile(
    r"^[ \t#*]{0,8}(?:step \d{1,3}\b|\d{1,2}[.)](?= +\S))", re.IGNORECASE | re.MULTILINE
)
_ASIDE = re.compile(
    r"""  \( (?=[^()]{0,80}[a-z]{2}) [^()]{1,80} \) (?![ ]?[-+*/=])
        | (?<=[a-z][ ]) (?<!\bis[ ]) \( [\d.,]{1,20} [ ][-+*/÷][ ] [^()]{1,40} \) \.?$  # the working""",
    re.VERBOSE,
)
_AFTERTHOUGHT = re.compile(
    r"""(?:^|(?<=\.[ ])) [ *(]{0,4} (?:(?:to|let's|let[ ]me|we[ ]can)[ ])?
        (?: (?:double-)?check | verification | verify | note | confidence )
        (?= [*]{0,2}[:,.] | [ ](?:by|this|it|(?:the|our|my)[ ](?:answer|result|work))\b )""",
    _FLAGS | re.MULTILINE,
)
_REJECTED = re.compile(r"(?: \bnot | n't | instead[ ]of | rather[ ]than | \bstep )[ ](?:be[ ])?$", _FLAGS)
_PRONOUN = re.compile(
    r"\b(?:no|each|every|this|that|which|the|any)[ ]one\b | \bone[ ](?:of|can|could)\b", _FLAGS
)
# "after 10 hours" and "for the 3 boys" restate the question's terms beside the answer.
_CIRCUMSTANCE = re.compile(
    r"\b(?:after|in|over|within|during|across|among|per|every|out[ ]of|the|all|those|these|his|her)[ ]$",
    _FLAGS,
)


@dataclass(frozen=True)
class Number(ScalarType):
    """An int where the value is whole, and otherwise a float. The cue is that of Kojima et al. (2022).

    Nothing is computed or converted: 15% is 15, and "12 + 7", "3:45" and "6 feet 2 inches" are unread.
    """

    kind = "number"
    is_number = True
    python_type: ClassVar[Any] = int | float
    noun = "arabic numerals"
    rule_names: ClassVar[tuple[str, ...]] = (*BOUNDS, "multiple_of")

    @property
    def schema(self) -> dict[str, Any]:
        return {"type": "number"}  # Not "integer", which would make 2 of 2.5.

    def read_continuation(self, words: str) -> Any:
        is_denied = self.optional and self.is_number and opens_with_denial(words)
        return None if is_denied else super().read_continuation(words)

    def reading_at(self, marker: Marker) -> Reading:
        text = plain(marker.text)
        sentence = re.sub(r"(?i)^\W*minus ", "-", first_sentence(text))
        start = _skip_filler(sentence, 0)
        if (word := lone_word_value(sentence[start:])) is not None:
            return as_number(word)
        if _NO_VALUE.match(sentence, start):
            return UNDECIDED
        if (bound := _OPENS_BOUND.match(sentence, start)) and (limit := numeral_at(sentence, bound.end())):
            # The model may yet narrow it down.
            return None if _NARROWED.search(text.partition(sentence[: limit.end])[2]) else UNDECIDED
        if marker.style == "value" and _NO_NUMBER_IN_A_BOX.search(marker.text):
            return UNDECIDED
        if (lead := numeral_at(sentence, start)) and not _PRONOUN.match(sentence, start):
            # In "Answer: 3 * 4 = 12. Then 12 + 5 = 17" the label heads the working.
            goes_on = "=" in sentence and "=" in _before_afterthought(text).partition(sentence)[2]
            return None if marker.style == "label" and goes_on else _led_by(lead, _REASON.split(sentence)[0])
        if refuses(sentence):
            return UNDECIDED
        is_clause = re.match(r"\W*that\b", sentence)
        if marker.style == "value" or (is_clause and len(list(numerals(sentence))) == 1):
            return self._read_unmarked(sentence)
        if marker.style == "label":
            # With more than a sentence after it, "Answer:" heads the working and marks nothing.
            paragraph = marker.text.strip("* \n").partition("\n\n")[0]
            is_one_sentence = len(sentences(_before_afterthought(paragraph))) == 1
            return self._read_unmarked(paragraph) if is_one_sentence else None
        result = _result(sentence)
        return _value(result, sentence) if result else None

    def convert(self, value: Any) -> Any:
        if not isinstance(value, int | float):
            return super().convert(value)
        is_usable = not isinstance(value, bool) and abs(value) <= sys.float_info.max
        return self._cast(value) if is_usable else None

    def _read_unmarked(self, text: str) -> Reading:
        text = _before_afterthought(_LIST_NUMBER.sub("", text))
        if breaks_off(text):
            return UNDECIDED
        parts = sentences(text)
        has_digits = any(map(str.isdigit, "".join(parts)))
        for index in reversed(range(len(parts))):
            sentence = _ASIDE.sub("", plain(parts[index]))
            if len(sentence) > _LONGEST_SENTENCE or refuses(sentence) or _MISSING_FACT.search(sentence):
                return UNDECIDED
            closes = index == len(parts) - 1 or len(text) <= _SHORT_REPLY
            if found := _candidates(sentence, words=concludes(sentence) or (closes and not has_digits)):
                if sentence.endswith("?") or _still_refuses(parts[: index + 1]):
                    return UNDECIDED
                chosen = _pick(found, sentence, parts[index], parts[max(0, index - 3) : index])
                return _value(chosen, sentence)
        return None

    def _read_on(self, words: str, text: str) -> Reading:
        starts_again = _WORKING.match(text[:MAX_ANSWER_LENGTH])
        return Number().read(text) if starts_again else super()._read_on(words, text)

    def _works_on(self, first: str, later: list[str], ended: bool) -> bool:
        return any(numerals(plain(" ".join(later)))) or not (ended or concludes(first))

    def _equal(self, answer: Any, other: Any) -> bool:
        return same_number(answer, other)


_OPENING = r"""(?:^|(?<=:)|(?<=\bis)) [ *"]{0,4}"""
_CONTINENTAL = r"(?:€|\bR\$|(?<![A-Za-z])(?:EUR|euros?|[Kk]r|[SND][EOK]K|Rp)\b\.?)"
_DIGITS = r"\d(?:[.,]?\d)*+"
_POINTED = r"(?<![\d.,]) [1-9]\d{0,2}\.\d{3} (?![.,]?\d)"
# In a word problem these have one meaning, and in a document they have two.
_DOUBTFUL = rf"""
      {_OPENING} (?:{CURRENCY}[ ]?)? \( {CURRENCY}?[ ]? \d[\d.,'’\s]{{0,20}} (?:{CURRENCY}|[a-z]+ion)? \)
        (?![ ]?[-+*/×=])                                               # an accountant's minus?
    | {_OPENING} [-–][ ] {CURRENCY}? {_DIGITS} | \bCR[ ] {CURRENCY}? {_DIGITS}     # a bullet, or a minus?
    | {_CONTINENTAL}\s? {_POINTED} | {_POINTED} (?=\s?{_CONTINENTAL})  # thousands?
    | (?<![\w.,]) {_DIGITS} (?:[ ]?[MB]|T|(?=[ ]\((?:in[ ])?(?:thousand|[mb]illion)))\b  # a magnitude?
    | (?<![\w.,]) (?: \d++ (?:[ ](?:\d\d?|\d{{4,}})(?![\d/]))++ | \d{{4,}}+ [ ]\d{{3}} ) (?:[ ]\d++)*+
"""
# It stands in for a doubtful number. It has no value, so neither it nor another number is taken.
_VALUELESS = " 0/0"


@dataclass(frozen=True)
class _StrictNumber(Number):
    """A number of a declared type. It is read more strictly than the answer to a word problem.

    One whose sign or size is in doubt is unread, such as (45), "45 CR", "1.2 M" or "1.234 €".
    """

    is_bare = False
    doubtful: ClassVar[re.Pattern[str]] = re.compile(_DOUBTFUL, re.VERBOSE)

    @property
    def constraint(self) -> dict[str, Any]:
        """Only the start is constrained. A model that may not end a number as it likes adds more digits."""
        return {"regex": r" [-−(]?([$€£¥₹]-?)?[0-9][^\n]*\n?"}

    def dump(self) -> dict[str, Any]:
        rules = self.rules.dump()
        bounds = {name: rules.pop(name, None) for name in BOUNDS}
        return {"kind": self.kind} | bounds | ({"rules": rules} if rules else {})

    @classmethod
    def _load(cls, state: dict[str, Any]) -> Self:
        return cls()

    def _preprocess(self, text: str) -> str:
        if says_none(text) and "\n" not in text.strip():
            return ""
        return self.doubtful.sub(_VALUELESS, with_magnitudes(text))


@dataclass(frozen=True)
class Integer(_StrictNumber):
    kind = "int"
    python_type = int
    noun = "a whole number"
    doubtful = re.compile(rf"{_DOUBTFUL} | {_POINTED} (?![ ]?[a-z]+ion\b)", re.VERBOSE)

    def _cast(self, reading: Any) -> Any:
        return None if reading is None or reading % 1 else self.rules.validate(int(reading))


@dataclass(frozen=True)
class Float(_StrictNumber):
    kind = "float"
    python_type = float
    noun = "a number"

    def _cast(self, reading: Any) -> Any:
        return None if reading is None else self.rules.validate(float(reading))


def _still_refuses(parts: list[str]) -> bool:
    """Say whether the model declined, and worked nothing out afterwards."""
    return any(map(refuses, takewhile(lambda part: not CONCLUSION.search(part), reversed(parts))))


def _skip_filler(text: str, position: int) -> int:
    filler = _FILLER.match(text, position, position + 2 * NEAR)
    return filler.end() if filler else position


def _before_afterthought(text: str) -> str:
    """Drop a check or a note that follows the result."""
    digit = re.search(r"\d", text)
    afterthought = digit and _AFTERTHOUGHT.search(text, digit.end())
    if afterthought and not re.search(r"(?i)\b(?:therefore|thus|so)\b", text[afterthought.end() :]):
        return text[: afterthought.start()]
    return text


def _led_by(lead: Numeral, sentence: str) -> Reading:
    """Read a statement that opens with a number: that number, or the result of the sum that it opens."""
    opens_sum = _opens_a_sum(lead, sentence) or _SHARE_OR_EQUALS.match(sentence, lead.end)
    return _value((opens_sum and _result(sentence)) or lead, sentence)


def _result(sentence: str) -> Numeral | None:
    """Return the last number that stands alone after an equals sign."""
    for equals in reversed(list(_EQUALS.finditer(sentence))):
        numeral = numeral_at(sentence, _skip_filler(sentence, equals.end()))
        if numeral and not _opens_a_sum(numeral, sentence):
            return numeral
    return None


def _candidates(sentence: str, words: bool) -> list[Numeral]:
    """Return the numbers that could be the answer. Those in words count only where none has digits."""
    found = [each for each in numerals(sentence) if not _REJECTED.search(each.words_before(sentence))]
    written = [each for each in found if not each.spelled]
    return written or (found if words and not _PRONOUN.search(sentence) else [])


def _pick(found: list[Numeral], sentence: str, styled: str, earlier: list[str]) -> Numeral:
    """Choose among a closing sentence's numbers: in bold, computed here, computed just before, or last."""
    bold = {each.value for text in _BOLD.findall(styled) for each in numerals(plain(text))}
    if len(bold) == 1 and (stressed := [each for each in found if each.value in bold]):
        return stressed[-1]
    if result := _result(sentence):
        later = CONCLUSION.search(sentence, result.end)
        if not later or found[-1].start < later.end():
            return result
        found = [each for each in found if each.start >= later.end()]
    reason = _REASON.search(sentence, found[0].end)
    found = [each for each in found if not reason or each.start < reason.start()]
    main = [each for each in found if not _CIRCUMSTANCE.search(each.words_before(sentence))] or found
    computed = _result(plain("\n".join(earlier)))
    return next((each for each in main if computed and each.value == computed.value), main[-1])


def _value(numeral: Numeral, sentence: str) -> Reading:
    if numeral.value is None or not _stands_alone(numeral, sentence):
        return UNDECIDED
    return as_number(numeral.value)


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
_OPENS_BOUND = re.compile(rf"(?:[a-z][ ]?)?? {_DEGREE} (?:{_BOUND}|{_LIMIT}|{_BEYOND}) [ ]?", _FLAGS)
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


def _stands_alone(numeral: Numeral, sentence: str) -> bool:
    """Say whether the sentence gives this number as a value.

    >>> texts = ["7 cups", "x < 7", "7 or more", "(7, 2)", "7π"]
    >>> [text for text in texts if _stands_alone(next(numerals(text)), text)]
    ['7 cups']
    """
    checks = (_is_partly_read, _is_in_formula, _is_bound, _is_one_of_several)
    return not any(check(numeral, sentence) for check in checks)


def _opens_a_sum(numeral: Numeral, sentence: str) -> bool:
    return bool(_OPERATION_FOLLOWS.match(sentence, numeral.end) or _spelt_operand(numeral, sentence))


def _spelt_operand(numeral: Numeral, sentence: str) -> Numeral | None:
    """Return the "seven" of "twelve plus seven", given the "twelve"."""
    operation = _SPELT_OPERATION.match(sentence, numeral.end)
    return numeral_at(sentence, operation.end()) if operation else None


def _is_partly_read(numeral: Numeral, sentence: str) -> bool:
    """Tell "1.2M", "45.00-" and an accountant's "(45.00)", and the last digits of "1,23,4"."""
    words, rest = numeral.words_before(sentence), sentence[numeral.end :]
    has_cents = re.search(r"[.,]\d\d$", sentence[numeral.start : numeral.end])
    return bool(
        _UNREAD_TAIL.match(sentence, numeral.end)
        or re.search(r"\d[.,']$", words)
        or (has_cents and rest.startswith(")") and re.search(r"(?:^|:|\bis)\W*\($", words))
    )


def _is_in_formula(numeral: Numeral, sentence: str) -> bool:
    return bool(
        _FORMULA_BEFORE.search(numeral.words_before(sentence))
        or _spelt_operand(numeral, sentence)
        or any(_spelt_operand(each, sentence) == numeral for each in numerals(sentence))
        or _FORMULA_AFTER.match(sentence, numeral.end)
        or any(each.start() <= numeral.end <= each.end() for each in _COMPOUND.finditer(sentence))
    )


def _is_bound(numeral: Numeral, sentence: str) -> bool:
    words = numeral.words_before(sentence)
    in_tags = re.search(r"<\w+>$", words) or (words.endswith("<") and sentence.startswith(">", numeral.end))
    return not in_tags and bool(
        _BOUND_BEFORE.search(words)
        or _BOUND_AFTER.match(sentence, numeral.end)
        or (_LIMIT_BEFORE.search(words) and not _NEED.search(sentence))
    )


def _is_one_of_several(numeral: Numeral, sentence: str) -> bool:
    words = numeral.words_before(sentence)
    if words.rstrip().endswith(tuple("([{⟨")) and _FIRST_MEMBER.match(sentence[numeral.start :]):
        return True
    if _LAST_MEMBER.search(words) and sentence[numeral.end :].lstrip().startswith(tuple(")]}⟩")):
        return True
    if any(pair.start() < numeral.end < pair.end() for pair in _PAIR.finditer(sentence)):
        return True
    earlier = [each for each in numerals(sentence) if _LINK.fullmatch(sentence, each.end, numeral.start)]
    # In "7 times 3, or 21" the second is the result.
    members = [each for each in earlier if not _OPERAND.search(each.words_before(sentence))]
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
