"""Cut a list that is written as a sentence into its items."""

import re

from cotkit.answers.types.base import AnswerType
from cotkit.answers.types.label import Label
from cotkit.answers.types.quantities import Integer
from cotkit.answers.types.worded import Number
from cotkit.answers.wording import NAME_SUFFIX

_CUT = r"""(?P<strong>[ ]?[;|][ ]?) (?:and[ ])?
         | (?P<comma>[ ]?,[ ]?) (?P<oxford>and[ ])? | (?P<and>[ ]and[ ])"""
# What holds a comma or an "and" of its own.
_WHOLE = rf"""\([^()]*\) | "[^"]*" | (?<=[a-z.][ ]) \d\d?(?:st|nd|rd|th)?,[ ]\d{{4}}\b
            | ,[ ](?:{NAME_SUFFIX}|LLC|LLP|PLC)\b | \b(?P<twice>[A-Z]\w+)[ ]and[ ](?P=twice)\b"""
_BETWEEN = re.compile(rf"{_WHOLE} | (?<=\d),(?=\d{{3}}\b) | {_CUT}", re.VERBOSE)
_WITH_COMMAS = re.compile(r"[$€£¥₹]?(?<![\d.])\d[\d.]*+(?:,\d[\d.]*+)+")
_THOUSANDS = re.compile(r"\D?[1-9]\d{0,2}(?:,\d\d)*(?:,\d{3})+(?:\.\d+)?\.?")


def items_of(sentence: str, item: AnswerType) -> list[str] | None:
    """Return the pieces of a sentence, or None if it can be cut in two ways.

    >>> from cotkit.answers.types.worded import Text
    >>> items_of("Johnson and Johnson, Marks and Spencer", Text()), items_of("101,102", Integer())
    (['Johnson and Johnson', 'Marks and Spencer'], None)
    """
    if isinstance(item, Number) or _WITH_COMMAS.fullmatch(sentence):
        parted = _numbers_apart(sentence, whole=isinstance(item, Integer) or not isinstance(item, Number))
        if parted is None:
            return None
        sentence = parted
    # A label, too, may hold a comma or an "and".
    hidden = list(sentence)
    for mention in item.mentions(sentence) if isinstance(item, Label) else ():
        hidden[mention.start() : mention.end()] = "x" * len(mention[0])
    found = list(_BETWEEN.finditer("".join(hidden)))
    strong, commas, ands = ([cut for cut in found if cut[name]] for name in ("strong", "comma", "and"))
    if strong:  # "Smith, John; Doe, Jane"
        commas, ands = strong, []
    elif item.kind in ("text", "any"):
        # Only the last "and" of a list parts its items. Where there are more, they belong to names.
        if commas and (commas[-1]["oxford"] or " and " in sentence[: commas[-1].start()]):
            ands = []
        elif len(ands) > 1 and not sentence[1:].islower():
            return None
    cuts = sorted([*commas, *ands], key=re.Match.start)
    starts, ends = [0, *(cut.end() for cut in cuts)], [*(cut.start() for cut in cuts), len(sentence)]
    return [piece for start, end in zip(starts, ends, strict=True) if (piece := sentence[start:end].strip())]


def _numbers_apart(sentence: str, *, whole: bool) -> str | None:
    """Put a space after each comma that parts two numbers. None if one could as well be inside a number."""
    if re.search(r"[;|]", sentence):
        return sentence
    if re.search(r"\d \d", sentence):
        return None
    is_spaced, has_and = ", " in sentence, " and " in sentence
    for run in _WITH_COMMAS.findall(sentence):
        if _THOUSANDS.fullmatch(run):
            is_certain = is_spaced or re.match(r"\D|.*,0", run) or (has_and and re.match(r"\d\d?,", run))
        else:
            is_certain = not re.search(r",0\d\d\b", run) and (whole or not re.fullmatch(r"\d+,\d+\.?", run))
        if not is_certain:
            return None
    return _WITH_COMMAS.sub(
        lambda run: run[0] if _THOUSANDS.fullmatch(run[0]) else run[0].replace(",", ", "), sentence
    )
