"""What a cell holds: the same however the file was saved."""

import ast
import json
import re
import reprlib
import sys
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, time
from functools import lru_cache
from typing import Any, TypeVar

from cotkit.answers.numerals import values_by_decimal_mark
from cotkit.data.formats import limits

_Value = TypeVar("_Value")

_INVISIBLE = re.compile("[\u200b\u200e\u200f\u2060\ufeff\xad\ud800-\udfff]")
_FIXED_SPACE = re.compile("[\xa0\u2007\u2009\u202f]")
_TERMINAL_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_LINE_END = re.compile("\r\r\n|\r\n|\r")
# NumPy prints array(['a' 'b'], dtype=object) where Python prints ['a', 'b'].
_NUMPY_HABIT = re.compile(
    r"""(?P<text>'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?)(?P<gap>\s++(?=['"]))?|array(?=\()|,\s*+dtype=[^)]*+""",
    re.S,
)
# Where public sets keep the words of an answer or a passage that they wrap in an object.
_WORDS_UNDER = ("text", "value", "aliases", "contexts", "sentences", "content", "page_content")
_PRINTED_LIST = re.compile(r"""[\s[{]++['"]|\[]$""")
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")
_NAME = re.compile(r"[^\W\d][\w .#()-]*")

_SHORT = reprlib.Repr()
_SHORT.maxstring = 60


class ErrorCell(str):
    """A spreadsheet cell that has no value: an error such as #DIV/0!, or a formula never calculated."""


class Percentage(str):
    """A spreadsheet's number as it shows, such as 25%, with what is needed to write it back."""

    value: float
    style: str


class BadlyQuoted(str):
    """A whole line whose quotation marks do not pair up."""

    PROBLEM = (
        "a quoted cell is not closed, or text follows its closing quotation mark. "
        'Close it, and write a quotation mark inside it as "".'
    )


@dataclass(frozen=True)
class Fault:
    """Stands for the value of a cell that cannot be read. `problem` gives the cause and the remedy."""

    problem: str


def is_blank(cell: object) -> bool:
    """Whether a cell holds nothing: None, NaN or white space.

    >>> [is_blank(cell) for cell in (None, float("nan"), " ", 0, "0")]
    [True, True, True, False, False]
    """
    if isinstance(cell, str):
        return not cell.strip()
    return cell is None or (isinstance(cell, float) and cell != cell)


def cell_text(cell: object) -> str:
    """Return a cell as tidy text, which is empty for a blank cell.

    >>> [cell_text(cell) for cell in (" 007\xa0", 18.0, None, True)]
    ['007', '18', '', 'True']
    """
    if isinstance(cell, str):
        if not cell.isascii():
            cell = unicodedata.normalize("NFC", _FIXED_SPACE.sub(" ", _INVISIBLE.sub("", cell)))
        if not cell.isprintable():
            cell = _LINE_END.sub("\n", _TERMINAL_COLOUR.sub("", cell.replace("\0", "")))
        return cell.strip()
    if is_blank(cell):
        return ""
    if isinstance(cell, float):
        return repr(float(cell)).removesuffix(".0")
    if isinstance(cell, bytes):
        return cell_text(cell.decode(errors="replace"))
    if isinstance(cell, datetime) and cell.time() == time():
        return cell.date().isoformat()
    if isinstance(cell, dict | list | tuple):
        return json.dumps(cell, ensure_ascii=False, default=str, skipkeys=True)
    return str(cell)


def input_text(cell: object) -> str:
    """Return a cell as a model should see it: a list of passages one below the other, an object as JSON."""
    if isinstance(cell, list | tuple) and not any(isinstance(part, dict | list | tuple) for part in cell):
        return "\n".join(filter(None, map(cell_text, cell)))
    return cell_text(cell)


def from_numpy(cell: Any) -> object:
    """Turn NumPy's arrays and scalars into Python's."""
    return cell.tolist() if hasattr(cell, "tolist") else cell


def is_instance(item: object, module: str, name: str) -> bool:
    """`isinstance` with no import: whoever holds such an object has imported its library."""
    return module in sys.modules and isinstance(item, getattr(sys.modules[module], name))


