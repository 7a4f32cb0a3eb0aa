"""The kinds of answer to a bare question. A caller names the kind, or else each reply tells it."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from enum import Enum
from typing import Any, ClassVar, Literal, Self, get_args

from pydantic import BaseModel

from cotkit.answers.equivalence import format_answer, same_number, same_text, unwrapped
from cotkit.answers.markers import Answer, Marker
from cotkit.answers.markup import plain
from cotkit.answers.numerals import Numeral, as_number, numeral_at, numerals, values_by_decimal_mark
from cotkit.answers.replies import final_part, last_sentence
from cotkit.answers.types.base import AnswerType, answer_type
from cotkit.answers.types.compound import ListOf
from cotkit.answers.types.multiple_choice import MultipleChoice
from cotkit.answers.types.number import Number
from cotkit.answers.types.score import Score
from cotkit.answers.types.text import Text
from cotkit.answers.types.yes_no import YesNo, truth
from cotkit.errors import InputError, unknown

Kind = Literal["number", "choice", "yes_no", "text"]
KINDS: tuple[Kind, ...] = get_args(Kind)
_TYPES = {each.kind: each for each in (Number(), MultipleChoice(), YesNo(), Text())}


def check_kind(kind: str) -> None:
    """Raise an InputError that lists the kinds, unless `kind` is one."""
    if kind not in KINDS:
        raise unknown("answer kind", str(kind), KINDS)


def _scalar_type(kind: str, choices: Sequence[str] = ()) -> AnswerType:
    check_kind(kind)
    return _TYPES[kind].among(tuple(choices))


def type_of_kind(kind: str | None) -> AnswerType:
    """Return the type that `--kind` names. With none, each reply tells its own."""
    if kind in (None, ANY.kind):
        return ANY
    return Score() if kind == Score.kind else _scalar_type(str(kind))


def read_answer(text: str, kind: Kind, choices: Sequence[str] = ()) -> Answer | None:
    """Return the answer that a reply gives: a number, a capital letter, "yes" or "no", or a string.

    A reply that declines, hedges or never leaves its thought gives None. The question is not seen, so
    "The coin is still heads up" is no verdict, and a closing sentence with several numbers can be misread.

    >>> read_answer("Four tickets at $8.50 each come to $34.00.", "number")
    34
    >>> read_answer("Cars sleep indoors, so the answer is the garage.", "choice", ["attic", "garage"])
    'B'
    >>> read_answer("The answer is 5 or 6.", "number") is None
    True
    """
    return _scalar_type(kind, choices).read(text)


def read_marked_answer(text: str, kind: Kind, choices: Sequence[str] = ()) -> Answer | None:
    r"""Return the answer only when the reply marks it outright, as with "the answer is" or a box.

    >>> read_marked_answer(r"That gives \boxed{315}.", "number")
    315
    >>> read_marked_answer("She has 315 left.", "number") is None
    True
    """
    return _scalar_type(kind, choices).read_marked(text)


def read_continuation(reply: str, kind: Kind, choices: Sequence[str] = ()) -> Answer | None:
    """Return the answer in the text that follows a cue such as "Therefore, the answer is".

    >>> read_continuation(" 188. Let's think step by step. The first book is 31", "number")
    188
    >>> read_continuation("The shelf starts with 14 jars. Six are sold. 8 are left.", "number")
    8
    """
    return _scalar_type(kind, choices).read_continuation(reply)


def same_answer(answer: Answer | None, gold: Answer | None, kind: Kind) -> bool:
    """Say whether `answer` is right. None never is.

    >>> same_answer("1,000", 1000.0, "number"), same_answer("the Danube", "danube", "text")
    (True, True)
    """
    check_kind(kind)
    if answer is None or gold is None:
        return False
    if kind == "number":
        given, expected = map(_number_in, (answer, gold))
        return given is not None and expected is not None and same_number(given, expected)
    answer, gold = format_answer(answer), format_answer(gold)
    if kind == "yes_no" and (verdict := truth(unwrapped(answer))) is not None:
        return verdict is truth(unwrapped(gold))
    return same_text(answer, gold)


def _number_in(value: Answer) -> Any:
    return Number().read(f"The answer is {value}") if isinstance(value, str) else value


@dataclass(frozen=True)
class Untyped(AnswerType):
    r"""A number, a verdict or text, as each reply or value suggests.

    >>> ANY.read("The answer is 11 days."), ANY.same(r"\frac{3}{4}", 0.75), ANY.same("Paris.", "paris")
    (11, True, True)
    """

    kind = "any"
    is_free_text = is_bare = takes_choices = True
    is_declared = False
    python_type: ClassVar[Any] = Answer

    @classmethod
    def of(cls, annotation: Any, metadata: Sequence[Any]) -> Self | None:
        return cls() if annotation in (Answer, Any) else None

    def among(self, choices: Sequence[str]) -> AnswerType:
        return MultipleChoice().among(choices) if choices else self

    def settled_by(self, reply: str) -> AnswerType:
        inferred = _inferred_type(reply)
        return self if inferred == Text() else inferred  # The words after the cue may still be a number.

    def read(self, reply: str) -> Any:
        return _inferred_type(reply).read(reply)

    def read_marked(self, reply: str) -> Any:
        return _inferred_type(reply).read_marked(reply)

    def read_continuation(self, words: str) -> Any:
        if self.is_absent(words):
            return None
        return _inferred_type(f"The answer is {words}").read_continuation(words)

    def convert(self, value: Any) -> Any:
        return value

    def convert_demo(self, value: Any) -> Any:
        return value

    def write(self, value: Any) -> str:
        return Text().convert(value) or ""

    def matches(self, answer: Any, gold: Any) -> bool:
        """The gold tells the type, so that "She makes $18." is right where the gold is 18."""
        if isinstance(answer, list | tuple | set):
            golds = gold if isinstance(gold, list | tuple | set) else [gold]
            if all(isinstance(each, str | Enum) for each in (*answer, *golds)):  # Labels, most likely.
                return _covers(answer, golds) and _covers(golds, answer)
            return self.same(answer, golds)
        if isinstance(gold, list | tuple | set):
            return any(self.matches(answer, each) for each in gold)
        if _is_verdict(gold):
            return YesNo().same(answer, gold)
        # "Apollo 11" is not 11.
        in_numbers = _is_number(gold) and (_is_number(answer) or _inferred_type(str(answer)) == Number())
        return self.same(answer, gold) or (in_numbers and Number().same(answer, gold))

    def _equal(self, answer: Any, other: Any) -> bool:
        if isinstance(answer, list | tuple) and isinstance(other, list | tuple):
            return ListOf(self).same(answer, other)
        if isinstance(answer, dict) and isinstance(other, dict):
            alike = (answer[key] == other[key] or self.same(answer[key], other[key]) for key in answer)
            return answer.keys() == other.keys() and all(alike)
        for value in (answer, other):
            if isinstance(value, Enum | BaseModel | date):
                with suppress(InputError, RecursionError):
                    return answer_type(type(value)).same(answer, other)
        if _is_verdict(answer) and _is_verdict(other):
            return YesNo().same(answer, other)
        return (Number() if {type(answer), type(other)} <= {int, float} else Text()).same(answer, other)


ANY = Untyped()


def _covers(some: Any, others: Any) -> bool:
    return all(any(ANY.same(each, other) for each in some) for other in others)


def _inferred_type(reply: str) -> AnswerType:
    return _TYPES[kind_of_replies([reply])]


def _is_verdict(value: Any) -> bool:
    return str(value).strip(" .").lower() in ("yes", "no", "true", "false")


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) or (
        isinstance(value, str) and "." in values_by_decimal_mark(value) and not re.match(r"0\d", value)
    )


_DATE = re.compile(
    r"\d/\d\d?/\d\d|\d{4}-\d\d-\d\d|\b(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}\.? \d"
)
# Too few words for a sentence, and no verb.
_PHRASE = re.compile(r"(?!.*\b(?:is|are|has)\b)\S+(?: \S+){0,3}")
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
    if YesNo().read_marked(text):
        return "yes_no"
    marked, number = Text().read_marked(text), Number().read_marked(text)
    conclusion = str(marked or last_sentence(text))
    if marked and _PHRASE.fullmatch(conclusion):
        # After a label or in a box, "route 66" would be read as 66.
        number = number if Number().reading_at(Marker(conclusion, "phrase")) is not None else None
    elif number is None and YesNo().read(text):
        return "yes_no"
    elif not marked and (any(map(str.isdigit, conclusion)) or numeral_at(plain(conclusion))):
        number = Number().read(conclusion)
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
    return bool(is_price) or not stated or not all(_is_in_name(each, words) for each in stated)


def _is_in_name(numeral: Numeral, sentence: str) -> bool:
    """Say whether the number belongs to a name, as in "Route 66" and "7-Eleven"."""
    before = numeral.words_before(sentence)
    counts = re.match(r"%| [a-z]+s\b| (?:more|each)\b", sentence[numeral.end :])  # "gives Tom 12 apples"
    follows_name = not counts and _NAME_BEFORE.search(before)
    opens_phrase = re.search(r"(?:^|\b(?:is|was|the) )\W*$", before, re.IGNORECASE)
    return bool(follows_name or (opens_phrase and _NAME_AFTER.match(sentence, numeral.end)))
