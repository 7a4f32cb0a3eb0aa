"""The kinds of answer, and what reading one can give."""

from enum import Enum
from typing import Any, Final, Literal, get_args

from cotkit import errors

Kind = Literal["number", "choice", "yes_no", "text"]
KINDS: tuple[Kind, ...] = get_args(Kind)
Answer = int | float | str


class Undecided(Enum):
    """The model hedges or declines. Unlike None, this ends the search for an answer."""

    UNDECIDED = "undecided"


UNDECIDED: Final = Undecided.UNDECIDED
Reading = Answer | Undecided | None


def check_kind(kind: str) -> None:
    """Raise an InputError that lists the kinds, unless `kind` is one."""
    if kind not in KINDS:
        raise errors.unknown("answer kind", str(kind), KINDS)


def settled(reading: Any) -> Any:
    """Return a reading as callers get it, to whom a hedge is no answer."""
    return None if reading is UNDECIDED else reading