def fault_in(cell: object) -> Fault | None:
    """Return the fault of a cell that is known to have no value."""
    if isinstance(cell, ErrorCell):
        return Fault(f"{quoted(cell)} has no value. Recalculate the workbook and save it, or clear the cell.")
    return cell if isinstance(cell, Fault) else None


def parse_literal(cell: object) -> object:
    """Return the list or object that a cell prints, as JSON, Python or NumPy would; else the cell.

    >>> parse_literal("['oak' 'elm']"), parse_literal('{"n": null}'), parse_literal("[ ]]")
    (['oak', 'elm'], {'n': None}, '[ ]]')
    """
    if not isinstance(cell, str) or (text := cell.strip())[:1] + text[-1:] not in ("[]", "{}"):
        return cell
    value = _literal(text)
    return value if isinstance(value, list | dict) and _within(value, limits.MAX_DEPTH) else cell


def _literal(text: str) -> object:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    source = _NUMPY_HABIT.sub(lambda found: (found["text"] or "") + ("," if found["gap"] else ""), text)
    failures = (ValueError, SyntaxError, TypeError, MemoryError, RecursionError)
    with suppress(*failures), warnings.catch_warnings(action="ignore"):
        return ast.literal_eval(source)  # This reads literals alone, and runs nothing.
    return None


def _within(value: object, depth: int) -> bool:
    if not isinstance(value, dict | list | tuple):
        return True
    return depth > 0 and all(
        _within(part, depth - 1) for part in (value.values() if isinstance(value, dict) else value)
    )


def values_in(cell: object) -> list[object] | None:
    """Return the filled values that a cell lists, or None if it holds an object whose words are not found.

    >>> values_in([{"text": "granite", "answer_start": 32}, "stone", None]), values_in({"en": "granite"})
    (['granite', 'stone'], None)
    """
    if isinstance(cell, dict):
        parts = [part for name, part in cell.items() if str(name).lower() in _WORDS_UNDER]
        return values_in(parts) if parts or not cell else None
    if not isinstance(cell, list | tuple):
        return [] if is_blank(cell) else [cell]
    found = [values_in(part) for part in cell]
    return None if None in found else [value for values in found for value in values or ()]


def listed_in(cell: object) -> list[object] | None:
    """Like `values_in`, but also read a printed list of texts. "[0, 1]" and "{ }" stay text."""
    parsed = parse_literal(cell) if isinstance(cell, str) and _PRINTED_LIST.match(cell) else cell
    values = values_in(parsed)
    return [cell] if values is None and parsed is not cell else values


def reads_as_text(cell: object) -> bool:
    """Whether a cell reads as a question or a sentence, rather than as a heading or a label."""
    text = cell_text(cell)
    return (
        len(text.split(maxsplit=4)) > 3 or (text.endswith("?") and " " in text) or text.endswith(("？", "。"))
    )


def is_name(cell: str) -> bool:
    """Whether a cell could only be a heading or a label, and no sentence."""
    return bool(_NAME.fullmatch(cell.strip())) and not reads_as_text(cell)


def reads_as_number(cell: object) -> bool:
    """Whether a cell is a number, with either decimal mark."""
    return bool(values_by_decimal_mark(cell_text(cell)))


def heading_key(heading: str) -> str:
    """Return a heading without what does not matter in it.

    >>> heading_key(" Final_Answer:")
    'finalanswer'
    """
    return _NOT_ALPHANUMERIC.sub("", heading[:200]).casefold()


def map_cells(read: Callable[[Any], _Value], cells: Iterable[object]) -> list[_Value]:
    """Return what `read` makes of each cell. Texts that repeat, as golds do, share one result."""
    remembered = lru_cache(maxsize=2**14)(read)
    return [remembered(cell) if type(cell) is str else read(cell) for cell in cells]


def most(answers: Iterable[object]) -> bool:
    """Whether more than half are true. A majority decides, so that one slip does not change a column."""
    truths = list(map(bool, answers))
    return 2 * sum(truths) > len(truths)


def quoted(cell: object) -> str:
    """Return a cell for a message: quoted, escaped and short."""
    return _SHORT.repr(str(cell) if isinstance(cell, str) else cell)


def quoted_list(names: Iterable[str], most: int = 12) -> str:
    return first_few(list(map(quoted, names)), most)


def first_few(items: Sequence[str], most: int) -> str:
    """Return a list for a message, as in "a, b and 3 more"."""
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")
