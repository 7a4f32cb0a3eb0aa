"""An answer whose type nobody declared. This is the one place where a reply or a value tells it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from enum import Enum
from typing import Any, ClassVar, Self

from pydantic import BaseModel

from cotkit.answers.markers import Answer
from cotkit.answers.numerals import values_by_decimal_mark
from cotkit.answers.readers import check_kind, kind_of_replies
from cotkit.answers.types.base import AnswerType, answer_type, load_type
from cotkit.answers.types.lists import ListOf
from cotkit.answers.types.scalars import MultipleChoice, Number, Score, Text, YesNo
from cotkit.errors import InputError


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
        told = _inferred_type(reply)
        return self if told == Text() else told  # The words after the cue may still be a number.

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


def type_of_kind(kind: str | None) -> AnswerType:
    """Return the type that `--kind` names. With none, each reply tells its own."""
    if kind in (None, ANY.kind):
        return ANY
    if kind != Score.kind:
        check_kind(str(kind))
    return load_type({"kind": kind})


def _covers(some: Any, others: Any) -> bool:
    return all(any(ANY.same(each, other) for each in some) for other in others)


def _inferred_type(reply: str) -> AnswerType:
    return type_of_kind(kind_of_replies([reply]))


def _is_verdict(value: Any) -> bool:
    return str(value).strip(" .").lower() in ("yes", "no", "true", "false")


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) or (
        isinstance(value, str) and "." in values_by_decimal_mark(value) and not re.match(r"0\d", value)
    )
