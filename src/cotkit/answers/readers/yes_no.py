"""Decide whether a reply says yes or no."""

import re

from cotkit.answers.markers import UNDECIDED, Marker, Reading
from cotkit.answers.markup import plain
from cotkit.answers.replies import first_sentence, refuses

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


def marked_yes_no(marker: Marker) -> Reading:
    """Return the yes or no that a marker points at. True and false count as those."""
    sentence = first_sentence(plain(marker.text))
    if _BOTH.search(sentence[:30]) or _NO_VERDICT.match(sentence):
        return UNDECIDED
    if verdict := _OPENING.match(sentence) or _CONCLUDING.search(sentence):
        return _said(verdict)
    return UNDECIDED if refuses(sentence) else None


def unmarked_yes_no(text: str) -> Reading:
    """Return the verdict that a reply without a marker concludes with, opens with, or gives last."""
    text = _BOTH.sub("either", plain(text))
    concluding = list(_CONCLUDING.finditer(text))
    if verdict := concluding[-1] if concluding else _OPENING.match(text):
        return _said(verdict)
    verdicts = list(_ANYWHERE.finditer(text))
    return _said(verdicts[-1]) if verdicts and not refuses(text) else None


def _said(verdict: re.Match[str]) -> str:
    return "yes" if truth(verdict["word"]) else "no"
