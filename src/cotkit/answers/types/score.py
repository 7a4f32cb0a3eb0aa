"""Similarity scores: their type, and how to read scores from 0 to 4 out of a reply, by factor or overall."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Annotated, Any

from cotkit.answers.markup import plain
from cotkit.answers.numerals import SMALL_NUMBERS
from cotkit.answers.replies import final_part, refuses
from cotkit.answers.types.number import Number

_FACTORS = ("theme", "objects", "activities", "other")
_TOP = 4
_FLAGS = re.VERBOSE | re.IGNORECASE | re.MULTILINE

_WORDS = {word: value for word, value in SMALL_NUMBERS.items() if value <= _TOP + 1}
_SCORE = rf"""
    (?<![\w.-]) (?P<score> -?\d++(?:[.,]\d{{1,9}}(?!,?\d))? | -?\.\d++ | {"|".join(_WORDS)} ) (?![a-z\d])
    (?: [ ]?(?:points?[ ])? (?:/|\(?out[ ]of|of(?=[ ]\d)) [ ]? (?P<top>\d++(?:\.0)?|four|five|ten)
      | (?P<vague> [ ]?%(?![ ]of\b) | (?:-|[ ]to[ ]|[ ]or[ ])\d ) )?
"""
_ENDS_CLAUSE = r"""
    (?= [ ]?(?:[^\w\s%]|$)
      | [ ](?: points? | because | since | as | and | for | on | with | while | which | both | the | they
             | very | somewhat | [a-z]{3,12}ly | (?:similar|same|identical|low|moderate|high)(?![ ]\w) )\b )
"""
# The ways to give a score, the surest first. A bare number in an explanation is none of them.
_LEADING = re.compile(rf"""[\s:=|"'(\[{{>—]{{0,20}} (?:-[ ])? {_SCORE} {_ENDS_CLAUSE}""", _FLAGS)
_NAMED = re.compile(
    rf"""\b(?: scored? | scores | rating | rated? | give | assign | answer | similarity
           | gets? | receives? | deserves? | earns? )
         (?:[ ][a-z]{{1,12}}){{0,6}}? [\s:="'(]{{1,6}} {_SCORE} {_ENDS_CLAUSE}""",
    _FLAGS,
)
_OVER_TOP = re.compile(rf"{_SCORE} (?(top)|(?!))", _FLAGS)
_TRAILING = re.compile(
    rf"""(?:^|[.:,=(|?—>-]|\b(?:is|are|so|at|a))[ ]? {_SCORE}
         (?= [ .,;)|]{{0,4}} (?: $ | and\b[ a-z]{{0,12}}$ | (?:of[ ]|for[ ])?the[ ]\Z ) )""",
    _FLAGS,
)
_CORRECTION = re.compile(r"\b(?:actually|wait|no|correction)[,:] (?:make that )?(?=\d\W*$)", re.IGNORECASE)
_NOT_APPLICABLE = re.compile(
    r"\W{0,20}(?:n/?a|null|not[ ]applicable|none(?=\.?\n(?!\W{0,9}score)))\b", _FLAGS
)

_SCALE = re.compile(
    r"""(?: [(\[] (?:(?:scale|score)[ a-z:]{0,6})? | \b(?:scale(?:[ ]of|[ ]from)?|from|between|on[ ]an?)[ ] )
        [01] [ ]?(?:-|to|and)[ ]? (?P<top>\d{1,3}) (?:[ ]scale)? [)\]]?
      | (?<![\d ])[ ]\(out[ ]of[ ](?P<out_of>\d{1,3})\)""",
    _FLAGS,
)
_NOT_SCORES = re.compile(
    r"""^[ \#]{0,8}\d[.)][ ](?=\S)                                   # a list's numbers
      | (?<=\d[ ])\d[.)][ ](?=[a-z])                                 # the same, all in one line
      | \b(?:sentences?|factor|step)[ ]\#?\d\b(?![./]\d)(?:[ ]and[ ]\d\b)?
      | \b(?:where|with)[ ]0[ ](?:is|means|being|indicates)[^.:\n]{0,120}   # the scale, explained
      | \[\[[ ]\#\#[ ]completed[ ]\#\#[ ]\]\]""",
    _FLAGS,
)
_FIELD = re.compile(r"\[\[ ## (\w{1,60}) ## \]\]|<(\w{1,60})>")
_CAMEL_CASE = re.compile(r"(?<=[a-z])(?=Score|Rating|Similarity|Factor|Object)")
_WIDE_TABLE = re.compile(r"^\|(.*+)\n(?:\|[-:| ]*+\n)?\|((?:[^|\n]{1,10}\|){2,}+) ?$(?!\n\|)", re.MULTILINE)
_NEXT_PAIR = re.compile(r"(?<=\n)[ *]{0,4}Sentence 1\*{0,2}:")
_SUMMARY = r"overall|average|mean|total|final|sum"
_SYNONYMS = {
    "theme": r"themes?|thematic|topics?",
    "objects": r"objects?|participants?|entities",
    "activities": r"activit(?:y|ies)|actions?",
    "other": r"other[ ]factors?|others?(?![ ](?:sentence|hand|one|is|does|has))|additional[ ]factors?",
}
# What follows a factor's name when the name heads its score.
_HEADS = re.compile(
    r"""(?:[ /][a-z]{1,15}){0,6}? (?:[ ]?\d(?=:))? (?:[ ]?\([^()\d\n]{1,60}\))? ["']? [ ]?
        (?: [:=|?—] | -[ ] | (?=\(\d) | (?=\n) )""",
    _FLAGS,
)
_OPENS_CLAUSE = re.compile(r"""(?:^|[\n.,;|{(]|\d)[^\w\n]{0,8}(?:[a-z]{1,15}[ ]){0,6}\Z""", re.IGNORECASE)


@dataclass(frozen=True)
class Score(Number):
    """How alike two sentences are. It is judged by its correlation with the golds, and is never "right"."""

    kind = "similarity"
    is_score = True
    is_number = is_bare = False
    rule_names = ()

    @property
    def annotation(self) -> Any:
        return Annotated[float, self]

    def _cast(self, reading: Any) -> Any:
        return None if reading is None else float(reading)


class _UnusableError(Exception):
    """A score is out of range, vague or on another scale, which spoils the whole reply."""


def read_factor_scores(text: str, factors: Sequence[str] = _FACTORS) -> dict[str, float | None] | None:
    """Return each factor's score, with None for a factor left out, or None for an unusable reply.

    Scores may stand in lines, a table, JSON, tags or prose. The model's own average is ignored.

    >>> read_factor_scores("Theme: 3/4, objects: 2/4, activities: 4/4, other: N/A")
    {'theme': 3.0, 'objects': 2.0, 'activities': 4.0, 'other': None}
    >>> read_factor_scores("Word choice: 5", ["word_choice"]) is None
    True
    """
    text = final_part(text)
    first_pair = _NEXT_PAIR.split(text, maxsplit=1)[0]
    try:
        # After a full set of scores, another pair is one that the model has invented.
        found = _factor_scores(first_pair, factors)
        if len(found) < len(factors) and first_pair != text:
            found = _factor_scores(text, factors)
    except _UnusableError:
        return None
    return {factor: found.get(factor) for factor in factors} if found else None


def read_score(text: str) -> float | None:
    """Return the one overall score of a reply or a continuation, or None when it gives none from 0 to 4.

    >>> read_score(" 3 out of 4"), read_score("I would say 8/10.")
    (3.0, None)
    """
    try:
        text = _prepared(final_part(text))
        summaries = list(re.finditer(rf"\b(?:{_SUMMARY}|answer)\b", text, re.IGNORECASE))
        score = _score_in(text[summaries[-1].end() :]) if summaries else None
        return _score_in(text, last=True) if score is None and not refuses(text) else score
    except _UnusableError:
        return None


def _factor_scores(text: str, factors: Sequence[str]) -> dict[str, float]:
    text = _WIDE_TABLE.sub(_as_lines, _prepared(text))
    return _in_order(text, factors) or _by_name(text, factors)


def _as_lines(table: re.Match[str]) -> str:
    """Rewrite a row of names over a row of scores as a "name: score" line for each column."""
    names, values = (row.strip("| ").split("|") for row in table.groups())
    if len(names) != len(values) or any(map(str.isdigit, table[1])):
        return table[0]
    return "\n".join(f"{name.strip()}: {value.strip()}" for name, value in zip(names, values, strict=True))


def _prepared(text: str) -> str:
    """Return the reply as plain text, without the numbers that are known not to be scores."""
    text = _FIELD.sub(lambda field: f"\n{field[1] or field[2]}: ", _NOT_SCORES.sub("", text))
    text = _CAMEL_CASE.sub(" ", text)
    text = _NOT_SCORES.sub("", plain(re.sub(r"</\w{1,60}>", "\n", text)).replace("_", " "))
    return _SCALE.sub(_without_scale, text).replace("  ", " ").strip()


def _without_scale(scale: re.Match[str]) -> str:
    top = int(scale["top"] or scale["out_of"])
    # "From 0 to 10 days" is a part of an explanation.
    is_named = "scale" in scale[0].lower()
    has_unit = re.match(r" (?!where|with|for|points)[a-z]", scale.string[scale.end() : scale.end() + 8])
    if (top in (5, 10, 100) and (is_named or not has_unit)) or (top == 1 and is_named):
        raise _UnusableError
    return "" if top == _TOP else scale[0]


def _value(match: re.Match[str]) -> float:
    word = match["score"].lower()
    value = float(word.replace(",", ".")) if word[-1].isdigit() else float(_WORDS.get(word, -1))
    if match["vague"] or (match["top"] or "4").lower() not in ("4", "4.0", "four") or not 0 <= value <= _TOP:
        raise _UnusableError
    return value


def _score_in(text: str, last: bool = False) -> float | None:
    """Return the score that a passage gives, passing over the other numbers in it."""
    if _NOT_APPLICABLE.match(text):
        return None
    # In "(3 + 2) / 2 = 2.5" the score is the result.
    text = re.sub(r"(?<![\d.])\(?\d[\d.]{0,8} ?\+[\d.+/() ]{1,60}=", "", text)
    text = _CORRECTION.split(text)[-1]
    if leading := _LEADING.match(text):
        return _value(leading)
    for pattern in (_NAMED, _OVER_TOP, _TRAILING):
        if found := list(pattern.finditer(text)):
            return _value(found[-1 if last else 0])
    return None


def _in_order(text: str, factors: Sequence[str]) -> dict[str, float]:
    """Read a row of bare scores, one for each factor, under a header of names or in the order asked."""
    row = re.search(r"(?:^|(?<=[:\n]))[-\d\s.,;/|\[\]()]*+\Z", text[-400:].replace(" and ", ", "))
    if not row:
        return {}
    scores = list(re.finditer(_SCORE, re.sub(r"(?<=\d),(?=\d)", ", ", row[0]), _FLAGS))
    if len(scores) != len(factors) or len(factors) < 2:
        return {}
    named = dict.fromkeys(name for match in _names(factors).finditer(text) if (name := _name(match, factors)))
    order = list(named) if len(named) == len(factors) else factors
    return dict(zip(order, map(_value, scores), strict=True))


def _names(factors: Sequence[str]) -> re.Pattern[str]:
    """Return a pattern with a group for each factor. Longer names come first, as they may hold others."""
    groups = []
    for index, factor in sorted(enumerate(factors), key=lambda pair: -len(pair[1])):
        words = "[ -]?".join(map(re.escape, re.split(r"[\s_-]+", factor.strip())))
        synonyms = _SYNONYMS.get(factor.lower())
        # A synonym gives way to a factor of the user's that has it as its name.
        if synonyms and any(re.fullmatch(synonyms, name, re.I) for name in factors if name != factor):
            synonyms = None
        groups.append(f"(?P<factor{index}>{synonyms or words + 's?'})")
    return re.compile(rf"(?<!\w)(?:{'|'.join([*groups, _SUMMARY])})(?!\w)", re.IGNORECASE)


def _name(match: re.Match[str], factors: Sequence[str]) -> str | None:
    return factors[int(match.lastgroup.removeprefix("factor"))] if match.lastgroup else None


def _passages(text: str, factors: Sequence[str]) -> list[tuple[str | None, str]]:
    """Cut the reply at the factors' names: at those that head a score, or in prose at all of them."""
    mentions = list(_names(factors).finditer(text))
    headings: list[tuple[re.Match[str], int]] = []
    for match in mentions:
        head = _HEADS.match(text, match.end())
        opens = _OPENS_CLAUSE.search(text[max(0, match.start() - 100) : match.start()])
        if head and opens and headings and match.start() < headings[-1][1] and not headings[-1][0].lastgroup:
            headings.pop()  # "Overall theme:" is the theme
        if head and opens and not (headings and match.start() < headings[-1][1]):
            headings.append((match, head.end()))
    if not any(match.lastgroup for match, _ in headings):
        headings = [(match, match.end()) for match in mentions]
    ends = [match.start() for match, _ in headings[1:]] + [len(text)]
    return [
        (_name(match, factors), text[start:end]) for (match, start), end in zip(headings, ends, strict=False)
    ]


def _by_name(text: str, factors: Sequence[str]) -> dict[str, float]:
    # "3 for the theme" becomes "theme: 3".
    score_first = rf"(?<![\w./])(\d[\d./]{{0,6}}(?: out of \d+)?) for (?:the )?({_names(factors).pattern})"
    text = re.sub(score_first, r". \2: \1.", text, flags=re.IGNORECASE)
    found: dict[str, list[float]] = {}
    previous = None
    for factor, passage in _passages(text, factors):
        if factor is None:
            continue
        # A later score corrects or repeats an earlier one, but "other" may be given several times in a row.
        is_other = factor.lower() == "other"
        if scores := _scores_in(passage, several=is_other):
            if not (is_other and previous == factor):
                found[factor] = []
            found[factor] += scores
            previous = factor
    return {factor: fmean(scores) for factor, scores in found.items()}


def _scores_in(passage: str, several: bool) -> list[float]:
    """Return a factor's score or, when `several`, those of the named items under it."""
    if several and not _LEADING.match(passage) and not _NOT_APPLICABLE.match(passage):
        items = [_LEADING.match(passage, colon.end()) for colon in re.finditer(r"[a-z)\"]:", passage)]
        if scores := [_value(item) for item in items if item]:
            return scores
    score = _score_in(passage)
    return [] if score is None else [score]
