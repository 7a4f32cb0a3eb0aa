"""Decide which of the numbers in a reply is its answer."""

import re
from itertools import takewhile

from cotkit.answers.kinds import UNDECIDED, Reading
from cotkit.answers.marks import Mark
from cotkit.answers.markup import plain
from cotkit.answers.number_context import NEAR, OPENS_BOUND, before, opens_a_sum, stands_alone
from cotkit.answers.number_words import lone_word_value
from cotkit.answers.numerals import Numeral, as_number, numeral_at, numerals
from cotkit.answers.replies import breaks_off, first_sentence, refuses, sentences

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
_CONCLUSION = re.compile(r"= | \b(?:so|therefore|thus|hence|in[ ]total|altogether)\b", _FLAGS)
_REJECTED = re.compile(r"(?: \bnot | n't | instead[ ]of | rather[ ]than | \bstep )[ ](?:be[ ])?$", _FLAGS)
_PRONOUN = re.compile(
    r"\b(?:no|each|every|this|that|which|the|any)[ ]one\b | \bone[ ](?:of|can|could)\b", _FLAGS
)
# "after 10 hours" and "for the 3 boys" restate the question's terms beside the answer.
_CIRCUMSTANCE = re.compile(
    r"\b(?:after|in|over|within|during|across|among|per|every|out[ ]of|the|all|those|these|his|her)[ ]$",
    _FLAGS,
)


def marked_number(mark: Mark) -> Reading:
    """Return the number that a mark points at."""
    text = plain(mark.text)
    sentence = re.sub(r"(?i)^\W*minus ", "-", first_sentence(text))
    start = _skip_filler(sentence, 0)
    if (word := lone_word_value(sentence[start:])) is not None:
        return as_number(word)
    if _NO_VALUE.match(sentence, start):
        return UNDECIDED
    if (bound := OPENS_BOUND.match(sentence, start)) and (limit := numeral_at(sentence, bound.end())):
        # The model may yet narrow it down.
        return None if _NARROWED.search(text.partition(sentence[: limit.end])[2]) else UNDECIDED
    if mark.style == "value" and _NO_NUMBER_IN_A_BOX.search(mark.text):
        return UNDECIDED
    if (lead := numeral_at(sentence, start)) and not _PRONOUN.match(sentence, start):
        # In "Answer: 3 * 4 = 12. Then 12 + 5 = 17" the label heads the working.
        goes_on = "=" in sentence and "=" in _before_afterthought(text).partition(sentence)[2]
        return None if mark.style == "label" and goes_on else _led_by(lead, _REASON.split(sentence)[0])
    if refuses(sentence):
        return UNDECIDED
    if mark.style == "value" or (re.match(r"\W*that\b", sentence) and len(list(numerals(sentence))) == 1):
        return unmarked_number(sentence)
    if mark.style == "label":
        # With more than a sentence after it, "Answer:" heads the working and marks nothing.
        paragraph = mark.text.strip("* \n").partition("\n\n")[0]
        return unmarked_number(paragraph) if len(sentences(_before_afterthought(paragraph))) == 1 else None
    result = _result(sentence)
    return _value(result, sentence) if result else None


def unmarked_number(text: str) -> Reading:
    """Return the number that a reply without a mark concludes with."""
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


def concludes(sentence: str) -> bool:
    """Say whether a sentence draws a result, as opposed to stating a fact."""
    return bool(_CONCLUSION.search(sentence) or re.search(r"\b(?:remains?|left)\W*$", sentence))


def _still_refuses(parts: list[str]) -> bool:
    """Say whether the model declined, and worked nothing out afterwards."""
    return any(map(refuses, takewhile(lambda part: not _CONCLUSION.search(part), reversed(parts))))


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
    opens_sum = opens_a_sum(lead, sentence) or _SHARE_OR_EQUALS.match(sentence, lead.end)
    return _value((opens_sum and _result(sentence)) or lead, sentence)


def _result(sentence: str) -> Numeral | None:
    """Return the last number that stands alone after an equals sign."""
    for equals in reversed(list(_EQUALS.finditer(sentence))):
        numeral = numeral_at(sentence, _skip_filler(sentence, equals.end()))
        if numeral and not opens_a_sum(numeral, sentence):
            return numeral
    return None


def _candidates(sentence: str, words: bool) -> list[Numeral]:
    """Return the numbers that could be the answer. Those in words count only where none has digits."""
    found = [each for each in numerals(sentence) if not _REJECTED.search(before(each, sentence))]
    written = [each for each in found if not each.spelled]
    return written or (found if words and not _PRONOUN.search(sentence) else [])


def _pick(found: list[Numeral], sentence: str, styled: str, earlier: list[str]) -> Numeral:
    """Choose among a closing sentence's numbers: in bold, computed here, computed just before, or last."""
    bold = {each.value for text in _BOLD.findall(styled) for each in numerals(plain(text))}
    if len(bold) == 1 and (stressed := [each for each in found if each.value in bold]):
        return stressed[-1]
    if result := _result(sentence):
        later = _CONCLUSION.search(sentence, result.end)
        if not later or found[-1].start < later.end():
            return result
        found = [each for each in found if each.start >= later.end()]
    reason = _REASON.search(sentence, found[0].end)
    found = [each for each in found if not reason or each.start < reason.start()]
    main = [each for each in found if not _CIRCUMSTANCE.search(before(each, sentence))] or found
    computed = _result(plain("\n".join(earlier)))
    return next((each for each in main if computed and each.value == computed.value), main[-1])


def _value(numeral: Numeral, sentence: str) -> Reading:
    return (
        as_number(numeral.value)
        if numeral.value is not None and stands_alone(numeral, sentence)
        else UNDECIDED
    )
