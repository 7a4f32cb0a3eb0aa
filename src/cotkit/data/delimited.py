"""Read CSV, TSV and plain text."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from cotkit.data import limits
from cotkit.data.columns import Columns
from cotkit.data.grid import NumberedRow, fill_table, filled_rows, find_header
from cotkit.data.table import Table
from cotkit.errors import InputError

_SEPARATORS = (",", "\t", ";", "|")
# No text holds NUL, so it keeps each line of a one-column file whole, commas and all.
_NO_SEPARATOR = "\0"
_HEAD_CHARS = 1_000_000


class _BadQuotesError(InputError):
    """Quotation marks that do not pair up as CSV requires."""


class _Dialect(NamedTuple):
    """A separator, and what the first rows look like when they are split at it."""

    separator: str
    roles: int
    width: int
    even: bool
    padded: bool


def read_delimited(text: str, origin: str, suffix: str, columns: Columns) -> Table:
    """Read a table with whichever separator makes sense of its header."""
    dialect = _best_dialect(text, columns)
    separator = dialect.separator
    tabbed = separator == "\t" or (separator == _NO_SEPARATOR and suffix == ".tsv")
    suffix = ".tsv" if tabbed else ".csv"

    def read(quoted: bool) -> Table:
        table = Table(origin, suffix=suffix, separator=separator.replace(_NO_SEPARATOR, ","))
        return fill_table(table, filled_rows(_rows(text, origin, dialect, quoted)), columns)

    try:
        return read(quoted=True)
    except _BadQuotesError:
        # Spreadsheets quote cells in TSV, but most programs write quotation marks there as plain text.
        if not tabbed:
            raise
        return read(quoted=False)


def read_text(text: str, origin: str, columns: Columns) -> Table:
    """Read a question a line, unless the file has a header: spreadsheets save tables as .txt too."""
    dialect = _best_dialect(text, columns)
    # One known word before a comma may be chance, as in "Problem, part two: ...".
    if dialect.roles > 1 or (
        dialect.roles and dialect.width > 1 and (dialect.even or dialect.separator != ",")
    ):
        return read_delimited(text, origin, ".txt", columns)
    lines = ((number, line.rstrip("\r\n")) for number, line in enumerate(io.StringIO(text, newline=""), 1))
    filled = ((number, line) for number, line in lines if line.strip())
    first = [(number, line) for number, line in islice(filled, 1) if not columns.roles_in([line])]
    table = Table(origin, unit="line")
    return table.add_records(
        (number, {"question": line}) for part in (first, filled) for number, line in part
    )


def _best_dialect(text: str, columns: Columns) -> _Dialect:
    dialects = (
        _dialect(text[:_HEAD_CHARS], separator, columns) for separator in (_NO_SEPARATOR, *_SEPARATORS)
    )
    # Without a known name, only a separator that splits every row alike is believed.
    return max(dialects, key=lambda each: (each.roles, each.width if each.roles or each.even else 0))


def _dialect(text: str, separator: str, columns: Columns) -> _Dialect:
    rows = filled_rows(csv.reader(io.StringIO(text, newline=""), delimiter=separator))
    head: list[NumberedRow] = []
    # The rows above a faulty one still show the separator, with which the fault is then reported.
    with suppress(csv.Error):
        for row in islice(rows, limits.MAX_TITLE_ROWS + 1):
            head.append(row)
    at, roles = find_header(head, columns)
    header = [str(cell) for cell in head[at][1]] if head else []
    return _Dialect(
        separator,
        roles,
        width=len(header),
        even=len(head) > at + 1 and all(len(cells) == len(header) for _, cells in head[at:]),
        padded=len(header) > 1 and all(cell.startswith(" ") for cell in header[1:] if cell),
    )


def _rows(text: str, origin: str, dialect: _Dialect, quoted: bool) -> Iterator[list[str]]:
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=dialect.separator,
        skipinitialspace=dialect.padded,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        strict=True,
    )
    done = 0
    try:
        for row in reader:
            done += 1
            yield row
    except csv.Error as error:
        place = f"{origin}, row {done + 1}"
        if "field limit" in str(error):
            raise limits.too_long(place) from error
        raise _BadQuotesError(
            f"{place}: a quoted cell is not closed, or text follows its closing quotation mark. "
            'Close it, and write a quotation mark inside it as "".'
        ) from error
