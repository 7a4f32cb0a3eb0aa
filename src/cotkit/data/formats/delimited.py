"""CSV, TSV and plain text."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import chain, islice
from pathlib import Path
from statistics import mode
from typing import NamedTuple

from cotkit.answers.numerals import values_by_decimal_mark
from cotkit.data.formats import limits
from cotkit.data.formats.cells import BadlyQuoted, cell_text, first_few, is_name, most
from cotkit.data.formats.header import (
    NumberedRow,
    ReadOptions,
    fill_from_grid,
    fill_from_lines,
    filled_rows,
    find_header,
)
from cotkit.data.formats.table import LONE_COLUMN, Table
from cotkit.errors import InputError

# No text holds NUL, so it keeps each line of a one-column file whole, commas and all.
NO_SEPARATOR = "\0"
_SEPARATORS = (NO_SEPARATOR, ",", "\t", ";", "|")
_HEAD_CHARS = 1_000_000
_SAMPLE_ROWS = 1000
_LINE_END = re.compile(r"\r\n?|\n")
_THOUSANDS = re.compile(r"\d,\d{3}(?!\d)")
# A spreadsheet looks past white space for the start of a formula.
_FORMULA_START = re.compile(r"[\t\r]|\s*[-+=@－＋＝＠]")
# A signed number, a phone number and a dash can call nothing.
_HARMLESS = re.compile(r"\s*(?:[-+][$€£]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?%?|\+[\d ()./-]{7,30}|-+)\s*")
_DECIMAL_COMMA = re.compile(r"-?\d+,\d{1,2}")
_DECIMAL_POINT = re.compile(r"-?\d+\.\d+")


class _CsvDialect(NamedTuple):
    """A separator, and what the first rows look like when they are split at it."""

    separator: str
    known: int  # How many of the header's names are known.
    width: int
    even: bool  # Whether the rows are as wide as the header.
    padded: bool  # Whether a space follows each separator.


def read_delimited(text: str, path: Path, options: ReadOptions, separator: str | None = None) -> Table:
    """Read a table with this separator, or else with whichever makes sense of its header."""
    origin, suffix = str(path), path.suffix.lower()
    dialect = _dialect(text, separator, options) if separator else _best_dialect(text, options)
    tabbed = dialect.separator == "\t" or (dialect.separator == NO_SEPARATOR and suffix == ".tsv")
    separator = dialect.separator.replace(NO_SEPARATOR, ",")
    table = Table(origin, suffix=".tsv" if tabbed else ".csv", separator=separator)
    quoted = not (tabbed and '"' in text and _quotes_are_text(text, origin, dialect))
    rows = _rows(text, origin, dialect, quoted)
    if '"' in text:
        rows = _split_at_stray_quotes(rows, table, dialect.separator)
    widths: list[int] = []

    def measured() -> Iterator[list[str]]:
        for row in rows:
            widths.append(len(row))
            yield row

    if fill_from_grid(table, filled_rows(measured()), options).rows:
        _count_blank_rows(table, widths[table.numbers[0] - table.positions[0] - 1 :])
    return table


def _count_blank_rows(table: Table, widths: list[int]) -> None:
    """A line of empty cells is a row, and an empty line is none, unless it is a gap in a lone column."""
    least = min(len(table.header), 2)
    last = max((at for at, width in enumerate(widths[: limits.MAX_ROWS]) if width >= least), default=0)
    table.length = max(table.length, last + 1)
    if least > 1:
        table.empty_lines = {at for at, width in enumerate(widths) if width < least} - {*table.positions}


def read_txt(text: str, path: Path, options: ReadOptions) -> Table:
    """Read a text a line, unless the file is a table: spreadsheets save those as .txt too."""
    dialect = _best_dialect(text, options)
    # One known word before a comma may be chance, as in "Problem, part two: ...".
    headed = dialect.known > 1 or (dialect.known and (dialect.even or dialect.separator != ","))
    # Nor do commas make a table of prose, even of prose with no header.
    positional = (options.no_header or options.input) and (dialect.separator != "," or options.columns)
    if dialect.width > 1 and (headed or positional):
        return read_delimited(text, path, options)
    rows = filled_rows([line.rstrip("\r\n")] for line in io.StringIO(text, newline=""))
    first = list(islice(rows, 1))
    table = Table(str(path), unit="line")
    if first and not options.no_header and options.count_known(first[0][1]):
        for number, row in rows:
            table.add_record(number, number - first[0][0] - 1, {LONE_COLUMN: row[0]})
        return table
    return fill_from_lines(table, chain(first, rows), options)


def _best_dialect(text: str, options: ReadOptions) -> _CsvDialect:
    """Try each separator on the header.

    `csv.Sniffer` only counts them: it fails below a title and on a lone column, and may take decimal
    commas for the separator.
    """
    dialects = (_dialect(text, separator, options) for separator in _SEPARATORS)
    # Without a known name, only a separator that splits the rows alike is believed. Prose has no tabs.
    return max(
        dialects,
        key=lambda each: (
            each.known,
            each.even and each.separator == "\t" and each.width > 1,
            each.width if each.known or each.even else 0,
        ),
    )


def _dialect(text: str, separator: str, options: ReadOptions) -> _CsvDialect:
    rows = filled_rows(csv.reader(io.StringIO(text[:_HEAD_CHARS], newline=""), delimiter=separator))
    head: list[NumberedRow] = []
    # The rows above a faulty one still show the separator, with which the fault is then reported.
    with suppress(csv.Error):
        head.extend(islice(rows, limits.MAX_TITLE_ROWS + 1))
    at, known = find_header(head, options)
    header = [str(cell) for cell in head[at][1]] if head else []
    alike = [len(cells) == len(header) for _, cells in head[at:]]
    lenient = (
        options.no_header or separator == "\t" or (not known and len(alike) > 2 and all(map(is_name, header)))
    )
    return _CsvDialect(
        separator,
        known,
        width=len(header),
        even=most(alike) if lenient else len(alike) > 1 and all(alike),
        padded=len(header) > 1 and all(cell.startswith(" ") for cell in header[1:] if cell),
    )


def _quotes_are_text(text: str, origin: str, dialect: _CsvDialect) -> bool:
    """Spreadsheets quote the cells of a TSV file, but most programs write quotation marks there as text."""
    try:
        shape = [
            0 if isinstance(row[0], BadlyQuoted) else len(row)
            for row in _rows(text, origin, dialect, True)
            if row
        ]
    except InputError:
        return True
    plain = [len(row) for row in _rows(text, origin, dialect, False) if row]
    # Two stray ones pair up, and would join the rows between them into one cell.
    return 0 in shape or (shape != plain and len(set(plain)) == 1 and dialect.width > 1)


def _rows(text: str, origin: str, dialect: _CsvDialect, quoted: bool) -> Iterator[list[str]]:
    lines = io.StringIO(text, newline="")
    reader = csv.reader(
        lines,
        delimiter=dialect.separator,
        skipinitialspace=dialect.padded,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        strict=True,
    )
    for number in range(1, len(text) + 2):
        start, line = lines.tell(), reader.line_num
        try:
            yield next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            if "field limit" in str(error):
                raise limits.too_long(f"{origin}, row {number}") from error
            # Past its own line, nothing tells where the faulty row ends.
            if reader.line_num > line + 1:
                raise InputError(f"{origin}, row {number}: {BadlyQuoted.PROBLEM}") from error
            yield [BadlyQuoted(text[start : lines.tell()].rstrip("\r\n"))]


def _split_at_stray_quotes(rows: Iterator[list[str]], table: Table, separator: str) -> Iterator[list[str]]:
    """Yield the rows, and split any cell that two stray quotation marks have made of several rows.

    Such a file is valid CSV, so only its content shows the slip. If the lines of a cell make whole rows
    that read like the other rows, they are taken for rows. Otherwise the cell is kept, with a remark.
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
            f"Rows {first_few(split, 5)} lie between stray quotation marks, and are read as rows. "
            "If they are one cell, save the file as .xlsx."
        )
    if kept:
        table.remarks.append(
            f"In row {first_few(kept, 5)}, a quoted cell has lines that could be rows, and is read as one "
            "cell. If they are rows, delete the quotation mark that opens it."
        )


