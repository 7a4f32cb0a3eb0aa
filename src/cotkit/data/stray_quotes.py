"""Part the rows that two stray quotation marks have joined into one cell."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import chain, islice
from statistics import mode

from cotkit.answers.numerals import readings
from cotkit.data.limits import MAX_COLUMNS
from cotkit.data.table import Table, most

_SAMPLE_ROWS = 1000
_LINE_END = re.compile(r"\r\n?|\n")
_THOUSANDS = re.compile(r"\d,\d{3}(?!\d)")


def parted(rows: Iterator[list[str]], table: Table, separator: str) -> Iterator[list[str]]:
    """Yield the rows, with those apart again that a cell has swallowed.

    Such a file is valid CSV, so only its content tells. Where the lines of a cell make whole rows, they
    are parted if they read like the sound rows, and else the cell is named.
    """
    head = list(islice(rows, _SAMPLE_ROWS))
    sound = [row for row in head if row and not any(map(_LINE_END.search, row))]
    width = mode(map(len, sound)) if sound else None

    @cache
    def usual(column: int) -> set[str | None]:
        return {_sort_of(row[column]) for row in sound if len(row) > column and row[column].strip()}

    number, split, kept = 0, [], []
    for row in chain(head, rows):
        at, lines = _as_lines(row, separator)
        whole = [len(line) == (width or len(row)) for line in lines]
        if lines and all(whole) and _read_as_rows(lines, at, usual):
            split.append(f"{number + 1} to {number + len(lines)}")
        else:
            kept += [str(number + 1)] if most(whole) else []
            lines = [row]
        number += len(lines)
        yield from lines
    if split:
        table.remarks.append(
            f"Rows {_some(split)} lie between stray quotation marks, and are read as rows. "
            "If they are one cell, save the file as .xlsx."
        )
    if kept:
        table.remarks.append(
            f"In row {_some(kept)}, a quoted cell has lines that could be rows, and is read as one cell. "
            "If they are rows, delete the quotation mark that opens it."
        )


def _as_lines(row: list[str], separator: str) -> tuple[int, list[list[str]]]:
    """Return the column of a row's cell of several lines, and the rows that it would be if unquoted."""
    spanning = [column for column, cell in enumerate(row) if "\n" in cell or "\r" in cell]
    # A program that doubles the marks within a cell has put those around it on purpose.
    if len(spanning) != 1 or len(row) > MAX_COLUMNS or '"' in (cell := row[spanning[0]]):
        return 0, []
    (at,) = spanning
    texts = list(filter(None, _LINE_END.split(f'"{cell}"')))
    lines = [text.split(separator) for text in texts]
    lines[0][:0] = row[:at]
    lines[-1] += row[at + 1 :]
    return at, [] if separator == "," and all(map(_THOUSANDS.search, texts[:-1])) else lines


def _read_as_rows(lines: list[list[str]], at: int, usual: Callable[[int], set[str | None]]) -> bool:
    """Whether another column has its usual numbers or labels, or each line is cut as no prose would be."""
    others = [column for column in range(len(lines[0])) if column != at]
    if any(all(_sort_of(line[column]) in usual(column) for line in lines) for column in others):
        return True
    return (
        bool(others)
        and all(cell[:1].strip() and cell.count("(") == cell.count(")") for line in lines for cell in line)
        and all(_sort_of(line[each]) is None for each in others if None in usual(each) for line in lines)
        and most(" " in "".join(line[at : at + 1]) for line in lines)
    )


def _sort_of(cell: str) -> str | None:
    """All numbers are of one sort. One after a space is part of a sentence, as in "May 3, 2024"."""
    return None if not cell.startswith(" ") and readings(cell) else cell


def _some(places: list[str]) -> str:
    return ", ".join(places[:5]) + (f" and {len(places) - 5:,} more" if len(places) > 5 else "")
