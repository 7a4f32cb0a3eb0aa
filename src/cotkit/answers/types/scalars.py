"""The types that have a reader for whole replies: numbers, options, yes or no, and free text."""

import json
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Annotated, Any, ClassVar, Literal, Self

from cotkit.answers.equivalence import format_answer, same_answer
from cotkit.answers.markers import Answer
from cotkit.answers.markup import CURRENCY, with_magnitudes
from cotkit.answers.readers import Kind, read_answer, read_continuation, read_marked_answer
from cotkit.answers.readers.yes_no import truth
from cotkit.answers.replies import Continuation, ends_with_cue, opens_with_denial, says_none, without_stop
from cotkit.answers.types.base import FEW_WORDS, AnswerType, as_json
from cotkit.answers.types.field_constraints import BOUNDS, LENGTHS, SPELLING
from cotkit.decisions import stored_label

_OPENING = r"""(?:^|(?<=:)|(?<=\bis)) [ *"]{0,4}"""
_CONTINENTAL = r"(?:€|\bR\$|(?<![A-Za-z])(?:EUR|euros?|[Kk]r|[SND][EOK]K|Rp)\b\.?)"
_DIGITS = r"\d(?:[.,]?\d)*+"
_POINTED = r"(?<![\d.,]) [1-9]\d{0,2}\.\d{3} (?![.,]?\d)"
# In a word problem these have one meaning, and in a document they have two.
_DOUBTFUL = rf"""
      {_OPENING} (?:{CURRENCY}[ ]?)? \( {CURRENCY}?[ ]? \d[\d.,'’\s]{{0,20}} (?:{CURRENCY}|[a-z]+ion)? \)
        (?![ ]?[-+*/×=])                                               # an accountant's minus?
    | {_OPENING} [-–][ ] {CURRENCY}? {_DIGITS} | \bCR[ ] {CURRENCY}? {_DIGITS}     # a bullet, or a minus?
    | {_CONTINENTAL}\s? {_POINTED} | {_POINTED} (?=\s?{_CONTINENTAL})  # thousands?
    | (?<![\w.,]) {_DIGITS} (?:[ ]?[MB]|T|(?=[ ]\((?:in[ ])?(?:thousand|[mb]illion)))\b  # a magnitude?
    | (?<![\w.,]) (?: \d++ (?:[ ](?:\d\d?|\d{{4,}})(?![\d/]))++ | \d{{4,}}+ [ ]\d{{3}} ) (?:[ ]\d++)*+
"""
# It has no value, so the reader neither takes it nor passes on to another number.
_NO_VALUE = " 0/0"

# A blank line, or a field that the model has made up.
_PARAGRAPH_END = re.compile(r"\n(?:\n|[\w. ]{1,30}(?:\(.*\))?: )")


@dataclass(frozen=True)
class ScalarType(AnswerType):
    reader: ClassVar[Kind]

    def read(self, reply: str) -> Any:
        return self._cast(read_answer(self._preprocess(reply), self.reader, self._options))

    def read_marked(self, reply: str) -> Any:
        return self._cast(read_marked_answer(self._preprocess(reply), self.reader, self._options))

    def read_continuation(self, words: str) -> Any:
        if self.is_absent(words) or (self.optional and self.is_number and opens_with_denial(words)):
            return None
        return self._cast(read_continuation(self._preprocess(words), self.reader, self._options))

    def convert(self, value: Any) -> Any:
        return self.read(str(value)) if isinstance(value := as_json(value), Answer) else None

    def write(self, value: Any) -> str:
        return format_answer(value)

    @property
    def _options(self) -> Sequence[str]:
        return ()

    def _preprocess(self, text: str) -> str:
        """Return the text without what the reader would take for a value, and this type must not."""
        return text

    def _cast(self, reading: Any) -> Any:
        """Return what the reader found, in the declared type."""
        return self.rules.validate(reading)

    def _equal(self, answer: Any, other: Any) -> bool:
        return same_answer(answer, other, self.reader)


@dataclass(frozen=True)
class Number(ScalarType):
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
        if not isinstance(value, int | float):
            return super().convert(value)
        is_usable = not isinstance(value, bool) and abs(value) <= sys.float_info.max
        return self._cast(value) if is_usable else None


