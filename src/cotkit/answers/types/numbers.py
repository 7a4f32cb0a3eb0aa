"""Numbers of a declared type. They are read more strictly than the answer to a word problem."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self

from cotkit.answers.markup import CURRENCY, with_magnitudes
from cotkit.answers.replies import says_none
from cotkit.answers.types.field_constraints import BOUNDS
from cotkit.answers.types.worded import Number

_OPENING = r"""(?:^|(?<=:)|(?<=\bis)) [ *"]{0,4}"""
_CONTINENTAL = r"(?:€|\bR\$|(?<![A-Za-z])(?:EUR|euros?|[Kk]r|[SND][EOK]K|Rp)\b\.?)"
_DIGITS = r"\d(?:[.,]?\d)*+"
_POINTED = r"(?<![\d.,]) [1-9]\d{0,2}\.\d{3} (?![.,]?\d)"
# In a word problem these have one meaning, and in a document they have two.
_DOUBTFUL = rf"""
      {_OPENING} {CURRENCY}? \( {CURRENCY}?[ ]? \d[\d.,'’\s]{{0,20}} (?:{CURRENCY}|[a-z]+ion)? \)
        (?![ ]?[-+*/×=])                                               # an accountant's minus?
    | {_OPENING} [-–][ ] {CURRENCY}? {_DIGITS} | \bCR[ ] {CURRENCY}? {_DIGITS}     # a bullet, or a minus?
    | {_CONTINENTAL}\s? {_POINTED} | {_POINTED} (?=\s?{_CONTINENTAL})  # thousands?
    | (?<![\w.,]) {_DIGITS} (?:[ ]?[MB]|T|(?=[ ]\((?:in[ ])?(?:thousand|[mb]illion)))\b  # a magnitude?
    | (?<![\w.,]) (?: \d++ (?:[ ](?:\d\d?|\d{{4,}})(?![\d/]))++ | \d{{4,}}+ [ ]\d{{3}} ) (?:[ ]\d++)*+
"""
# It has no value, so the reader neither takes it nor passes on to another number.
_NO_VALUE = " 0/0"


@dataclass(frozen=True)
class _Declared(Number):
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

    def _legible(self, text: str) -> str:
        if says_none(text) and "\n" not in text.strip():
            return ""
        return self.doubtful.sub(_NO_VALUE, with_magnitudes(text))


@dataclass(frozen=True)
class Integer(_Declared):
    kind = "int"
    is_bare = False
    python_type = int
    noun = "a whole number"
    doubtful = re.compile(rf"{_DOUBTFUL} | {_POINTED} (?![ ]?[a-z]+ion\b)", re.VERBOSE)

    def _declared(self, reading: Any) -> Any:
        return None if reading is None or reading % 1 else self.rules.kept(int(reading))


@dataclass(frozen=True)
class Float(_Declared):
    kind = "float"
    is_bare = False
    python_type = float
    noun = "a number"

    def _declared(self, reading: Any) -> Any:
        return None if reading is None else self.rules.kept(float(reading))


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

    def _declared(self, reading: Any) -> Any:
        return None if reading is None else float(reading)
