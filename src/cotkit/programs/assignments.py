"""Work out a model's sums, such as `left = 7 * 6 - 15`, line by line."""

import re
from collections.abc import Sequence
from fractions import Fraction

from cotkit.answers.arithmetic import value_of

MOST_LINES = 40
LONGEST_LINE = 300

_ASSIGNMENT = re.compile(r"(?:[-*] |\d\d?[.)] )?`?(\d*[^\W\d][\w' ]{0,60}?) ?([-+*/]?)=(?!=) ?(.*)")


def assignments_in(text: str) -> list[str]:
    """Return the lines that assign to a name, without their comments. Prose and fences are passed over."""
    lines = (line.partition("#")[0].strip() for line in text.splitlines())
    return [line for line in lines if _ASSIGNMENT.match(line)]


def worked_out(lines: Sequence[str]) -> dict[str, Fraction | None]:
    """Return the last value of each name, in lower case. It is None if a sum that it needs cannot be done.

    >>> worked_out(["price = $1,200", "answer = price * 15% = 170"])["answer"]
    Fraction(180, 1)
    >>> worked_out(["huge = 9 ** 9 ** 9", "answer = huge - 1"])
    {'huge': None, 'answer': None}
    """
    values: dict[str, Fraction | None] = {}
    for found in filter(None, map(_ASSIGNMENT.match, lines)):
        name, sign, written = found[1].strip().lower(), found[2], found[3]
        # What follows a second "=" is the model's own arithmetic, which is what goes wrong.
        expression = written.partition("=")[0].rstrip(" .;`")
        fits = len(lines) <= MOST_LINES and len(found[0]) <= LONGEST_LINE
        values[name] = (
            value_of(f"{name} {sign} ({expression})" if sign else expression, values) if fits else None
        )
    return values