def _as_lines(row: list[str], separator: str) -> tuple[int, list[list[str]]]:
    """Return the column of a row's cell of several lines, and the rows that it would be if unquoted."""
    spanning = [column for column, cell in enumerate(row) if "\n" in cell or "\r" in cell]
    # A program that doubles the marks within a cell has put those around it on purpose.
    if len(spanning) != 1 or len(row) > limits.MAX_COLUMNS or '"' in (cell := row[spanning[0]]):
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
    return None if not cell.startswith(" ") and values_by_decimal_mark(cell) else cell


def write_delimited(table: Table, path: Path) -> None:
    """Write a .tsv file with tabs, and a .csv file with commas, or with semicolons if the table had them."""
    separator = "\t" if path.suffix.lower() == ".tsv" else ";" if table.separator == ";" else ","
    # Without the byte-order mark, Excel reads UTF-8 as its local code page.
    with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        csv.writer(file, delimiter=separator).writerows(map(as_spreadsheet_text, row) for row in table.grid())


def as_spreadsheet_text(cell: object) -> str:
    """Return a cell for a CSV file, after an apostrophe if a spreadsheet would run it as a formula.

    >>> [as_spreadsheet_text(cell) for cell in ("=1+1", "- first step", "-5", "007", None)]
    ["'=1+1", "'- first step", '-5', '007', '']
    """
    text = cell if isinstance(cell, str) else cell_text(cell)
    return f"'{text}" if _FORMULA_START.match(text) and not _HARMLESS.fullmatch(text) else text


def in_dialect_of(source: Table, table: Table, computed: Collection[str]) -> Table:
    """Return `table` with the separator of `source`, and with its decimal commas in the `computed` columns.

    Whoever saved a file with semicolons or decimal commas has a spreadsheet that expects them back.
    """
    rows = table.rows
    own = (cell for row in source.rows for name, cell in row.items() if name not in computed)
    if source.separator == ";" and any(_DECIMAL_COMMA.fullmatch(str(cell)) for cell in own):
        rows = [row | {name: _with_comma(row[name]) for name in computed if name in row} for row in rows]
    return replace(table, separator=source.separator, rows=rows)


def _with_comma(cell: object) -> object:
    return str(cell).replace(".", ",") if _DECIMAL_POINT.fullmatch(str(cell)) else cell
