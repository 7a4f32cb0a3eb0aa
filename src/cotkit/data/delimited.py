"""Read CSV, TSV and plain text."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from cotkit.data import limits
from cotkit.data.columns import Columns
from cotkit.data.grid import NumberedRow, fill_table, filled_rows, find_header, first_rows
from cotkit.data.table import Table
from cotkit.errors import InputError

_SEPARATORS = (",", "\t", ";", "|")
# No text holds NUL, so it keeps each line of a one-column file whole, commas and all.
_NO_SEPARATOR = "\0"
_HEAD_CHARS = 1_000_000


class _BadQuotesError(InputError):
    """Quotation marks that do not pair up as CSV requires."""


def read_delimited(text: str, origin: str, suffix: str, columns: Columns) -> Table:
    """Read a table with whichever separator makes sense of its header."""
    separator, _, padded = _dialect(text, columns)
    if separator == "\t" or (separator == _NO_SEPARATOR and suffix == ".tsv"):
        suffix = ".tsv"
    else:
        suffix = ".csv"

    def read(quoted: bool) -> Table:
        table = Table(origin, suffix=suffix, separator=separator.replace(_NO_SEPARATOR, ","))
        return fill_table(table, filled_rows(_rows(text, origin, separator, padded, quoted)), columns)

    try:
        return read(quoted=True)
    except _BadQuotesError:
        # Spreadsheets quote cells in TSV, but most programs write quotation marks there as plain text.
        if suffix != ".tsv":
            raise
        return read(quoted=False)


def read_text(text: str, origin: str, columns: Columns) -> Table:
    """Read a question a line, unless the file has a header: spreadsheets save tables as .txt too."""
    separator, roles, _ = _dialect(text, columns)
    if roles > 1 or (roles and separator == "\t"):
        return read_delimited(text, origin, ".txt", columns)
    lines = ((number, line.rstrip("\r\n")) for number, line in enumerate(io.StringIO(text, newline=""), 1))
    filled = ((number, line) for number, line in lines if line.strip())
    first = [(number, line) for number, line in islice(filled, 1) if not columns.roles_in([line])]
    table = Table(origin, unit="line")
    return table.add_records(
        (number, {"question": line}) for part in (first, filled) for number, line in part
    )


def _dialect(text: str, columns: Columns) -> tuple[str, int, bool]:
    """Return the separator, how many roles the header names with it, and whether spaces follow it."""
    candidates = []
    for separator in (_NO_SEPARATOR, *_SEPARATORS):
        head: list[NumberedRow] = []
        with suppress(csv.Error):
            lines = io.StringIO(text[:_HEAD_CHARS], newline="")
            head = first_rows(filled_rows(csv.reader(lines, delimiter=separator)))
        at, roles = find_header(head, columns)
        header = [str(cell) for cell in head[at][1]] if head else []
        # Without a known name, only a separator that splits every row alike is believed.
        believed = roles or (all(len(row) == len(header) for _, row in head[at:]) and len(head) > at + 1)
        width = len(header) if believed else 0
        padded = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:] if cell)
        candidates.append(((roles, width), separator, padded))
    (roles, _), separator, padded = max(candidates, key=lambda candidate: candidate[0])
    return separator, roles, padded


def _rows(text: str, origin: str, separator: str, padded: bool, quoted: bool) -> Iterator[list[str]]:
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=separator,
        skipinitialspace=padded,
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
