"""The types that have a reader for whole replies: numbers, options, verdicts and free text."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Annotated, Any, ClassVar, Literal

from cotkit.answers.equivalence import format_answer, same_answer
from cotkit.answers.markers import Answer, Kind
from cotkit.answers.reading import read_answer, read_continuation, read_marked_answer
from cotkit.answers.types.base import AnswerType, as_json
from cotkit.answers.types.field_constraints import BOUNDS, LENGTHS, SPELLING
from cotkit.answers.yes_no import truth


@dataclass(frozen=True)
class Worded(AnswerType):
    reader: ClassVar[Kind]

    def read(self, reply: str) -> Any:
        return self._declared(read_answer(self._legible(reply), self.reader, self._options))

    def read_marked(self, reply: str) -> Any:
        return self._declared(read_marked_answer(self._legible(reply), self.reader, self._options))

    def read_continuation(self, words: str) -> Any:
        if self.is_absent(words):
            return None
        return self._declared(read_continuation(self._legible(words), self.reader, self._options))

    def convert(self, value: Any) -> Any:
        return self.read(str(value)) if isinstance(value := as_json(value), Answer) else None

    def write(self, value: Any) -> str:
        return format_answer(value)

    @property
    def _options(self) -> Sequence[str]:
        return ()

    def _legible(self, text: str) -> str:
        """Return the text without what the reader would take for a value, and this type must not."""
        return text

    def _declared(self, reading: Any) -> Any:
        """Return what the reader found, in the declared type."""
        return self.rules.kept(reading)

    def _equal(self, answer: Any, other: Any) -> bool:
        return same_answer(answer, other, self.reader)


@dataclass(frozen=True)
class Number(Worded):
    """An int where the value is whole, and otherwise a float. The cue is that of Kojima et al. (2022)."""

    kind = "number"
    is_number = is_bare = True
    reader = "number"
    python_type: ClassVar[Any] = int | float
    noun = "arabic numerals"
    rule_names: ClassVar[tuple[str, ...]] = (*BOUNDS, "multiple_of")

    @property
    def schema(self) -> dict[str, Any]:
        return {"type": "number"}  # Not "integer", which would make 2 of 2.5.

    def convert(self, value: Any) -> Any:
        if isinstance(value, bool) or (
            isinstance(value, int | float) and not abs(value) <= sys.float_info.max
        ):
            return None
        return self._declared(value) if isinstance(value, int | float) else super().convert(value)


@dataclass(frozen=True)
class MultipleChoice(Worded):
    """The letter of one of a row's own options."""

    choices: tuple[str, ...] = ()

    kind = "choice"
    is_bare = True
    reader = "choice"

    @property
    def annotation(self) -> Any:
        return Annotated[str, self]

    def among(self, choices: Sequence[str]) -> AnswerType:
        return MultipleChoice(tuple(map(str, choices))) if choices else self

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
    is_bare = True
    reader = "yes_no"
    python_type: ClassVar[Any] = Literal["yes", "no"]
    noun = "Yes or No"
    schema: ClassVar[dict[str, Any]] = {"enum": ["yes", "no"]}

    def convert(self, value: Any) -> Any:
        said = truth(value)
        return super().convert(value) if said is None else self._declared("yes" if said else "no")

    def _equal(self, answer: Any, other: Any) -> bool:
        return bool(answer == other)


@dataclass(frozen=True)
class Bool(YesNo):
    kind = "bool"
    is_bare = False
    python_type = bool
    schema: ClassVar[dict[str, Any]] = {"type": "boolean"}
    constraint: ClassVar[dict[str, Any]] = {"choice": [" Yes", " No"]}

    def write(self, value: Any) -> str:
        return "Yes" if truth(value) else "No"

    def _declared(self, reading: Any) -> Any:
        return reading and reading == "yes"


@dataclass(frozen=True)
class Text(Worded):
    kind = "text"
    is_free_text = is_bare = True
    reader = "text"
    python_type = str
    rule_names = (*LENGTHS, "pattern", *SPELLING)

    @property
    def constraint(self) -> dict[str, Any] | None:
        """It may end with a stop or a new line, or the model would go on with whatever the pattern allows."""
        return {"regex": rf" ({regex})\.?\n?"} if (regex := self.rules.regex) else None

    @property
    def schema(self) -> dict[str, Any]:
        return {"type": "string"} | ({"pattern": f"^({regex})$"} if (regex := self.rules.regex) else {})

    def convert(self, value: Any) -> Any:
        if value is None:
            return None
        text = format_answer(as_json(value))
        kept = self.rules.kept(text)
        # A stop that is all that breaks the pattern was the sentence's.
        return self.rules.kept(text.removesuffix(".")) if kept is None else kept

    def _declared(self, reading: Any) -> Any:
        return None if self.is_absent(reading) else self.convert(reading)
