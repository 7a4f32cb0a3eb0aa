"""The sheet that a person marks in a spreadsheet: how a row is laid out in it, and how it is read back.

A sheet that they have saved is theirs: cotkit reads it, and only ever adds rows. No gold is ever shown.
They may sort it, move or delete any column but `ref` and `right`, and add columns of notes.
"""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from pathlib import Path
from string import ascii_uppercase
from typing import Any, NamedTuple, TypeVar

from cotkit.answers.types import MultipleChoice
from cotkit.data import Table, as_spreadsheet_text
from cotkit.data.formats import read_file
from cotkit.data.formats.cells import cell_text, heading_key, input_text, quoted
from cotkit.data.formats.encoding import decode_file
from cotkit.data.formats.excel import read_workbook
from cotkit.data.options import LoadOptions
from cotkit.errors import InputError
from cotkit.files import write_bytes
from cotkit.records import Cell, OutputTypes, Row, row_choices, row_inputs, row_outputs
from cotkit.records.reviews import ref_of
from cotkit.report import display

REF, MARK, CORRECTION = "ref", "right", "correction"
KNOWN = "already marked as"  # A column of the doubtful rows, which is not read.
DOUBTFUL = r"-doubtful(?:-\d+)?"  # What follows a review's name in that of its doubtful rows.
COMPARISON = "compare-"  # How the name of a comparison's sheet starts.
STALE = "Not counted, as the answer has since changed"
Line = Mapping[str, object]  # The cells of a row, by heading.
_Read = TypeVar("_Read")

_NOT_READ = (".xls", ".xlsb", ".ods", ".fods", ".numbers")
_SUFFIXES = (".csv", ".xlsx", ".csv.xlsx", ".xlsm", ".tsv", ".txt", *_NOT_READ)
_MOST_NAMED = 5
_HEADINGS = LoadOptions(input=(REF,), columns={"answer": MARK, "rationale": CORRECTION})
_CELL_CHARACTERS = 32_000  # A little under what Excel holds.


class SheetRow(NamedTuple):
    """A row as it is put into a sheet."""

    ref: str
    inputs: Mapping[str, str]
    outputs: Mapping[str, str]

    def line(self, **more: object) -> Line:
        """Return its cells. A field that has the name of another column is told apart from it.

        >>> list(SheetRow("r1", {"left": "a", "Right": "b"}, {"same": "Yes"}).line())
        ['ref', 'left', 'Right (input)', 'same', 'right', 'correction']
        """
        outputs = {**more, **self.outputs}
        cells = self.ref, *self.inputs.values(), *outputs.values(), "", ""
        return dict(zip(_headings(tuple(self.inputs), tuple(outputs)), cells, strict=True))


@lru_cache
def _headings(inputs: tuple[str, ...], outputs: tuple[str, ...]) -> list[str]:
    headings = [REF]
    for role, names in (("input", inputs), ("output", outputs)):
        for name in names:
            taken = heading_key(name) in map(heading_key, [*headings, MARK, CORRECTION])
            headings.append(f"{name} ({role})" if taken else name)
    return [*headings, MARK, CORRECTION]


def sheet_row(row: Row, cell: Cell, types: OutputTypes) -> SheetRow:
    return SheetRow(ref_of(row), shown_inputs(row, cell), shown_outputs(row, types))


def ordered_inputs(row: Row, cell: Cell) -> dict[str, Any]:
    inputs = row_inputs(row)
    return {name: inputs[name] for name in (*cell.inputs, *inputs) if name in inputs}


def shown_inputs(row: Row, cell: Cell) -> dict[str, str]:
    inputs = ordered_inputs(row, cell)
    return {name: display.clipped(input_text(value), _CELL_CHARACTERS) for name, value in inputs.items()}


