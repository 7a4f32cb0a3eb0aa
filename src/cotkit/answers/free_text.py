"""Cut a free-text answer out of the words and markup around it."""

import re

from cotkit.answers.kinds import UNDECIDED, Reading
from cotkit.answers.marks import REACH, Mark
from cotkit.answers.markup import unstyled
from cotkit.answers.replies import breaks_off, refuses, sentences

_FENCED = r"""
      \*\*(?P<bold>[^*\n]{1,200})\*\* | `(?P<code>[^`\n]{1,200})`
    | ["“](?P<double>[^"“”\n]{1,200})["”] | (?<!\w)['‘](?P<single>[^\n]{1,200}?)['’](?!\w)
"""
_OPENS_FENCED = re.compile(
    rf"(?:the[ ]\w{{1,12}}[ ])? (?:{_FENCED}) (?![ ](?:and|or)\b|,[ ][\"'*])", re.VERBOSE
)
_ENDS_FENCED = re.compile(rf"(?:{_FENCED}) [.!]? $", re.VERBOSE)
_LEAD = re.compile(r"(?:[\s:：,>]|\*\*(?=[\s:])|- |\.{3}|(?:therefore|thus)\b)*+")
_EXPLANATION = re.compile(
    r",? (?:because|since(?! \d))\b|, (?:which|as|so)\b| \((?:i\.e\.|since|because)| — "
)
_INITIAL = re.compile(r"(?:[A-Z]\w* )?[A-Z]\.")
_NO_ANSWER = re.compile(r"unknown|unclear|n/a|not .*|correct|as follows|<[^>]*>|\.+", re.IGNORECASE)
_QUOTES = {'"': '"', "'": "'", "“": "”", "‘": "’", "$": "$", "*": "*", "_": "_", "「": "」"}
# An unmarked line with more words than this is a part of the reasoning.
_SHORT = 5


def marked_text(mark: Mark) -> Reading:
    """Return the words that a mark points at, without quotes, markup, a reason or a full stop."""
    if mark.style == "value":
        answer = _bare(mark.text)
    else:
        lead = _LEAD.match(mark.text)
        text = mark.text[lead.end() if lead else 0 :]
        fenced = _OPENS_FENCED.match(text)
        answer = _bare(fenced[fenced.lastindex or 0] if fenced else _first_statement(unstyled(text)))
    if refuses(answer) or answer.lower() == "unknown":
        return UNDECIDED
    return None if not answer or (mark.style == "phrase" and _NO_ANSWER.fullmatch(answer)) else answer


def unmarked_text(text: str) -> Reading:
    """Return what a reply without a mark sets apart at its end, or the reply if it is one sentence."""
    parts = sentences(text)
    if not parts or len(parts[-1]) > REACH or refuses(parts[-1]) or parts[-1].endswith("?"):
        return None
    last = parts[-1]
    if last.endswith(":") or (" " in last and breaks_off(last)):
        return None
    if fenced := _ENDS_FENCED.search(last):
        return _bare(fenced[fenced.lastindex or 0]) or None
    on_own_line = last == text.strip("`\n ").rpartition("\n")[2].strip() and not last.endswith((".", "!"))
    if len(parts) == 1 or (on_own_line and len(last.split()) <= _SHORT):
        return _bare(last) or None
    return None


def _first_statement(text: str) -> str:
    statement = ""
    for sentence in sentences(text.strip().partition("\n")[0]):
        statement = f"{statement} {sentence}".strip()
        if not _INITIAL.fullmatch(sentence):  # "John F. Kennedy" goes on
            break
    return _EXPLANATION.split(statement)[0]


def _bare(text: str) -> str:
    text = unstyled(text).replace("\\ ", " ")
    for _ in range(3):  # a full stop may stand inside the quotes or outside
        text = text.strip().rstrip(",;。!")
        if not re.search(r"\b\w\.\w\.$", text):  # "D.C." keeps its own
            text = text.rstrip(".")
        if len(text) > 1 and _QUOTES.get(text[0]) == text[-1] and text[0] not in text[1:-1]:
            text = text[1:-1]
    return text.strip() if text.strip("$*\\ ") else ""