@dataclass(frozen=True)
class _StrictNumber(Number):
    """A number of a declared type. It is read more strictly than the answer to a word problem."""

    is_bare = False
    doubtful: ClassVar[re.Pattern[str]] = re.compile(_DOUBTFUL, re.VERBOSE)

    @property
    def constraint(self) -> dict[str, Any]:
        """Only its start is held: a model that may not end a number in its own way goes on with digits."""
        return {"regex": r" [-−(]?([$€£¥₹]-?)?[0-9][^\n]*\n?"}

    def dump(self) -> dict[str, Any]:
        rules = self.rules.dump()
        bounds = {name: rules.pop(name, None) for name in BOUNDS}
        return {"kind": self.kind} | bounds | ({"rules": rules} if rules else {})

    @classmethod
    def _load(cls, state: dict[str, Any]) -> Self:
        return cls()

    def _preprocess(self, text: str) -> str:
        if says_none(text) and "\n" not in text.strip():
            return ""
        return self.doubtful.sub(_NO_VALUE, with_magnitudes(text))


@dataclass(frozen=True)
class Integer(_StrictNumber):
    kind = "int"
    python_type = int
    noun = "a whole number"
    doubtful = re.compile(rf"{_DOUBTFUL} | {_POINTED} (?![ ]?[a-z]+ion\b)", re.VERBOSE)

    def _cast(self, reading: Any) -> Any:
        return None if reading is None or reading % 1 else self.rules.validate(int(reading))


@dataclass(frozen=True)
class Float(_StrictNumber):
    kind = "float"
    python_type = float
    noun = "a number"

    def _cast(self, reading: Any) -> Any:
        return None if reading is None else self.rules.validate(float(reading))


@dataclass(frozen=True)
class Score(Number):
    """How alike two sentences are. It is judged by its correlation with the golds, and is never "right"."""

    kind = "similarity"
    is_score = True
    is_number = is_bare = False
    rule_names = ()

    @property
    def annotation(self) -> Any:
        return Annotated[float, self]

    def _cast(self, reading: Any) -> Any:
        return None if reading is None else float(reading)


@dataclass(frozen=True)
class MultipleChoice(ScalarType):
    """The letter of one of a row's own options."""

    choices: tuple[str, ...] = ()

    kind = "choice"
    is_bare = takes_choices = True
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
class YesNo(ScalarType):
    kind = "yes_no"
    is_bare = True
    reader = "yes_no"
    python_type: ClassVar[Any] = Literal["yes", "no"]
    noun = "Yes or No"
    schema: ClassVar[dict[str, Any]] = {"enum": ["yes", "no"]}

    def convert(self, value: Any) -> Any:
        said = truth(stored_label(as_json(value)))
        return super().convert(value) if said is None else self._cast("yes" if said else "no")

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

    def _cast(self, reading: Any) -> Any:
        return reading and reading == "yes"


@dataclass(frozen=True)
class Text(ScalarType):
    kind = "text"
    is_free_text = is_bare = is_multiline = True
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

    def read_line(self, reply: Continuation) -> Any:
        """Return the first paragraph whole, and with it the rest if it is only an opening, as in a letter."""
        if reply.text.startswith('"'):
            with suppress(ValueError):
                return self.convert(str(json.loads(reply.text.partition("\n")[0].rstrip(",."))))
        text, *rest = _PARAGRAPH_END.split(reply.text, maxsplit=1)
        if text.endswith((",", ":")):
            text, rest = reply.text, []
        if (reply.cut_off and not rest) or ends_with_cue(text):
            return None
        return self.convert(
            (without_stop(text.strip("*")) if len(text.split()) <= FEW_WORDS else text) or None
        )

    def convert(self, value: Any) -> Any:
        if value is None:
            return None
        text = format_answer(as_json(value))
        kept = self.rules.validate(text)
        # A stop that is all that breaks the pattern was the sentence's.
        return self.rules.validate(text.removesuffix(".")) if kept is None else kept

    def _cast(self, reading: Any) -> Any:
        return None if self.is_absent(reading) else self.convert(reading)

    def _needs_quotes(self, text: str) -> bool:
        """It does if it would not be read back as it stands."""
        seems_absent = bool(text.strip()) and self.is_absent(text)
        return "\n" in text or seems_absent or self.read_line(Continuation(text)) != text
