"""A sheet that a person marks in a spreadsheet. It is theirs: cotkit reads it, and only ever adds rows."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from cotkit.data import Table, as_spreadsheet_text
from cotkit.data.cells import cell_text
from cotkit.data.columns import find_column
from cotkit.data.decoding import decode
from cotkit.data.layouts import key
from cotkit.data.user_files import read_file
from cotkit.data.wanted import Wanted
from cotkit.errors import InputError
from cotkit.files import replacing

REF, MARK, CORRECTION = "ref", "right", "correction"
Line = Mapping[str, object]  # The cells of a row, by heading.

_SAVED_AS = (".csv", ".xlsx", ".csv.xlsx", ".tsv", ".txt")
_NOT_READ = (".xls", ".xlsm", ".ods", ".numbers")
_HEADINGS = Wanted(input=(REF,), columns={"answer": MARK, "rationale": CORRECTION})


class Filled(NamedTuple):
    """What a person has made of one row. `ref` says which answer that is, wherever they have moved it."""

    ref: str
    mark: str
    correction: str
    place: str  # As in "review.csv, row 3".
    separator: str  # The file's, which hints at its decimal mark.


@dataclass(frozen=True)
class Sheet:
    path: Path

    @property
    def copies(self) -> list[Path]:
        """The sheet, and whatever a spreadsheet has saved of it under the same name."""
        return self._saved_as(_SAVED_AS)

    @property
    def unreadable_copies(self) -> list[Path]:
        return self._saved_as(_NOT_READ)

    def read(self) -> list[Filled]:
        """Return the rows of every copy."""
        return [row for path in self.copies for row in _filled(_table(path))]

    def add(self, lines: Sequence[Line]) -> None:
        """Put rows at the end, in the separator, encoding and order of columns that the sheet now has."""
        if not lines:
            return
        content = _extended(self.path, lines) if self.path.exists() else as_csv(lines)
        with replacing(self.path) as draft:
            draft.write_bytes(content)

    def _saved_as(self, suffixes: Iterable[str]) -> list[Path]:
        names = {self.path.with_suffix(suffix).name.casefold() for suffix in suffixes}
        return sorted(path for path in self.path.parent.iterdir() if path.name.casefold() in names)


def sheet_line(ref: str, inputs: Line, outputs: Line) -> dict[str, object]:
    """Return a row to be marked. A field that has the name of another column is told apart from it.

    >>> list(sheet_line("r1", {"left": "a", "Right": "b"}, {"same": True}))
    ['ref', 'left', 'Right (input)', 'same', 'right', 'correction']
    """
    line: dict[str, object] = {REF: ref}
    for role, fields in (("input", inputs), ("output", outputs)):
        for name, value in fields.items():
            taken = key(name) in map(key, [*line, MARK, CORRECTION])
            line[f"{name} ({role})" if taken else name] = value
    return line | {MARK: "", CORRECTION: ""}


def as_csv(lines: Sequence[Line]) -> bytes:
    headings = list(dict.fromkeys(heading for line in lines for heading in line))
    return _in_utf8(_text([headings, *(map(line.get, headings) for line in lines)], ",", "\r\n"))


def _extended(path: Path, lines: Sequence[Line]) -> bytes:
    table, (text, encoding) = _table(path), decode(path, None)
    end = "\n" if "\r\n" not in text and "\n" in text else "\r\n"
    keyed = ({key(heading): cell for heading, cell in line.items()} for line in lines)
    rows = ([line.get(key(heading)) for heading in table.header.values()] for line in keyed)
    # ASCII does not show which encoding the spreadsheet would read further letters in.
    encoding = "ascii" if text.isascii() and not encoding.startswith("utf") else encoding
    text = text.rstrip("\0\x1a")
    text += ("" if text.endswith(("\r", "\n")) else end) + _text(rows, table.separator, end)
    with suppress(UnicodeEncodeError):
        return text.encode(encoding)
    return _in_utf8(text)


def _text(rows: Iterable[Iterable[object]], separator: str, end: str) -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=end).writerows(
        map(as_spreadsheet_text, row) for row in rows
    )
    return text.getvalue()


def _in_utf8(text: str) -> bytes:
    """Without the byte-order mark, Excel reads UTF-8 as its local code page."""
    return text.lstrip("\ufeff").encode("utf-8-sig", "replace")


def _table(path: Path) -> Table:
    table = read_file(path, _HEADINGS)
    if missing := [name for name in (REF, MARK) if not find_column(table, name)]:
        raise InputError(
            f"{table.origin} has no column {missing[0]!r}, so its marks cannot be read. Put that column "
            "back, or move the file away and a new sheet is written."
        )
    for problem in table.unread.values():
        raise InputError(problem)
    return table


def _filled(table: Table) -> list[Filled]:
    columns = [find_column(table, name) for name in (REF, MARK, CORRECTION)]
    rows = []
    for at, number in enumerate(table.numbers):
        ref, mark, correction = (cell_text(column.cells[at]) if column else "" for column in columns)
        rows.append(
            Filled(ref.casefold(), mark, correction, f"{table.origin}, row {number}", table.separator)
        )
    return rows
