"""Read each side of a match: its table, the columns that are compared, and each row's text."""

import logging
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cotkit.answers import type_of_kind
from cotkit.data.formats import read_file
from cotkit.data.formats.cells import Fault, cell_text, heading_key, quoted, quoted_list, reads_as_text
from cotkit.data.formats.table import Column, Table
from cotkit.data.layouts import USUAL_NAMES
from cotkit.data.load import object_table
from cotkit.data.options import LoadOptions, column_names
from cotkit.data.values import typed_values
from cotkit.errors import InputError

# Where a word ends and another follows. Chinese and Japanese put no space there.
_WORD_END = re.compile(r"[^\W\d_]\s|[\u3040-\u9fff]")
_SAMPLE_ROWS = 1000

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Side:
    """A table, and its texts by row. Rows count from 0, and an empty one counts though it has no text."""

    table: Table
    columns: list[str]
    texts: dict[int, str]

    @property
    def understood(self) -> list[str]:
        """What was made of the source, in lines for its user."""
        table = self.table
        others = [name for name in table.header if name not in self.columns]
        what = f"{quoted_list(self.columns)} in " if table.headed or others else ""
        left_out = f" Not compared: {quoted_list(others)}." if others else ""
        return [*table.remarks, f"Comparing {what}{len(self.texts):,} rows of {table.origin}.{left_out}"]


def read_sides(
    left: object, right: object | None, options: Mapping[str, Any], right_options: Mapping[str, Any]
) -> tuple[Side, Side | None]:
    """Read both sides with options of `load_task`. The right takes the left's too, where they fit it."""
    first = _read_side(left, options, "--input", ())
    if right is None:
        if right_options:
            flag = next(iter(right_options)).replace("_", "-")
            raise InputError(f"There is no second file or list. Add one, or leave out --right-{flag}.")
        return first, None
    if any(value for name, value in options.items() if name not in right_options):
        with suppress(InputError):  # Such as a column or a sheet that only the left has.
            return first, _read_side(right, {**options, **right_options}, "--right-input", first.columns)
    return first, _read_side(right, right_options, "--right-input", first.columns)


def _read_side(source: object, options: Mapping[str, Any], option: str, preferred: Sequence[str]) -> Side:
    names = column_names(options.get("input") or ())
    table = _read_table(source, LoadOptions(**{**options, "input": names, "unprompted": True}))
    table.check_readable()
    if not table.rows:
        return Side(table, [], {})
    columns = [table.named_column(name, option) for name in names]
    columns = columns or [_text_column(table, option, preferred)]
    values = [typed_values(column.cells, type_of_kind("text"), table.separator) for column in columns]
    texts, faults = {}, dict(table.unread)
    for at, cells in enumerate(zip(*values, strict=True)):
        for column, cell in zip(columns, cells, strict=True):
            if isinstance(cell, Fault):
                faults.setdefault(at, f"{table.place(at, column.name)}: {cell.problem}")
        if at not in faults and any(cells):
            words = (word for cell in cells if cell for word in str(cell).split())
            texts[table.positions[at]] = " ".join(words)
    if faults:
        more = f", as are {len(faults) - 1:,} more" if len(faults) > 1 else ""
        logger.warning("%s It is left unmatched%s.", faults[min(faults)], more)
    return Side(table, [column.name for column in columns], texts)


def _read_table(source: object, options: LoadOptions) -> Table:
    if not isinstance(source, str | os.PathLike):
        return object_table(source, options)
    path = os.path.expanduser(source)  # noqa: PTH111  (Path.expanduser raises for an unknown user)
    if not os.path.isfile(path):  # noqa: PTH113  (Path.is_file raises for a long name)
        raise InputError(f"There is no file {quoted(path)}. Check the path; in Python, put texts in a list.")
    return read_file(Path(path), options)


def _text_column(table: Table, option: str, preferred: Sequence[str]) -> Column:
    """Return the column with a usual name for a text, or with a preferred name, or with the most words."""
    columns = table.columns()
    names = [*USUAL_NAMES["question"], *map(heading_key, preferred if table.headed else ())]
    named = [
        each for name in names for each in columns if heading_key(each.name) == name and any(_wordiness(each))
    ]
    column = named[0] if named else max(columns, key=_wordiness)
    if len(columns) > 1 and not any(_wordiness(column)):
        raise InputError(
            f"No column of {table.origin} holds words. Name the one to compare with {option}: "
            f"{quoted_list(table.header)}, or a dotted path into one."
        )
    if reads_as_text(column.name):
        raise InputError(
            f"The heading {quoted(column.name)} of {table.origin} reads as data. If it is, pass "
            f"{option.removesuffix('input')}no-header. If it is a heading, name the column with {option}."
        )
    return column


def _wordiness(column: Column) -> tuple[int, int]:
    """Count the words and then the letters of distinct cells, so that an id or a repeated notice loses."""
    text = "|".join({cell_text(cell) for cell in column.filled[:_SAMPLE_ROWS] if isinstance(cell, str)})
    return len(_WORD_END.findall(text)), sum(map(str.isalpha, text))
