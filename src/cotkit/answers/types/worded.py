"""The types that have a reader for whole replies: numbers, options, verdicts and free text."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Annotated, Any, ClassVar, Literal

from cotkit.answers.comparing import format_answer, same_answer
from cotkit.answers.kinds import Answer, Kind
from cotkit.answers.reading import read_answer, read_continuation, read_marked_answer
from cotkit.answers.types.base import AnswerType, as_json
from cotkit.answers.yes_no import truth


@dataclass(frozen=True)
class Worded(AnswerType):
    reader: ClassVar[Kind]

    def read(self, reply: str) -> Any:
        return self._declared(read_answer(reply, self.reader, self._options))

    def read_marked(self, reply: str) -> Any:
        return self._declared(read_marked_answer(reply, self.reader, self._options))

    def read_continuation(self, words: str) -> Any:
        return self._declared(read_continuation(words, self.reader, self._options))

    def convert(self, value: Any) -> Any:
        return self.read(str(value)) if isinstance(value := as_json(value), Answer) else None

    def write(self, value: Any) -> str:
        return format_answer(value)

    @property
    def _options(self) -> Sequence[str]:
        return ()

    def _declared(self, reading: Any) -> Any:
        """Return what the reader found, in the declared type."""
        return reading

    def _equal(self, answer: Any, other: Any) -> bool:
        return same_answer(answer, other, self.reader)


@dataclass(frozen=True)
class Number(Worded):
    """An int where the value is whole, and otherwise a float. The cue is that of Kojima et al. (2022)."""

    kind = "number"
    reader = "number"
    annotation: ClassVar[Any] = int | float
    hint: ClassVar[str] = "arabic numerals"

    def convert(self, value: Any) -> Any:
        if isinstance(value, bool) or (isinstance(value, float) and not math.isfinite(value)):
            return None
        return self._declared(value) if isinstance(value, int | float) else super().convert(value)


@dataclass(frozen=True)
class Choice(Worded):
    """The letter of one of a row's own options."""

    choices: tuple[str, ...] = ()

    kind = "choice"
    reader = "choice"

    @property
    def annotation(self) -> Any:
        return Annotated[str, self]

    def among(self, choices: Sequence[str]) -> AnswerType:
        return Choice(tuple(map(str, choices))) if choices else self

    def cue(self, name: str = "answer") -> str:
        letters = ascii_uppercase[: len(self.choices)]
        return f"among A through {letters[-1]}, {super().cue(name)}" if letters else super().cue(name)

    @property
    def _options(self) -> Sequence[str]:
        return self.choices

    def _equal(self, answer: Any, other: Any) -> bool:
        # Some questions list the right option twice, and either letter will do.
        options = dict(zip(ascii_uppercase, self.choices, strict=False))
        return bool(answer == other or options.get(answer, 0) == options.get(other))


@dataclass(frozen=True)
class YesNo(Worded):
    kind = "yes_no"
    reader = "yes_no"
    annotation: ClassVar[Any] = Literal["yes", "no"]
    hint: ClassVar[str] = "Yes or No"

    def convert(self, value: Any) -> Any:
        said = truth(value)
        return super().convert(value) if said is None else self._declared("yes" if said else "no")

    def _equal(self, answer: Any, other: Any) -> bool:
        return bool(answer == other)


@dataclass(frozen=True)
class Bool(YesNo):
    kind = "bool"
    annotation = bool
    constraint: ClassVar[dict[str, Any]] = {"choice": [" Yes", " No"]}

    def write(self, value: Any) -> str:
        return "Yes" if truth(value) else "No"

    def _declared(self, reading: Any) -> Any:
        return reading and reading == "yes"


@dataclass(frozen=True)
class Text(Worded):
    kind = "text"
    reader = "text"
    annotation: ClassVar[Any] = str

    def convert(self, value: Any) -> Any:
        return None if value is None else format_answer(as_json(value))
