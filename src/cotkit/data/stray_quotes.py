"""Part the rows that two stray quotation marks have joined into one cell."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import chain, islice

from cotkit.answers.numerals import readings
from cotkit.data.limits import MAX_COLUMNS
from cotkit.data.table import Table

_SAMPLE_ROWS = 1000
_LINE_END = re.compile(r"\r\n?|\n")
_THOUSANDS = re.compile(r"\d,\d{3}(?!\d)")


def parted(rows: Iterator[list[str]], table: Table) -> Iterator[list[str]]:
    """Yield the rows, with those apart again that a cell has swallowed.

    Such a file is valid CSV, so only its content tells. Each line of the cell must make a whole row, and in
    some other column hold what the sound rows hold there: a number, or one of their labels.
    """
    head = list(islice(rows, _SAMPLE_ROWS))

    @cache
    def usual(column: int) -> set[str | None]:
        sound = (row for row in head if len(row) > column and not any(map(_LINE_END.search, row)))
        return {_sort_of(row[column]) for row in sound if row[column].strip()}

    number, told = 0, False
    for row in chain(head, rows):
        lines = _swallowed(row, table.separator, usual) or [row]
        if len(lines) > 1 and not told:
            told = True
            table.remarks.append(
                f"Rows {number + 1} to {number + len(lines)} lie between stray quotation marks, and are read "
                "as rows. If they are one cell, save the file as .xlsx."
            )
        number += len(lines)
        yield from lines


def _swallowed(
    row: list[str], separator: str, usual: Callable[[int], set[str | None]]
) -> list[list[str]] | None:
    spanning = [column for column, cell in enumerate(row) if "\n" in cell or "\r" in cell]
    # A program that doubles the marks within a cell has put those around it on purpose.
    if len(spanning) != 1 or len(row) > MAX_COLUMNS or '"' in (cell := row[spanning[0]]):
        return None
    (at,) = spanning
    texts = list(filter(None, _LINE_END.split(f'"{cell}"')))
    lines = [text.split(separator) for text in texts]
    lines[0][:0] = row[:at]
    lines[-1] += row[at + 1 :]
    if any(len(line) != len(row) for line in lines) or all(map(_THOUSANDS.search, texts[:-1])):
        return None
    others = (column for column in range(len(row)) if column != at)
    fits = (all(_sort_of(line[column]) in usual(column) for line in lines) for column in others)
    return lines if any(fits) else None


def _sort_of(cell: str) -> str | None:
    """All numbers are of one sort. One after a space is part of a sentence, as in "May 3, 2024"."""
    return None if not cell.startswith(" ") and readings(cell) else cell
