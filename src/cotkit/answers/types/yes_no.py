"""Yes or no: its types, and which of the two a reply says."""

import re
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from cotkit.answers.markers import UNDECIDED, Marker, Reading
from cotkit.answers.markup import plain
from cotkit.answers.replies import first_sentence, refuses
from cotkit.answers.types.base import ScalarType, as_json
from cotkit.decisions import stored_label

_FLAGS = re.VERBOSE | re.IGNORECASE | re.MULTILINE
# A spreadsheet saves TRUE and FALSE in its user's language.
_PAIRS = """yes/no y/n true/false t/f 1/0 yep/nope yeah/nah wahr/falsch vrai/faux verdadero/falso vero/falso
    verdadeiro/falso waar/onwaar sant/falskt tosi/epätosi prawda/fałsz pravda/nepravda истина/ложь"""
_TRUTH = {
    word: value for pair in _PAIRS.split() for word, value in zip(pair.split("/"), (True, False), strict=True)
}

# "No" before a noun or in "no longer" is not a verdict, so the word must end its clause.
_VERDICT = r"""
    (?P<word> yes | yep | yeah | no | nope | true | false )
    (?= [ ]?(?:[^\w\s?-]|-[ ]|$) | (?<=yes)[ ]
      | [ ](?:because|since|as|but|it|the|they|he|she|we|you|I|there|this|that|is[ ]the)\b
      | [ ](?:in|for|here|at|on|given)\b )
"""
_BOTH = re.compile(r"""\b(?:yes|true|no)["']?[ ]?(?:or|and|nor|/)[ ]?["']?(?:no|false|yes)\b""", _FLAGS)
_ADVERBS = r"""
    (?: therefore | thus | then | still | also | actually | probably | (?:most[ ])?likely | clearly | simply
      | definitely | indeed | an?(?:[ ](?:clear|definite|resounding|firm))? | that | not[ ]\w{2,5},?[ ]but )
"""
_OPENING = re.compile(rf"\W{{0,20}} (?:{_ADVERBS}\W{{1,4}}){{0,3}} {_VERDICT}", _FLAGS)
_CONCLUDING = re.compile(
    rf"""\b(?: so | therefore | thus | hence | actually | wait | overall | conclusion | verdict
             | on[ ](?:reflection|second[ ]thought) | I(?:'d|[ ]would)?[ ]say | (?:statement|claim)[ ]is )
         \W{{1,4}} (?:(?:it's|it[ ]is|that's)[ ])? (?:{_ADVERBS}[ ])? {_VERDICT}""",
    _FLAGS,
)
_ANYWHERE = re.compile(rf"(?:^|[.!?,;:—-][ ]|\b(?:is|be)[ ](?=\W?[yn])) [\"'(]? {_VERDICT}", _FLAGS)
_NO_VERDICT = re.compile(r"\W*(?:maybe|unknown|unclear|uncertain|neither|it[ ]depends)\b", _FLAGS)


def truth(word: object) -> bool | None:
    """Return what a word or a cell says, or None when it is neither yes nor no.

    >>> truth("Yes."), truth("FAUX"), truth(1.0), truth("maybe")
    (True, False, True, None)
    """
    return _TRUTH.get(str(word).casefold().strip().removesuffix(".0").rstrip("."))


@dataclass(frozen=True)
class YesNo(ScalarType):
    """True and false count as yes and no."""

    kind = "yes_no"
    python_type: ClassVar[Any] = Literal["yes", "no"]
    noun = "Yes or No"
    schema: ClassVar[dict[str, Any]] = {"enum": ["yes", "no"]}

    def reading_at(self, marker: Marker) -> Reading:
        sentence = first_sentence(plain(marker.text))
        if _BOTH.search(sentence[:30]) or _NO_VERDICT.match(sentence):
            return UNDECIDED
        if verdict := _OPENING.match(sentence) or _CONCLUDING.search(sentence):
            return _said(verdict)
        return UNDECIDED if refuses(sentence) else None

    def convert(self, value: Any) -> Any:
        said = truth(stored_label(as_json(value)))
        return super().convert(value) if said is None else self._cast("yes" if said else "no")

    def _read_unmarked(self, text: str) -> Reading:
        """Return the verdict that a reply without a marker concludes with, opens with, or gives last."""
        text = _BOTH.sub("either", plain(text))
        concluding = list(_CONCLUDING.finditer(text))
        if verdict := concluding[-1] if concluding else _OPENING.match(text):
            return _said(verdict)
        verdicts = list(_ANYWHERE.finditer(text))
        return _said(verdicts[-1]) if verdicts and not refuses(text) else None


@dataclass(frozen=True)
class Bool(YesNo):
    kind = "bool"
    is_bare = False
    python_type = bool
    schema: ClassVar[dict[str, Any]] = {"type": "boolean"}
    constraint: ClassVar[dict[str, Any]] = {"choice": [" Yes", " No"]}

    def write(self, value: Any) -> str:
        return "Yes" if truth(value) else "No"

    def _cast(self, reading: Any) -> Any:
        return reading and reading == "yes"


def _said(verdict: re.Match[str]) -> str:
    return "yes" if truth(verdict["word"]) else "no"
