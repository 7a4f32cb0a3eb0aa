"""Numbers of a declared type, within the bounds that their field sets."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field

from cotkit.answers.types.worded import Number

_BOUNDS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}


@dataclass(frozen=True)
class _Bounded(Number):
    ge: float | None = None
    gt: float | None = None
    le: float | None = None
    lt: float | None = None

    python_type: ClassVar[type]
    noun: ClassVar[str]
    # Only its start is constrained: a model that may not end a number in its own way goes on writing digits.
    constraint: ClassVar[dict[str, Any]] = {"regex": r" -?[$€£]?[0-9][^\n]*\n?"}

    @classmethod
    def of(cls, annotation: Any, metadata: Sequence[Any]) -> Self | None:
        rules = [rule for each in metadata for rule in getattr(each, "metadata", [each])]
        bounds = {name: getattr(rule, name) for rule in rules for name in _BOUNDS if hasattr(rule, name)}
        return cls(**bounds) if annotation is cls.python_type else None

    @property
    def annotation(self) -> Any:
        return Annotated[self.python_type, Field(**self._bounds)] if self._bounds else self.python_type

    @property
    def hint(self) -> str:  # type: ignore[override]
        return ", ".join([self.noun, *(f"{_BOUNDS[name]} {bound}" for name, bound in self._bounds.items())])

    @property
    def _bounds(self) -> dict[str, Any]:
        return {name: bound for name in _BOUNDS if (bound := getattr(self, name)) is not None}

    def _declared(self, reading: Any) -> Any:
        if reading is None or not all(
            getattr(operator, name)(reading, at) for name, at in self._bounds.items()
        ):
            return None
        return self.python_type(reading)


@dataclass(frozen=True)
class Integer(_Bounded):
    kind = "int"
    python_type = int
    noun = "a whole number"

    def _declared(self, reading: Any) -> Any:
        return None if reading is None or reading % 1 else super()._declared(reading)


@dataclass(frozen=True)
class Float(_Bounded):
    kind = "float"
    python_type = float
    noun = "a number"


@dataclass(frozen=True)
class Score(Number):
    """How alike two sentences are. It is judged by its correlation with the golds, and is never "right"."""

    kind = "similarity"

    @property
    def annotation(self) -> Any:
        return Annotated[float, self]

    def _declared(self, reading: Any) -> Any:
        return None if reading is None else float(reading)
