"""The constraints that a Pydantic field sets on its value, kept as plain JSON."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import lru_cache
from typing import Annotated, Any, Self

from pydantic import Field, StringConstraints, TypeAdapter, ValidationError
from pydantic_core import SchemaError

BOUNDS = ("ge", "gt", "le", "lt")
LENGTHS = ("min_length", "max_length")
SPELLING = ("strip_whitespace", "to_upper", "to_lower")

_WORDS = {
    "ge": "at least {}",
    "gt": "above {}",
    "le": "at most {}",
    "lt": "below {}",
    "multiple_of": "a multiple of {}",
    "min_length": "at least {} {unit}",
    "max_length": "at most {} {unit}",
    "pattern": "matching {}",
}
_OF_DATES = {"ge": "from {}", "gt": "after {}", "le": "up to {}", "lt": "before {}"}
_FLAGS = {"a": re.ASCII, "i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL, "x": re.VERBOSE}
# What the grammar engines all take: no anchor, look-around, back-reference or flag.
_REGULAR = re.compile(
    r"(?: \\[dDwWsSnt\W] | \[ (?:\\[dDwWsSnt\W]|[^\\\[\]])++ \] | \((?:\?:|(?!\?)) | [^\\\[(^$] )*+",
    re.VERBOSE,
)


@dataclass(frozen=True)
class FieldConstraints:
    """Bounds, lengths, a pattern and the like. A value that breaks one is unread.

    A prompt states them all. Only a pattern constrains the reply as it is written, since a length or a bound
    would cut the value to fit.

    >>> rules = FieldConstraints.of([Field(max_length=3)], LENGTHS)
    >>> rules.validate("abc"), rules.validate("abcd"), rules.describe("characters")
    ('abc', None, ['at most 3 characters'])
    """

    items: tuple[tuple[str, Any], ...] = ()

    @classmethod
    def of(cls, metadata: Sequence[Any], names: Collection[str]) -> Self:
        """Gather the constraints of these names. Of two that are alike, the later holds."""
        given = [rule for each in metadata for rule in getattr(each, "metadata", [each])]
        found = {
            name: at for rule in given for name in names if (at := getattr(rule, name, None)) is not None
        }
        # Zero is a bound, but no limit on a length.
        return cls.load({name: _as_json(at) for name, at in found.items() if at or name != "min_length"})

    @classmethod
    def load(cls, dumped: Mapping[str, Any]) -> Self:
        return cls(
            tuple((name, dumped[name]) for name in (*_WORDS, *SPELLING) if dumped.get(name) is not None)
        )

    def dump(self) -> dict[str, Any]:
        return dict(self.items)

    def annotate(self, annotation: Any) -> Any:
        """Return `annotation` with these constraints."""
        rules = self.dump()
        if annotation is not str:
            return Annotated[annotation, Field(**rules)] if rules else annotation
        if "pattern" in rules:
            rules["pattern"] = _for_pydantic(rules["pattern"])
        return Annotated[str, StringConstraints(**rules)] if rules else str

    def validate(self, value: Any) -> Any:
        """Return the value as Pydantic accepts it, or None if it breaks a rule."""
        if value is None or not self.items:
            return value
        # An int may have a bound such as 0.5, which Pydantic takes only for a float.
        is_float = type(value) is int and any(isinstance(at, float) for _, at in self.items)
        python_type: type = float if is_float else type(value)
        with suppress(ValidationError):
            accepted = _adapter(self, python_type).validate_python(value)
            return accepted if isinstance(value, str) else value
        return None

    def describe(self, unit: str = "") -> list[str]:
        return [
            (_OF_DATES if isinstance(at, str) and name in BOUNDS else _WORDS)[name].format(at, unit=unit)
            for name, at in self.items
            if name in _WORDS
        ]

    @property
    def regex(self) -> str | None:
        """The pattern as a grammar engine takes it: whole, where Pydantic only searches for it."""
        if "pattern" not in (rules := self.dump()):
            return None
        whole = []
        for branch in re.split(r"(?<=\$)\|(?=\^)", rules["pattern"]):
            inner = re.sub(r"^(?:\^|\\A)|(?:\$|\\[zZ])$(?<!\\\$)", "", branch)
            if not _REGULAR.fullmatch(inner):
                return None
            before = "" if branch.startswith(("^", "\\A")) else r"[^\n]*"
            after = "" if not branch.endswith(inner) else r"[^\n]*"
            whole.append(f"{before}({inner}){after}")
        return "|".join(whole)


@lru_cache(maxsize=256)
def _adapter(rules: FieldConstraints, python_type: type) -> TypeAdapter[Any]:
    return TypeAdapter(rules.annotate(python_type))


def _for_pydantic(pattern: str) -> str | re.Pattern[str]:
    """Pydantic's own engine has no look-around, and it leaves a compiled pattern to Python's."""
    try:
        TypeAdapter(Annotated[str, Field(pattern=pattern)])
    except SchemaError:
        return re.compile(pattern)
    return pattern


def _as_json(at: Any) -> Any:
    if isinstance(at, re.Pattern):
        flags = "".join(letter for letter, flag in _FLAGS.items() if at.flags & flag)
        return f"(?{flags}){at.pattern}" if flags and not at.pattern.startswith(f"(?{flags})") else at.pattern
    return at.isoformat() if isinstance(at, date) else float(at) if isinstance(at, Decimal) else at
