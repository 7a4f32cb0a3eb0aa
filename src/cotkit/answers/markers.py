"""Find the markers that point at a reply's answer: "the answer is", a box, "####", a JSON key or a tag."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum
from typing import Any, Final, Literal

from cotkit.answers.replies import BOX_CLOSES, BOX_OPENS, is_working

# No answer is longer, and the bound keeps the work per marker constant.
MAX_ANSWER_LENGTH = 600
# Stands for a null or an empty field. Every kind reads it as declining.
_NOTHING = "unknown"

_MARKER = re.compile(
    r"""
      (?P<box> \\(?:boxed|fbox|framebox) [ ]?\{? | <\|begin_of_box\|> )
    | (?P<json> ["'](?:final[_ ]?)?answer["'] [ ]?: \s{0,20} )
    | (?P<field> \[\[[ ]?\#\#[ ]?(?:final_)?answer[ ]?\#\#[ ]?\]\] | <(?:final_)?answer> )
    | (?P<hashes> (?<!\#)\#{4}(?!\#) (?! [ *]{0,4} (?:(?:final[ ])?answer | \d{1,2}[.)][ ]\S) ) )
    | (?P<label>
          (?:\b|(?<=_))(?: answer | ans | correct[ ](?:option|choice) | final[ ](?:result|verdict) | ^result )
          (?:[ ]\([^()\n]{1,30}\))? [*_ ]{0,4} [:：=]
        | ^[ \#*]{0,8} (?:[^\w\s]{1,2}[ ])? (?:final[ ])?answer [* ]{0,4} \r?$
        | 答案[*]{0,2}[:：] | 答[:：] )
    | (?P<phrase>
          \b(?: answer | (?:correct|right|best|final|closest|my)[ ](?:option|choice) | final[ ]result )
          (?: [ ]\([^()\n]{1,30}\) | [ ](?:to|for)[ ](?:th(?:e|is)|your)[ ]\w{1,12} (?:[ ]"[^"\n]{1,200}")?
            | [ ](?:choice|option|here) | ,?[ ](?:then|therefore),? )?
          \*{0,2} [ ]\*{0,2} (?: is | (?:would|should|must|will|has[ ]to|(?:seems|appears)[ ]to)[ ]be )\b
        | 答案(?:应该?)?[是为] | 故选 )
    | (?P<after>
          \bis[ ](?:the|my|our)[ ](?:(?:correct|right|best|final)[ ](?:answer|option|choice)|answer)
          (?= [*]{0,2}(?:[.!,\n]|$|[ ](?:because|since|as|here)\b) )
        | (?<=(?-i:\b[A-Z]\)|[ *][A-Z]|[A-Z)]\*))\*?[ ]is[ ]correct
          (?= [*]{0,2}(?:[.!,\n]|$|[ ](?:because|since|as)\b) ) )
    """,
    re.VERBOSE | re.IGNORECASE | re.MULTILINE,
)
# Every marker holds one of these near its start, and they are ten times quicker to look for.
_HINTS = ("ans", "box", "choice", "correct", "option", "result", "verdict", "####", "答", "选")
_BEFORE_A_HINT = 20

# What stands before a marker that is supposed, checked or disowned, not asserted.
_UNASSERTED = re.compile(
    r"""
    \b(?: if | whether | unless | suppose | assum(?:e|ing) | check(?:ing)? | verify(?:ing)? | confirm
        | (?:might|may)[ ](?:think|say|guess) | wrong | incorrect | tempting | naive )
    (?:[ ]that)? (?:[ ](?:the|my|our|this|your))? (?:[ ](?:final|correct))? [ ]$
    """,
    re.VERBOSE | re.IGNORECASE,
)
RETRACTION = re.compile(
    r"""
    \b(?: (?:that|this)(?:['’]s|[ ]is|[ ]was)[ ](?:wrong|incorrect|not[ ](?:right|correct))
        | I[ ](?:made[ ]an?[ ](?:mistake|error) | was[ ]wrong | mis(?:read|counted|calculated) )
        | wait,[ ]no\b | (?:wait|oops|sorry|no|actually)[,:!][ ]I[ ](?:forgot|missed|counted)
        | actually,[ ](?=(?:option[ ])?\(?(?-i:[A-Z])\)?[ ](?:is|fits)\b)
        | no,?[ ]wait | scratch[ ]that | correction:
        | on[ ]second[ ]thought | actually,?[ ](?=no[.!])
        | (?:wait|hold[ ]on)[,.!:] (?![ ]let) (?=[^\n]{0,120}\b(?:so[ ]it(?:['’]s|[ ]is)|should[ ]be)\b)
        | (?:actually|sorry|oops),?[ ](?:no,[ ])?(?=it['’]s|it[ ]is|it[ ]should[ ]be|I[ ]mean|make[ ]that) )
    """,
    re.VERBOSE | re.IGNORECASE,
)
_JSON_VALUE = re.compile(
    r""" "((?:[^"\\]|\\.)*+)" | '([^']*+)' | (\[[^\[\]]*+\]) | ((?:[^,}\n]|,(?=\d{3}))*+) """, re.VERBOSE
)
_BOX_BEFORE = re.compile(r"\\boxed\{([^{}]*+)\}[$\\) ]*+(?:,|,? ?and|,? ?or)[$\\( ]*+$")
_FIELD_END = re.compile(r"\[\[ ?##|</(?:final_)?answer>", re.IGNORECASE)
_CLAUSE_START = re.compile(r"[.!?,;:] |\n|\b(?:so|thus|therefore|hence|that|think)\b", re.IGNORECASE)
_WORKS_ON = re.compile(r"(?!.*(?:check|verif|confirm))(?=[^\n]*\d)[^\n]*\n.*=", re.IGNORECASE | re.DOTALL)
_BARE_VALUE = re.compile(r" ?(?:\W{0,3}\d.*|\S+|\W+)\s*")

Style = Literal["value", "label", "phrase"]
Answer = int | float | str


class Undecided(Enum):
    """The model hedges or declines. Unlike None, this ends the search for an answer."""

    UNDECIDED = "undecided"


UNDECIDED: Final = Undecided.UNDECIDED
Reading = Answer | Undecided | None


def decided(reading: Any) -> Any:
    """Return a reading as callers get it, to whom a hedge is no answer."""
    return None if reading is UNDECIDED else reading


@dataclass(frozen=True)
class Marker:
    """What a marker points at.

    A `value` is fenced off, as in a box. After a `label` ("Answer:") may come a whole sentence, and
    after a `phrase` ("the answer is") comes the rest of one.
    """

    text: str
    style: Style


def find_markers(text: str) -> Iterator[tuple[Marker, int]]:
    r"""Yield each marker and where it ends, the last first, since a model that corrects itself ends right.

    >>> [marker.text for marker, _ in find_markers(r"The answer is 52. No: \boxed{48}")]
    ['48', ' 52. No: ']
    """
    limit = len(text)
    found = list(_MARKER.finditer(text, _first_hint(text) - _BEFORE_A_HINT))
    for index, match in reversed(list(enumerate(found))):
        start, end = match.span()
        if match["after"]:
            before = text[max(found[index - 1].end() if index else 0, start - MAX_ANSWER_LENGTH) : start]
            yield Marker(_CLAUSE_START.split(before)[-1], "value"), end
        elif not _UNASSERTED.search(text[max(0, start - 40) : start]):
            following = text[end : min(limit, end + MAX_ANSWER_LENGTH)]
            if marker := _marker_at(match, following):
                # Boxes side by side hold a list, where a later one would otherwise correct the earlier.
                beside = match["box"] and _BOX_BEFORE.search(text[max(0, start - 80) : start])
                yield Marker(f"{beside[1]}, {marker.text}", "value") if beside else marker, end
        limit = start


def _first_hint(text: str) -> int:
    # The dotted I is the one letter whose lower case is longer, which would shift the position.
    lowered = text.replace("İ", "i").lower()
    return min((at for at in map(lowered.find, _HINTS) if at >= 0), default=len(text))


def _marker_at(match: re.Match[str], following: str) -> Marker | None:
    value: str | None
    if match[0] == BOX_OPENS:
        value = following.partition(BOX_CLOSES)[0].strip() if BOX_CLOSES in following else None
    elif match["box"]:
        value = _braced(following) if match[0].endswith("{") else following.partition("$")[0]
        value = value and re.sub(r"^ ?- ", "-", value)  # LaTeX ignores spaces, so this is no bullet
    elif match["json"]:
        value = _json_value(following)
    elif match["hashes"]:
        # Four hashes also open a Markdown heading, which has words and a section under it.
        line, _, below = following.partition("\n")
        is_heading = below.strip() and not re.match(r" ?\W{0,3}\d", line)
        value = line if _BARE_VALUE.fullmatch(line) and not is_heading else None
    elif match["phrase"] and "result" in match[0].lower() and _WORKS_ON.match(following):
        # In "I add 6, and the final result is 69" the result is a given, and the working is yet to come.
        return None
    else:
        words, *rest = _FIELD_END.split(following)
        if match[0].lower() == "<answer>" and is_working(words):
            return None  # Hunyuan puts its whole reply in these tags
        left_empty = match["field"] and rest and not words.strip()
        style: Style = "phrase" if match["phrase"] else "label"
        return Marker(_NOTHING if left_empty else words, style)
    return None if value is None else Marker(value, "value")


def _braced(text: str) -> str | None:
    """Return what precedes the brace that closes a box, or None when the reply was cut off in it."""
    depth = 1
    for brace in re.finditer(r"\\.|[{}]", text):
        depth += (brace[0] == "{") - (brace[0] == "}")
        if depth == 0:
            return text[: brace.start()]
    return None


def _json_value(text: str) -> str:
    # Most JSON that models write does not parse, so only this one value is read.
    match = _JSON_VALUE.match(text)
    value = match[match.lastindex or 0] if match else ""
    return _NOTHING if value.strip() in ("null", "None") else re.sub(r'\\(["\\])', r"\1", value)


def last_marked(text: str, read: Callable[[Marker], Any]) -> tuple[Any, str]:
    """Return what the last readable marker says, and the text in which an unmarked answer may stand.

    If the model takes that answer back, there is none, and only the rest of the reply counts.
    """
    for marker, end in find_markers(text):
        if (reading := read(marker)) is not None:
            retraction = RETRACTION.search(text, end)
            return (None, text[retraction.end() :]) if retraction else (reading, text)
    return None, text
