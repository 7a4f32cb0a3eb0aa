"""A user's rows as they were read, whatever the format, and where each came from."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from cotkit.data import limits


@dataclass
class Table:
    """Rows of untouched cells.

    Attributes:
        origin: What messages call the source, such as the file's path.
        unit: What messages call one row: "row", "line" or "item".
        suffix: The format that answers for this source are best written in.
        separator: The separator of a delimited file.
        header: Each column's unique name, mapped to its heading as written, which may be blank or repeat.
        rows: The cells by column name. A row need not have every column.
        numbers: Each row's number in the source, counted from 1 as an editor shows it.
        positions: Each row's place below the header, from 0. Empty rows are left out, but counted.
        headed: Whether the source named its columns.
        unread: By position, what is wrong with each row that could not be parted into its cells.
        remarks: What the user should know of how the source was read.
        sheets: A workbook's filled sheets, where none was asked for.
    """

    origin: str
    unit: str = "row"
    suffix: str = ".csv"
    separator: str = ","
    header: dict[str, str] = field(default_factory=dict)
    rows: list[dict[str, object]] = field(default_factory=list, repr=False)
    numbers: list[int] = field(default_factory=list, repr=False)
    positions: list[int] = field(default_factory=list, repr=False)
    headed: bool = True
    unread: dict[int, str] = field(default_factory=dict, repr=False)
    remarks: list[str] = field(default_factory=list, repr=False)
    sheets: list[str] = field(default_factory=list, repr=False)
    _names: dict[object, str] = field(default_factory=dict, repr=False)
    _cells: int = field(default=0, repr=False)
    _chars: int = field(default=0, repr=False)

    def add_column(self, heading: str) -> str:
        """Add a column and return its unique name."""
        if len(self.header) >= limits.MAX_COLUMNS:
            raise limits.too_large(
                self.origin, limits.MAX_COLUMNS, "columns", "Remove those you do not need."
            )
        position = len(self.header) + 1
        name = heading if heading.strip() else f"column {position}"
        while name in self.header:
            name = f"{name} ({position})"
        self.header[name] = heading
        return name

    def add_row(self, number: int, position: int, row: dict[str, object], problem: str | None = None) -> None:
        """Add a row, or raise if it takes the table past a limit."""
        if problem:
            self.unread[len(self.rows)] = f"{self.origin}, {self.unit} {number}: {problem}"
        self.rows.append(row)
        self.numbers.append(number)
        self.positions.append(position)
        for column, cell in row.items():
            size = len(cell) if isinstance(cell, str) else self._measure(cell, column)
            if size > limits.MAX_CELL_CHARS:
                raise limits.too_long(self.place(-1, column))
            self._chars += size
        self._cells += len(row)
        if len(self.rows) > limits.MAX_ROWS:
            raise limits.too_large(self.origin, limits.MAX_ROWS, "rows")
        if self._cells > limits.MAX_CELLS:
            raise limits.too_large(self.origin, limits.MAX_CELLS, "cells")
        if self._chars > limits.MAX_BYTES:
            raise limits.too_large(self.origin, limits.MAX_BYTES, "characters")

    def add_record(self, number: int, position: int, record: Mapping[Any, object]) -> None:
        """Add a row that has keys of its own, unless it is empty."""
        if all(map(is_blank, record.values())):
            return
        for key in record:
            if key not in self._names:
                self._names[key] = self.add_column(str(key))
        self.add_row(number, position, {self._names[key]: cell for key, cell in record.items()})

    def add_records(self, records: Iterable[Mapping[Any, object]]) -> "Table":
        """Add records, numbered from 1, and return the table."""
        for position, record in enumerate(records):
            self.add_record(position + 1, position, record)
        return self

    def place(self, position: int, column: str) -> str:
        """Say where a cell is, as in "quiz.csv, row 3, column 'answer'"."""
        return f"{self.origin}, {self.unit} {self.numbers[position]}, column {column!r}"

    def _measure(self, cell: object, column: str, depth: int = 0) -> int:
        if isinstance(cell, str | bytes):
            return len(cell)
        if not isinstance(cell, dict | list | tuple):
            return 1
        if depth >= limits.MAX_DEPTH:
            raise limits.too_deep(self.place(-1, column))
        size = 1
        for part in [*cell, *cell.values()] if isinstance(cell, dict) else cell:
            size += self._measure(part, column, depth + 1)
            if size > limits.MAX_CELL_CHARS:
                break
        return size


def is_blank(cell: object) -> bool:
    """Whether a cell holds nothing: None, NaN or white space.

    >>> [is_blank(cell) for cell in (None, float("nan"), " ", 0, "0")]
    [True, True, True, False, False]
    """
    if isinstance(cell, str):
        return not cell.strip()
    return cell is None or (isinstance(cell, float) and cell != cell)


def most(answers: Iterable[object]) -> bool:
    """Whether more than half are true. A majority decides, so that one slip does not change a column."""
    truths = list(map(bool, answers))
    return 2 * sum(truths) > len(truths)