def shown_outputs(row: Row, types: OutputTypes) -> dict[str, str]:
    """An absent output shows as null, an unread one as 'no answer', and an option's letter with its words."""
    choices, read, texts = row_choices(row, types), row_outputs(row, types).read, {}
    for name in types:
        value = read.get(name, display.UNREAD)
        text = display.answer(value) if value is None or isinstance(value, float) else cell_text(value)
        texts[name] = display.clipped(text, _CELL_CHARACTERS)
        if choices and isinstance(types[name].among(choices), MultipleChoice):
            texts[f"{name}_text"] = dict(zip(ascii_uppercase, choices, strict=False)).get(text, "")
    return texts


class Edit(NamedTuple):
    """A cell that no longer holds what was written to it."""

    heading: str
    cell: object
    written: str
    output: str  # The output that the cell shows. It is empty for an input.


class FilledRow(NamedTuple):
    """What a person has made of one row. `ref` says which answer that is, wherever they have moved it."""

    ref: str
    mark: str
    correction: str
    place: str  # As in "review.csv, row 3".
    separator: str  # The file's, which hints at its decimal mark.
    file: Path
    cells: list[tuple[str, object]]  # The other cells, each with its heading.
    edits: tuple[Edit, ...] = ()  # The answers that were changed in their own cells.

    def quote(self, heading: str, cell: object) -> str:
        return f"{self.place}, column {heading!r}: {quoted(cell_text(cell))}"


def note_on(lines: Sequence[FilledRow], words: str) -> Iterator[str]:
    if lines:
        yield f"{words}: {display.counted(len(lines), 'row')}. The first is in {lines[0].place}."


class SheetCellError(Exception):
    """A cell that cannot be used as its author meant. `problem` gives the cause and the remedy."""

    def __init__(self, problem: str, cell: str) -> None:
        self.problem, self.cell = problem, cell


def raise_cell_errors(errors: Iterable[SheetCellError]) -> None:
    """Raise if there is any such cell, and name the first few of each kind."""
    kinds: dict[str, list[str]] = {}
    for each in errors:
        kinds.setdefault(each.problem, []).append(each.cell)
    for cells in kinds.values():
        if len(cells) > _MOST_NAMED:
            cells[_MOST_NAMED:] = [f"and {len(cells) - _MOST_NAMED} more"]
    if kinds:
        raise InputError("\n".join("\n  ".join([problem, *cells]) for problem, cells in kinds.items()))


def read_each(read: Callable[..., _Read], cases: Iterable[tuple[Any, ...]]) -> list[_Read]:
    """Call `read` with the arguments of each case. One error names the faulty cells of all the cases."""
    found, errors = [], []
    for case in cases:
        try:
            found.append(read(*case))
        except SheetCellError as error:
            errors.append(error)
    raise_cell_errors(errors)
    return found


class Sheet(NamedTuple):
    folder: Path
    stem: str

    @classmethod
    def found_in(cls, folder: Path, pattern: str) -> list["Sheet"]:
        """Return the sheets that have a copy whose name, without its suffix, matches the pattern."""
        named = re.compile(rf"({pattern})(?:{'|'.join(map(re.escape, _SUFFIXES))})", re.IGNORECASE)
        stems = {found[1] for path in folder.iterdir() if (found := named.fullmatch(path.name))}
        return [cls(folder, stem) for stem in sorted(stems)]

    @property
    def path(self) -> Path:
        return self.folder / f"{self.stem}.csv"

    @property
    def copies(self) -> list[Path]:
        """The sheet, and whatever a spreadsheet has saved of it under the same name."""
        names = {f"{self.stem}{suffix}".casefold() for suffix in _SUFFIXES}
        return sorted(path for path in self.folder.iterdir() if path.name.casefold() in names)

    def read(self) -> list[list[FilledRow]]:
        """Return the rows of each copy."""
        return [_read_rows(path) for path in self.copies]

    def add(self, lines: Sequence[Line]) -> None:
        """Put rows at the end, in the separator, encoding and order of columns that the sheet now has."""
        if lines:
            content = _with_lines_added(self.path, lines) if self.path.exists() else as_csv(lines)
            write_bytes(self.path, content)

    def unread_notes(self, others: Sequence[str] = ()) -> Iterator[str]:
        """Name the files that look like copies. `others` are parts of the names of other cells' sheets."""
        name = re.escape(self.stem)
        for namesake in self.found_in(self.folder, rf"(?![.~]|(?!{name}){COMPARISON}).*{name}.*?"):
            doubtful = re.search(DOUBTFUL, namesake.stem, re.IGNORECASE)
            meant = Sheet(self.folder, self.stem + (doubtful[0] if doubtful else ""))
            for path in namesake.copies:
                if path not in meant.copies and not any(part in path.name for part in others):
                    yield f"{path} is not read. If it holds your marks, rename it {meant.stem}{path.suffix}."


