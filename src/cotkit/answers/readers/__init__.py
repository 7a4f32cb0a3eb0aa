"""Read the answer out of a reply's prose. Each kind's module has a reader for marked and unmarked answers."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Literal, get_args

from cotkit.answers.markers import (
    MAX_ANSWER_LENGTH,
    Answer,
    Marker,
    Reading,
    decided,
    find_markers,
    last_marked,
)
from cotkit.answers.markup import plain
from cotkit.answers.numerals import as_number, numeral_at, numerals
from cotkit.answers.readers.free_text import marked_text, unmarked_text
from cotkit.answers.readers.multiple_choice import marked_choice, unmarked_choice
from cotkit.answers.readers.number import concludes, is_in_name, marked_number, unmarked_number
from cotkit.answers.readers.yes_no import marked_yes_no, unmarked_yes_no
from cotkit.answers.replies import (
    ends_with_cue,
    final_part,
    first_sentence,
    has_preamble,
    is_working,
    sentences,
)
from cotkit.errors import unknown

Kind = Literal["number", "choice", "yes_no", "text"]
KINDS: tuple[Kind, ...] = get_args(Kind)

_DATE = re.compile(
    r"\d/\d\d?/\d\d|\d{4}-\d\d-\d\d|\b(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}\.? \d"
)

# Too few words for a sentence, and no verb.
_PHRASE = re.compile(r"(?!.*\b(?:is|are|has)\b)\S+(?: \S+){0,3}")

# An equation with no full stop, then more numbers: the model works the problem out again.
_WORKING = re.compile(r"[:\s]*+[^=\n]*+=[^\n]*[^.\s] *+\n\s*+[^\d\n]*+\d")


def check_kind(kind: str) -> None:
    """Raise an InputError that lists the kinds, unless `kind` is one."""
    if kind not in KINDS:
        raise unknown("answer kind", str(kind), KINDS)


def read_answer(text: str, kind: Kind, choices: Sequence[str] = ()) -> Answer | None:
    """Return the answer that a reply gives: a number, a capital letter, "yes" or "no", or a string.

    A reply that declines, hedges or never leaves its thought gives None.

    >>> read_answer("Four tickets at $8.50 each come to $34.00.", "number")
    34
    >>> read_answer("Cars sleep indoors, so the answer is the garage.", "choice", ["attic", "garage"])
    'B'
    >>> read_answer("The answer is 5 or 6.", "number") is None
    True
    """
    reading, rest = _last_marked(final_part(text), kind, choices)
    return decided(_unmarked(rest, kind, choices) if reading is None else reading)


def read_marked_answer(text: str, kind: Kind, choices: Sequence[str] = ()) -> Answer | None:
    r"""Return the answer only when the reply marks it outright, as with "the answer is" or a box.

    >>> read_marked_answer(r"That gives \boxed{315}.", "number")
    315
    >>> read_marked_answer("She has 315 left.", "number") is None
    True
    """
    return decided(_last_marked(final_part(text), kind, choices)[0])


def read_continuation(reply: str, kind: Kind, choices: Sequence[str] = ()) -> Answer | None:
    """Return the answer in the text that follows a cue such as "Therefore, the answer is".

    >>> read_continuation(" 188. Let's think step by step. The first book is 31", "number")
    188
    >>> read_continuation("The shelf starts with 14 jars. Six are sold. 8 are left.", "number")
    8
    """
    check_kind(kind)
    text = final_part(reply)
    if kind == "number" and _WORKING.match(text[:MAX_ANSWER_LENGTH]):
        return read_answer(text, kind)
    # A chat model may start afresh, and then its own marker says more than the cue does.
    first = first_sentence(text[:MAX_ANSWER_LENGTH])
    restated = any(find_markers(first)) or ends_with_cue(first)
    opening = None if restated else _marked(Marker(text[:MAX_ANSWER_LENGTH], "phrase"), kind, tuple(choices))
    goes_on = re.match(r" [^A-Z]", reply) and not has_preamble(text)
    if opening is not None and (goes_on or not is_working(text)):
        return decided(opening)
    if (marked := _last_marked(text, kind, choices)[0]) is not None:
        return decided(marked)
    if opening is None and not (kind == "text" and has_preamble(text)):
        opening = _unmarked(first, kind, choices)
    return decided(_concluded(text, opening, kind, choices))


def _concluded(text: str, opening: Reading, kind: Kind, choices: Sequence[str]) -> Reading:
    """Read a reply whose first sentence may state a given, and whose last may have been cut off."""
    first, *later = sentences(text) or [""]
    if not later:
        return opening
    ended = later[-1].rstrip("*$").endswith((".", "!"))
    closing = _unmarked(later[-1], kind, choices)
    if kind == "text":  # Free text may itself run to several sentences.
        return None if ended and concludes(later[-1]) else opening
    if closing is not None:
        return closing if closing == opening or (ended and concludes(later[-1])) else None
    works_on = any(numerals(plain(" ".join(later)))) or not (ended or concludes(first))
    return None if (kind == "number" and works_on) or ends_with_cue(text) else opening


def kind_of_replies(replies: Iterable[str]) -> Kind:
    """Return the kind that most of a few replies suggest: number, yes_no, or else text.

    >>> kind_of_replies(["3 + 4 = 7, so she has 7 pens.", "The answer is 12."])
    'number'
    >>> kind_of_replies(["It was flipped 2 times. So yes, it is heads up."])
    'yes_no'
    """
    votes = Counter(_kind_of(text) for text in map(final_part, replies) if text)
    return next((kind for kind, count in votes.items() if 2 * count > votes.total()), "text")


def _kind_of(text: str) -> Kind:
    """Judge by the conclusion alone, since reasoning of every kind holds numbers."""
    if read_marked_answer(text, "yes_no"):
        return "yes_no"
    marked, number = read_marked_answer(text, "text"), read_marked_answer(text, "number")
    conclusion = str(marked or "".join(sentences(text)[-1:]))
    if marked and _PHRASE.fullmatch(conclusion):
        # After a label or in a box, "route 66" would be read as 66.
        number = number if _marked(Marker(conclusion, "phrase"), "number", ()) is not None else None
    elif number is None and read_answer(text, "yes_no"):
        return "yes_no"
    elif not marked and (any(map(str.isdigit, conclusion)) or numeral_at(plain(conclusion))):
        number = read_answer(conclusion, "number")
        if re.search(rf"\b(?:in|since|of|by) (?=1\d{{3}}\b|20\d\d\b){number}\b", conclusion):  # a year
            return "text"
    return "number" if number is not None and _is_quantity(number, conclusion) else "text"


def _is_quantity(number: Answer, conclusion: str) -> bool:
    """Tell a number that counts or measures from one in a date, a code or a name."""
    words = plain(conclusion)
    if _DATE.search(words) or re.match(r"0\d", words):
        return False
    stated = [each for each in numerals(words) if each.value is not None and as_number(each.value) == number]
    is_price = re.search(r"[$€£¥₹]\d", conclusion)
    return bool(is_price) or not stated or not all(is_in_name(each, words) for each in stated)


def _last_marked(text: str, kind: Kind, choices: Sequence[str]) -> tuple[Reading, str]:
    check_kind(kind)
    return last_marked(text, lambda marker: _marked(marker, kind, tuple(choices)))


# The same words follow a marker again and again, both in a model's loop and across a pool.
@lru_cache(maxsize=4096)
def _marked(marker: Marker, kind: Kind, choices: tuple[str, ...]) -> Reading:
    if not marker.text.strip():
        return None
    if kind == "choice":
        return marked_choice(marker, choices)
    return {"number": marked_number, "yes_no": marked_yes_no, "text": marked_text}[kind](marker)


def _unmarked(text: str, kind: Kind, choices: Sequence[str]) -> Reading:
    if ends_with_cue(text):
        return None
    if kind == "choice":
        return unmarked_choice(text, choices)
    return {"number": unmarked_number, "yes_no": unmarked_yes_no, "text": unmarked_text}[kind](text)
