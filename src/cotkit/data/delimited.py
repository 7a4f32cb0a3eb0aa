"""Read CSV, TSV and plain text."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple

from cotkit.data import limits
from cotkit.data.header import (
    BadlyQuoted,
    NumberedRow,
    add_questions,
    fill_table,
    filled_rows,
    find_header,
    is_name,
)
from cotkit.data.stray_quotes import parted
from cotkit.data.table import Table, most
from cotkit.data.wanted import Wanted
from cotkit.errors import InputError

# No text holds NUL, so it keeps each line of a one-column file whole, commas and all.
NO_SEPARATOR = "\0"
_SEPARATORS = (NO_SEPARATOR, ",", "\t", ";", "|")
_HEAD_CHARS = 1_000_000


class _Dialect(NamedTuple):
    """A separator, and what the first rows look like when they are split at it."""

    separator: str
    known: int
    width: int
    even: bool
    padded: bool


def read_delimited(
    text: str, origin: str, suffix: str, wanted: Wanted, separator: str | None = None
) -> Table:
    """Read a table with this separator, or else with whichever makes sense of its header."""
    dialect = _dialect(text[:_HEAD_CHARS], separator, wanted) if separator else _best_dialect(text, wanted)
    tabbed = dialect.separator == "\t" or (dialect.separator == NO_SEPARATOR and suffix == ".tsv")
    separator = dialect.separator.replace(NO_SEPARATOR, ",")
    table = Table(origin, suffix=".tsv" if tabbed else ".csv", separator=separator)
    quoted = not (tabbed and '"' in text and _quotes_are_text(text, origin, dialect))
    rows = _rows(text, origin, dialect, quoted)
    return fill_table(
        table, filled_rows(parted(rows, table, dialect.separator) if '"' in text else rows), wanted
    )


def read_text(text: str, origin: str, wanted: Wanted) -> Table:
    """Read a question a line, unless the file is a table: spreadsheets save those as .txt too."""
    dialect = _best_dialect(text, wanted)
    # One known word before a comma may be chance, as in "Problem, part two: ...".
    headed = dialect.known > 1 or (dialect.known and (dialect.even or dialect.separator != ","))
    # Nor do commas make a table of prose, even of prose with no header.
    positional = (wanted.no_header or wanted.input) and (dialect.separator != "," or wanted.columns)
    if dialect.width > 1 and (headed or positional):
        return read_delimited(text, origin, ".txt", wanted)
    rows = filled_rows([line.rstrip("\r\n")] for line in io.StringIO(text, newline=""))
    first = list(islice(rows, 1))
    table = Table(origin, unit="line")
    if first and not wanted.no_header and wanted.known_in(first[0][1]):
        for number, row in rows:
            table.add_record(number, number - first[0][0] - 1, {"question": row[0]})
        return table
    return add_questions(table, chain(first, rows), wanted)


def _best_dialect(text: str, wanted: Wanted) -> _Dialect:
    """Try each separator on the header.

    `csv.Sniffer` only counts them: it fails below a title and on a lone column, and may take decimal
    commas for the separator.
    """
    dialects = (_dialect(text[:_HEAD_CHARS], separator, wanted) for separator in _SEPARATORS)
    # Without a known name, only a separator that splits the rows alike is believed. Prose has no tabs.
    return max(
        dialects,
        key=lambda each: (
            each.known,
            each.even and each.separator == "\t" and each.width > 1,
            each.width if each.known or each.even else 0,
        ),
    )


def _dialect(text: str, separator: str, wanted: Wanted) -> _Dialect:
    rows = filled_rows(csv.reader(io.StringIO(text, newline=""), delimiter=separator))
    head: list[NumberedRow] = []
    # The rows above a faulty one still show the separator, with which the fault is then reported.
    with suppress(csv.Error):
        head.extend(islice(rows, limits.MAX_TITLE_ROWS + 1))
    at, known = find_header(head, wanted)
    header = [str(cell) for cell in head[at][1]] if head else []
    alike = [len(cells) == len(header) for _, cells in head[at:]]
    lenient = (
        wanted.no_header or separator == "\t" or (not known and len(alike) > 2 and all(map(is_name, header)))
    )
    return _Dialect(
        separator,
        known,
        width=len(header),
        even=most(alike) if lenient else len(alike) > 1 and all(alike),
        padded=len(header) > 1 and all(cell.startswith(" ") for cell in header[1:] if cell),
    )


def _quotes_are_text(text: str, origin: str, dialect: _Dialect) -> bool:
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


def _rows(text: str, origin: str, dialect: _Dialect, quoted: bool) -> Iterator[list[str]]:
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