def as_csv(lines: Sequence[Line], headings: Iterable[str] = ()) -> bytes:
    headings = list(dict.fromkeys(chain(headings, *lines)))
    return _in_utf8(_csv_text([headings, *(map(line.get, headings) for line in lines)], ",", "\r\n"))


def _with_lines_added(path: Path, lines: Sequence[Line]) -> bytes:
    table, (text, encoding) = _read_table(path), decode_file(path, None)
    end = "\n" if "\r\n" not in text and "\n" in text else "\r\n"
    keyed = ({heading_key(heading): cell for heading, cell in line.items()} for line in lines)
    rows = ([line.get(heading_key(heading)) for heading in table.header.values()] for line in keyed)
    # ASCII does not show which encoding the spreadsheet would read further letters in.
    encoding = "ascii" if text.isascii() and not encoding.startswith("utf") else encoding
    text = text.rstrip("\0\x1a")
    text += ("" if text.endswith(("\r", "\n")) else end) + _csv_text(rows, table.separator, end)
    with suppress(UnicodeEncodeError):
        return text.encode(encoding)
    return _in_utf8(text)


def _csv_text(rows: Iterable[Iterable[object]], separator: str, end: str) -> str:
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=end)
    writer.writerows(map(as_spreadsheet_text, row) for row in rows)
    return text.getvalue()


def _in_utf8(text: str) -> bytes:
    """Without the byte-order mark, Excel reads UTF-8 as its local code page."""
    return text.lstrip("\ufeff").encode("utf-8-sig", "replace")


def _read_rows(path: Path) -> list[FilledRow]:
    table, rows = _read_table(path), []
    ours = {heading_key(heading): name for name, heading in table.header.items()}
    names = [ours.get(each, "") for each in (REF, MARK, CORRECTION)]
    others = [(name, heading.strip() or name) for name, heading in table.header.items() if name not in names]
    for row, number in zip(table.rows, table.numbers, strict=True):
        ref, mark, correction = (cell_text(row.get(name)) for name in names)
        place, cells = f"{table.origin}, row {number}", [(heading, row.get(name)) for name, heading in others]
        rows.append(FilledRow(ref.casefold(), mark, correction, place, table.separator, path, cells))
    return rows


def _read_table(path: Path) -> Table:
    if path.suffix.lower() in _NOT_READ:
        raise InputError(f"{path} cannot be read. Save it as .xlsx or .csv, and move it out of the folder.")
    try:
        table = (read_workbook if path.suffix.lower() == ".xlsm" else read_file)(path, _HEADINGS)
    except InputError as error:
        cause, *remedies = re.split(r"(?<=\.) (?=[A-Z])", str(error))
        if not any(" --" in each for each in remedies):
            raise
        # The reader's remedy names options of cotkit run, which a review does not have.
        raise InputError(
            f"{cause} Keep the marks in one table, under their headings, and save it as a workbook with "
            "one sheet, or as CSV in UTF-8."
        ) from None
    for name in (REF, MARK, CORRECTION):
        count = list(map(heading_key, table.header.values())).count(name)
        if count > 1:
            raise InputError(f"{table.origin} has {count} columns {name!r}. Gather them in one.")
        if not count and name != CORRECTION:
            raise InputError(
                f"{table.origin} has no column {name!r}, so its marks cannot be read. Put that column "
                "back, or move the file away and a new sheet is written."
            )
    for problem in table.unread.values():
        raise InputError(problem)
    return table
